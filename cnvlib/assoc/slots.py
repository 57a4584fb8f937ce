"""A null model as the kernels take it, with its residuals ranked and permuted."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from cnvlib._core.tiles import Doubles, Floats
from cnvlib.assoc.null import Fit
from cnvlib_ext.memory import zeros

_STRATUM_SLOTS, _ALL_SLOTS = 16, 64
_NOT_NORMAL = 13.8  # Jarque and Bera's statistic at p = 0.001


@dataclass(frozen=True, eq=False)
class Null:
    """A `Fit` in the kernels' slots; see ``cnvlib_ext/slots.pxd``. Padding has row -1."""

    rows: NDArray[np.intp]
    bounds: NDArray[np.intp]
    basis: Floats
    fitted: Floats
    residual: Doubles
    ranked: Floats  # the residuals' normal scores, adjusted and of length 1
    permuted: Floats  # permutation x slot
    binary: bool
    freedom: int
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
        model.freedom,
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
