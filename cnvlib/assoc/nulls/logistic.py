"""Cases and controls: logistic regression, with the conditional likelihood in small strata."""

from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.special import expit, logit

from cnvlib._core.tiles import Doubles, Floats, Mask
from cnvlib.assoc.nulls import base
from cnvlib.assoc.nulls.base import Indices, Regression, Samples, SeparationError, Tail
from cnvlib_ext import logistic

# An intercept for each stratum overstates log odds ratios by about the dispersion.
_MAX_UNCONDITIONAL_DISPERSION = 1.03
_MAX_RECURSION = 5  # cases, or controls, of a stratum: the recursion loses digits with each


class Logistic(Regression):
    """Logistic regression with an intercept for each stratum."""

    name = "logistic"

    @classmethod
    def fit(cls, samples: Samples, offset: Doubles) -> Self:
        try:
            slopes, _ = base.newton(partial(_moments, samples), samples.matrix, offset)
        except SeparationError as error:
            raise SeparationError(_with_intercepts(samples, error.eta)) from None
        eta = _with_intercepts(samples, offset + samples.matrix @ slopes)
        return cls(samples, eta, expit(eta), expit(eta) * expit(-eta))

    @staticmethod
    def informative(sizes: Indices, low: Doubles, high: Doubles) -> Mask:
        return high > low

    @property
    def tail(self) -> Tail:
        return Tail("bernoulli")

    @cached_property
    def dispersion(self) -> float:
        """Mantel and Haenszel's n / (n - 1), without which small strata inflate the test."""
        strata = self.samples.strata
        if len(strata.sizes) == 1:
            return 1.0
        factors = strata.sizes / (strata.sizes - 1)
        return float(np.average(factors, weights=strata.sums(self.weight)))

    def refit(self, panel: Floats) -> tuple[Doubles, str]:
        if self.dispersion > _MAX_UNCONDITIONAL_DISPERSION:
            moments = partial(_conditional_moments, self.samples)
            offset = np.zeros(len(self.eta))
            return base.wald_fits(self, moments, panel, offset), "conditional likelihood"
        fits = np.empty((len(panel), len(logistic.FIELDS)))
        logistic.Fitter(self.padded, True).fit(panel, fits)
        return fits, "firth"


def _with_intercepts(samples: Samples, eta: Doubles) -> Doubles:
    """Return the log odds with each stratum's fitted intercept added.

    They are fitted apart from the slopes, since a column for each would fill the memory.
    """
    strata, bound = samples.strata, 2 * base.CERTAIN
    cases = strata.sums(samples.outcome.values)
    eta = eta + strata.spread(logit(cases / strata.sizes) - strata.sums(eta) / strata.sizes)
    for _ in range(base.MAX_ROUNDS):
        mean = expit(eta.clip(-bound, bound))
        step = (cases - strata.sums(mean)) / strata.sums(mean * (1 - mean))
        eta = eta + strata.spread(step.clip(-base.MAX_STEP, base.MAX_STEP))
        if np.abs(step).max() < 1e-5:
            break
    return eta.clip(-bound, bound)


def _moments(samples: Samples, eta: Doubles, matrix: Doubles) -> tuple[Doubles, Doubles]:
    chance = expit(_with_intercepts(samples, eta))
    return _at_chances(samples, chance, chance * (1 - chance), matrix)


def _at_chances(
    samples: Samples, chance: Doubles, weight: Doubles, matrix: Doubles
) -> tuple[Doubles, Doubles]:
    weight = np.maximum(weight, np.exp(-2 * base.CERTAIN))
    centred = samples.strata.centre(matrix, weight)
    return centred.T @ (samples.outcome.values - chance), centred.T * weight @ centred


def _conditional_moments(
    samples: Samples, eta: Doubles, matrix: Doubles
) -> tuple[Doubles, Doubles]:
    """Return the score and information given each stratum's number of cases.

    Each sample's chance of being one of them follows from the recursion of Chen, Dempster and Liu
    (1994), or with many of both classes from Hajek's (1964) approximation. The information is exact
    where one class has a single sample, and else his.
    """
    strata = samples.strata
    cases = strata.sums(samples.outcome.values)
    factor = strata.spread(strata.sizes / (strata.sizes - 1))
    chance = expit(_with_intercepts(samples, eta * factor))
    fewer = strata.spread(np.minimum(cases, strata.sizes - cases))
    flipped = strata.spread(cases) > fewer
    own = np.where(flipped, -eta, eta)
    odds = np.exp((own - strata.spread(np.maximum.reduceat(own, strata.starts))).clip(min=-600))
    drawn = np.zeros(len(eta))
    for count in range(1, int(min(fewer.max(), _MAX_RECURSION)) + 1):
        left = odds * np.maximum(1 - drawn, 1e-16)
        drawn = np.minimum(count * left / strata.spread(strata.sums(left)), 1)
        chance = np.where(fewer == count, np.where(flipped, 1 - drawn, drawn), chance)
    single = np.where(flipped, 1 - chance, chance)
    weight = np.where(fewer == 1, single, chance * (1 - chance) * factor)
    return _at_chances(samples, chance, weight, matrix)
