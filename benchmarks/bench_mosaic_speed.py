"""Speed of the searches for mosaics and runs of homozygosity.

Simulated signal of 96 samples at 300,000 markers, in memory, on one thread. ``resolve`` gets the
simulated CNVs as its calls. The SNPs are unlinked, so ``detect`` tries haplotypes and does without.
"""

from collections.abc import Iterator

from benchmarks.harness import Figure, Options, seconds
from cnvlib import haplotypes, mosaic, simulate


def run(options: Options) -> Iterator[Figure]:
    data, calls = simulate.cohort(options.size(96, 8), options.size(300_000, 5000), rng=1)
    phased = haplotypes.phase(data)
    steps = {
        "resolve": lambda: mosaic.resolve(data, calls, n_threads=1),
        "detect": lambda: mosaic.detect(data, n_threads=1),
        "resolve, with phase": lambda: mosaic.resolve(phased, calls, n_threads=1),
        "homozygous_runs": lambda: mosaic.homozygous_runs(data, n_threads=1),
    }
    for name, step in steps.items():
        cost = seconds(step) / (data.n_samples * data.n_markers)
        yield Figure(name, cost * 1e9, "ns a cell")
