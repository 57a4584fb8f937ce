"""Measurements: least squares, with a tail from the residuals' own distribution."""

from functools import cached_property
from typing import Self

import numpy as np

from cnvlib._core.tiles import Doubles, Mask, floats
from cnvlib.assoc.nulls.base import Indices, Regression, Samples, Tail

_NOT_NORMAL = 13.8  # Jarque and Bera's statistic at p = 0.001
_BINS = 64


class Linear(Regression):
    """Linear regression with an intercept for each stratum."""

    name = "linear"
    free_scale = True

    @classmethod
    def fit(cls, samples: Samples, offset: Doubles) -> Self:
        strata, rest = samples.strata, samples.outcome.values - offset
        mean = offset + strata.spread(strata.sums(rest) / strata.sizes)
        mean += samples.matrix @ np.linalg.lstsq(samples.matrix, samples.outcome.values - mean)[0]
        return cls(samples, np.zeros(len(mean)), mean, np.ones(len(mean)))

    @staticmethod
    def informative(sizes: Indices, low: Doubles, high: Doubles) -> Mask:
        return (sizes > 1) & (high > low).any()

    @property
    def scale(self) -> float:
        return float(self.residual @ self.residual / self.samples.df_residual)

    @cached_property
    def tail(self) -> Tail:
        sd = float(self.residual.std())
        z = self.residual / sd
        skewness, kurtosis = np.mean(z**3), np.mean(z**4) - 3
        if len(z) * (skewness**2 / 6 + kurtosis**2 / 24) < _NOT_NORMAL:
            return Tail("normal", sd, 0, 0)
        # Bins of equal width keep the outliers apart, and bins of equal count the bulk.
        shares = np.linspace(0, 1, _BINS)
        edges = np.sort(np.r_[z.min() + np.ptp(z) * shares, np.quantile(z, shares)])
        _, bins, counts = np.unique(edges.searchsorted(z), return_inverse=True, return_counts=True)
        values, chances = np.bincount(bins, z) / counts, counts / len(z)
        atoms = floats([values / np.sqrt(chances @ values**2), chances])
        return Tail("empirical", sd, float(skewness), float(kurtosis), atoms)
