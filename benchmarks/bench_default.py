"""Speed of the whole default, from signal in memory, beside ``bcftools cnv``.

The real signal is chr21 of 117 samples of ``brge126``, repeated as 22 chromosomes. The population
is the referee's, whose CNVs are inherited with their haplotypes. ``bcftools cnv`` calls one sample
from an uncompressed BCF: of the real signal for that cohort, and otherwise a simulated one.

Two awkward cohorts are set against the plain simulated one that they are made from. In one, each
sample has waves of its own, with an SD of 0.1 and periods of 200 to 2,000 markers. In the other,
each has gained or lost a whole chromosome.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import cnvlib
from benchmarks import peers, referee
from benchmarks.bench_mosaics import clean_samples
from benchmarks.harness import Figure, Options, seconds
from cnvlib import ArrayData, calls, simulate

WAVE_SD = 0.1


def real_chip(options: Options, n_chromosomes: int) -> ArrayData:
    """Return real samples whose one autosome is repeated to fill a chip."""
    data = clean_samples(options)
    chrom = np.arange(1, n_chromosomes + 1).repeat(data.n_markers)
    markers = pd.DataFrame({"chrom": chrom, "pos": np.tile(data.values("pos"), n_chromosomes)})
    return ArrayData.from_arrays(
        markers=markers.assign(name="m" + markers.index.astype(str)),
        samples=pd.DataFrame({"sample": data.values("sample")}),
        **{name: np.tile(data.values(name), n_chromosomes) for name in ("lrr", "baf")},
    )


def with_own_waves(data: ArrayData, rng: np.random.Generator) -> ArrayData:
    lrr, place = data.values("lrr").copy(), np.arange(data.n_markers)
    for row in lrr:
        periods, phases = rng.uniform(200, 2000, (2, 1)), rng.random((2, 1))
        row += WAVE_SD * np.sin(2 * np.pi * (place / periods + phases)).sum(0)
    return data.assign(lrr=lrr)


def with_aneuploidy(data: ArrayData, rng: np.random.Generator) -> ArrayData:
    spans = [(span.start, span.stop) for span in data.chromosomes.values()]
    first, stop = rng.choice(spans, data.n_samples).T
    events = calls.intervals(data, np.arange(data.n_samples), first, stop)
    return simulate.plant(data, events.assign(copy_number=rng.choice([1, 3], len(first))), rng=rng)


def ns_per_cell(data: ArrayData, n_threads: int = 1, **keywords: object) -> float:
    work = partial(cnvlib.analyze, data, n_threads=n_threads, progress=False, **keywords)
    return seconds(work) / np.prod(data.shape) * 1e9


def _figures(
    name: str, data: ArrayData, peer: float | None, target: float, **keywords: object
) -> Iterator[Figure]:
    one = ns_per_cell(data, **keywords)
    yield Figure(f"{name}: one thread", one, "ns a cell")
    if peer:
        yield Figure(f"{name}: faster than bcftools cnv", peer / one, "times", at_least=target)
    two = ns_per_cell(data, 2, **keywords)
    yield Figure(f"{name}: two threads against one", one / two, "times", at_least=1.7)


def run(options: Options) -> Iterator[Figure]:
    cnvlib.analyze(simulate.cohort(30, 2000, rng=0).data)  # imports
    if options.shared:
        real = real_chip(options, options.size(22, 1))
        yield from _figures("Real signal", real, peers.bcftools_cnv_ns_per_cell(options, real), 15)
        del real
    peer = peers.bcftools_cnv_ns_per_cell(options)
    shape = options.size(500, 20), options.size(200_000, 2000)
    yield from _figures(
        "Simulated", simulate.cohort(*shape, rng=2).data, peer, 25, haplotypes=False
    )
    if options.shared:
        people = referee.population(options.shared, 1, options.size(3000, 40))
        yield from _figures("Population", ArrayData.from_arrays(**people.arrays), peer, 6)

    shape = options.size(120, 20), options.size(110_000, 10_000)
    plain = simulate.cohort(*shape, rng=3, sex_chromosomes=False).data
    usual, rng = ns_per_cell(plain), np.random.default_rng(0)
    for name, spoil in (("Unshared waves", with_own_waves), ("Aneuploidy", with_aneuploidy)):
        slowing = ns_per_cell(spoil(plain, rng)) / usual
        yield Figure(f"{name}: time against the plain cohort", slowing, "times", at_most=2)
