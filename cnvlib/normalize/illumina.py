"""Illumina's normalisation within an array, which puts homozygotes on the axes near 1.

The steps and all constants are the vendor's, with its quirks, because its cluster files hold for
no others.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cnvlib._core.tiles import Doubles, Floats, floats
from cnvlib.errors import InputError
from cnvlib_ext import channels as kernel

IDS_PER_ASSAY_TYPE = 100  # so IDs from here are Infinium I, with both alleles in one colour
MIN_LOCI = 10  # of a bin
_MIN_ROTATED_LOCI = 192
_MIN_TRIMMED_LOCI = 400
_OUTLIER_RANK, _OUTLIER_PERCENT = 5, 1
_HOMOZYGOTE_RATIO = 5  # of its own allele's intensity to the other's
_BRIGHT_PERCENT, _MIN_SHARE_OF_BRIGHT = 99, 0.1
_TRIM_PERCENT, _SMALL_TRIM_PERCENT = 25, 10
_HOMOZYGOTE_DEGREES = 10  # from an axis, in a small bin
_BACKGROUND_PERCENT, _HOMOZYGOTE_THETA, _BACKGROUND_MARGIN = 2, 0.1, 50  # in a small Infinium I bin


class Transform(NamedTuple):
    """What normalises one bin of one array; the terms are in the order of a GTC's."""

    offset_x: float
    offset_y: float
    scale_x: float
    scale_y: float
    shear: float
    angle: float

    @property
    def usable(self) -> bool:
        return bool(np.isfinite(self).all()) and self.scale_x > 0 and self.scale_y > 0


UNFITTED = Transform(*[np.nan] * 6)


class Bins:
    """The loci of each normalisation ID. Under `order` they stand together, in their own order."""

    def __init__(self, norm_ids: ArrayLike) -> None:
        self.order = np.argsort(norm_ids, kind="stable")
        self.ids, self.sizes = np.unique(norm_ids, return_counts=True)

    def __iter__(self) -> Iterator[tuple[int, slice]]:
        for norm_id, stop, size in zip(self.ids, self.sizes.cumsum(), self.sizes, strict=True):
            yield int(norm_id), slice(stop - size, stop)

    def fit(self, raw: Floats, gentrain: int = 3) -> list[Transform]:
        """Return each bin's transform, from the rows x and y under `order`."""
        with np.errstate(all="ignore"):  # a failed array ends in a transform that is not usable
            x, y = raw.astype(float)
            return [_fit(x[loci], y[loci], norm_id, gentrain) for norm_id, loci in self]

    def apply(self, raw: Floats, transforms: list[Transform]) -> Floats:
        """Return the rows X and Y; a bin whose transform is not usable is missing."""
        out = np.empty_like(raw)
        for (_, loci), transform in zip(self, transforms, strict=True):
            if transform.usable:
                kernel.transform(raw[0, loci], raw[1, loci], *transform, out[0, loci], out[1, loci])
            else:
                out[:, loci] = np.nan
        return out


def fit_channels(
    x: ArrayLike, y: ArrayLike, norm_ids: ArrayLike, *, gentrain: int = 3
) -> pd.DataFrame:
    """Fit Illumina's normalisation to one array: an affine transform for each bin of loci.

    Parameters
    ----------
    x, y
        Raw intensities of the alleles A and B at all of the manifest's loci, in its order, on
        which the result depends. A missing locus is 0 in both.
    norm_ids
        Each locus's bin, as `norm_id` of `cnvlib.io.read_manifest`.
    gentrain
        3, as in the vendor's current software, or 2, as in AutoConvert 1.6.

    Returns
    -------
    pandas.DataFrame
        Indexed by `norm_id`: `offset_x`, `offset_y`, `scale_x`, `scale_y`, `shear` and `angle`,
        which are missing for a bin that has under 10 loci or cannot be fitted.

    References
    ----------
    Peiffer et al. (2006). High-resolution genomic profiling of chromosomal aberrations using
    Infinium whole-genome genotyping. Genome Research 16, 1136-1148.
    """
    if gentrain not in (2, 3):
        raise InputError(f"gentrain must be 2 or 3, not {gentrain!r}.")
    bins, raw = _binned(x, y, norm_ids)
    fitted = [each if each.usable else UNFITTED for each in bins.fit(raw, gentrain)]
    return pd.DataFrame(fitted, pd.Index(bins.ids, name="norm_id"), Transform._fields, float)


def channels(
    x: ArrayLike, y: ArrayLike, norm_ids: ArrayLike, transforms: ArrayLike | None = None
) -> tuple[Floats, Floats]:
    """Return one array's normalised X and Y. `cnvlib.io.read_signal` does this for each scan.

    Parameters
    ----------
    x, y, norm_ids
        As for `fit_channels`.
    transforms
        A row for each bin, by rising ID: from `fit_channels`, which is the default, or a GTC's.

    Returns
    -------
    x, y : numpy.ndarray
        Near 1 for a homozygote's own allele and 0 for the other; NaN where missing.

    Examples
    --------
    >>> from cnvlib import normalize
    >>> x, y = [6000, 3000, 0] * 4, [0, 1500, 3000] * 4
    >>> x, y = normalize.channels(x, y, norm_ids=[0] * 12)
    >>> x[:3].tolist(), y[:3].tolist()
    ([1.0, 0.5, 0.0], [0.0, 0.5, 1.0])
    """
    bins, raw = _binned(x, y, norm_ids)
    terms = np.asarray(bins.fit(raw) if transforms is None else transforms, float)
    if terms.shape != (len(bins.ids), len(UNFITTED)):
        raise InputError(f"Expected 6 terms for each of {len(bins.ids)} bins, found {terms.shape}.")
    out = np.empty_like(raw)
    out[:, bins.order] = bins.apply(raw, [Transform(*row) for row in terms])
    return out[0], out[1]


def _binned(x: Any, y: Any, norm_ids: Any) -> tuple[Bins, Floats]:
    shapes = [np.shape(values) for values in (x, y, norm_ids)]
    if len(set(shapes)) > 1 or len(shapes[0]) != 1 or not shapes[0][0]:
        raise InputError(f"Expected x, y and norm_ids of one array, found the shapes {shapes}.")
    bins, raw = Bins(np.asarray(norm_ids)), floats([x, y])
    return bins, floats(np.where(np.isfinite(raw).all(0), raw, 0)[:, bins.order])


def _fit(x: Doubles, y: Doubles, norm_id: int, gentrain: int) -> Transform:
    if len(x) < MIN_LOCI or norm_id < 0:
        return UNFITTED
    if len(x) < _MIN_ROTATED_LOCI:
        one_colour = gentrain == 3 and norm_id >= IDS_PER_ASSAY_TYPE
        return _fit_one_colour(x, y) if one_colour else _fit_scales(x, y, gentrain)
    if len(x) >= _MIN_TRIMMED_LOCI:
        share = np.fmax(y / (x + y), -1)  # missing loci sort first
        kept = np.flatnonzero(_within_tails(x) & _within_tails(y) & _within_tails(share))
        x, y = x[kept], y[kept]
    return _fit_axes(x, y, centred=gentrain == 2) if len(x) >= MIN_LOCI else UNFITTED


def _fit_axes(x: Doubles, y: Doubles, centred: bool) -> Transform:
    """Fit lines to the loci nearest each axis, which are homozygotes, and make those the axes."""
    near_x, near_y = np.zeros((2, len(x)), np.uint8)

    def line(along: Doubles, across: Doubles, near: Any, intercept: bool) -> tuple[float, float]:
        loci = np.flatnonzero(near.view(bool))
        return kernel.robust_line(along[loci], across[loci], intercept, centred)

    min_x, min_y = x.min(), y.min()
    x, y = x - min_x, y - min_y
    kernel.sweep(x, y, 0, near_x)
    kernel.sweep(y, x, 0, near_y)
    (y_at_0, y_slope), (x_at_0, x_slope) = line(x, y, near_x, True), line(y, x, near_y, True)
    cross_x = np.divide(x_at_0 + x_slope * y_at_0, 1 - x_slope * y_slope)
    cross_y = y_at_0 + y_slope * cross_x
    if not np.isfinite(cross_x + cross_y):
        return UNFITTED
    x -= cross_x
    y -= cross_y

    kernel.sweep(x, y, -cross_x, near_x)
    kernel.sweep(y, x, -cross_y, near_y)
    angle = np.arctan(line(x, y, near_x, False)[1])
    if np.isnan(angle):
        return UNFITTED
    x, y = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)

    kernel.sweep(y, x, 0, near_y)
    shear = line(y, x, near_y, False)[1]
    x -= shear * y
    return Transform(min_x + cross_x, min_y + cross_y, _scale(x, y), _scale(y, x), shear, angle)


def _scale(own: Doubles, other: Doubles) -> float:
    """Return the usual intensity of an allele's homozygotes."""
    # Not a true percentile: the vendor takes it without sorting.
    bright = _at_percent(own, _BRIGHT_PERCENT)
    homozygous = (own > _HOMOZYGOTE_RATIO * other) & (own > _MIN_SHARE_OF_BRIGHT * bright)
    return _trimmed_mean(own.compress(homozygous), _TRIM_PERCENT)


def _fit_scales(x: Doubles, y: Doubles, gentrain: int) -> Transform:
    """Fit a bin that is too small for more than its two scales."""
    if gentrain == 3:
        x, y = x[x + y > 0], y[x + y > 0]
    degrees = np.degrees(np.arctan2(y, x))
    scale_x = _trimmed_mean(x[degrees < _HOMOZYGOTE_DEGREES], _SMALL_TRIM_PERCENT)
    scale_y = _trimmed_mean(y[degrees > 90 - _HOMOZYGOTE_DEGREES], _SMALL_TRIM_PERCENT)
    return Transform(0, 0, scale_x, scale_y, 0, 0)


def _fit_one_colour(x: Doubles, y: Doubles) -> Transform:
    """Fit a small Infinium I bin, whose alleles share one background and one scale."""
    floor = _at_percent(np.sort(np.minimum(x, y)), _BACKGROUND_PERCENT)
    high, low = np.maximum(x, y) - floor, np.minimum(x, y) - floor
    empty, negative = (high == 0) & (low == 0), high < 0
    homozygous = (np.arctan2(low, high) * 2 / np.pi < _HOMOZYGOTE_THETA) & ~empty & ~negative
    background = _trimmed_mean(low[homozygous], _SMALL_TRIM_PERCENT) - _BACKGROUND_MARGIN
    # The vendor drops as many loci as are empty, but from the bin's end.
    totals = np.where(negative, 0, np.abs(high) + np.abs(low))[: len(x) - empty.sum()]
    scale = _trimmed_mean(totals, _SMALL_TRIM_PERCENT) - 2 * background
    return Transform(floor + background, floor + background, scale, scale, 0, 0)


def _within_tails(values: Doubles) -> NDArray[np.bool_]:
    """Tell which values are not outliers."""
    # The limits are in single precision, whose rounding decides on a value that is the limit.
    ordered = values.astype(np.float32)
    ordered.sort()
    low = min(ordered[_OUTLIER_RANK - 1], _at_percent(ordered, _OUTLIER_PERCENT))
    high = max(ordered[-_OUTLIER_RANK], _at_percent(ordered, 100 - _OUTLIER_PERCENT))
    return (values > low) & (values < high)


def _at_percent(values: Doubles | Floats, percent: float) -> float:
    """Interpolate, with value i of n at (i + 1/2) / n: of sorted values, Hazen's percentile."""
    place = min(max(len(values) * percent / 100 - 0.5, 0), len(values) - 1)
    below, above = values[int(place)], values[min(int(place) + 1, len(values) - 1)]
    return float(below) + float(above - below) * (place % 1)


def _trimmed_mean(values: Doubles, percent: float) -> float:
    """Return the mean of the values from one percentile to its opposite, or NaN if none."""
    if not len(values):
        return np.nan
    ordered = np.sort(values)
    first = ordered.searchsorted(_at_percent(ordered, percent), "left")
    stop = ordered.searchsorted(_at_percent(ordered, 100 - percent), "right")
    return float(ordered[first:stop].sum() / (stop - first))
