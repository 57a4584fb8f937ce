"""The null model: the phenotype on strata and covariates."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from cnvlib._core.tiles import Doubles
from cnvlib.assoc.variables import as_matrix, independent

_CERTAIN = 15.0  # log odds
_ROUNDS = 30


@dataclass(frozen=True, eq=False)
class Strata:
    """Groups of consecutive samples, each with an intercept of its own."""

    sizes: NDArray[np.intp]

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        return self.sizes.cumsum() - self.sizes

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


class SeparationError(Exception):
    """The covariates tell the phenotype of the samples `certain` without error."""

    def __init__(self, certain: NDArray[np.intp]) -> None:
        self.certain = certain


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted null model. Its samples are `rows` of the data, ordered by stratum."""

    rows: NDArray[np.intp]
    strata: Strata
    covariates: tuple[str, ...]
    binary: bool
    outcome: Doubles
    eta: Doubles
    mean: Doubles
    weight: Doubles
    basis: Doubles

    @property
    def residual(self) -> Doubles:
        return self.outcome - self.mean

    @property
    def freedom(self) -> int:
        """The residuals' degrees of freedom."""
        return len(self.rows) - len(self.strata.sizes) - len(self.covariates)

    @property
    def scale(self) -> float:
        """What turns the weights into the residuals' variance."""
        return 1.0 if self.binary else float(self.residual @ self.residual / self.freedom)

    def adjust(self, matrix: Doubles) -> Doubles:
        """Return what the strata and covariates leave of each column."""
        centred = self.strata.centre(matrix, self.weight)
        return centred - self.basis @ (self.basis.T @ (centred * self.weight[:, None]))

    def chi_square(self, values: Doubles) -> float:
        """Return the score statistic of a further covariate; 0 if the model holds it already."""
        left = self.adjust(as_matrix({"": values}, self.rows))[:, 0]
        variance = self.weight @ left**2
        novel = variance > 1e-6 * self.weight.sum()
        return float((left @ self.residual) ** 2 / (variance * self.scale)) if novel else 0.0


def fit(
    outcome: Doubles,
    binary: bool,
    rows: NDArray[np.intp],
    stratum: NDArray[np.intp],
    covariates: dict[str, Doubles],
) -> Fit:
    """Fit `rows` of the other arrays. Covariates that the strata explain are left out."""
    rows = rows[np.argsort(stratum[rows], kind="stable")]
    strata, y = Strata(np.unique(stratum[rows], return_counts=True)[1]), outcome[rows]
    weight = np.ones(len(rows))
    design = strata.centre(as_matrix(covariates, rows), weight)
    kept = independent(design)
    design, eta = design[:, kept], np.zeros(len(rows))
    if binary:
        eta = _log_odds(y, design, strata, rows).clip(-2 * _CERTAIN, 2 * _CERTAIN)
        weight = expit(eta) * expit(-eta)
    root = np.sqrt(weight)[:, None]
    basis = np.linalg.qr(strata.centre(design, weight) * root).Q / root
    if binary:
        mean = expit(eta)
    else:
        mean = strata.spread(strata.sums(y) / strata.sizes)
        mean += basis @ (basis.T @ (y - mean))
    names = tuple(name for name, keep in zip(covariates, kept, strict=True) if keep)
    return Fit(rows, strata, names, binary, y, eta, mean, weight, basis)


def _log_odds(y: Doubles, design: Doubles, strata: Strata, rows: NDArray[np.intp]) -> Doubles:
    """Fit the slopes and the strata's intercepts in turn: a column for each would fill the memory.

    Covariates centred under the present weights are orthogonal to the intercepts, so few rounds do.
    """
    eta = strata.spread(logit(strata.sums(y) / strata.sizes))
    if not design.size:
        return eta
    for _ in range(_ROUNDS):
        centred = strata.centre(design, _weight(eta))
        slopes, converged = _slopes(y, centred, eta)
        eta = eta + centred @ slopes
        if not converged and (certain := ~(np.abs(eta) < _CERTAIN)).any():
            raise SeparationError(rows[certain])
        step = strata.sums(y - expit(eta)) / strata.sums(_weight(eta))
        eta += strata.spread(step.clip(-2, 2))
        if converged and np.abs(step).max() < 1e-6:
            return eta
    raise SeparationError(rows)


def _weight(eta: Doubles) -> Doubles:
    return np.maximum(expit(eta) * expit(-eta), 1e-30)


def _slopes(y: Doubles, design: Doubles, offset: Doubles) -> tuple[Doubles, bool]:
    from statsmodels.discrete.discrete_model import Logit

    model = Logit(y, design, offset=offset, check_rank=False, hasconst=False)
    # Its warnings are all of separation, which the caller reports in its own terms.
    with warnings.catch_warnings(action="ignore"):
        try:
            result = model.fit(np.zeros(design.shape[1]), maxiter=30, tol=1e-7, disp=False)
        except np.linalg.LinAlgError:
            return np.full(design.shape[1], np.nan), False
    return result.params, bool(result.mle_retvals["converged"])
