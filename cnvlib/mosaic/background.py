"""What each sample's bins look like where it has no mosaic."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.robust import MEDIAN_TO_SD, medians_and_deviations, row_quantiles
from cnvlib._core.tiles import Floats, Mask, floats
from cnvlib.mosaic.bins import MIDPOINTS, Bins

WINDOW = 16  # bins
MIN_HETEROZYGOTES = 200
MAX_SCALE = 0.05  # an SD of 0.09, beyond which the genotypes run together
CENTRAL = np.abs(MIDPOINTS - 0.5) < 0.25
_SCALES = np.geomspace(0.005, 0.12, 48, dtype=np.float32)
_STRAY = 5e-5  # the share of markers that falls in a class by accident
_MIN_LRR_SD = 0.004


@dataclass(frozen=True)
class Background:
    """A row for each sample.

    Heterozygotes, a share `heterozygous` of the SNPs, are logistic with `centre` and `scale`.
    `others` is the histogram of the remaining SNPs as it is, since homozygotes have no one shape.
    `window_sd` is the SD of a window's mean LRR, and `wave_sd` the same with the windows that
    were not chosen: noisy BAF and waves go together. A sample is `usable` if it has enough
    heterozygotes, and they stand apart.
    """

    centre: Floats
    scale: Floats
    heterozygous: Floats
    others: Floats
    lrr: Floats
    window_sd: Floats
    wave_sd: Floats
    usable: Mask

    def of(self, row: int | np.integer) -> "Background":
        """Return one sample's background."""
        return Background(*(values[row : row + 1] for values in vars(self).values()))

    def log_ratios(self, imbalances: NDArray[Any]) -> Floats:
        """Return the log likelihood ratio of each imbalance to none: sample x class x imbalance."""
        return np.log(self._density(imbalances) / self._density(np.zeros(1)))

    def log_ratios_without_heterozygotes(self) -> Floats:
        """Return the log likelihood ratio of a homozygous stretch: sample x class."""
        density = self.others / self.others.sum(1, keepdims=True)
        return np.log(density / self._density(np.zeros(1))[..., 0])

    def _density(self, imbalances: NDArray[Any]) -> Floats:
        offset = (MIDPOINTS - self.centre[:, None])[..., None]
        scale, imbalances = self.scale[:, None, None], imbalances.astype(np.float32)
        split = sum(1 - _tanh2(offset + side * imbalances, scale) for side in (-1, 1))
        split *= self.heterozygous[:, None, None] / np.sum(split, 1, keepdims=True)
        return split + self.others[..., None]


def _tanh2(offset: Floats, scale: Floats) -> Floats:
    """Return a logistic density's shortfall from its peak, whose mean under it is 1/3."""
    return np.tanh(offset / (2 * scale)) ** 2


def in_windows(values: NDArray[Any]) -> NDArray[Any]:
    """Return a view with the bins, axis 1, split into windows; those left over are dropped."""
    n = values.shape[1] // WINDOW
    return values[:, : n * WINDOW].reshape(len(values), n, WINDOW, *values.shape[2:])


def pool(bins: Bins) -> tuple[Floats, Floats]:
    """Return each window's histogram of BAF, and mean LRR."""
    counts = in_windows(bins.counts).sum(2, dtype=np.uint16).astype(np.float32)
    lrr = in_windows(bins.lrr)
    seen = np.isfinite(lrr).sum(2).astype(np.float32)
    return counts, np.nansum(lrr, 2) / np.where(seen > 0, seen, np.nan)


def quiet(counts: Floats) -> Mask:
    """Return the windows whose heterozygotes spread no more than those of the sample's calmest."""
    n = counts @ CENTRAL.astype(np.float32)
    first = counts @ (CENTRAL * MIDPOINTS)
    centre = (first.sum(1) / np.maximum(n.sum(1), 1))[:, None]
    squares = counts @ (CENTRAL * MIDPOINTS**2) - 2 * centre * first + centre**2 * n
    variance = squares / np.maximum(n, 1)
    level = row_quantiles(np.where(n >= 20, variance, np.nan), (0.25,))[0]
    for _ in range(3):
        kept = variance <= level[:, None] * (1 + 4 / np.sqrt(np.maximum(n, 1)))
        level = (squares * kept).sum(1) / np.maximum((n * kept).sum(1), 1)
    return kept


def fit(counts: Floats, lrr: Floats, chosen: Mask) -> Background:
    """Return the background of the chosen windows."""
    pooled = (chosen[:, None].astype(np.float32) @ counts)[:, 0]
    central = pooled * CENTRAL
    n, total = np.maximum(central.sum(1), 1), np.maximum(pooled.sum(1), 1)
    centre = np.where(n >= MIN_HETEROZYGOTES, central @ MIDPOINTS / n, 0.5)
    # At this scale a slight imbalance fits no better than none, whatever the noise's true shape.
    shortfall = _tanh2((MIDPOINTS - centre[:, None])[..., None], _SCALES)
    means = (central[:, None] @ shortfall)[:, 0] / n[:, None]
    scale = np.array([np.interp(-1 / 3, -row, _SCALES) for row in means], np.float32)
    others = (pooled - central) / total[:, None] + _STRAY
    level, window_sd = level_and_sd(np.where(chosen, lrr, np.nan))
    usable = (n >= MIN_HETEROZYGOTES) & (scale <= MAX_SCALE)
    wave_sd = level_and_sd(lrr)[1]
    return Background(centre, scale, n / total, others, level, window_sd, wave_sd, usable)


def level_and_sd(lrr: Floats) -> tuple[Floats, Floats]:
    """Return each row's median, and its robust SD."""
    level, deviation = medians_and_deviations(lrr)
    return floats(level), floats(np.fmax(MEDIAN_TO_SD * deviation, _MIN_LRR_SD))
