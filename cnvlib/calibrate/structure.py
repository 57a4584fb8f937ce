"""What a cohort shares, found at the anchors: marker effects, components and batches."""

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.robust import without_nan
from cnvlib._core.tiles import Floats, floats
from cnvlib.calibrate import constants as const
from cnvlib.calibrate.anchors import Anchors
from cnvlib.calibrate.regression import Ridge
from cnvlib.qc.metrics import MIN_AUTOSOMAL_MARKERS


def find(values: Floats, batch: NDArray[np.intp], n_batches: int, anchors: Anchors) -> Ridge:
    """Return the design for each marker's regression: 1, the loadings, then the batches.

    `values` is sample x anchor, less the samples' offsets and CNVs. Every term is a random effect
    whose variance is estimated here, so with few samples it shrinks to nothing.
    """
    n = len(values)
    scale = anchors.describe(values, np.ones(values.shape[1], np.float32)).sd
    mean_penalty = _mean_penalty(values, scale)
    design = Ridge(np.ones((n, 1), np.float32), np.full(n, -1), scale, floats([mean_penalty]))
    centred, noise = design.left_out_residuals(values)
    residuals, residual_noise = centred, noise
    if anchors.projecting:
        centred = _without_trends(centred)
    for _ in range(2 if anchors.projecting and n >= const.SAMPLES_PER_COMPONENT else 0):
        scale = anchors.describe(residuals, residual_noise).sd
        loadings, penalties = _components(_standardised(centred, scale, noise))
        terms = floats(np.c_[np.ones(n), loadings * scale[:, None]])
        design = Ridge(terms, design.group, scale, floats(np.r_[mean_penalty, penalties]))
        residuals, residual_noise = design.left_out_residuals(values)
    scale = anchors.describe(residuals, residual_noise).sd
    if not n_batches:
        return Ridge(design.terms, design.group, scale, design.penalty)
    ratio = _batch_ratio(_standardised(residuals, scale, residual_noise), batch)
    variance = max(ratio, const.MIN_BATCH_RATIO) * np.median(scale) ** 2
    batch_penalties = np.full(n_batches, 1 / variance)
    return Ridge(design.terms, batch, scale, floats(np.r_[design.penalty, batch_penalties]))


def same_scans(values: Floats, anchors: Anchors) -> NDArray[np.intp]:
    """Return the first row that is the same scan as each, which may be the row itself.

    Two copies of a scan would predict each other's noise, and it would seem to be none.
    """
    if not anchors.projecting:
        return np.arange(len(values))
    steps = np.nan_to_num(np.diff(values[:, :MIN_AUTOSOMAL_MARKERS].clip(-1, 1)))
    products = steps @ steps.T
    total = np.add.outer(products.diagonal(), products.diagonal())
    apart = (total - 2 * products) / np.maximum(total, 1e-9)
    limit = const.SAME_SCAN * (min(5 * np.median(apart), 1) if len(values) > 3 else 1)
    first = (apart <= max(limit, 1e-4)).argmax(1)
    return first[first]


def _mean_penalty(values: Floats, scale: Floats) -> float:
    """Return 1 / the variance of marker effects: the mean product of two samples' values."""
    n, total = len(values), float(np.median(scale)) ** 2
    if n == 1:
        return 2 / total
    clipped = without_nan(values.clip(-const.MAX_RESIDUAL, const.MAX_RESIDUAL))
    products = (clipped.sum(0, dtype=np.float64) ** 2).sum() - np.einsum(
        "ij,ij->i", clipped, clipped
    ).sum()
    return 1 / max(products / (n * (n - 1) * values.shape[1]), 0.01 * total)


def _without_trends(values: Floats) -> Floats:
    """Return values less a running mean, which is longer than waves and shorter than mosaics."""
    from scipy.ndimage import uniform_filter1d

    return values - uniform_filter1d(without_nan(values.clip(-1, 1)), const.TREND_MARKERS, axis=1)


def _standardised(residuals: Floats, scale: Floats, noise: Floats) -> Floats:
    z = residuals / noise
    z /= scale[:, None]
    return without_nan(z).clip(-const.MAX_COMPONENT_SDS, const.MAX_COMPONENT_SDS, out=z)


def _components(z: Floats) -> tuple[Floats, Floats]:
    """Return the unit loadings of the components above the noise, and their penalties."""
    from scipy.linalg import eigh

    n, m = z.shape
    gram, n_top = z @ z.T / m, min(2 * const.MAX_COMPONENTS, n)
    variances = eigh(gram, eigvals_only=True, check_finite=False, driver="ev")
    floor = np.median(variances[1:])
    variances, vectors = eigh(gram, subset_by_index=(n - n_top, n - 1), check_finite=False)
    strong = np.flatnonzero(variances > floor * const.EDGE_MARGIN * (1 + np.sqrt(n / m)) ** 2)[::-1]
    weight = np.sort((vectors[:, strong].T @ z) ** 2)
    local = weight[:, -int(const.LOCAL_MARKERS * m) :].sum(1) > const.LOCAL_WEIGHT * weight.sum(1)
    kept = strong[~local][: min(const.MAX_COMPONENTS, n // const.SAMPLES_PER_COMPONENT)]
    return vectors[:, kept], floor / (variances[kept] - floor)


def _batch_ratio(z: Floats, batch: NDArray[np.intp]) -> float:
    """Return the batches' variance over the noise's: the mean product of two samples in one."""
    members = floats(batch == np.arange(batch.max() + 1)[:, None])
    sizes = members.sum(1)
    pairs = float((sizes * (sizes - 1)).sum())
    if len(sizes) < 2 or not pairs:
        return 0
    squares = np.einsum("ij,ij->i", z, z)
    shared = float(((members @ z) ** 2).sum() - (members @ squares).sum()) / pairs / squares.mean()
    return shared / max(1 - shared, 0.05)
