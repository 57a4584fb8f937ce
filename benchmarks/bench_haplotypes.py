"""Phase, and the mosaics that it shows.

The population is the referee's, with seeds 1 and 7: 3,000 people at 5,000 SNPs in 20 Mb. A switch
error is a wrong link between neighbouring heterozygotes. The damaged genotypes are 1% missing and
0.5% drawn at random.

The real data is 60 HapMap trios on SNP 6.0, in 5 Mb of chr1. The 120 parents are phased without
their children, who give the truth where they can. Beagle gets the same genotypes.

For mosaics, 100 of the population's first 1,000 people get a copy-neutral event of 10 Mb in 4% of
their cells, along their true haplotypes. The default analysis calibrates the data, and
``mosaic.detect`` searches it. An event is found if a result has its kind and 50% reciprocal
overlap.
"""

import shutil
from collections.abc import Iterator

import numpy as np
import pandas as pd

import cnvlib
from benchmarks import referee
from benchmarks.genealogies import genotypes, switch_errors, write_genotypes
from benchmarks.harness import Figure, Options, command
from benchmarks.real import read_summaries
from cnvlib import ArrayData, haplotypes, mosaic, normalize, simulate

EVENT_LENGTH = 10_000_000


def referee_population(options: Options, seed: int) -> ArrayData:
    """Return the referee's population, with the true `phase`."""
    assert options.shared
    people = referee.population(options.shared, seed, options.size(3000, 40))
    truth = people.haplotypes[::2] - people.haplotypes[1::2]
    return ArrayData.from_arrays(**people.arrays).assign(phase=truth)


def beagle_command(data: ArrayData, options: Options) -> list[str]:
    """Write the genotypes, and return the command that phases them into ``beagle.vcf.gz``."""
    path = options.scratch / "genotypes.vcf"
    write_genotypes(data, np.array(["0/0", "0/1", "1/1", "./."])[genotypes(data)], path)
    return ["beagle", f"gt={path}", f"out={options.scratch / 'beagle'}", "nthreads=1"]


def _errors(data: ArrayData) -> float:
    return switch_errors(haplotypes.phase(data).values("phase"), data.values("phase"))


def _damaged(data: ArrayData, rng: np.random.Generator) -> ArrayData:
    baf, draws = data.values("baf").copy(), rng.random(data.shape, np.float32)
    baf[draws < 0.015] = rng.choice([0, 0.5, 1], (draws < 0.015).sum())
    baf[draws < 0.01] = np.nan
    return data.assign(baf=baf)


def _mosaics(data: ArrayData, rng: np.random.Generator) -> tuple[float, ...]:
    """Return the share found and the other samples with an event, with phase and without."""
    data = data.isel(samples=slice(0, 1000)).with_whole(None)
    carriers = data.values("sample")[::10]
    start = rng.integers(data.values("pos")[-1] - EVENT_LENGTH, size=len(carriers))
    events = pd.DataFrame({"sample": carriers, "start": start, "end": start + EVENT_LENGTH})
    events = events.assign(chrom="1", kind="neutral", fraction=0.04)
    study = cnvlib.analyze(simulate.plant_mosaics(data, events, rng=rng).drop("phase"))
    figures = []
    for phased in (True, False):
        found = mosaic.detect(study.data, haplotypes=phased)
        pairs = events.merge(found, on=["sample", "kind"])
        shared = np.minimum(pairs.end_x, pairs.end_y) - np.maximum(pairs.start_x, pairs.start_y)
        right = 2 * shared >= np.maximum(pairs.end_y - pairs.start_y, EVENT_LENGTH)
        figures += [events["sample"].isin(pairs["sample"][right]).mean()]
        figures += [len(set(found["sample"]) - set(carriers))]
    return tuple(figures)


def _real_trios(options: Options) -> Iterator[Figure]:
    assert options.shared
    data = normalize.arrays(read_summaries(options.shared, "snp6_hapmap180"))
    data = data.isel(markers=data.values("polymorphic"))
    pedigree = pd.read_csv(options.shared / "data/cohorts/snp6_hapmap180/pedigree.tsv", sep="\t")
    child, father, mother = (genotypes(data.sel(samples=pedigree[name])) for name in pedigree)
    truth = [
        np.select([child % 2 == 0, (child == 1) & (other % 2 == 0)], [child - 1, 1 - other])
        * (own == 1)
        for own, other in ((father, mother), (mother, father))
    ]
    parents = data.sel(samples=[*pedigree["father"], *pedigree["mother"]]).with_whole(None)
    parents = parents.assign(phase=np.vstack(truth).astype(np.int8))
    yield Figure("Switch errors in real parents", _errors(parents), "%")
    if shutil.which("beagle") and not options.quick:
        command(*beagle_command(parents, options))
        theirs = haplotypes.phase(parents, vcf=options.scratch / "beagle.vcf.gz").values("phase")
        yield Figure("The same, by Beagle", switch_errors(theirs, parents.values("phase")), "%")


def run(options: Options) -> Iterator[Figure]:
    if options.shared is None:
        return
    rng, figures = np.random.default_rng(0), []
    for seed in (1, 7)[: options.size(2, 1)]:
        data = referee_population(options, seed)
        few = data.isel(samples=slice(0, 100))
        errors = map(_errors, (data, _damaged(data, rng), few))
        figures.append((*errors, *_mosaics(data, rng)))
    whole, damaged, in_few, found, others, found_unphased, _ = np.mean(figures, 0)
    yield Figure("Switch errors in the population", whole, "%", at_most=2)
    yield Figure("With damaged genotypes", damaged, "%", at_most=2)
    yield Figure("In 100 people alone", in_few, "%")
    yield from _real_trios(options)
    yield Figure("Events in 4% of cells found", found, at_least=0.9)
    yield Figure("The same, without phase", found_unphased)
    yield Figure("Other samples with an event, of 900", others, at_most=3)
