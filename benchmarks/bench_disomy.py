"""Uniparental disomy.

Each kind of disomy, from each parent, is planted in turn: over a whole chromosome, and over 10 Mb.
It is found if it is the only result, with the right parent, kind and extent. The real trio is
PennCNV's example, after the default analysis. The simulated trios have 22 autosomes with a SNP
every 20 kb. The 60 real trios are HapMap's on SNP 6.0, in 5 Mb of chr1; the 13 have 3,300 markers
across the genome.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pandas as pd

import cnvlib
from benchmarks.bench_families import TRIO, hapmap_pedigree
from benchmarks.genealogies import plant_disomy, trios
from benchmarks.harness import Figure, Options
from benchmarks.real import read_cohort, read_summaries, read_trio
from cnvlib import ArrayData, family


def share_found(
    data: ArrayData,
    trio: pd.DataFrame,
    spans: dict[bool, slice],
    prepare: Callable[[ArrayData], ArrayData] = lambda data: data,
) -> float:
    """Return the share of disomies found; `spans` is keyed by whether one is a whole chromosome."""
    right = []
    for parent, kind, whole in product(("father", "mother"), ("isodisomy", "heterodisomy"), spans):
        planted = plant_disomy(data, *trio[["sample", parent]].iloc[0], kind, spans[whole])
        found = family.disomy(prepare(planted), trio)
        size = spans[whole].stop - spans[whole].start
        described = found[["parent", "kind", "whole_chromosome"]].to_numpy().tolist()
        right.append(
            described == [[parent, kind, whole]] and abs(found["n_markers"].sum() / size - 1) < 0.25
        )
    return float(np.mean(right))


def _analyzed(data: ArrayData) -> ArrayData:
    return cnvlib.analyze(data).data


def run(options: Options) -> Iterator[Figure]:
    shares, false = [], 0
    for seed in range(options.size(11, 1)):
        data, trio = trios(1, np.linspace(12_000, 2000, 22).astype(int).tolist(), seed)
        chrom = str(2 * seed + 1)
        spans = {True: data.chromosomes[chrom], False: data.region_span(f"{chrom}:20M-30M")}
        shares.append(share_found(data, trio, spans))
        false += len(family.disomy(data, trio))
    yield Figure(f"Found in simulated genomes, of {8 * len(shares)}", np.mean(shares), at_least=1)
    yield Figure("Disomies in those genomes before planting", false, at_most=0)
    if options.shared is None:
        return
    data = read_trio(options.shared)
    spans = {True: data.chromosomes["20"], False: data.region_span("11:20M-30M")}
    yield Figure(
        "Found in the real trio, of 8", share_found(data, TRIO, spans, _analyzed), at_least=1
    )
    sixty = pd.read_csv(options.shared / "data/cohorts/snp6_hapmap180/pedigree.tsv", sep="\t")
    sparse = read_cohort(options.shared, "hapmap77")
    for real, pedigree in (
        (data, TRIO),
        (read_summaries(options.shared, "snp6_hapmap180"), sixty),
        (sparse, hapmap_pedigree(sparse)),
    ):
        found = family.disomy(_analyzed(real), pedigree)
        yield Figure(
            f"Disomies in real trios as they are, of {len(pedigree)}", len(found), at_most=0
        )
