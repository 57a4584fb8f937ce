"""Finding common loci, whose carriers are too many for a robust fit to ignore.

There the commonest genotype need not be two copies, so the samples are clustered first. That only
starts the fit off: later rounds treat these markers like any others.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnvlib import blocks
from cnvlib._core.data import ArrayData
from cnvlib._core.robust import MEDIAN_TO_SD, medians_and_deviations
from cnvlib._core.tiles import Doubles, Floats, Mask, Tile
from cnvlib.hmm.cohort import clusters
from cnvlib.hmm.cohort.chain import CohortChain
from cnvlib.hmm.cohort.expectation import Cells, join
from cnvlib.schema import LRR_RANGE

LEAST_SAMPLES = 20
LEAST_CORRELATION = 0.1
LEAST_CORRELATION_SDS = 4.3  # in standard errors
LEAST_CARRIERS, LEAST_CARRIER_SHARE = 5, 0.02
MARGIN = 256  # markers read beyond a tile, for the loci that start in it
FLANK = 8  # markers
FOLLOWING_SDS = 2.5
MOST_STEP = 0.9  # of LRR, between samples that have a copy
EMPTY_STEP = 1.3  # LRR this far under most samples can only be that of no copy


class Loci(NamedTuple):
    """What the search found.

    `cells` has LRR against two copies, `clustered` [state, marker] the clusters that were seen, and
    `inflation` how much more a window's mean varies within them than independent noise would.
    """

    cells: Cells
    clustered: Mask
    inflation: Floats


class _Window(NamedTuple):
    markers: NDArray[np.intp]
    inflation: float
    cells: Cells | None


def find(data: ArrayData, chain: CohortChain) -> Loci:
    """Return the common autosomal loci of calibrated data."""
    clustered, inflation = (
        np.zeros((len(chain.copies), data.n_markers), bool),
        np.ones(data.n_markers, np.float32),
    )
    parts, end, linked = [], int(data.autosomal.sum()), chain.all_linked()
    if data.n_samples >= LEAST_SAMPLES and end:
        tiles = blocks.by_markers(slice(0, data.n_samples), slice(0, end))
        for windows in blocks.run(_search, chain, tiles, linked, end, label="Common loci"):
            for window in windows:
                inflation[window.markers] = window.inflation
                if window.cells is not None:
                    parts.append(window.cells)
                    clustered[np.ix_(window.cells.p.any(0), window.markers)] = True
    return Loci(join(parts), clustered, inflation)


def _search(chain: CohortChain, tile: Tile, linked: Mask, end: int) -> list[_Window]:
    assert isinstance(tile.markers, slice)
    read = slice(max(tile.markers.start - 2, 0), min(tile.markers.stop + MARGIN, end))
    lrr, baf = chain.read(Tile(tile.samples, read))
    noise = chain.noise[0].astype(np.float32)
    firsts, stops = _correlated(lrr / noise[:, None], chain.terms.noise[read], linked[read])
    # A window may grow up to a long gap, or half of the way to the next one.
    between = (firsts[1:] + stops[:-1]) // 2
    limits = np.unique(np.r_[0, between, np.flatnonzero(~linked[read]), lrr.shape[1]])
    found = []
    for first, stop in zip(firsts, stops, strict=True):
        if tile.markers.start <= read.start + first < tile.markers.stop:
            at = np.searchsorted(limits, first, "right")
            room = slice(max(limits[at - 1], first - FLANK), min(limits[at], stop + FLANK))
            core = slice(first - room.start, stop - room.start)
            found.append(_examine(lrr[:, room], baf[:, room], noise, core, read.start + room.start))
    return found


def _correlated(scaled: Floats, marker_noise: Floats, linked: Mask) -> NDArray[np.intp]:
    """Return the firsts and stops of runs of markers that correlate in twos or threes."""
    z = scaled.clip(-2.5 * marker_noise, 2.5 * marker_noise, out=scaled)
    z[np.isnan(z)] = 0
    z -= z.mean(0)
    z /= np.sqrt(np.einsum("ij,ij->j", z, z)) + 1e-6
    next_one, next_but_one = (np.einsum("ij,ij->j", z[:, lag:], z[:, :-lag]) for lag in (1, 2))
    least = [
        max(LEAST_CORRELATION, np.tanh(LEAST_CORRELATION_SDS / np.sqrt(pairs * len(z))))
        for pairs in (1, 3)
    ]
    three = np.stack([next_one[:-1], next_one[1:], next_but_one])
    together = (next_but_one > least[0]) | (
        (three.mean(0) > least[1]) & (three.min(0) > least[1] / 3)
    )
    joined = np.r_[False, next_one > least[0], False]  # with the marker before
    joined[1 : 1 + len(together)] |= together
    joined[2 : 2 + len(together)] |= together
    joined[:-1] &= linked
    return np.flatnonzero(np.diff(joined)).reshape(-1, 2).T + np.array([[0], [1]])


def _examine(lrr: Floats, baf: Floats, sample_noise: Floats, core: slice, offset: int) -> _Window:
    """Cluster the samples on the `core` markers, which may then grow into their flanks."""
    values = np.nan_to_num(lrr.clip(*LRR_RANGE)).astype(np.float64)
    weights = _memberships(values[:, core])
    if weights.shape[1] > 1 and (grown := _grown(_tamed(values), weights, core)) != core:
        core, weights = grown, _memberships(values[:, grown])
    lrr, baf, values = lrr[:, core], baf[:, core], values[:, core]
    markers, counts = np.arange(core.start, core.stop) + offset, weights.sum(0)
    means = weights.T @ values / counts[:, None]
    with_copy = _tamed(values[~_empty(values)])
    residuals, loadings = (values - weights @ means)[~_empty(values)], _loadings(with_copy)
    spreads = MEDIAN_TO_SD * medians_and_deviations(np.c_[residuals, residuals @ loadings].T)[1]
    sd, of_mean = spreads[:-1], spreads[-1]
    inflation = float(of_mean**2 / np.maximum(sd**2 @ loadings**2, 1e-9))
    # A window was chosen for its correlation, so some of that is chance.
    inflation = max(inflation / (1 + 4 / np.sqrt(len(lrr))), 1)

    first = _lowest_copy_number(weights, means, sd, baf)
    if first is None:
        return _Window(markers, inflation, None)
    p = np.zeros((len(lrr), 5), np.float32)
    p[:, first : first + len(counts)] = weights
    sample = np.repeat(np.arange(len(lrr)), len(markers))
    variance = np.outer(sample_noise / np.median(sample_noise), sd) ** 2
    signal = (part.astype(np.float32).ravel() for part in (lrr - means[2 - first], baf, variance))
    ploidy = np.full(len(sample), 2, np.int8)
    return _Window(
        markers, inflation, Cells(sample, np.tile(markers, len(lrr)), p[sample], ploidy, *signal)
    )


def _empty(values: Doubles) -> Mask:
    low = (values < np.quantile(values, 0.9, axis=0) - EMPTY_STEP).sum(1)
    empty = low >= max(2, 0.4 * values.shape[1])
    return empty if (~empty).sum() >= LEAST_CARRIERS else np.zeros_like(empty)


def _tamed(values: Doubles) -> Doubles:
    """Return values in which a failed probe cannot outweigh the other markers."""
    middle = np.median(values, axis=0)
    return values.clip(middle - MOST_STEP, middle + MOST_STEP)


def _memberships(values: Doubles) -> Doubles:
    """Return [sample, cluster] probabilities, by rising LRR."""
    # Without a copy LRR scatters far below the rest, which no normal cluster would hold.
    empty = _empty(values)
    with_copy = _tamed(values[~empty])
    score = with_copy @ _loadings(with_copy)
    mixture = clusters.find(score)
    weights = np.zeros((len(values), 1 if mixture is None else len(mixture.means)))
    weights[~empty] = 1 if mixture is None else mixture.membership(score)[0]
    return np.c_[empty, weights] if empty.any() else weights


def _grown(values: Doubles, weights: Doubles, core: slice) -> slice:
    """Return `core` with the neighbours on either side whose LRR follows its clusters."""
    rank = weights @ np.arange(weights.shape[1])
    rank, centred = rank - rank.mean(), values - values.mean(0)
    correlation = rank @ centred / (np.linalg.norm(rank) * np.linalg.norm(centred, axis=0) + 1e-9)
    follows = correlation > max(LEAST_CORRELATION, FOLLOWING_SDS / np.sqrt(len(rank)))
    before, after = (
        int(side.cumprod().sum()) for side in (follows[: core.start][::-1], follows[core.stop :])
    )
    return slice(core.start - before, core.stop + after)


def _lowest_copy_number(weights: Doubles, means: Doubles, sd: Doubles, baf: Floats) -> int | None:
    """Return the first cluster's copy number, or None if the clusters are not a common CNV's."""
    counts = weights.sum(0)
    carriers = counts.sum() - counts.max()
    if len(counts) > clusters.MOST_CLUSTERS or carriers < max(
        LEAST_CARRIERS, LEAST_CARRIER_SHARE * len(baf)
    ):
        return None
    heterozygosity = weights.T @ (np.abs(baf - 0.5) < 0.25) / counts[:, None]
    first = clusters.lowest_copy_number(counts, means.mean(1), heterozygosity.mean(1))
    # One marker alone, or one at which the loss is a genotype, shows a SNP under the probe.
    telling = means[-1] - means[0] > sd
    if first <= 1 < first + len(counts):
        telling &= heterozygosity[1 - first] < 0.5
    return first if first <= 2 < first + len(counts) and telling.sum() >= 2 else None


def _loadings(values: Doubles) -> Doubles:
    """Return weights for a mean over markers, in which each counts by its response and noise."""
    centred = values - values.mean(0)
    weights = np.full(values.shape[1], 1 / values.shape[1])
    for _ in range(2):
        score = centred @ weights
        response = centred.T @ score / max(score @ score, 1e-12)
        noise = (centred - score[:, None] * response).var(0)
        weights = response.clip(1e-6) / (noise + np.median(noise) + 1e-6)
        weights /= weights.sum()
    return weights
