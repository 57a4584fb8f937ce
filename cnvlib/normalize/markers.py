"""Each marker's clusters, given what markers in general look like."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.robust import row_medians
from cnvlib._core.tiles import Doubles, Floats, Mask, Source, Tile, floats
from cnvlib.normalize.scaling import ALLELES, LEAST_TOTAL, totals
from cnvlib_ext import genotypes

LEAST_GAP = 0.02  # between neighbouring centres
NEIGHBOURS = 3  # on each side
_NEIGHBOUR_SLOPE, _NEIGHBOUR_SLOPE_SD = 0.5, 0.3
_HAPLOID_PULL = 0.25
_HAPLOID_SD = 0.15  # of the step between one copy and two, over markers
# Shifts of the three centres, in steps from AB to a homozygote: none, each way, and inwards.
_STARTS = np.array([[0, 0, 0], [0.5, 0.45, 0.1], [-0.1, -0.45, -0.5], [0.4, 0, -0.4]])


@dataclass(frozen=True, eq=False)
class Prior:
    """The mean and covariance, over markers, of centres and levels; and the noise about them."""

    centres: Doubles
    centre_covariance: Doubles
    contrast_variance: Doubles
    levels: Doubles
    level_covariance: Doubles
    level_variance: float
    single_level: float  # of markers that are not polymorphic

    def usual_levels(self, polymorphic: Mask) -> Floats:
        """Return the levels of markers of which nothing more is known."""
        return np.where(polymorphic, self.levels[:, None], self.single_level).astype(np.float32)

    def usual_centres(self, polymorphic: Mask) -> Floats:
        """Return the centres of markers of which nothing more is known."""
        return np.where(polymorphic, self.centres[:, None], np.nan).astype(np.float32)


class Cells(NamedTuple):
    """Scaled alleles of some samples at some markers, and which of the samples have one copy."""

    a: Floats
    b: Floats
    polymorphic: Mask
    haploid: NDArray[np.uint8]

    @classmethod
    def read(cls, source: Source, tile: Tile, polymorphic: Mask) -> "Cells":
        a, b = (source.read(name, tile) for name in ALLELES)
        return cls(a, b, polymorphic[tile.markers], np.zeros(len(a), np.uint8))

    def contrast(self) -> Floats:
        """Return B / (A + B) at the SNPs; NaN where there is too little signal to tell."""
        a, b = (allele.compress(self.polymorphic, axis=1) for allele in (self.a, self.b))
        total = a + b
        usable = np.isfinite(total) & (total > LEAST_TOTAL)
        return np.clip(b / np.where(usable, total, np.float32(np.nan)), -1, 2)

    def level(self) -> Floats:
        total = totals(self.a, self.b, self.polymorphic)
        return np.log2(np.where(np.isinf(total), np.float32(np.nan), total.clip(LEAST_TOTAL)))

    def baf(self, centres: Floats) -> Floats:
        out = np.empty(self.a.shape, np.float32)
        genotypes.frequencies(self.a, self.b, centres, out)
        return out


class Mixtures(NamedTuple):
    """Each marker's three clusters of contrasts; NaN where it is not polymorphic."""

    centres: Floats
    variances: Floats
    counts: Floats
    pfb: Floats


def fit_centres(cells: Cells, prior: Prior) -> Mixtures:
    """Fit a mixture in Hardy-Weinberg proportions to the contrasts of each SNP."""
    contrast = cells.contrast()
    fitted = np.empty((10, contrast.shape[1]), np.float32)
    starts = prior.centres + _STARTS * np.ptp(prior.centres) / 2
    # With one copy, background draws the contrasts inwards, by an amount that varies by chip.
    inwards = _HAPLOID_PULL * cells.haploid.mean() * (prior.centres[1] - prior.centres)
    covariance = prior.centre_covariance + np.outer(inwards, inwards)
    genotypes.fit_centres(
        contrast,
        cells.haploid,
        starts.astype(np.float32),
        prior.centres.astype(np.float32),
        np.linalg.inv(covariance).astype(np.float32),
        prior.contrast_variance.astype(np.float32),
        fitted,
    )
    fitted[0] = np.minimum(fitted[0], fitted[1] - LEAST_GAP)
    fitted[2] = np.maximum(fitted[2], fitted[1] + LEAST_GAP)
    rows = np.full((10, len(cells.polymorphic)), np.nan, np.float32)
    rows[:, cells.polymorphic] = fitted
    return Mixtures(rows[:3], rows[3:6], rows[6:9], rows[9])


def fit_levels(cells: Cells, centres: Floats, prior: Prior, step: float) -> Floats:
    """Return the level of two copies of each genotype.

    `step` is the usual level of one copy less that of two. A deletion looks homozygous, so it
    would drag the homozygotes' levels down: its share is put down to the sample's signal at the
    neighbouring markers instead.
    """
    level = cells.level()
    shift = np.float32(step) * cells.haploid[:, None]
    usual = prior.usual_levels(cells.polymorphic)
    seen = row_medians((level - shift).T)
    middle = floats(np.where(np.isnan(seen), usual[1], seen))
    level -= middle
    mean = np.empty((5, len(middle)), np.float32)
    mean[:3], mean[3], mean[4] = usual - middle, _NEIGHBOUR_SLOPE, step
    # With one sex alone, nothing tells a marker's step from its level.
    step_sd = _HAPLOID_SD if 0 < cells.haploid.sum() < len(level) else 1e-3
    precision = np.diag([0, 0, 0, _NEIGHBOUR_SLOPE_SD**-2, step_sd**-2])
    precision[:3, :3] = np.linalg.inv(prior.level_covariance)
    fitted = np.empty_like(mean)
    genotypes.fit_levels(
        level,
        cells.baf(centres),
        _nearby(level - shift),
        cells.haploid,
        mean,
        precision.astype(np.float32),
        prior.level_variance,
        fitted,
    )
    return np.where(cells.polymorphic, fitted[:3], fitted[1]) + middle


def _nearby(residual: Floats) -> Floats:
    """Return the mean residual of each cell's neighbours along the genome, without its own."""
    residual = np.where(np.isnan(residual), np.float32(0), residual.clip(-1.5, 1.5))
    total = np.zeros_like(residual)
    for distance in range(1, NEIGHBOURS + 1):
        total[:, distance:] += residual[:, :-distance]
        total[:, :-distance] += residual[:, distance:]
    return total / np.float32(2 * NEIGHBOURS)
