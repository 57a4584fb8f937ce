"""CNVhac's normalization between arrays."""

from functools import partial

import numpy as np

from cnvlib import blocks
from cnvlib._core import robust, tiles
from cnvlib._core.chips import each_chip
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Floats, Mask, Source, Tile
from cnvlib.errors import InputError, some

ALLELES = ("allele_a", "allele_b")
MIN_TOTAL = 1 / 64  # where logarithms are cut off, as in the kernel


@each_chip
def scale_arrays(data: ArrayData, *, n_threads: int | None = None) -> ArrayData:
    """Scale each array so that its median autosomal total, A + B, is 2.

    Parameters
    ----------
    data
        Data with `allele_a` and `allele_b`. Scaled data comes back as it is.
    n_threads
        How many threads to use.

    Returns
    -------
    ArrayData
        With the factor, CNVhac's :math:`\\alpha_m`, as `array_scale`; the alleles are multiplied by
        it on access. An array without signal gets NaN.
    """
    if "array_scale" in data:
        return data
    data = with_both_alleles(data)
    autosomes = tiles.compact(np.flatnonzero(data.autosomal))
    if not tiles.length(autosomes):
        raise InputError(
            f"Arrays are scaled on autosomes, but there is only {some(data.chromosomes)}. "
            "Call normalize.arrays before selecting a region."
        )
    source = data.source(*ALLELES)
    parts = blocks.by_samples(slice(0, data.n_samples), autosomes)
    found = blocks.run(
        _medians, source, parts, data.values("polymorphic"), label="Scaling", n_threads=n_threads
    )
    median = np.concatenate(list(found))
    if not (median > 0).any():
        raise InputError("No array has a positive median of allele_a + allele_b. Are they amounts?")
    scale = (2 / np.where(median > 0, median, np.nan)).astype(np.float32)
    scaled = {n: tiles.derived(partial(_scaled, source, n, scale), data.shape) for n in ALLELES}
    return data.assign(array_scale=("sample", scale), **scaled).record("normalize.scale_arrays")


def with_both_alleles(data: ArrayData) -> ArrayData:
    """Return data that has `allele_b`, which a chip without SNPs may lack."""
    if "allele_b" in data or data.values("polymorphic").any():
        return data
    return data.assign(allele_b=tiles.derived(_absent, data.shape))


def totals(a: Floats, b: Floats, polymorphic: Mask) -> Floats:
    """Return A + B. An intensity-only marker need not have B, but on Illumina's chips it does."""
    return a + np.where(np.isnan(b) & ~polymorphic, np.float32(0), b)


def autosomal_median(data: ArrayData, values: Floats) -> float:
    """Return the median of a value of each marker, over the autosomes."""
    return robust.median(values[data.autosomal])


def _medians(source: Source, tile: Tile, polymorphic: Mask) -> Floats:
    rows = zip(*(source.read(name, tile) for name in ALLELES), strict=True)
    snp = polymorphic[tile.markers]
    return tiles.floats([robust.median(totals(a, b, snp)) for a, b in rows])


def _scaled(source: Source, name: str, scale: Floats, tile: Tile) -> Floats:
    return source.read(name, tile) * scale[tile.samples, None]


def _absent(tile: Tile) -> Floats:
    return np.full(tile.shape, np.nan, np.float32)
