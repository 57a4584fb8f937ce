"""What a cohort shares, found at the anchors: marker effects, components and batches."""

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.tiles import Floats, floats
from cnvlib.calibrate.anchors import Anchors
from cnvlib.calibrate.regression import Design

MAX_COMPONENTS = 16
SAMPLES_PER_COMPONENT = 4
EDGE_MARGIN = 1.1  # over the largest eigenvalue of pure noise
# A component that has this much of its weight on so few markers is a CNV.
LOCAL_MARKERS, LOCAL_WEIGHT = 0.02, 0.4
TREND_MARKERS = 800
LEAST_BATCH_RATIO = 0.002  # of batch variance to noise variance, under which batches get no terms


def find(values: Floats, batch: NDArray[np.intp], anchors: Anchors) -> Design:
    """Return the design for each marker's regression: 1, the loadings, then the batches.

    `values` is sample x anchor, less the samples' offsets and CNVs. Every term is a random effect
    whose variance is estimated here, so with few samples it shrinks to nothing.
    """
    n = len(values)
    scale = anchors.describe(values, np.ones(values.shape[1], np.float32)).sd
    mean_penalty = _mean_penalty(values, scale)
    design = Design(np.ones((n, 1), np.float32), np.full(n, -1), scale, floats([mean_penalty]))
    centred, noise = design.held_out_residuals(values)
    residuals, residual_noise = centred, noise
    if anchors.projecting:
        centred = _without_trends(centred)
    for _ in range(2 if anchors.projecting and n >= SAMPLES_PER_COMPONENT else 0):
        scale = anchors.describe(residuals, residual_noise).sd
        loadings, penalties = _components(_standardised(centred, scale, noise))
        terms = floats(np.c_[np.ones(n), loadings * scale[:, None]])
        design = Design(terms, design.group, scale, floats(np.r_[mean_penalty, penalties]))
        residuals, residual_noise = design.held_out_residuals(values)
    scale = anchors.describe(residuals, residual_noise).sd
    ratio = _batch_ratio(_standardised(residuals, scale, residual_noise), batch)
    if ratio < LEAST_BATCH_RATIO:
        return Design(design.terms, design.group, scale, design.penalty)
    batch_penalties = np.full(batch.max() + 1, 1 / (ratio * np.median(scale) ** 2))
    return Design(design.terms, batch, scale, floats(np.r_[design.penalty, batch_penalties]))


def _mean_penalty(values: Floats, scale: Floats) -> float:
    """Return 1 / the variance of marker effects: the mean product of two samples' values."""
    n, total = len(values), float(np.median(scale)) ** 2
    if n == 1:
        return 2 / total
    clipped = np.nan_to_num(values.clip(-0.6, 0.6))
    products = (clipped.sum(0, dtype=np.float64) ** 2).sum() - np.einsum(
        "ij,ij->i", clipped, clipped
    ).sum()
    return 1 / max(products / (n * (n - 1) * values.shape[1]), 0.01 * total)


def _without_trends(values: Floats) -> Floats:
    """Return values less a running mean, which is longer than waves and shorter than mosaics."""
    from scipy.ndimage import uniform_filter1d

    return values - uniform_filter1d(np.nan_to_num(values.clip(-1, 1)), TREND_MARKERS, axis=1)


def _standardised(residuals: Floats, scale: Floats, noise: Floats) -> Floats:
    z = residuals / noise
    z /= scale[:, None]
    z[np.isnan(z)] = 0
    return z.clip(-4, 4, out=z)


def _components(z: Floats) -> tuple[Floats, Floats]:
    """Return the unit loadings of the components above the noise, and their penalties."""
    n, m = z.shape
    variances, vectors = np.linalg.eigh(z @ z.T / m)
    floor = np.median(variances[1:])
    strong = np.flatnonzero(variances > floor * EDGE_MARGIN * (1 + np.sqrt(n / m)) ** 2)[::-1]
    strong = strong[: 2 * MAX_COMPONENTS]
    weight = np.sort((vectors[:, strong].T @ z) ** 2)
    local = weight[:, -int(LOCAL_MARKERS * m) :].sum(1) > LOCAL_WEIGHT * weight.sum(1)
    kept = strong[~local][: min(MAX_COMPONENTS, n // SAMPLES_PER_COMPONENT)]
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
