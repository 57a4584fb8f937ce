"""Mosaic events planted in real noise.

The samples are those of the 126-sample Illumina cohort with an LRR SD of at most 0.30, less the two
of mixed DNA; the markers are those of chr21. A sample gets one 10 Mb loss, gain or copy-neutral
event at a random place, with an LRR of -0.45 for one copy in all cells. The default analysis
calibrates the planted data, and ``mosaic.detect`` searches it. An event is found if a result has
its kind, 50% reciprocal overlap, and a cell fraction within 0.05.

Every sample gets each kind in turn, a sixth of the cohort at a time. The crowded figures plant in
all samples at once, which tempts calibration to take the events' LRR for waves.

For the last figures the events are in half of the cells, and each holds a germline loss and a gain
of 10 markers. Fragments are the other calls in an event, if the unplanted data does not have them.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import cnvlib
from benchmarks.harness import Figure, Options
from benchmarks.real import read_cohort
from cnvlib import ArrayData, evaluate, hmm, mosaic, simulate

KINDS = np.array(["loss", "gain", "neutral"])
LENGTH = 10_000_000
MIXED = ["SAMPLE_89", "SAMPLE_98"]


def clean_samples(options: Options) -> ArrayData:
    """Return the autosomes of the samples that pass the usual limit and are not mixed."""
    assert options.shared
    data = read_cohort(options.shared, "brge126")
    data = data.isel(markers=data.autosomal)
    lrr = pd.DataFrame(data.values("lrr"))
    kept = (lrr.where(lrr.abs() < 2).std(axis=1) <= 0.3) & ~np.isin(data.values("sample"), MIXED)
    return data.isel(samples=np.flatnonzero(kept)[: options.size(126, 12)])


def _planted(
    data: ArrayData, fraction: float, turns: int, parts: int, rng: np.random.Generator
) -> Iterator[tuple[ArrayData, pd.DataFrame]]:
    pos, order = data.values("pos"), rng.permutation(data.n_samples)
    first = np.quantile(pos, 0.005)  # a few markers lie far off, on the short arm
    for turn in range(turns):
        for part in np.array_split(np.arange(data.n_samples), parts):
            start = rng.integers(first, pos[-1] - LENGTH, len(part))
            events = pd.DataFrame({"sample": data.values("sample")[order[part]], "chrom": "21"})
            events = events.assign(start=start, end=start + LENGTH, fraction=fraction)
            events["kind"] = KINDS[(part + turn) % 3]
            yield simulate.plant_mosaics(data, events, rng=rng), events


def _found(data: ArrayData, events: pd.DataFrame) -> pd.DataFrame:
    results = mosaic.detect(cnvlib.analyze(data).data)
    pairs = events.merge(results, on=["sample", "kind"], suffixes=("", "_found"))
    shared = np.minimum(pairs["end"], pairs["end_found"])
    shared -= np.maximum(pairs["start"], pairs["start_found"])
    right = 2 * shared >= np.maximum(pairs["end_found"] - pairs["start_found"], LENGTH)
    right &= (pairs["fraction"] - pairs["fraction_found"]).abs() <= 0.05
    return events.assign(found=events["sample"].isin(pairs["sample"][right]))


def _fragments(
    data: ArrayData, usual: pd.DataFrame, parts: int, rng: np.random.Generator
) -> Iterator[Figure]:
    pos, counts = data.values("pos"), []
    for planted, events in _planted(data, 0.5, 1, parts, rng):
        first = np.searchsorted(pos, events["start"].to_numpy()[:, None] + [3_000_000, 7_000_000])
        inner = events.iloc[np.arange(len(events)).repeat(2), :2].assign(
            start=pos[first.ravel()] - 1,
            end=pos[first.ravel() + 9],
            copy_number=[1, 3] * len(events),
        )
        study = cnvlib.analyze(simulate.plant(planted, inner, rng=rng))
        for calls in (hmm.call(study.data, study.reference), study.calls):
            others = calls[~evaluate.matched(calls, pd.concat([usual, inner]))]
            pairs = others.merge(events, on="sample", suffixes=("", "_event"))
            inside = pairs.query("start < end_event and end > start_event")
            counts.append((len(inside), evaluate.matched(inner, calls).sum() / 2))
    means = np.reshape(counts, (-1, 2, 2)).sum(0) / data.n_samples
    for label, (fragments, found) in zip(("the HMM alone", "the default"), means, strict=True):
        yield Figure(f"Fragments an event, from {label}", fragments)
        yield Figure(f"Germline CNVs within an event found, by {label}", found)


def run(options: Options) -> Iterator[Figure]:
    if options.shared is None:
        return
    data, rng = clean_samples(options), np.random.default_rng(8)
    study = cnvlib.analyze(data)
    for label, searched, limit in (("calibrated", study.data, 2), ("as input", data, None)):
        carriers = mosaic.detect(searched)["sample"].nunique()
        yield Figure(
            f"Unplanted samples with an event, of {data.n_samples}, {label}",
            carriers,
            at_most=limit,
        )
    turns = options.size(3, 1)
    for fraction, target in ((0.2, 0.9), (0.1, 0.7)):
        for label, parts in (("", options.size(6, 1)), (", crowded", 1)):
            events = pd.concat(_found(*p) for p in _planted(data, fraction, turns, parts, rng))
            for kind, share in events.groupby("kind")["found"].mean().items():
                name = f"Found at a fraction of {fraction}{label}: {kind}"
                yield Figure(name, share, at_least=None if label else target)
    yield from _fragments(data, study.calls, options.size(6, 1), rng)
