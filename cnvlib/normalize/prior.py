"""What the clusters of a chip look like in general, learned from a sample of its markers."""

from dataclasses import replace

import numpy as np

from cnvlib._core.robust import MEDIAN_TO_SD, median, row_medians
from cnvlib._core.tiles import Doubles, Floats
from cnvlib.normalize.markers import Cells, Prior, fit_centres, fit_levels

LEAST_ARRAYS = 3  # for terms of each marker: the least that can outvote one carrier
_LEAST_CELLS = 200  # for a pooled mixture
_PRIOR_MARKERS = 20  # the weight of the pooled estimate against the fitted markers


def learn(cells: Cells) -> Prior:
    """Return the prior, from autosomal cells: first pooled over markers, then from their fits."""
    prior = _pooled(cells)
    if len(cells.a) >= LEAST_ARRAYS and cells.polymorphic.any():
        for _ in range(2):
            prior = _refined(cells, prior)
    return prior


def _pooled(cells: Cells) -> Prior:
    centres, spread = _pooled_mixture(cells.contrast())
    level = cells.level()
    middle = row_medians(level.T)
    snp_level, single_level = (
        median(middle[kind], 1.0) for kind in (cells.polymorphic, ~cells.polymorphic)
    )
    between = _variance(middle - np.where(cells.polymorphic, snp_level, single_level))
    return Prior(
        centres=centres,
        centre_covariance=0.75 * np.outer(spread, spread) * (0.3 + 0.7 * np.eye(3)),
        contrast_variance=0.25 * spread**2,
        levels=np.full(3, snp_level),
        level_covariance=max(between, 0.1) + 0.15**2 * np.eye(3),
        level_variance=max(_variance(level - middle), 0.05**2),
        single_level=single_level,
    )


def _pooled_mixture(contrast: Floats) -> tuple[Doubles, Doubles]:
    """Fit three normals, symmetric about 1/2, to all contrasts; return their means and SDs."""
    distance = np.abs(contrast[np.isfinite(contrast)].astype(np.float64) - 0.5)
    distance = distance[:: len(distance) // 20_000 + 1]
    outer, sd, share = 0.35, np.array([0.08, 0.08]), np.array([0.3, 0.7])
    if len(distance) >= _LEAST_CELLS:
        outer = max(float(np.quantile(distance, 0.65)), 0.05)
        sd[:] = outer / 4
        for _ in range(15):
            gaps = distance - np.array([[0], [outer]])
            # Folding doubles the density of the cluster in the middle.
            density = (share * [2, 1] / sd)[:, None] * np.exp(-0.5 * (gaps / sd[:, None]) ** 2)
            weight = density / (density.sum(0) + 0.01)
            count = weight.sum(1) + 1
            outer += weight[1] @ gaps[1] / count[1]
            sd = np.sqrt((weight * gaps**2).sum(1) / count).clip(0.01, outer / 3)
            share = count / count.sum()
    return 0.5 + outer * np.array([-1.0, 0, 1]), sd[[1, 0, 1]]


def _refined(cells: Cells, prior: Prior) -> Prior:
    """Take the prior from the SNPs that show all three genotypes."""
    mixtures = fit_centres(cells, prior)
    levels = fit_levels(cells, mixtures.centres, prior, 0)
    full = (mixtures.counts > 2.5).all(0)
    if full.sum() < _PRIOR_MARKERS:
        return prior
    centres, centre_covariance = _moments(mixtures.centres[:, full], prior.centre_covariance)
    mean_levels, level_covariance = _moments(levels[:, full], prior.level_covariance)
    return replace(
        prior,
        centres=centres,
        centre_covariance=centre_covariance + 0.005**2 * np.eye(3),
        contrast_variance=np.median(mixtures.variances[:, full], axis=1).clip(0.005**2),
        levels=mean_levels,
        level_covariance=level_covariance + 0.05**2 * np.eye(3),
    )


def _moments(values: Floats, covariance: Doubles) -> tuple[Doubles, Doubles]:
    """Return the rows' means, and their covariance drawn towards `covariance`."""
    trust = values.shape[1] / (values.shape[1] + _PRIOR_MARKERS)
    return values.mean(1, np.float64), trust * np.cov(values) + (1 - trust) * covariance


def _variance(residuals: Doubles) -> float:
    return (MEDIAN_TO_SD * median(np.abs(residuals), 0)) ** 2
