"""The search for long stretches of allelic imbalance, by an HMM over bins of markers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib import blocks
from cnvlib._core.data import ArrayData
from cnvlib._core.robust import row_medians
from cnvlib._core.tiles import Floats, Index, Mask, Source, Tile, floats, positions
from cnvlib.calls import intervals
from cnvlib.genome import PSEUDOAUTOSOMAL
from cnvlib.hmm import engine
from cnvlib.mosaic import background, bins, clones, measuring
from cnvlib.mosaic.background import WINDOW, Background
from cnvlib.mosaic.bins import WIDTH, Bins
from cnvlib.mosaic.measuring import Measure
from cnvlib.mosaic.runs import runs, switching

MIN_AUTOSOMAL_MARKERS = 2 * WINDOW * WIDTH
MIN_BINS = 3
MIN_CONFIDENCE = 10.0
_SWITCH = 1e-4
_FRACTIONS = {
    "loss": (0.1, 0.17, 0.28, 0.42, 0.6, 0.8),
    "neutral": (0.07, 0.12, 0.2, 0.32, 0.47, 0.62, 0.76),
    "gain": (0.1, 0.2, 0.35, 0.6, 1.0),
}
_STATES = np.array([(0, 0)] + [(clones.KINDS[k], f) for k, fs in _FRACTIONS.items() for f in fs]).T
# Noise varies along the genome, and slight imbalance looks like more noise. These are the least
# imbalances that count, in units of the logistic scale: without LRR's support, and with it.
LEAST_ALONE = 1.5
_LEAST = LEAST_ALONE, 0.7
_LEAST_ON_X = 2.0, 1.5  # X is noisier than the autosomes, which give the scale
_SUPPORT = 2.5  # a shift in LRR supports imbalance if it is so many SDs of a window's mean
_MAX_WAVES = 0.03  # in a wavier sample, the noise of BAF follows the waves


class Stretch(NamedTuple):
    """A range of markers, and the samples that should have two copies of it."""

    span: slice
    diploid: Mask
    autosomal: bool


@dataclass(frozen=True)
class Layout:
    """What a task needs to know of the data."""

    stretches: list[Stretch]
    polymorphic: Mask
    calibrated: bool


def diploid_stretches(data: ArrayData) -> list[Stretch]:
    """Return the autosomes, and X but for its pseudoautosomal parts, which follow Y too."""
    chrom, paired = data.values("chrom"), data.values("pseudoautosomal", default=False)
    return [
        Stretch(span, ploidy == 2, bool(data.autosomal[span.start]))
        for span, ploidy in data.stretches
        if (ploidy == 2).any() and chrom[span.start] != PSEUDOAUTOSOMAL and not paired[span.start]
    ]


def searchable(data: ArrayData) -> bool:
    """Tell whether the data has LRR, BAF, and enough genome to learn a sample's noise from."""
    spans = [span for span, _ in data.stretches if data.autosomal[span.start]]
    enough = sum(span.stop - span.start for span in spans) >= MIN_AUTOSOMAL_MARKERS
    return enough and "lrr" in data and "baf" in data


def search(
    data: ArrayData, samples: Index, n_threads: int | None
) -> tuple[pd.DataFrame, list[int]]:
    """Return the samples' stretches of imbalance or lost heterozygosity, in any share of cells.

    The column `row` is the sample's index, and `first` and `stop` are markers' indices. The
    list holds the samples whose BAF is too noisy to search.
    """
    layout = Layout(diploid_stretches(data), data.values("polymorphic"), "lrr_input" in data)
    tiles = blocks.by_samples(samples, slice(0, data.n_markers))
    source = data.source(optional=["lrr", "baf"])
    parts = list(blocks.run(_search, source, tiles, layout, label="Mosaics", n_threads=n_threads))
    types = dict.fromkeys(("row", "first", "stop"), int) | Measure.__annotations__
    found = pd.DataFrame([row for rows, _ in parts for row in rows], columns=list(types)).astype(
        types
    )
    found = found.sort_values(["row", "first"], ignore_index=True)
    noisy = [row for _, rows in parts for row in rows]
    return intervals(data, found["row"], found["first"], found["stop"]).join(found), noisy


def _search(source: Source, tile: Tile, layout: Layout) -> tuple[list[tuple], list[int]]:
    rows = positions(tile.samples)
    read = [bins.read(source, tile.samples, s.span, layout.polymorphic) for s in layout.stretches]
    autosomal = [s.autosomal for s in layout.stretches]
    autosomes = [part for part, chosen in zip(read, autosomal, strict=True) if chosen]
    counts, lrr = background.pool(
        Bins(*(np.hstack(parts) for parts in zip(*autosomes, strict=True)))
    )
    quiet = background.quiet(counts)
    usual = background.fit(counts, lrr, quiet)
    usable = usual.usable
    ratios = usual.log_ratios(clones.imbalance(*_STATES))
    paths = [
        _decode(part, ratios, usual, stretch.autosomal) * (stretch.diploid[rows] & usable)[:, None]
        for part, stretch in zip(read, layout.stretches, strict=True)
    ]
    changed = np.hstack([path for path, chosen in zip(paths, autosomal, strict=True) if chosen])
    outside = ~background.in_windows(changed).any(2)
    enough = outside.sum(1, keepdims=True) >= 0.2 * outside.shape[1]
    usual = background.fit(counts, lrr, np.where(enough, outside, quiet))
    found = []
    for stretch, part, path in zip(layout.stretches, read, paths, strict=True):
        for k in np.flatnonzero(path.any(1)):
            one = usual.of(k)
            level = _level(part.lrr[k], path[k], one, stretch.autosomal, layout.calibrated)
            events = _events(part.counts[k], part.lrr[k] - level, path[k], one, stretch.autosomal)
            taken = 0
            for first, stop, event in events:
                bounds = stretch.span.start + WIDTH * np.array([first, stop])
                first, stop = _refine(source, rows[k], stretch.span, bounds, event, one, level)
                found.append((rows[k], max(first, taken), stop, *event))
                taken = stop
    return found, rows[~usable].tolist()


def _decode(part: Bins, ratios: Floats, usual: Background, autosomal: bool) -> NDArray[np.integer]:
    """Return each bin's state."""
    level = usual.lrr if autosomal else floats(row_medians(part.lrr))
    expected = clones.lrr_shift(*_STATES).astype(np.float32)
    # Halved, because waves are longer than windows and the response is known only roughly.
    weight = 0.5 / (WINDOW * usual.window_sd[:, None] ** 2) * np.isfinite(part.lrr)
    shifts = np.nan_to_num(part.lrr - level[:, None])
    emissions = ratios.mT @ part.counts.astype(np.float32).mT
    terms = np.c_[expected, -(expected**2) / 2]
    emissions += terms @ np.stack([weight * shifts, weight], 1).astype(np.float32)
    transitions = switching(part.lrr.shape[1], len(expected), _SWITCH)
    return engine.viterbi(measuring.robust(emissions).mT, transitions)


def _level(
    lrr: Floats, path: NDArray[np.integer], usual: Background, autosomal: bool, calibrated: bool
) -> float:
    """Return the LRR of two copies. A vendor's differs between X and the autosomes."""
    rest = lrr[(path == 0) & np.isfinite(lrr)]
    if not autosomal and len(rest) >= 2 * WINDOW:
        return float(np.median(rest))
    return float(usual.lrr[0]) if autosomal or calibrated else np.nan


def _events(
    counts: NDArray[np.uint8],
    shifts: Floats,
    path: NDArray[np.integer],
    usual: Background,
    autosomal: bool,
) -> list[tuple[int, int, Measure]]:
    """Return the believable runs of one path, in bins; like neighbours are joined."""
    events: list[tuple[int, int, Measure]] = []
    for _, first, stop in zip(*runs(path[None]), strict=True):
        event = measuring.measure(counts[first:stop], shifts[first:stop], usual)
        if stop - first < MIN_BINS or not _believable(event, usual, autosomal):
            continue
        for back, (earlier, end, other) in enumerate(events[:-3:-1], start=1):
            if _alike(event, other) and first - end <= 0.25 * (stop - earlier):
                del events[-back:]
                first = earlier
                event = measuring.measure(counts[first:stop], shifts[first:stop], usual)
                break
        events.append((first, stop, event))
    return events


def _believable(event: Measure, usual: Background, autosomal: bool) -> bool:
    change = clones.KINDS.get(event.kind, 0)
    most = 2 * abs(clones.lrr_shift(change, event.fraction))
    supported = _SUPPORT * usual.window_sd[0] <= change * event.lrr <= most
    supported &= usual.wave_sd[0] <= _MAX_WAVES
    least = (_LEAST if autosomal else _LEAST_ON_X)[bool(supported)]
    return event.confidence >= MIN_CONFIDENCE and event.imbalance >= least * usual.scale[0]


def _alike(one: Measure, other: Measure) -> bool:
    tolerance = 0.015 + 0.1 * min(one.imbalance, other.imbalance)
    return one.kind == other.kind and abs(one.imbalance - other.imbalance) <= tolerance


def _refine(
    source: Source,
    row: int,
    span: slice,
    bounds: NDArray[np.integer],
    event: Measure,
    usual: Background,
    level: float,
) -> tuple[int, int]:
    """Move bounds from the edges of bins to the likeliest markers nearby, or a chromosome's end."""
    reach = min(WINDOW * WIDTH, int(bounds[1] - bounds[0]) // 3)
    low, high = max(bounds[0] - reach, span.start), min(bounds[1] + reach, span.stop)
    baf, lrr = (
        source.read(n, Tile(slice(row, row + 1), slice(low, high)))[0] for n in ("baf", "lrr")
    )
    total = np.r_[0, np.cumsum(measuring.marker_scores(baf, lrr - level, event, usual))]
    total[0] -= measuring.BIN_WEIGHT * (low == span.start)
    total[-1] += measuring.BIN_WEIGHT * (high == span.stop)
    last_start, first_stop = bounds[0] + reach - low, min(bounds[1] - reach, high) - low
    first = low + total[: last_start + 1].argmin()
    return int(first), int(low + first_stop + total[first_stop:].argmax())
