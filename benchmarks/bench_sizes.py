"""Speed of the whole default by the size of the cohort, on one thread.

Cohorts are simulated, and held in memory. The two largest have fewer markers, so that they fit.
"""

from collections.abc import Iterator

import cnvlib
from benchmarks.bench_default import ns_per_cell
from benchmarks.harness import Figure, Options
from cnvlib import simulate

SHAPES = ((1, 200_000), (30, 200_000), (120, 200_000), (3000, 20_000), (30_000, 3000))


def run(options: Options) -> Iterator[Figure]:
    cnvlib.analyze(simulate.cohort(30, 2000, rng=0).data)  # imports
    for n_samples, n_markers in SHAPES:
        shape = options.size(n_samples, 1 + n_samples // 100), options.size(n_markers, 1500)
        cost = ns_per_cell(simulate.cohort(*shape, rng=4).data)
        yield Figure(f"{n_samples:,} samples x {n_markers:,} markers", cost, "ns a cell")
