"""Each marker's BAF clusters, and how its LRR depends on the genotype."""

import numpy as np

from cnvlib._core.tiles import Floats, floats
from cnvlib.calibrate import constants as const
from cnvlib.calibrate.regression import scratch
from cnvlib_ext import bands as kernel


def fit_clusters(
    baf: Floats, scale: Floats, centres: Floats, sd: Floats, heterozygosity: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return `centres`, `sd` and `heterozygosity`, which come in as priors, as `baf` shows them."""
    if not len(baf):
        return centres, sd, heterozygosity
    sums, fitted = np.empty((3, *centres.shape), np.float32), floats(centres)
    for _ in range(2):
        kernel.baf_sums(baf, floats(1 / scale), fitted, scratch(len(baf)), sums)
        count, total, squares = sums
        # One sample fewer, so that a lone heterozygote in a gain cannot centre itself.
        others = np.maximum(count - 1, 0)
        mean = fitted + total / np.maximum(count, 1)
        fitted = floats(
            centres + (mean - centres) * others / (others + const.BAF_CENTRE_PRIOR_SAMPLES)
        )
    count, squares = (np.stack([by[1], by[0] + by[2]]) for by in (count, squares))
    variance = (squares + const.NOISE_PRIOR_SAMPLES * sd**2) / (count + const.NOISE_PRIOR_SAMPLES)
    share = (count[0] + const.HETEROZYGOSITY_PRIOR_SAMPLES * heterozygosity) / (
        count.sum(0) + const.HETEROZYGOSITY_PRIOR_SAMPLES
    )
    return fitted, np.sqrt(variance).clip(floats(const.MIN_BAF_SDS)[:, None]), share


def recentred(baf: Floats, centres: Floats) -> Floats:
    """Return BAF with each marker's `centres` at 0, 1/2 and 1; NaN where they are NaN."""
    out = np.empty(baf.shape, np.float32)
    kernel.recentre(baf, floats(centres), out)
    return out


def fit_slopes(
    residuals: Floats, baf: Floats, scale: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """Return each marker's slope of LRR on BAF with its mean BAF, and its noise without that line.

    One allele often shines brighter than the other. With linkage, those who have the dimmer one
    would look like carriers of a deletion. Slopes are shrunk by how much they vary between markers.
    """
    sums = np.zeros((5, len(noise)), np.float32)
    kernel.slope_sums(residuals, baf, floats(1 / scale), 3 * noise, sums)
    weight, b, bb, r, br = sums / noise**2
    mean = b / np.maximum(weight, 1e-6)
    information, score = (bb - mean * b).clip(0), br - mean * r
    between = max(float((score**2 - information).sum() / max((information**2).sum(), 1)), 0)
    slope = (score * between / (information * between + 1)).clip(
        -const.MAX_GENOTYPE_SLOPE, const.MAX_GENOTYPE_SLOPE
    )
    explained = (slope**2 * information / (len(scale) + const.NOISE_PRIOR_SAMPLES)).clip(0, 0.8)
    return floats([slope, mean + 0.5]), noise * np.sqrt(1 - explained)


def without_slopes(lrr: Floats, baf: Floats, lines: Floats) -> Floats:
    """Return LRR less the lines from `fit_slopes`."""
    out = np.empty(lrr.shape, np.float32)
    kernel.remove_slopes(lrr, baf, floats(lines), out)
    return out
