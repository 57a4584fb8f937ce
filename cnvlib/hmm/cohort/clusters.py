"""At candidate windows: the clusters of samples, and the markers that follow them.

Each sample's LRR along a window is reduced to one weighted mean, its score. The scores and the
BAFs are fitted as a mixture of states. Each marker is then regressed on the result, which moves the
window's ends and the weights. Arrays are by window first; windows are padded to one width.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cnvlib._core import robust
from cnvlib._core.ranges import Integers
from cnvlib._core.tiles import Doubles, Floats, Mask, floats
from cnvlib.calibrate import constants as const
from cnvlib.hmm.cohort.parameters import N_STATES
from cnvlib_ext import mixtures as kernel

MAX_STEPS = 40
_MAX_LOG_ODDS = 30  # of BAF in one sample, which float32 can still multiply
_PRIOR = {
    "strength_sd": const.STRENGTH_SD,
    "min_strength": const.STRENGTHS[0],
    "max_strength": const.STRENGTHS[1],
    "scale_samples": const.NOISE_PRIOR_SAMPLES,
    "sparsity": 0.3,
    "tolerance": 0.02,
}


def locus_steps(chip_steps: Floats, ploidy: int, paralogues: int) -> Floats:
    """Return each state's clipped LRR less the normal one's, if probes see `paralogues` too."""
    copies = np.arange(N_STATES) + paralogues
    doubling = chip_steps[2] - chip_steps[1]
    steps = floats(doubling * np.log2(copies.clip(1) / (ploidy + paralogues)))
    if not paralogues:
        steps[:], steps[0] = chip_steps, const.EMPTY_LRR
    return steps


def deviations(paralogues: int) -> Floats:
    """Return the SD of each cluster's mean around its step."""
    return floats([const.DEVIATIONS[-1 if paralogues else 0], *const.DEVIATIONS[1:]])


class BafColumns(NamedTuple):
    """BAF as [column, sample], with what the kernels need of the samples and of each column."""

    baf: Floats
    inverse_scale: Floats
    markers: Floats
    column: Integers  # [window, marker]
    gain: Floats

    def of(self, inside: Mask) -> tuple[Floats, Floats, Floats, Integers, Floats, float]:
        """Return the kernels' first arguments, for the markers `inside` each window."""
        own, window = self.column[inside], np.flatnonzero(inside) // inside.shape[1]
        terms = self.inverse_scale, self.markers[own], window, self.gain, const.BAF_OUTLIERS
        return self.baf[own], *terms


class Mixture(NamedTuple):
    """One fit for each window. `means` and `shares` are by state, `memberships` also by sample."""

    means: Floats
    shares: Floats
    scale: Floats
    memberships: Floats
    evidence: Doubles
    paralogues: Integers
    blind: Mask  # to BAF

    def where(self, keep: Mask | Integers) -> "Mixture":
        return Mixture._make(column[keep] for column in self)


@dataclass
class Clustering:
    """The signal of some windows, and their fit so far.

    `lrr` is [window, marker, sample], clipped, and 0 where it is not `seen`. `inside` marks each
    window's own markers among the `valid` ones, of which the `settled` stay in; `variance` is
    theirs, over the samples'.
    """

    lrr: Floats
    seen: Floats
    baf: BafColumns
    valid: Mask
    inside: Mask
    settled: Mask
    variance: Floats
    sample_weights: Floats
    plates: Floats  # [sample, plate], 1 or 0
    chip_steps: Floats
    ploidy: int
    plate_offsets: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.squares = self.lrr**2
        self.proposed, self.response = self.inside, np.ones_like(self.variance)
        own = floats(self.inside)[:, None]
        copied = floats(own @ self.lrr > const.EMPTY_CLUSTER * (own @ self.seen)).swapaxes(1, 2)
        self.level = (self.lrr @ copied / np.maximum(self.seen @ copied, 1))[..., 0]
        self.plate_offsets = np.zeros((len(self.lrr), 1), np.float32)
        self.has_copy = copied[..., 0] > 0
        self.n_dark = (~self.has_copy & (own @ self.seen > 0)[:, 0]).sum(1)
        self._start_from_covariance(copied.swapaxes(1, 2))

    def _start_from_covariance(self, copied: Floats) -> None:
        """Take what a window's markers share as a first response, and out of their noise.

        The markers of a common CNV seem the noisiest, and would otherwise count for the least.
        """
        centred = (self.lrr - self.level[..., None]) * self.seen
        centred *= copied * self.sample_weights**0.5
        n, others = copied.sum(2).clip(1), (self.inside.sum(1, keepdims=True) - 1).clip(1)
        total = floats(self.inside)[:, None] @ centred
        own = np.einsum("wmn,wmn->wm", centred, centred)
        shared = ((centred @ total.swapaxes(1, 2))[..., 0] - own) / (n * others) * self.inside
        mean = (shared.sum(1, keepdims=True) / self.inside.sum(1, keepdims=True)).clip(1e-6)
        trust = 1 / (1 + (2 * self.variance / mean) ** 2 / (n * others))
        self.response = floats((1 + trust * (shared / mean - 1) * self.inside).clip(0.02))
        left = np.maximum(own / n - mean * self.response**2, self.variance / 4)
        self.variance = floats(self.variance - trust * (self.variance - left).clip(0) * self.inside)

    def run(self, rounds: int = 2) -> None:
        """Fit the clusters, and move the ends, `rounds` times; then fit the clusters at those."""
        self._score()
        self.mixture = self._best_start()
        for _ in range(rounds):
            self._regress()
            self._move_ends()
            self._score()
            self.mixture = self._fit(np.arange(len(self.lrr)), self.mixture)
        self._regress()
        single = self._start(np.arange(len(self.lrr)), self.ploidy, 0)
        single.shares[:] = np.arange(N_STATES) == self.ploidy
        self.null = self._fit(np.arange(len(self.lrr)), single)

    def forget(self, windows: Mask) -> None:
        """Undo what the clusters said of the ends and responses of `windows`: they were no CNVs."""
        self.inside[windows], self.slope_variance[windows] = self.proposed[windows], 1e6

    @property
    def weights(self) -> Floats:
        """Each marker's weight in the score."""
        weights = self.inside * self.response / self.variance
        return weights / (weights * self.response).sum(1, keepdims=True).clip(1e-9)

    def _score(self) -> None:
        """Set each sample's score, its variance, and its BAF's likelihood in each state.

        As under a multivariate t, the variance grows where a sample's markers disagree.
        """
        precision, response, level = self.inside / self.variance, self.response, self.level
        by_lrr = floats(np.stack([precision * response, precision * level], 1)) @ self.lrr
        terms = precision * response**2, precision * response * level, precision * level**2
        information, centre, centre_squares, count = np.moveaxis(
            floats(np.stack([*terms, self.inside], 1)) @ self.seen, 1, 0
        )
        information[information <= 0] = np.nan
        self.score = (by_lrr[:, 0] - centre) / information
        squares = (
            (floats(precision)[:, None] @ self.squares)[:, 0] - 2 * by_lrr[:, 1] + centre_squares
        )
        residual = (squares - self.score**2 * information).clip(0) * self.sample_weights
        dof = np.maximum(self.inside.sum(1) - 1, 1)
        # Wilson and Hilferty's median of a chi-square.
        usual = robust.row_medians(residual / np.maximum(count - 1, 1)) / (1 - 2 / (9 * dof)) ** 3
        trust = (self.inside.sum(1) - 1) * len(self.sample_weights)
        usual = (np.nan_to_num(usual) * trust + const.NOISE_PRIOR_SAMPLES) / (
            trust + const.NOISE_PRIOR_SAMPLES
        )
        self.independent = floats(usual.clip(0.05))
        own = (const.DOF * self.independent[:, None] + residual) / (const.DOF + count - 1)
        self.score_variance = floats(own / (information * self.sample_weights))
        self.score -= self.plate_offsets

        log_baf = np.zeros((len(self.lrr), N_STATES, self.lrr.shape[2]), np.float32)
        kernel.baf_by_sample(*self.baf.of(self.inside), log_baf)
        log_baf -= log_baf[:, self.ploidy, None].copy()
        # BAF that fits no band is a noisy sample's as well, so LRR alone shows that none is left.
        np.minimum(log_baf[:, 0], log_baf[:, 1:].max(1), out=log_baf[:, 0])
        # By linkage, homozygotes run together: such a run counts only as far as it is rare here.
        usual = np.exp(log_baf[:, 1].clip(max=_MAX_LOG_ODDS)).mean(1, keepdims=True)
        log_baf[:, 1] -= np.log(usual.clip(1))
        log_baf -= log_baf.max(1, keepdims=True)
        self.baf_odds = np.exp(log_baf.clip(-_MAX_LOG_ODDS, out=log_baf), out=log_baf)

    def _start(self, windows: Integers, usual: int, paralogues: int) -> Mixture:
        """Return a start from which the median sample has the `usual` copies."""
        steps = locus_steps(self.chip_steps, self.ploidy, paralogues)
        middle = robust.row_medians(np.where(self.has_copy[windows], self.score[windows], np.nan))
        means = floats(np.nan_to_num(middle)[:, None] - steps[usual] + steps)
        if not paralogues:
            means[:, 0] = const.EMPTY_LRR - (self.weights * self.level).sum(1)[windows]
        shares = 0.2 ** np.abs(np.arange(N_STATES) - usual)
        return Mixture(
            means,
            floats(np.tile(shares / shares.sum(), (len(windows), 1))),
            np.ones(len(windows), np.float32),
            np.empty(0, np.float32),
            np.empty(0),
            np.full(len(windows), paralogues),
            np.full(len(windows), paralogues > 0),
        )

    def _best_start(self) -> Mixture:
        best = self._fit(every := np.arange(len(self.lrr)), self._start(every, self.ploidy, 0))
        common = np.flatnonzero(
            (best.shares.max(1) < 1 - const.COMMON_SHARE / 2) | (best.scale > 2)
        )
        starts = [(1, 0), (3, 0), (1, 1), (2, 1)] if self.ploidy == 2 else [(2, 0)]
        for usual, paralogues in starts if len(common) else ():
            self._improve(best, common, self._start(common, usual, paralogues))
        if len(blind := np.flatnonzero(best.blind)):
            start = self._start(blind, self.ploidy, 0)
            lost = best.shares[blind, : self.ploidy].argmax(1)
            start.means[:, self.ploidy - 1] = best.means[blind, lost]
            self._improve(best, blind, start._replace(blind=~start.blind))
        return best

    def _improve(self, best: Mixture, windows: Integers, start: Mixture) -> None:
        other = self._fit(windows, start)
        better = other.evidence > best.evidence[windows]
        for name in Mixture._fields:
            getattr(best, name)[windows[better]] = getattr(other, name)[better]

    def _fit(self, windows: Integers, start: Mixture) -> Mixture:
        kinds = range(len(const.PARALOGUES))
        steps = floats([locus_steps(self.chip_steps, self.ploidy, k) for k in kinds])[
            start.paralogues
        ]
        own = floats([deviations(k) for k in kinds])[start.paralogues]
        odds = self.baf_odds[windows]
        # One copy differs from its paralogue as the alleles of a SNP do.
        odds[start.blind, : self.ploidy] = odds[start.blind, self.ploidy, None]
        fit = start._replace(memberships=np.empty_like(odds), evidence=np.empty(len(windows)))
        spreads = floats(const.CLUSTER_SPREAD * np.abs(steps))
        kernel.fit(
            self.score, self.score_variance, odds, windows, steps, own, spreads, _PRIOR, MAX_STEPS,
            *fit[:5],
        )  # fmt: skip
        counts = np.sort(fit.memberships.sum(2), axis=1)[:, :-1]
        # Laplace's volume of a share whose logarithm has a flat prior.
        fit.evidence[:] -= (np.minimum(counts, 1) * (1 + np.log1p(counts) / 2)).sum(1)
        fit.evidence[:] += log_t(np.log(fit.scale).clip(0) / const.SCALE_SD, 1, const.WAVE_DOF)
        fit.evidence[:] += np.log(const.PARALOGUES)[fit.paralogues]
        # A probe that sees other copies does not go dark.
        fit.evidence[:] += (fit.paralogues > 0) * self.n_dark[windows] * np.log(const.DEAD_SHARE)
        fit.evidence[fit.blind & (fit.paralogues == 0)] += np.log(const.UNMOVED_BAF)
        return fit

    def _regress(self) -> None:
        """Set each marker's slope on the samples' expected steps, and its level at none."""
        fit, weights = self.mixture, self.sample_weights
        usual = np.take_along_axis(fit.means, fit.shares.argmax(1)[:, None], 1)
        self.steps = fit.means - usual
        expected, second = np.moveaxis(
            np.stack([self.steps, self.steps**2], 1) @ fit.memberships, 1, 0
        )
        self.expected = expected
        terms = floats(
            np.stack([np.ones_like(expected), expected, expected**2], 2) * weights[:, None]
        )
        total, first, squares = np.moveaxis(self.seen @ terms, 2, 0)
        by_lrr, cross, _ = np.moveaxis(self.lrr @ terms, 2, 0)
        total = total + 1e-6
        information = (squares - first**2 / total).clip(1e-6)
        cross -= by_lrr * first / total
        # A marker's own noise sways the memberships. Stein's lemma says by how much.
        sway = np.nansum((second - expected**2) / self.score_variance, 1) / fit.scale
        unswayed = cross - self.variance * self.weights * sway[:, None]
        self.slope, self.slope_variance = unswayed / information, self.variance / information
        self.marker_means, self.mean_step = by_lrr / total, first / total
        left = self.squares @ weights - by_lrr**2 / total - cross * unswayed.clip(0) / information
        count, prior = self.seen.sum(2), const.NOISE_PRIOR_SAMPLES
        self.residual_variance = floats(
            (left.clip(0) + prior * self.variance) / (count + prior - 1)
        )

        positive = self.slope.clip(0) * self.inside / (self.slope_variance + const.RESPONSE_SD**2)
        trust = const.STRENGTH_SD**-2
        excess = positive * (self.slope - self.slope_variance / self.slope.clip(0.3))
        self.strength = ((excess.sum(1) + trust) / (positive.sum(1) + trust)).clip(0.7, 2.5)[
            :, None
        ]
        self.slope /= self.strength
        self.slope_variance = self.slope_variance / self.strength**2
        inside = log_t(self.slope - 1, self.slope_variance + const.RESPONSE_SD**2)
        outside = log_t(self.slope, self.slope_variance + const.BYSTANDER_SD**2)
        self.marker_evidence = np.logaddexp(
            inside - outside + np.log1p(-const.UNRESPONSIVE), np.log(const.UNRESPONSIVE)
        )

    @property
    def likely_response(self) -> Floats:
        """Each marker's slope, shrunk to 1."""
        trust = const.RESPONSE_SD**2 / (const.RESPONSE_SD**2 + self.slope_variance)
        return floats((1 + trust * (self.slope - 1)).clip(0.02))

    def _move_ends(self) -> None:
        """Take the likeliest run of markers, with their responses, and the plates' offsets."""
        odds = self.marker_evidence + np.where(self.proposed, *const.MEMBERSHIP_ODDS)
        odds[self.settled] = 1e3
        total = np.pad(np.where(self.valid, odds, -1e6).cumsum(1, dtype=float), ((0, 0), (1, 0)))
        column = np.arange(odds.shape[1])
        stop = 1 + (total[:, 1:] - np.minimum.accumulate(total[:, :-1], axis=1)).argmax(1)[:, None]
        first = np.where(column < stop, total[:, :-1], np.inf).argmin(1)[:, None]
        self.inside = (first <= column) & (column < stop)
        self.response = self.likely_response
        self.level = floats(self.marker_means - self.response * self.strength * self.mean_step)
        self.variance = np.minimum(self.variance, self.residual_variance)
        if self.plates.shape[1]:
            self.plate_offsets = self._plate_offsets()
        self.mixture.means[:] = self.steps * self.strength

    def _plate_offsets(self) -> Floats:
        """Return for each sample what its plate's other samples show, beside their copies."""
        fit = self.mixture
        fitted = (fit.means[:, None] @ fit.memberships)[:, 0]
        weights = np.nan_to_num(
            (1 - fit.memberships[:, 0] * (fit.paralogues == 0)[:, None]) / self.score_variance
        )
        weights /= fit.scale[:, None]
        weighted = weights * np.nan_to_num(self.score + self.plate_offsets - fitted)
        totals, precisions = weighted @ self.plates, weights @ self.plates
        products = (totals**2).sum(1) - weighted**2 @ self.plates.sum(1)
        pairs = (precisions**2).sum(1) - weights**2 @ self.plates.sum(1)
        variance = (products / pairs.clip(1e-9)).clip(0)[:, None]
        others, trust = totals @ self.plates.T - weighted, precisions @ self.plates.T - weights
        return floats(self.plates.sum(1) * variance * others / (1 + variance * trust.clip(0)))


def log_t(off: Any, variance: Any, dof: Any = 15) -> Doubles:
    """Return the log density of Student's t, up to a constant."""
    return -np.log(variance) / 2 - (dof + 1) / 2 * np.log1p(off**2 / (dof * variance))
