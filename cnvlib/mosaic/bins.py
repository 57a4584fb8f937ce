"""The signal in bins of markers, which is all that the search for mosaics reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.tiles import Floats, Index, Mask, Source, Tile, length
from cnvlib_ext import binning

WIDTH = 32  # markers
CLASSES = 64
MIDPOINTS = (np.arange(CLASSES, dtype=np.float32) + 0.5) / CLASSES
LRR_LIMIT = 1.5


class Bins(NamedTuple):
    """Each bin's histogram of BAF (sample x bin x class), and its mean LRR."""

    counts: NDArray[np.uint8]
    lrr: Floats


def n_bins(markers: Index) -> int:
    """Return the number of bins in some markers; the last may be short."""
    return -(-length(markers) // WIDTH)


def read(source: Source, samples: Index, markers: Index, polymorphic: Mask) -> Bins:
    """Return the bins of some markers. `polymorphic` covers all markers."""
    shape = length(samples), n_bins(markers)
    bins = Bins(np.zeros((*shape, CLASSES), np.uint8), np.empty(shape, np.float32))
    baf, lrr = (source.read(name, Tile(samples, markers)) for name in ("baf", "lrr"))
    snps = np.ascontiguousarray(polymorphic[markers]).view(np.uint8)
    for one_baf, one_lrr, counts, means in zip(baf, lrr, *bins, strict=True):
        binning.summarize(one_baf, one_lrr, snps, WIDTH, LRR_LIMIT, counts, means)
    return bins
