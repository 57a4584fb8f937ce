"""How time and memory grow, up to 100,000 samples.

Stores are analysed as in the benchmark ``scale``. Growth compares a cohort with one a tenth as long
or as wide: linear time is 1 for each cell, and flat memory is 1.

The figures for 500,000 samples by 800,000 markers are estimates. Memory is the peak for 3,021
samples, plus the table of calls scaled by cells, plus the growth for each sample between the two
narrow cohorts. The workdir is overstated, since what it holds for each marker is scaled by cells.
"""

from collections.abc import Iterator

from benchmarks.bench_scale import BIOBANK, ESTIMATE, Run, costs, measure, paper_shape
from benchmarks.harness import Figure, Options


def _growth(large: Run, small: Run) -> Iterator[Figure]:
    slowing = large.ns_per_cell / small.ns_per_cell
    yield Figure(f"{large} over {small}: time for each cell", slowing, at_most=1.25)
    yield Figure(f"{large} over {small}: peak memory", large.peak_gb / small.peak_gb)


def run(options: Options) -> Iterator[Figure]:
    n, m = paper_shape(options)
    paper = measure(options, n, m)
    yield from _growth(paper, measure(options, n // 10, m))
    yield from _growth(paper, narrow := measure(options, n, m // 10))
    kept = measure(options, n, m // 10, checkpoints=True)
    yield Figure(f"{kept}: time with a workdir over time without", kept.seconds / narrow.seconds)

    n, m = options.size(100_000, 400), options.size(10_000, 500)
    yield from costs(tall := measure(options, n, m))
    yield from _growth(tall, short := measure(options, n // 10, m))

    cells = BIOBANK[0] * BIOBANK[1]
    per_sample = max(tall.peak_gb - short.peak_gb, 0) / (tall.n_samples - short.n_samples)
    calls_gb = paper.calls_bytes / paper.cells * cells / 1e9
    yield Figure(f"{ESTIMATE}: memory", paper.peak_gb + calls_gb + per_sample * BIOBANK[0], "GB")
    yield Figure(f"{ESTIMATE}: workdir", kept.workdir_bytes / kept.cells * cells / 1e9, "GB")
