"""Speed of the operations on calls.

A million calls in 50,000 samples lie on hg19. Half are at 5,000 common loci, with
ragged ends; the others are scattered, from 1 kb to 3 Mb. A tenth come in two fragments. They are
annotated with 20,000 genes of ten exons, 100 recurrent CNVs and the built-in landmarks and bands.
Growth is the time for a million calls over that for a quarter: 4 is linear. Each figure is from
one thread.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.harness import Figure, Options, in_new_process, seconds
from cnvlib import genome, segments

STEPS = ("Merging", "Regions", "Annotation", "Syndromes", "Frequency limit", "Cohort frequency")


def _scattered(n: int, longest: float, rng: np.random.Generator) -> pd.DataFrame:
    sizes = pd.Series(genome.CHROMOSOME_LENGTHS["hg19"])
    chrom = rng.choice(len(sizes), n, p=sizes / sizes.sum())
    start = rng.integers(sizes.to_numpy()[chrom] - 3 * longest)
    length = np.exp(rng.uniform(np.log(1000), np.log(longest), n)).astype(np.int64)
    return pd.DataFrame({"chrom": sizes.index[chrom], "start": start, "end": start + length})


def _calls(n: int, rng: np.random.Generator) -> pd.DataFrame:
    common = _scattered(5000, 2e5, rng).sample(n // 2, replace=True, random_state=rng)
    common["end"] += 500 * rng.integers(4, size=len(common))
    calls = pd.concat([common, _scattered(n * 4 // 10, 3e6, rng)], ignore_index=True)
    calls["sample"] = pd.Series(rng.integers(n // 20, size=len(calls))).astype(str)
    calls = calls.assign(copy_number=rng.choice([1, 3], len(calls)), n_markers=10, confidence=20.0)
    broken = calls.sample(n - len(calls), random_state=rng)
    broken = broken.assign(start=broken["end"] + 100, end=broken["end"] + 2000)
    return pd.concat([calls, broken], ignore_index=True)


def _time(step: str, n: int) -> float:
    rng = np.random.default_rng(1)
    genes = _scattered(20_000, 5e5, rng).assign(feature="gene")
    genes["name"] = "G" + genes.index.astype(str)
    starts = [genes["start"] + (genes["end"] - genes["start"]) * k // 10 for k in range(10)]
    genes = pd.concat([genes, *(genes.assign(start=s, end=s + 90, feature="exon") for s in starts)])
    known, calls = _scattered(100, 3e6, rng).assign(name="known"), _calls(n, rng)
    samples = calls["sample"].unique()
    steps = {
        "Merging": lambda: segments.merge(calls),
        "Regions": lambda: segments.regions(calls, samples),
        "Annotation": lambda: segments.annotate(calls, genes=genes, recurrent=known, build="hg19"),
        "Syndromes": lambda: segments.syndromes(calls, build="hg19"),
        "Frequency limit": lambda: segments.filter(calls, max_frequency=0.02, samples=samples),
        "Cohort frequency": lambda: segments.annotate(calls, samples=samples),
    }
    segments.annotate(calls[:1], build="hg19")  # imports bioframe
    return seconds(steps[step], repeats=1)


def run(options: Options) -> Iterator[Figure]:
    n = options.size(1_000_000, 4000)
    for step in STEPS:
        (full, peak), (quarter, _) = (in_new_process(_time, step, size) for size in (n, n // 4))
        yield Figure(f"{step}, {n:,} calls", full, "s", at_most=10)
        yield Figure(f"{step}, growth", full / quarter, "times")
        yield Figure(f"{step}, peak memory", peak, "GB")
