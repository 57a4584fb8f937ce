"""Accuracy of calls in real noise.

An outside referee plants losses and gains of 3 to 50 markers in chr21 of 119 real Illumina samples
(``brge126``), and scores the calls. Small means 3 to 5 markers. Recall is at 0.5 other calls a
sample; dosage r² is between probability and carrier status at small loci that 10% or 40% share.
The shift is the mean LRR of a planted loss. The told model is the same fit with its state means
held at the planted ones. PennCNV's figures come from its stored calls on the same files.

Subsets are drawn at random, and the least margin is over all draws. For batch dependence, three
disjoint pools of 33 each give a reference, which is applied to the 20 other samples.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import cnvlib
from benchmarks import referee
from benchmarks.harness import Figure, Options
from cnvlib import evaluate, hmm, io
from cnvlib.hmm.cohort import learning


def run(options: Options) -> Iterator[Figure]:
    if options.shared is None:
        return
    rare, common = (referee.plant(options.shared, options.scratch, k) for k in ("rare", "common"))
    peer = options.shared / "referee" / "penncnv" / "rare_seed1.rawcnv"
    ours, theirs = rare.recall(cnvlib.analyze(rare.data).calls), rare.recall(peer)
    yield Figure("Recall, small events", ours["small"], at_least=0.94)
    yield Figure("Recall, small events, PennCNV", theirs["small"])
    yield Figure("Recall, all events", ours["all"], at_least=0.95)
    yield Figure("Recall, all events, PennCNV", theirs["all"])
    yield Figure("Dosage r²", common.dosage_r2(cnvlib.analyze(common.data).data), at_least=0.93)
    yield Figure("Dosage r², GWCNV", common.dosage_r2(hmm.gwcnv_probabilities(common.data)))
    yield _same_as_penncnv(rare, peer)
    if options.quick:
        return
    for seed, shift, least in ((2, -0.35, 0.8), (3, -0.6, 0.95)):
        yield from _against_told(options.shared, options.scratch, seed, shift, least)
    yield from _other_events(options.shared, options.scratch)
    yield from _subsets(rare, peer)
    yield _batch_dependence(rare)


def _same_as_penncnv(planted: referee.Planted, peer: Path) -> Figure:
    ours, theirs = cnvlib.analyze(planted.data, method="penncnv").calls, io.read_calls(peer)
    both = ours.merge(theirs, on=["sample", "chrom", "start", "end", "copy_number"])
    share = len(both) / (len(ours) + len(theirs) - len(both))
    return Figure("Calls of method 'penncnv' that equal PennCNV's", share, at_least=0.97)


def _against_told(
    shared: Path, scratch: Path, seed: int, shift: float, least: float
) -> Iterator[Figure]:
    rare, common = (
        referee.plant(shared, scratch, kind, seed, shift) for kind in ("rare", "common")
    )
    learn_levels = learning.learn_levels

    def told_levels(*arguments: Any) -> Any:
        levels, spreads = learn_levels(*arguments)
        return (levels[0], *(-shift * np.log2(np.arange(1, 5) / 2))), spreads

    def scores() -> list[float]:
        recall = rare.recall(cnvlib.analyze(rare.data).calls)
        return [recall["small"], recall["all"], common.dosage_r2(cnvlib.analyze(common.data).data)]

    learned = scores()
    with mock.patch.object(learning, "learn_levels", told_levels):
        told = scores()
    for name, own, best in zip(
        ("recall, small", "recall, all", "dosage r²"), learned, told, strict=True
    ):
        yield Figure(
            f"Seed {seed}, shift {shift}: {name} (told: {best:.3f})",
            own,
            at_least=max(best - 0.03, least),
        )


def _other_events(shared: Path, scratch: Path) -> Iterator[Figure]:
    script = referee.script(shared)

    def one_each(samples: list[str], masked: Any, broken: Any, rng: Any) -> Iterator[Any]:
        for k, sample in enumerate(samples):
            size = script["SIZES"][k % len(script["SIZES"])]
            yield sample, script["place"](size, masked.copy(), broken, rng), 1 + k % 2 * 2

    def long_ones(samples: list[str], masked: Any, broken: Any, rng: Any) -> Iterator[Any]:
        for k, sample in enumerate(samples[::3]):
            size = (200, 2000)[k // 2 % 2]
            first = rng.integers(200, len(masked) - size)
            yield sample, slice(first, first + size), 1 + k % 2 * 2

    sparse = [referee.plant(shared, scratch, one_each, seed) for seed in (1, 2, 3)]
    recall = sum(planted.recall(cnvlib.analyze(planted.data).calls) for planted in sparse) / 3
    yield Figure("One event a sample: recall, small", recall["small"])
    yield Figure("One event a sample: recall, all", recall["all"])

    planted = referee.plant(shared, scratch, long_ones)
    truth = planted.truth.assign(
        start=planted.truth["start"] - 1, copy_number=planted.truth["copies"]
    )
    calls = cnvlib.analyze(planted.data).calls
    pieces = np.bincount(evaluate.matches(truth, calls, overlap=1e-9)[:, 0], minlength=len(truth))
    whole = (pieces == 1) & evaluate.matched(truth, calls, overlap=0.9)
    yield Figure(
        f"Of {len(truth)} events of 200 or 2,000 markers, those in one call",
        whole.sum(),
        at_least=len(truth),
    )


def _subsets(planted: referee.Planted, peer: Path) -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    for size, draws in ((1, 24), (3, 10), (10, 4), (30, 2)):
        subsets = [
            list(rng.choice(planted.data.values("sample"), size, replace=False))
            for _ in range(draws)
        ]
        ours = np.array(
            [
                planted.recall(cnvlib.analyze(planted.data.sel(samples=s)).calls, s)["all"]
                for s in subsets
            ]
        )
        theirs = np.array([planted.recall(peer, subset)["all"] for subset in subsets])
        yield Figure(
            f"Subsets of {size}: recall, all (PennCNV: {theirs.mean():.2f})",
            ours.mean(),
            at_least=theirs.mean(),
        )
        yield Figure(
            f"Subsets of {size}: least margin in {draws} draws", (ours - theirs).min(), at_least=0
        )


def _batch_dependence(planted: referee.Planted) -> Figure:
    order = np.random.default_rng(0).permutation(planted.data.n_samples)
    later = planted.data.isel(samples=order[99:])
    references = [hmm.fit(planted.data.isel(samples=pool)) for pool in np.split(order[:99], 3)]
    runs = [cnvlib.analyze(later, reference=reference).calls for reference in references]
    ratio = evaluate.intersection_over_union(runs).mean()
    return Figure(
        "Intersection over union of a sample's calls, over three pools", ratio, at_least=0.85
    )
