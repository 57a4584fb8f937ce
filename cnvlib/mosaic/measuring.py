"""The kind, cell fraction and bounds of one stretch of allelic imbalance."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.robust import median
from cnvlib._core.tiles import Floats
from cnvlib.mosaic import clones
from cnvlib.mosaic.background import WINDOW, Background
from cnvlib.mosaic.bins import CLASSES, LRR_LIMIT, WIDTH

IMBALANCES = np.arange(0, 0.45, 0.002)
BIN_WEIGHT = 5.0  # the most that a bin counts against a state: it may hold a germline CNV
RESPONSE_SD = 0.35  # relative
_CHANGES = np.array(list(clones.KINDS.values()))
_MAX_FRACTION = 2.0


class Measure(NamedTuple):
    """`kind` is "undetermined" unless one kind is more probable than the others together."""

    kind: str
    fraction: float
    imbalance: float
    lrr: float
    confidence: float
    kind_probability: float


def robust(log_likelihoods: Floats) -> Floats:
    """Limit how far each bin's states, on axis 1, fall behind its best."""
    return np.maximum(log_likelihoods, log_likelihoods.max(1, keepdims=True) - BIN_WEIGHT)


def imbalance_of(counts: NDArray[np.uint8], background: Background) -> tuple[float, float]:
    """Return the likeliest imbalance of one sample's bins, and its log likelihood ratio to none.

    It is 0.5 if there are no heterozygotes.
    """
    by_bin = counts.astype(np.float32) @ background.log_ratios(IMBALANCES)[0]
    support = robust(by_bin).sum(0)
    best = int(support.argmax())
    homozygous = float(counts.sum(0) @ background.log_ratios_without_heterozygotes()[0])
    if homozygous > by_bin[:, best].sum():
        return 0.5, homozygous
    return float(IMBALANCES[best]), float(support[best] - support[0])


def measure(counts: NDArray[np.uint8], shifts: Floats, background: Background) -> Measure:
    """Measure one sample's bins. BAF gives the fraction, and LRR's `shifts` tell the kind."""
    imbalance, confidence = imbalance_of(counts, background)
    fractions = clones.cell_fraction(_CHANGES, min(imbalance, 0.4999))
    shift = median(shifts)
    expected = clones.lrr_shift(_CHANGES, np.minimum(fractions, _MAX_FRACTION))
    # Waves are long, so windows are far from independent.
    error = background.window_sd[0] * (len(shifts) / WINDOW) ** -0.25
    sd = np.hypot(error, RESPONSE_SD * np.abs(expected[[0, 2, 2]]) * [1, 0.2, 1])
    fit = np.nan_to_num((1 + ((shift - expected) / sd) ** 2 / 8) ** -4.5 / sd)
    posterior = fit / fit.sum() if fit.any() else np.full(3, 1 / 3)
    best = int(posterior.argmax())
    if posterior[best] <= 0.5:
        return Measure("undetermined", np.nan, imbalance, shift, confidence, posterior[best])
    fraction = min(float(fractions[best]), 1.0) if imbalance < 0.5 else 1.0
    return Measure(
        list(clones.KINDS)[best], fraction, imbalance, shift, confidence, posterior[best]
    )


def marker_scores(
    baf: Floats, shifts: Floats, event: Measure, background: Background
) -> NDArray[Any]:
    """Return each marker's log likelihood ratio of the event to the background."""
    ratios = background.log_ratios(np.array([event.imbalance]))[0, :, 0]
    seen = (baf >= 0) & (baf <= 1)
    classes = np.minimum(np.where(seen, baf, 0) * CLASSES, CLASSES - 1).astype(np.intp)
    variance = background.window_sd[0] ** 2 * WINDOW * WIDTH
    from_lrr = event.lrr * (np.clip(shifts, -LRR_LIMIT, LRR_LIMIT) - event.lrr / 2) / variance
    return np.where(seen, ratios[classes], 0) + np.nan_to_num(from_lrr)
