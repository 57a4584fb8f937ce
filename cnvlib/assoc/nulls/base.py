"""What every null model gives the tests: residuals, weights, an adjustment and a tail."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from cnvlib._core.tiles import Doubles, Floats, Mask
from cnvlib.assoc.variables import Outcome, as_matrix, independent
from cnvlib_ext.memory import zeros

Indices = NDArray[np.intp]
# From each sample's linear predictor and a design to the score and information of its slopes.
Moments = Callable[[Doubles, Doubles], tuple[Doubles, Doubles]]

Z_95 = ndtri(0.975)
CERTAIN = 15.0  # a linear predictor beyond this leaves no doubt of the outcome
MAX_STEP = 2.0  # of a linear predictor: from further away, Newton's method can diverge
MAX_ROUNDS = 50
_STRATUM_ALIGNMENT, _ALIGNMENT = 16, 64


@dataclass(frozen=True, eq=False)
class Strata:
    """Groups of consecutive samples, each with an intercept of its own."""

    sizes: Indices

    @cached_property
    def starts(self) -> Indices:
        return self.sizes.cumsum() - self.sizes

    @cached_property
    def labels(self) -> Indices:
        return self.spread(np.arange(len(self.sizes)))

    def sums(self, values: Doubles) -> Doubles:
        return np.add.reduceat(values, self.starts)

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return each stratum's value for each of its samples."""
        return values.repeat(self.sizes, axis=0)

    def centre(self, matrix: Doubles, weight: Doubles) -> Doubles:
        """Return the columns less their weighted mean in each stratum."""
        return matrix - self.spread(
            self.sums(matrix * weight[:, None]) / self.sums(weight)[:, None]
        )


@dataclass(frozen=True, eq=False)
class Samples:
    """The `rows` of the data that a model is fitted to, by stratum, with their covariates."""

    rows: Indices
    strata: Strata
    outcome: Outcome
    covariates: tuple[str, ...]
    matrix: Doubles

    @classmethod
    def of(
        cls, outcome: Outcome, rows: Indices, stratum: Indices, covariates: dict[str, Doubles]
    ) -> Self:
        """Take `rows` of the other arrays. Covariates that the strata explain are left out."""
        rows = rows[np.lexsort((rows, stratum[rows]))]
        strata = Strata(np.unique(stratum[rows], return_counts=True)[1])
        matrix = strata.centre(as_matrix(covariates, rows), np.ones(len(rows)))
        kept = independent(matrix)
        names = tuple(name for name, keep in zip(covariates, kept, strict=True) if keep)
        return cls(rows, strata, outcome.take(rows), names, matrix[:, kept])

    @property
    def df_residual(self) -> int:
        return len(self.rows) - len(self.strata.sizes) - len(self.covariates)


class SeparationError(Exception):
    """The covariates tell some samples' phenotype without error, so their `eta` diverges."""

    def __init__(self, eta: Doubles) -> None:
        self.eta = eta

    @property
    def certain(self) -> Mask:
        """Which samples those are; all, if none stands out."""
        beyond = ~(np.abs(self.eta) < CERTAIN)
        return beyond | ~beyond.any()


class Tail(NamedTuple):
    """The distribution of a residual over `sd`, as ``cnvlib_ext.score.Tester`` takes it.

    `skewness` and `kurtosis` are factors on the kernel's.
    """

    family: str
    sd: float = 1.0
    skewness: float = 1.0
    kurtosis: float = 1.0
    atoms: Floats = np.empty((2, 0), np.float32)


class Padded(NamedTuple):
    """A null model as the kernels take it; see ``cnvlib_ext/padded.pxd``. Padding has row -1."""

    places: Indices
    rows: Indices
    bounds: Indices
    basis: Floats
    fitted: Floats
    residual: Doubles


@dataclass(frozen=True, eq=False)
class Null(ABC):
    """A fitted null model.

    A column's score is its product with the `residual`. The kernel computes what `variances` does
    here; a model that overrides it sets `has_own_variances`.
    """

    has_own_variances: ClassVar[bool] = False

    samples: Samples
    eta: Doubles
    mean: Doubles
    weight: Doubles

    @property
    @abstractmethod
    def tail(self) -> Tail:
        """The residuals' distribution, for the saddlepoint approximation."""

    def variances(self, columns: Floats) -> Doubles:
        """Return the variances of the scores of [column, sample], over `scale` and `dispersion`."""
        return self.weight @ self.adjust(columns.T.astype(float)) ** 2

    def refit(self, panel: Floats) -> tuple[Doubles, str] | None:
        """Fit the whole model with each padded column, if that improves on the score's effect.

        Returns `beta`, `se`, `ci_low` and `ci_high` for each, or NaN, and the estimate's name.
        """
        return None

    @cached_property
    def residual(self) -> Doubles:
        return self.samples.outcome.values - self.mean

    @property
    def scale(self) -> float:
        """What turns the weights into the residuals' variance."""
        return 1.0

    @property
    def dispersion(self) -> float:
        """What corrects a score's variance for the strata's intercepts."""
        return 1.0

    @cached_property
    def basis(self) -> Doubles:
        """The covariates, centred in each stratum and orthonormal under the weights."""
        root = np.sqrt(self.weight)[:, None]
        centred = self.samples.strata.centre(self.samples.matrix, self.weight)
        return np.linalg.qr(centred * root).Q / root

    def adjust(self, matrix: Doubles) -> Doubles:
        """Return what the strata and covariates leave of each column."""
        centred = self.samples.strata.centre(matrix, self.weight)
        return centred - self.basis @ (self.basis.T @ (centred * self.weight[:, None]))

    def chi_square(self, values: Doubles) -> float:
        """Return the score statistic of a further covariate; 0 if the model holds it already."""
        left = self.adjust(as_matrix({"": values}, self.samples.rows))[:, 0]
        variance = self.weight @ left**2
        novel = variance > 1e-6 * self.weight.sum()
        return float((left @ self.residual) ** 2 / (variance * self.scale)) if novel else 0.0

    def shuffled(self, rng: np.random.Generator) -> Doubles:
        """Return residuals whose standardised values have been shuffled within each stratum."""
        root = np.sqrt(self.weight)
        order = np.argsort(self.samples.strata.labels + rng.random(len(root)))
        return self.adjust(((self.residual / root)[order] / root)[:, None])[:, 0] * self.weight

    @cached_property
    def padded(self) -> Padded:
        strata = self.samples.strata
        bounds = np.r_[0, (strata.sizes + -strata.sizes % _STRATUM_ALIGNMENT).cumsum()]
        bounds[-1] += -bounds[-1] % _ALIGNMENT
        places = np.arange(len(self.eta)) + strata.spread(bounds[:-1] - strata.starts)
        rows, residual = np.full(bounds[-1], -1, np.intp), np.zeros(bounds[-1])
        rows[places], residual[places] = self.samples.rows, self.residual / self.tail.sd
        basis, fitted = zeros(self.basis.shape[1], bounds[-1]), zeros(4, bounds[-1])
        basis[:, places] = self.basis.T
        fitted[:, places] = self.samples.outcome.cases, self.eta, self.mean, self.weight
        return Padded(places, rows, bounds, basis, fitted, residual)


class Regression(Null):
    """A null model of independent samples. With `free_scale`, the variance is fitted too."""

    name: ClassVar[str]
    free_scale: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, samples: Samples, offset: Doubles) -> Self:
        """Fit the model, with `offset` added to the linear predictor."""

    @staticmethod
    @abstractmethod
    def informative(sizes: Indices, low: Doubles, high: Doubles) -> Mask:
        """Tell which strata allow a comparison, from the size and range of their outcomes."""


def newton(moments: Moments, matrix: Doubles, offset: Doubles) -> tuple[Doubles, Doubles]:
    """Return the slopes of greatest likelihood, and their information."""
    slopes, eta = np.zeros(matrix.shape[1]), offset
    for _ in range(MAX_ROUNDS):
        score, information = moments(eta, matrix)
        try:
            step = np.linalg.solve(information, score)
        except np.linalg.LinAlgError:
            break
        change = np.abs(matrix @ step)
        if change.max() < 1e-6:
            return slopes + step, information
        size = change[np.abs(eta - np.median(eta)) < CERTAIN].max(initial=0)
        slopes = slopes + step * MAX_STEP / max(size, MAX_STEP)
        eta = offset + matrix @ slopes
    raise SeparationError(eta)


def wald_fits(model: Null, moments: Moments, panel: Floats, offset: Doubles) -> Doubles:
    """Fit the covariates with each column, as `Null.refit` returns it, with Wald's interval."""
    fits, strata = np.full((len(panel), 4), np.nan), model.samples.strata
    for out, column in zip(fits, panel[:, model.padded.places], strict=True):
        seen = ~np.isnan(column)
        mean = strata.sums(np.where(seen, column, 0)) / np.maximum(strata.sums(seen * 1), 1)
        centred = np.where(seen, column - strata.spread(mean), 0)
        try:
            slopes, information = newton(
                moments, np.column_stack([model.samples.matrix, centred]), offset
            )
        except SeparationError:
            continue
        beta, variance = slopes[-1], np.linalg.inv(information)[-1, -1]
        # Where rounding stops a diverging fit, its information has all but vanished.
        if 0 < variance * (model.weight @ centred**2) < np.exp(CERTAIN):
            se = np.sqrt(variance)
            out[:] = beta, se, beta - Z_95 * se, beta + Z_95 * se
    return fits
