"""Relatives: any other null model with a random effect whose covariance follows kinship.

The fit is by penalised quasi-likelihood (Breslow and Clayton 1993) with average-information REML
(Gilmour, Thompson and Cullis 1995), as in GMMAT and SAIGE. For a measurement it is plain REML.
Each score gets its exact variance, not a ratio that all markers share.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from cnvlib._core.tiles import Doubles, Floats
from cnvlib.assoc.nulls.base import Null, Regression, Tail
from cnvlib.qc.populations import Families

Matrix = Any  # an array, dense or sparse

MAX_STRATA = 4096  # their information is a dense matrix
_MAX_RATIO = 100.0  # of genetic to residual variance: a heritability of 0.99
_FIRST_RATIO = 0.5
_MAX_ROUNDS = 30
_TOLERANCE = 0.01  # of the ratio's standard error, and of a sample's predictor
_SPARSE_SHARE = 0.05  # with more entries than this, a dense product is quicker
_BATCHED_SIZE = 64  # larger families are inverted one at a time, by Cholesky's method


@dataclass(frozen=True, eq=False)
class _Projection:
    """P = S - S X (X' S X)^-1 X' S, for the working response's precision S and the design X."""

    precision: Matrix
    fixed: Matrix  # S X
    inverse: Doubles

    @classmethod
    def of(cls, precision: Matrix, design: sparse.csr_array) -> Self:
        fixed = (design.T @ precision).T
        return cls(precision, fixed, np.linalg.inv(_dense(design.T @ fixed)).astype(float))

    def times(self, values: Doubles) -> Doubles:
        return self.precision @ values - self.fixed @ (self.inverse @ (self.fixed.T @ values))

    def trace_with(self, matrix: Matrix) -> float:
        within = _dense(self.fixed.T @ (matrix @ self.fixed))
        return float((self.precision * matrix).sum() - (self.inverse * within).sum())


@dataclass(frozen=True, eq=False)
class Mixed(Null):
    """A model, `given` the samples' predicted genetic values."""

    has_own_variances = True

    given: Null
    projection: _Projection
    residual_variance: float
    facts: dict[str, float]

    @property
    def tail(self) -> Tail:
        return self.given.tail

    @property
    def scale(self) -> float:
        return self.residual_variance

    @property
    def dispersion(self) -> float:
        return self.given.dispersion

    def variances(self, columns: Floats) -> Doubles:
        values: Matrix = columns
        if np.count_nonzero(filled := columns != 0) < _SPARSE_SHARE * columns.size:
            cells = np.flatnonzero(filled)
            places = np.divmod(cells, columns.shape[1])
            values = sparse.csr_array((columns.ravel()[cells], places), columns.shape)
        own = (values * (values @ self.projection.precision)).sum(1, dtype=float)
        shared = _dense(values @ self.projection.fixed).astype(float)
        return own - (shared * (shared @ self.projection.inverse)).sum(1)

    def shuffled(self, rng: np.random.Generator) -> Doubles:
        # The predicted genetic values take up some of the residuals' variance.
        left = self.residual @ self.residual / (self.scale * self.weight.sum())
        return self.given.shuffled(rng) / np.sqrt(left)


def with_relatives(model: Regression, families: Families, n_snps: int) -> Null:
    """Return the model with a random effect, or as it is if relatives are no more alike."""
    samples, n = model.samples, len(model.eta)
    # A lone sample's genetic value adds to a measurement's variance, but not to a status's.
    alone = np.full(n, float(model.free_scale))
    kinship = _assembled(families, alone)
    intercepts = sparse.csr_array((np.ones(n), (np.arange(n), samples.strata.labels)))
    design = sparse.hstack([intercepts, samples.matrix], "csr")
    given, genetic, ratio, step = model, np.zeros(n), _FIRST_RATIO, 0.0
    for _ in range(_MAX_ROUNDS):
        ratio = float(np.clip(ratio + step, 0, _MAX_RATIO))
        projection = _Projection.of(_precision(families, alone, given.weight, ratio), design)
        working = genetic + given.residual / given.weight
        residual = projection.times(working)
        scale = working @ residual / samples.df_residual if model.free_scale else 1.0
        predicted = kinship @ residual
        explained = residual @ predicted / scale
        information = predicted @ projection.times(predicted) / scale
        information -= model.free_scale * explained**2 / samples.df_residual
        step = (explained - projection.trace_with(kinship)) / max(information, 1e-9)
        if ratio == 0 and step <= 0:
            return model
        moved, genetic = np.abs(ratio * predicted - genetic).max(), ratio * predicted
        given = model.fit(samples, genetic)
        settled = step**2 * information / 2 < _TOLERANCE**2 or (ratio == _MAX_RATIO and step > 0)
        if settled and (model.free_scale or moved < _TOLERANCE):
            break
        step = min(step, 2 * ratio + 1)
    if model.free_scale:  # quasi-likelihood's scores err on the safe side as they are
        scale *= 1 + ratio * _sampling_error(projection.precision * kinship, families, n_snps)
    single = _Projection(
        projection.precision.astype(np.float32),
        projection.fixed.astype(np.float32),
        projection.inverse,
    )
    facts = {
        "n_related": sum(members.size for members, _ in families),
        "largest_family": max(members.shape[1] for members, _ in families),
        "variance_ratio": ratio,
    }
    return Mixed(samples, given.eta, given.mean, given.weight, given, single, float(scale), facts)


def _sampling_error(products: Matrix, families: Families, n_snps: int) -> float:
    """Return what the SNPs' sampling error adds to a score's variance, for each unit of the ratio.

    A family's relationship matrix is a Wishart draw, and the model fits some of its error. By
    Stein's lemma the variance then rises by the share tr(S K) / n_snps, to first order.
    """
    each = products.sum(1)
    squares = sum(np.square(each[members].sum(1)).sum() for members, _ in families)
    return float(squares / (n_snps * each.sum()))


def _precision(families: Families, alone: Doubles, weight: Doubles, ratio: float) -> Matrix:
    """Return the inverse of diag(1 / weight) + ratio * kinship."""
    inverses = []
    for members, matrices in families:
        covariance = matrices * np.float32(ratio)
        np.einsum("fii->fi", covariance)[:] += 1 / weight[members]
        inverses.append((members, _inverted(covariance)))
    return _assembled(inverses, 1 / (1 / weight + ratio * alone))


def _inverted(matrices: Floats) -> Floats:
    """Invert in single precision, which is twice as fast, and ample beside the kinship's error."""
    if matrices.shape[1] <= _BATCHED_SIZE:
        return np.linalg.inv(matrices)
    for matrix in matrices:
        lower, _ = linalg.lapack.spotri(linalg.cholesky(matrix.T, True, check_finite=False), True)
        np.add(lower, lower.T, out=matrix)
        np.fill_diagonal(matrix, lower.diagonal())
    return matrices


def _assembled(families: Families, alone: Doubles) -> Matrix:
    """Return the families' matrices as one, with `alone` on the other samples' diagonal."""
    n, others = len(alone), np.ones(len(alone), bool)
    if sum(matrices.size for _, matrices in families) > 4 * _SPARSE_SHARE * n * n:
        whole = np.diag(alone)
        for members, matrices in families:
            if members.shape[1] == n:  # all samples, in order: a plain copy is far quicker
                return matrices[0].astype(float)
            whole[members[:, :, None], members[:, None, :]] = matrices
        return whole
    entries = []
    for members, matrices in families:
        others[members] = False
        cells = np.broadcast_arrays(matrices, members[:, :, None], members[:, None, :])
        entries.append([part.ravel() for part in cells])
    lone = np.flatnonzero(others)
    values, *places = map(np.concatenate, zip(*entries, (alone[lone], lone, lone), strict=True))
    return sparse.csr_array((values, tuple(places)), (n, n))


def _dense(matrix: Matrix) -> Doubles:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
