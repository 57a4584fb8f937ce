"""The null model: the phenotype on strata and covariates, and its form in the kernels."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtri

from cnvlib._core.tiles import Doubles, Floats
from cnvlib.assoc.variables import as_matrix, independent
from cnvlib_ext.memory import zeros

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
    def df_residual(self) -> int:
        """The residuals' degrees of freedom."""
        return len(self.rows) - len(self.strata.sizes) - len(self.covariates)

    @property
    def scale(self) -> float:
        """What turns the weights into the residuals' variance."""
        return 1.0 if self.binary else float(self.residual @ self.residual / self.df_residual)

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


_STRATUM_SLOTS, _ALL_SLOTS = 16, 64
_NOT_NORMAL = 13.8  # Jarque and Bera's statistic at p = 0.001


@dataclass(frozen=True, eq=False)
class Null:
    """A `Fit` in the kernels' slots; see ``cnvlib_ext/padded.pxd``. Padding has row -1."""

    rows: NDArray[np.intp]
    bounds: NDArray[np.intp]
    basis: Floats
    fitted: Floats
    residual: Doubles
    ranked: Floats  # the residuals' normal scores, adjusted and of length 1
    permuted: Floats  # permutation x slot
    binary: bool
    df_residual: int
    scale: float
    dispersion: float
    least_for_normal: float  # with fewer carriers, these residuals do not sum to a normal score


def lay_out(model: Fit, permutations: int, rng: np.random.Generator) -> Null:
    """Return the model as the kernels take it, with its residuals permuted so many times."""
    strata = model.strata
    bounds = np.r_[0, (-(-strata.sizes // _STRATUM_SLOTS) * _STRATUM_SLOTS).cumsum()]
    bounds[-1] += -bounds[-1] % _ALL_SLOTS
    slots = np.arange(len(model.rows)) + strata.spread(bounds[:-1] - strata.starts)

    def placed(values: Doubles) -> Floats:
        out = zeros(len(values), bounds[-1])
        out[:, slots] = values
        return out

    rows, residual = np.full(bounds[-1], -1, np.intp), np.zeros(bounds[-1])
    rows[slots], residual[slots] = model.rows, model.residual
    permuted = zeros(permutations, bounds[-1])
    for row in permuted:
        row[slots] = _permuted(model, rng)
    least = 0.0 if model.binary else _least_for_normal(model.residual)
    return Null(
        rows,
        bounds,
        placed(model.basis.T),
        placed(np.stack([model.outcome * model.binary, model.eta, model.mean, model.weight])),
        residual,
        placed((_normal_scores(model) if least else np.zeros(len(slots)))[None])[0],
        permuted,
        model.binary,
        model.df_residual,
        model.scale,
        _dispersion(model),
        least,
    )


def _dispersion(model: Fit) -> float:
    """Return Mantel and Haenszel's n / (n - 1), without which small strata inflate the test."""
    sizes = model.strata.sizes
    if not model.binary or len(sizes) == 1:
        return 1.0
    return float(np.average(sizes / (sizes - 1), weights=model.strata.sums(model.weight)))


def _permuted(model: Fit, rng: np.random.Generator) -> Doubles:
    """Return residuals whose standardised values have been shuffled within each stratum."""
    root = np.sqrt(model.weight)
    order = np.argsort(model.strata.spread(model.strata.starts) + rng.random(len(root)))
    shuffled = (model.residual / root)[order] / root
    return model.adjust(shuffled[:, None])[:, 0] * model.weight


def _least_for_normal(residual: Doubles) -> float:
    """Return the carriers at which skew and kurtosis move a p-value of 1e-4 by about 15%."""
    z = residual / residual.std()
    skew, kurtosis = np.mean(z**3), np.mean(z**4) - 3
    if len(z) * (skew**2 / 6 + kurtosis**2 / 24) < _NOT_NORMAL:
        return 0.0
    return float(max((skew / 0.05) ** 2, kurtosis / 0.02))


def _normal_scores(model: Fit) -> Doubles:
    _, place, ties = np.unique(model.residual, return_inverse=True, return_counts=True)
    scores = ndtri((ties.cumsum() - ties / 2)[place] / len(place))
    scores = model.adjust(scores[:, None])[:, 0]
    return scores / np.linalg.norm(scores)
