"""Origins of calls, and checks of pedigrees.

The real trio is PennCNV's example, under the default model and under PennCNV's. Its loci are named
in the coordinates of its PFB file. The doubtful gain is added to the calls if a model lacks it.

Simulated trios are made by ``simulate.trios`` from the samples of the mosaic benchmark, with three
seeds: real noise, and planted losses and gains of 5, 7, 10, 20 and 50 markers, of which as many are
inherited as are de novo. The default analysis calls them. An event counts as de novo if a child's
call with 50% reciprocal overlap is labelled so; an inherited one, if any call that touches it is.
The overlap rule labels de novo every child's call that no parent's call of its kind touches.

The pedigree checks use 77 scans of 43 HapMap people at 3,300 markers, and each person's first scan.
A swap gives one child the parent of the next family.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import cnvlib
from benchmarks.bench_mosaics import clean_samples
from benchmarks.harness import Figure, Options
from benchmarks.real import read_cohort, read_trio
from cnvlib import evaluate, family, simulate

TRIO = pd.DataFrame({"sample": ["99HI0700A"], "father": ["99HI0698C"], "mother": ["99HI0697A"]})
DOUBTFUL = TRIO[["sample"]].assign(chrom="11", start=47_410_751, end=47_465_333, copy_number=3)
LOCI = [
    ("3", 3_960_000, "p_de_novo", "de novo", 0.95),
    ("3", 3_960_000, "p_paternal", "on the father's chromosome", 0.95),
    ("11", 81_800_000, "p_father", "from the father", 0.95),
    ("20", 10_520_000, "p_father", "from the father", 0.95),
    ("11", 55_620_000, "p_both", "from both", 0.95),
    ("11", 47_440_000, "p_de_novo", "a real de novo gain", None),
]


def _real_trio(shared: Path) -> Iterator[Figure]:
    data = read_trio(shared)
    for method in ("cohort", "penncnv"):
        study = cnvlib.analyze(data, method=method)
        missed = DOUBTFUL[~evaluate.matched(DOUBTFUL, study.calls)]
        calls = family.inheritance(study.data, pd.concat([study.calls, missed]), TRIO)
        for chrom, pos, column, claim, target in LOCI:
            here = calls[(calls["chrom"] == chrom) & (calls["start"] < pos) & (calls["end"] > pos)]
            name = f"Trio, {method}: posterior that chr{chrom}:{pos / 1e6:.2f} Mb is {claim}"
            yield Figure(name, np.nan_to_num(here[column].max()), at_least=target)


def _scored(data: cnvlib.ArrayData, seed: int, sizes: tuple[int, ...]) -> pd.DataFrame:
    data, pedigree, truth = simulate.trios(data, sizes=sizes, rng=seed)
    study = cnvlib.analyze(data)
    calls = family.inheritance(study.data, study.calls, pedigree)
    child = pedigree.melt("sample").set_index("value")["sample"]
    parents = calls[calls["sample"].isin(child.index)]
    calls, truth = calls[calls["sample"].isin(child)], truth[truth["origin"].notna()]
    parents = parents.assign(sample=parents["sample"].map(child))
    rules = {
        "signal": calls["origin"] == "de novo",
        "overlap": ~evaluate.matched(calls, parents, overlap=0),
    }
    for rule, new in rules.items():
        close, touched = (evaluate.matched(truth, calls[new], overlap=x) for x in (0.5, 0))
        truth[rule] = np.where(truth["origin"] == "de novo", close, touched)
    for parent in ("father", "mother"):
        truth[parent] = evaluate.matched(truth, calls[calls["parent_of_origin"] == parent])
    return truth


def _simulated(options: Options) -> Iterator[Figure]:
    data = clean_samples(options).drop("sex")  # nearly all are men
    events = pd.concat(
        _scored(data, seed, (5, 7, 10, 20, 50)) for seed in range(options.size(3, 1))
    )
    new, old = events[events["origin"] == "de novo"], events[events["origin"] != "de novo"]
    for rule, recall, errors in (("signal", 0.9, 1), ("overlap", None, None)):
        yield Figure(
            f"By {rule}: recall of {len(new):,} de novo events", new[rule].mean(), at_least=recall
        )
        for kind, share in new[new["n_markers"] == 5].groupby("kind")[rule].mean().items():
            yield Figure(f"By {rule}: recall of a de novo {kind} of 5 markers", share)
        name = f"By {rule}: inherited events called de novo, of {len(old):,}"
        yield Figure(name, 100 * old[rule].mean(), "%", at_most=errors)
    named = new[new["father"] | new["mother"]]
    yield Figure("De novo events given a parent of origin", len(named) / len(new))
    right = named["father"] == (named["parent_of_origin"] == "father")
    yield Figure("Of those, the right parent", right.mean())


def hapmap_pedigree(data: cnvlib.ArrayData) -> pd.DataFrame:
    """Return the trios among the HapMap scans, by each person's first scan."""
    people = data.samples.reset_index().drop_duplicates("subject")
    scan = people.set_index("subject")["sample"]
    parents = people[["father", "mother"]].apply(lambda names: names.map(scan))
    return people[["sample"]].join(parents).dropna()


def _hapmap(shared: Path) -> Iterator[Figure]:
    data = read_cohort(shared, "hapmap77")
    pairs = family.duplicates(data, subject="subject")
    yield Figure(
        "HapMap: duplicate pairs found", (pairs["found"] & pairs["expected"]).sum(), at_least=34
    )
    yield Figure("HapMap: false duplicate pairs", (~pairs["expected"]).sum(), at_most=0)
    pedigree = hapmap_pedigree(data)
    yield Figure(
        "HapMap: trios that pass", family.check(data, pedigree)["passed"].sum(), at_least=13
    )
    swaps = [pedigree.assign(**{p: np.roll(pedigree[p], 1)}) for p in ("father", "mother")]
    caught = sum((~family.check(data, swapped)["passed"]).sum() for swapped in swaps)
    yield Figure(
        f"HapMap: swapped parents caught, of {2 * len(pedigree)}",
        caught,
        at_least=2 * len(pedigree),
    )


def run(options: Options) -> Iterator[Figure]:
    if options.shared is not None:
        yield from _hapmap(options.shared)
        yield from _real_trio(options.shared)
        yield from _simulated(options)
