"""Each sample's quality metrics on the input signal, with PennCNV's definitions."""

import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnvlib import genome
from cnvlib._core.data import ArrayData
from cnvlib._core.robust import (
    UNBOUNDED,
    Ranges,
    as_ranges,
    medians,
    medians_and_deviations,
    moments,
    row_medians,
)
from cnvlib._core.tiles import Doubles, Floats, Mask, Source, Tile

LRR_BOUNDS = (-2, 2)
HETEROZYGOUS = (0.25, 0.75)
DRIFTED = ((0.20, 0.25), (0.75, 0.80))
OFF_HOMOZYGOUS = ((0.10, 0.25), (0.75, 0.90))
SPLIT_BAF_SD, SPLIT_SHARE = 0.11, 0.1
WAVE_BIN = 1_000_000
LEAST_IN_WAVE_BIN = 11
# With fewer autosomal markers than this, a sample's own CNVs would pass for its offset and waves.
LEAST_GENOME = 1000


def wave_bins(chrom: NDArray[np.str_], pos: NDArray[np.integer]) -> Ranges:
    """Return the ranges of markers in 1 Mb bins that hold enough of them."""
    bins = pos // WAVE_BIN
    edges = np.r_[
        0, np.flatnonzero((bins[1:] != bins[:-1]) | (chrom[1:] != chrom[:-1])) + 1, len(pos)
    ]
    return as_ranges(np.c_[edges[:-1], edges[1:]][np.diff(edges) >= LEAST_IN_WAVE_BIN])


@dataclass(frozen=True, eq=False)
class Layout:
    """The ranges of markers that the metrics are taken over."""

    autosomes: Ranges
    bins: Ranges
    bin_gc: Doubles | None
    x: Ranges  # one range, or none, as for y
    y: Ranges
    x_tips: Ranges  # the parts of X that some build has as pseudoautosomal
    polymorphic: Mask


def layout(data: ArrayData) -> Layout:
    """Return the ranges of `data`. Autosomes come first in genome order, so they are one range."""
    spans, kind = data.chromosomes, genome.SPECIES[data.species]
    autosomes = [(s.start, s.stop) for name, s in spans.items() if genome.is_autosome(name)]
    n_autosomal = int(data.autosomal.sum()) if data.autosomal.sum() >= LEAST_GENOME else 0
    bins = wave_bins(data.values("chrom")[:n_autosomal], data.values("pos")[:n_autosomal])
    gc = medians(data.values("gc")[None], bins)[0] if "gc" in data else None
    x, y = spans.get(kind.shared, slice(0, 0)), spans.get(kind.limited, slice(0, 0))
    tips = _x_tips(data) if data.species == "human" else []
    x_start = tips[len(tips) // 2 - 1][1] if tips else x.start
    x_core, y_core, x_tips = (
        as_ranges([(start, stop) for start, stop in part if stop > start])
        for part in ([(x_start, x.stop)], [(y.start, y.stop)], tips)
    )
    return Layout(
        as_ranges(autosomes), bins, gc, x_core, y_core, x_tips, data.values("polymorphic")
    )


def _x_tips(data: ArrayData) -> list[tuple[int, int]]:
    """Return both ends of X, cut at every build's pseudoautosomal boundaries."""
    first, second = zip(*genome.PSEUDOAUTOSOMAL_X.values(), strict=True)
    cuts = [
        [0, *sorted(end for _, end in first)],
        [*sorted(start - 1 for start, _ in second), genome.MAX_POSITION],
    ]
    spans = [data.marker_span("X", a, z) for ends in cuts for a, z in pairwise(ends)]
    return [(span.start, span.stop) for span in spans]


def _spread(sums: Doubles) -> tuple[Doubles, Doubles]:
    _, count, total, squares = sums.sum(2)
    return total / count, np.sqrt(np.maximum(squares - total**2 / count, 0) / (count - 1))


def _only(by_range: Doubles) -> Doubles:
    return by_range[:, 0] if by_range.shape[1] else np.full(len(by_range), np.nan)


def measure_tile(source: Source, tile: Tile, where: Layout) -> dict[str, NDArray[Any]]:
    """Return the metrics of a block of samples, over all markers."""
    whole = as_ranges([0, where.autosomes[-1, 1]] if len(where.autosomes) else [])
    with np.errstate(invalid="ignore", divide="ignore"):
        found = _lrr_metrics(source.read("lrr", tile), where, whole)
        baf = (
            source.read("baf", tile) if "baf" in source else np.full(tile.shape, np.nan, np.float32)
        )
        if not where.polymorphic.all():
            baf = np.where(where.polymorphic, baf, np.float32(np.nan))
        return found | _baf_metrics(baf, where, whole)


def _lrr_metrics(lrr: Floats, where: Layout, whole: Ranges) -> dict[str, Doubles]:
    # Without autosomes, the spread is that of what there is.
    mean, sd = _spread(moments(lrr, whole if len(whole) else where.x, LRR_BOUNDS))
    called = np.concatenate([whole, where.x])
    called = called if len(called) else as_ranges([0, lrr.shape[1]])
    bin_medians = medians(lrr, where.bins, LRR_BOUNDS)
    _, waves = medians_and_deviations(bin_medians)
    if where.bin_gc is not None and np.isfinite(where.bin_gc).any():
        with warnings.catch_warnings(action="ignore"):  # samples with no value at all
            centred = bin_medians - np.nanmean(bin_medians, axis=1, keepdims=True)
        waves *= np.where(
            np.nansum(centred * (where.bin_gc - np.nanmean(where.bin_gc)), axis=1) < 0, -1, 1
        )
    return {
        "lrr_mean": mean,
        "lrr_median": _only(medians(lrr, whole, LRR_BOUNDS)),
        "lrr_sd": sd,
        "waviness": waves,
        "missing": 1 - moments(lrr, called, UNBOUNDED)[0].sum(1) / np.diff(called).sum(),
        "x_lrr": _only(medians(lrr, where.x, LRR_BOUNDS)),
        "y_lrr": _only(medians(lrr, where.y)),
    }


def _split(baf: Floats, sd: Doubles, whole: Ranges) -> Mask:
    """Return the rows in which every band is split, as by a second person's DNA.

    A gain splits the heterozygous band too, but leaves the homozygous ones in place.
    """
    split = sd > SPLIT_BAF_SD
    low, high = (moments(baf[split], whole, bounds).sum(2) for bounds in OFF_HOMOZYGOUS)
    split[split] = low[1] + high[1] > SPLIT_SHARE * low[0]
    return split


def _baf_metrics(baf: Floats, where: Layout, whole: Ranges) -> dict[str, NDArray[Any]]:
    sums = moments(baf, where.autosomes, HETEROZYGOUS)
    drifted = sum(moments(baf, where.autosomes, bounds)[1] for bounds in DRIFTED)
    x_seen, x_heterozygous = moments(baf, where.x, HETEROZYGOUS)[:2]
    sd = _spread(sums)[1]
    return {
        "baf_median": _only(medians(baf, whole, HETEROZYGOUS)),
        "baf_sd": sd,
        "split": _split(baf, sd, whole),
        "baf_drift": row_medians(drifted / sums[0]),
        "heterozygosity": sums[1].sum(1) / sums[0].sum(1),
        "x_heterozygosity": _only(x_heterozygous / x_seen),
        "x_tips": np.moveaxis(moments(baf, where.x_tips, HETEROZYGOUS)[:2], 0, 2),
    }
