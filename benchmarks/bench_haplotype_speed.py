"""Speed of phasing and of matching haplotypes.

A simulated population at 1,024 SNPs, 4 kb apart, in memory, on one thread. Beagle has its default
settings and one thread, and phases the first 1,000 people; its time includes starting Java and
reading a VCF. Matches are the ten longest of each haplotype, at 16 loci. For the whole default,
each of those loci has a deletion of 3 markers, in the carriers of a nearby SNP's rarer allele.
"""

import shutil
from collections.abc import Iterator

import numpy as np

from benchmarks.bench_default import ns_per_cell
from benchmarks.bench_haplotypes import beagle_command
from benchmarks.genealogies import population, switch_errors
from benchmarks.harness import Figure, Options, command, seconds
from cnvlib import ArrayData, calls, haplotypes, simulate
from cnvlib.haplotypes.matching import Panel

N_LOCI = 16


def _loci(data: ArrayData) -> np.ndarray:
    return np.linspace(0, data.n_markers, N_LOCI + 2)[1:-1].astype(int)


def _default_ns(data: ArrayData) -> float:
    first = _loci(data)
    baf = data.values("baf")[:, first - 1]
    sample, locus = np.nonzero(np.abs(baf - (baf.mean(0) > 0.5)) > 0.25)
    events = calls.intervals(data, sample, first[locus], first[locus] + 3).assign(copy_number=1)
    return ns_per_cell(simulate.plant(data.drop("phase"), events, rng=0))


def _phasing_ns(data: ArrayData) -> float:
    return seconds(lambda: haplotypes.phase(data, n_threads=1)) / np.prod(data.shape) * 1e9


def _matching_ns(data: ArrayData) -> float:
    source = haplotypes.phase(data).source("baf", "phase")
    panel = Panel.read(source, slice(0, data.n_samples), np.arange(data.n_markers))
    first = _loci(data)
    return seconds(lambda: panel.matches(first, first + 3)) / (2 * data.n_samples * N_LOCI) * 1e9


def run(options: Options) -> Iterator[Figure]:
    large = population(options.size(30_000, 200), options.size(1024, 200))
    small = large.isel(samples=slice(0, large.n_samples // 10))
    steps = (
        ("Phasing", _phasing_ns, "cell", 60),
        ("Matching", _matching_ns, "haplotype and locus", None),
        ("The whole default", _default_ns, "cell", None),
    )
    for name, cost, unit, limit in steps:
        few, many = cost(small), cost(large)
        yield Figure(f"{name}, {small.n_samples:,} people", few, f"ns a {unit}", at_most=limit)
        yield Figure(f"{name}, {large.n_samples:,} people", many, f"ns a {unit}")
        yield Figure(f"{name}: growth of that cost", many / few, "times", at_most=1.5)
    if shutil.which("beagle"):
        part = small.isel(samples=slice(0, 1000))
        words = beagle_command(part, options)
        theirs = seconds(lambda: command(*words), 1) / np.prod(part.shape) * 1e9
        yield Figure("Beagle", theirs, "ns a cell")
        yield Figure("Speed over Beagle's", theirs / _phasing_ns(part), "times", at_least=100)
        for name, vcf in (("cnvlib", None), ("Beagle", options.scratch / "beagle.vcf.gz")):
            phase = haplotypes.phase(part, vcf=vcf).values("phase")
            yield Figure(
                f"Switch errors there: {name}", switch_errors(phase, part.values("phase")), "%"
            )
