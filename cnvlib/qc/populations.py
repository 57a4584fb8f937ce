"""Ancestry: the principal components of genotypes that hold across the genome."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from cnvlib import blocks
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Floats, Index, Mask
from cnvlib.blocks import one_blas_thread
from cnvlib.qc import relatives, snps

_MIN_SAMPLES = 20
_MAX_FITTED = 8192
_ROUNDS = 4
_SPARE_COMPONENTS = 6
_SEGMENTS = 20
_MIN_T = 4.5
_MIN_GAIN = 1.25


def ancestry(
    data: ArrayData,
    *,
    max_components: int = 10,
    genotypes: xr.DataArray | None = None,
    pairs: pd.DataFrame | None = None,
    rng: np.random.Generator | int | None = 0,
    n_threads: int | None = None,
) -> pd.DataFrame:
    """Return each sample's ancestry components, `pc1` onwards, indexed by sample.

    Components count only if one half of the SNPs finds them and the other half confirms them, so
    that linkage and noise make none. One population, under 400 SNPs or under 20 unrelated samples
    give a table without columns. Components are fitted on up to 8,192 unrelated samples that passed
    quality control; all samples are projected on them.

    `genotypes` and `pairs` are the results of `genotypes` and `kinship`, if they are at hand.
    """
    panel = snps.genotypes(data, n_threads=n_threads) if genotypes is None else genotypes
    calls, index, rng = panel.values, data.ds.indexes["sample"], np.random.default_rng(rng)
    if calls.shape[1] < snps.ENOUGH_SNPS:
        return pd.DataFrame(index=index)
    if pairs is None:
        pairs = relatives.kinship(data, genotypes=panel, n_threads=n_threads)
    passed = data.values("passed", default=True)
    spare = relatives.redundant(pairs, pd.Series(0, index[passed]))["sample"]
    fitted = np.flatnonzero(passed & ~index.isin(spare))
    if len(fitted) < _MIN_SAMPLES:
        return pd.DataFrame(index=index)
    fitted = np.sort(rng.permutation(fitted)[:_MAX_FITTED])
    with one_blas_thread():
        mean, loadings = _fit(calls[fitted], max_components, rng)
    if not loadings.size:
        return pd.DataFrame(index=index)
    rows = blocks.split(slice(0, len(calls)), 512)
    parts = blocks.run(_project, calls, rows, mean, loadings, label="Ancestry", n_threads=n_threads)
    scores = np.concatenate(list(parts)).astype(np.float64)
    columns = [f"pc{k + 1}" for k in range(scores.shape[1])]
    return pd.DataFrame(scores / scores[fitted].std(0), index, columns)


def _standardised(calls: NDArray[np.int8], mean: Floats) -> Floats:
    values = calls - mean
    values *= calls != snps.MISSING
    values /= np.sqrt(np.maximum(mean * (1 - mean / 2), 0.05))
    return values


def _project(calls: NDArray[np.int8], rows: Index, mean: Floats, loadings: Floats) -> Floats:
    return _standardised(calls[rows], mean) @ loadings


def _fit(calls: NDArray[np.int8], most: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the SNPs' means, and their loadings on each confirmed component."""
    called = calls != snps.MISSING
    mean = (calls.sum(0, where=called) / np.maximum(called.sum(0), 1)).astype(np.float32)
    values = _standardised(calls, mean)
    first, second = np.array_split(values, 2, axis=1)
    confirmed = _confirmed(_components(first, min(most, len(calls) // 10), rng), second)
    count = np.flatnonzero(confirmed).max(initial=-1) + 1
    if not count:
        return mean, np.empty((len(mean), 0), np.float32)
    return mean, values.T @ _components(values, count, rng)


def _components(values: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return the leading left singular vectors, by randomised subspace iteration."""
    basis = rng.standard_normal((len(values), count + _SPARE_COMPONENTS), np.float32)
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(values @ (values.T @ basis)).Q
    rotation = np.linalg.svd(basis.T @ values, full_matrices=False).U
    return basis @ rotation[:, :count]


def _confirmed(components: Floats, values: Floats) -> Mask:
    """Tell along which components other SNPs vary more than they would without structure."""
    along = np.square(components.T @ values)
    expected = np.square(components.T) @ np.einsum("ij,ij->i", values, values) / values.shape[1]
    # Linked SNPs are not independent, but long segments nearly are.
    gain = np.stack([part.mean(1) for part in np.array_split(along, _SEGMENTS, axis=1)])
    gain /= np.maximum(expected, 1e-9)
    error = gain.std(0, ddof=1) / np.sqrt(_SEGMENTS)
    return gain.mean(0) > np.maximum(1 + _MIN_T * error, _MIN_GAIN)
