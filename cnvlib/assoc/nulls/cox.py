"""Time to event: Cox's (1972) model, with strata, late entry and Efron's (1977) rule for ties."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from cnvlib._core.tiles import Doubles, Floats, Mask
from cnvlib.assoc.nulls import base
from cnvlib.assoc.nulls.base import Indices, Regression, Samples, SeparationError, Tail

_MIN_HAZARD = 1e-10  # the kernels take a weight of 0 for padding


class RiskSets:
    """Who is at risk at each event. A stratum's distinct times of events are numbered in order."""

    def __init__(self, samples: Samples) -> None:
        outcome, self.strata = samples.outcome, samples.strata
        self.event = outcome.values
        _, rank = np.unique(np.r_[outcome.entry, outcome.time], return_inverse=True)
        entry, leaving = rank.reshape(2, -1) + self.strata.labels * len(rank)
        died = np.flatnonzero(self.event)
        times, own, ties = np.unique(leaving[died], return_inverse=True, return_counts=True)
        first, stop = (times.searchsorted(side, "right") for side in (entry, leaving))
        self.time = np.sort(own)  # of each event
        self.share = (np.arange(len(own)) - (ties.cumsum() - ties)[self.time]) / ties[self.time]

        def marks(rows: Indices, columns: Indices) -> csr_array:
            return csr_array((np.ones(len(rows)), (rows, columns)), (len(times) + 1, len(entry)))

        everyone = np.arange(len(entry))
        self.changes = (marks(stop, everyone) - marks(first, everyone))[1:]
        self.tied = marks(own, died)[:-1]

    def sums(self, values: Doubles) -> Doubles:
        """Return the columns' sums over those at risk at each event, less a share of its ties."""
        at_risk = (self.changes @ values)[::-1].cumsum(0)[::-1]
        return at_risk[self.time] - self.share[:, None] * (self.tied @ values)[self.time]

    def hazards(self, eta: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        """Return each sample's relative and cumulative hazard, and each event's sum at risk."""
        relative = np.exp(self.from_events(eta).clip(-2 * base.CERTAIN, base.CERTAIN))
        total = np.maximum(self.sums(relative[:, None])[:, 0], np.exp(-2 * base.CERTAIN))
        baseline = self.changes.T @ np.bincount(self.time, 1 / total).cumsum()
        baseline -= self.tied.T @ np.bincount(self.time, self.share / total)
        return relative, relative * baseline, total

    def from_events(self, eta: Doubles) -> Doubles:
        """Return the log hazards less their mean among each stratum's events."""
        return self.strata.centre(eta[:, None], self.event)[:, 0]

    def moments(self, eta: Doubles, matrix: Doubles) -> tuple[Doubles, Doubles]:
        relative, expected, total = self.hazards(eta)
        means = self.sums(matrix * relative[:, None]) / total[:, None]
        return matrix.T @ (self.event - expected), matrix.T * expected @ matrix - means.T @ means


@dataclass(frozen=True, eq=False)
class Cox(Regression):
    """Proportional hazards. The residuals are martingale residuals, and events count as Poisson."""

    name = "cox"
    has_own_variances = True

    risk: RiskSets
    log_hazard: Doubles

    @classmethod
    def fit(cls, samples: Samples, offset: Doubles) -> Self:
        risk = RiskSets(samples)
        try:
            slopes, _ = base.newton(risk.moments, samples.matrix, offset)
        except SeparationError as error:
            raise SeparationError(risk.from_events(error.eta)) from None
        log_hazard = offset + samples.matrix @ slopes
        expected = np.maximum(risk.hazards(log_hazard)[1], _MIN_HAZARD)
        return cls(samples, np.log(expected), expected, expected, risk, log_hazard)

    @staticmethod
    def informative(sizes: Indices, low: Doubles, high: Doubles) -> Mask:
        return (sizes > 1) & (high > 0)

    @property
    def tail(self) -> Tail:
        return Tail("poisson")

    @cached_property
    def _covariate_terms(self) -> tuple[Doubles, Doubles, Doubles, Doubles]:
        relative, _, total = self.risk.hazards(self.log_hazard)
        means = self.risk.sums(self.samples.matrix * relative[:, None]) / total[:, None]
        _, information = self.risk.moments(self.log_hazard, self.samples.matrix)
        return relative[:, None], total[:, None], means, np.linalg.pinv(information).astype(float)

    def variances(self, columns: Floats) -> Doubles:
        relative, total, covariate_means, inverse = self._covariate_terms
        values = np.ascontiguousarray(columns.T, float)
        means = self.risk.sums(values * relative) / total
        shared = self.samples.matrix.T * self.weight @ values - covariate_means.T @ means
        own = self.weight @ np.square(values) - np.square(means).sum(0)
        return own - (shared * (inverse @ shared)).sum(0)

    def shuffled(self, rng: np.random.Generator) -> Doubles:
        # An early event's standardised residual is vast, so the plain ones are shuffled.
        order = np.argsort(self.samples.strata.labels + rng.random(len(self.eta)))
        shuffled = self.residual[order]
        return shuffled - self.weight * (self.basis @ (self.basis.T @ shuffled))

    def refit(self, panel: Floats) -> tuple[Doubles, str]:
        return base.wald_fits(self, self.risk.moments, panel, self.log_hazard), "maximum likelihood"
