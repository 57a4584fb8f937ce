"""Learning how each state looks: over all markers, and at each one."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.tiles import Doubles, Mask
from cnvlib.hmm.cohort.chain import t_peak
from cnvlib.hmm.cohort.expectation import RESIDUAL_EDGES, Cells
from cnvlib.hmm.cohort.parameters import (
    LEAST_RESPONSE,
    USUAL_LEVELS,
    USUAL_SPREADS,
    USUAL_THIRD,
    Emissions,
)
from cnvlib.schema import LRR_RANGE

SURE = 0.5
LEVEL_PRIOR_CELLS = 15
# In the levels over all markers, so that neither a common locus nor a mosaic event sets them.
MOST_MARKER_WEIGHT, MOST_RUN_WEIGHT = 3, 12
STRENGTHS, GAIN_STRENGTHS = (0.5, 2.5), (0.7, 1.6)  # the range of a level, over its prior
RESPONSE_SD = 0.22  # between markers, as a share of a state's level
MARKER_SHARE = 0.7  # at most, of the variance that a state adds
VARIANCE_PRIOR_CARRIERS = 6
FREEDOMS = (21, 17, 13, 11, 9, 7, 5, 3)
TAIL_SDS = 3.5
LEAST_RESIDUALS = 2000
# Where over this share of one-copy samples looks heterozygous, BAF is of duplicated sequence.
DUPLICATED_SHARE, DUPLICATED_CARRIERS = 0.25, 6
UNINFORMATIVE = 1e4


def learn(
    cells: Cells,
    residuals: NDArray[np.int64],
    before: Emissions,
    clustered: Mask,
    autosomal: Mask,
) -> Emissions:
    """Return emissions fitted to a pass's cells, and to its histogram of normal `residuals`.

    `clustered` is [state, marker]: where a common locus has shown that state's cluster.
    """
    cells = cells.where((cells.ploidy == 2) & np.isfinite(cells.lrr) & (cells.p[:, 2] < 1 - SURE))
    cells = cells._replace(lrr=cells.lrr.clip(*LRR_RANGE))
    n_markers = len(before.baf_outliers)
    inner = _inside_runs(cells) * autosomal[cells.marker, None]
    inner /= np.maximum(np.bincount(cells.marker, minlength=n_markers) / MOST_MARKER_WEIGHT, 1)[
        cells.marker, None
    ]
    run = (~cells.follows).cumsum()
    inner /= np.maximum(np.bincount(run) / MOST_RUN_WEIGHT, 1)[run, None]
    levels, spreads = learn_levels(cells, inner, before)
    fitted = Emissions.everywhere(n_markers, levels, spreads)
    _fit_markers(cells, fitted, clustered)
    freedom, width = (
        _tails(residuals) if residuals.sum() >= LEAST_RESIDUALS else (before.freedom, before.width)
    )
    return replace(
        fitted,
        inflation=before.inflation,
        freedom=freedom,
        width=width,
        third=_third(cells, inner[:, 3]),
    )


def _inside_runs(cells: Cells) -> Doubles:
    """Return each state's probability at both neighbours, which a cell's own value hardly sways."""
    follows = cells.follows[:, None]
    before = np.roll(cells.p, 1, axis=0) * follows
    after = np.roll(cells.p * follows, -1, axis=0)
    return (before * after * cells.p).astype(np.float64) ** 2


def learn_levels(
    cells: Cells, weights: Doubles, before: Emissions
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return each state's mean and added SD over all markers; `weights` is cell x state."""
    levels, spreads = list(USUAL_LEVELS), list(USUAL_SPREADS)
    for state in (1, 3, 0, 4):
        # Chips compress all changes alike, so each level's prior follows those already known.
        strength = {
            1: 1,
            3: np.sqrt(levels[1] / USUAL_LEVELS[1]),
            0: 1,
            4: levels[3] / USUAL_LEVELS[3],
        }[state]
        weight, usual = weights[:, state], USUAL_LEVELS[state] * strength
        bound = 3 * np.sqrt(cells.variance + before.spreads[state] ** 2)
        off = (cells.lrr - before.levels[state]).clip(-bound, bound)
        count = weight.sum() + LEVEL_PRIOR_CELLS
        level = (weight @ (off + before.levels[state]) + LEVEL_PRIOR_CELLS * usual) / count
        levels[state] = float(
            np.clip(level / usual, *(STRENGTHS if state < 2 else GAIN_STRENGTHS)) * usual
        )
        excess = (off + before.levels[state] - level) ** 2 * before.width**2 - cells.variance
        variance = (weight @ excess + LEVEL_PRIOR_CELLS * USUAL_SPREADS[state] ** 2) / count
        spreads[state] = float(np.sqrt(max(variance, (USUAL_SPREADS[state] / 2) ** 2)))
    return tuple(levels), tuple(spreads)


def _fit_markers(cells: Cells, fitted: Emissions, clustered: Mask) -> None:
    """Move the tables of `fitted` towards each marker's carriers, less one: the sample itself."""
    markers, at = np.unique(cells.marker, return_inverse=True)

    def total(values: NDArray[np.floating]) -> Doubles:
        return np.bincount(at, values, len(markers)).astype(np.float64)

    for state in (0, 1, 3, 4):
        weight, level, variance = (
            cells.p[:, state].astype(np.float64),
            fitted.levels[state],
            fitted.spreads[state] ** 2,
        )
        count = np.maximum(total(weight), 1e-9)
        others = (count - 1).clip(0)
        mean, noise = total(weight * cells.lrr) / count, total(weight * cells.variance) / count
        response = min((RESPONSE_SD * level) ** 2, MARKER_SHARE * variance)
        between = np.where(clustered[state, markers], level**2, response)
        trust = others * between / (others * between + noise + variance / 2)
        shrunk = level + trust * (mean - level)
        bounded = level * np.maximum(shrunk / level, LEAST_RESPONSE)
        fitted.means[state, markers] = np.where(clustered[state, markers], shrunk, bounded)
        within = (total(weight * (cells.lrr - mean[at]) ** 2) - noise * others).clip(0)
        usual = variance - np.minimum(between, MARKER_SHARE * variance) * trust
        prior = np.where(
            clustered[state, markers], usual * np.minimum((shrunk / level) ** 2, 1), usual
        )
        fitted.variances[state, markers] = (within + VARIANCE_PRIOR_CARRIERS * prior) / (
            others + VARIANCE_PRIOR_CARRIERS
        )

    single = cells.p[:, 1] * np.isfinite(cells.baf)
    heterozygous = total(single * (np.abs(cells.baf - 0.5) < 0.3))
    duplicated = (total(single) >= DUPLICATED_CARRIERS) & (
        heterozygous > DUPLICATED_SHARE * total(single)
    )
    duplicated &= clustered[1, markers]
    fitted.baf_outliers[markers[duplicated]] = UNINFORMATIVE


def _third(cells: Cells, weights: Doubles) -> float:
    distance = np.abs(cells.baf - 0.5)
    inner = distance < 0.28
    total = weights[inner] @ distance[inner] + LEVEL_PRIOR_CELLS * USUAL_THIRD
    return float(np.clip(total / (weights[inner].sum() + LEVEL_PRIOR_CELLS), 0.1, 0.19))


def _tails(histogram: NDArray[np.int64]) -> tuple[int, float]:
    """Return the degrees of freedom and the scale of a Student's t for a histogram.

    False calls come from the tails, so of the best fits it is the lightest that covers those.
    """
    z = (RESIDUAL_EDGES[1:] + RESIDUAL_EDGES[:-1]) / 2
    widths, far = np.linspace(0.7, 1.2, 51)[:, None], np.abs(z) > TAIL_SDS
    for freedom in FREEDOMS:
        density = (
            t_peak(freedom) / widths * (1 + (z / widths) ** 2 / freedom) ** (-(freedom + 1) / 2)
        )
        best = (np.log(density) @ histogram).argmax()
        if density[best, far].sum() / density[best].sum() >= histogram[far].sum() / histogram.sum():
            break
    return freedom, float(widths[best, 0])
