"""Training the model on one array."""

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cnvlib._core import tiles
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Doubles, Floats, Tile
from cnvlib.blocks import one_blas_thread
from cnvlib.errors import ConvergenceWarning, InputError
from cnvlib.hybridization import training
from cnvlib.hybridization.model import HybridizationModel
from cnvlib.hybridization.probes import Probes, probeset_starts
from cnvlib.hybridization.solving import anchor_probes, anchors

LEAST_PROBES = 200
MAX_PROBES = 40_000
LEAST_CORRELATION = 0.25
_CANDIDATES = 5


def fit_probes(sequences: ArrayLike, intensities: ArrayLike) -> HybridizationModel:
    """Fit probes that all see the same amount of their perfect match, as on a tiling array.

    `intensities` are on a linear scale; those that are missing or not positive are not used. Of
    more than 40,000 probes, that many are taken, evenly spread.
    """
    probes, values = Probes.perfect(sequences), np.asarray(intensities, np.float64)
    if values.shape != (len(probes.letters),):
        raise InputError(
            f"Expected an intensity for each of {len(probes.letters):,} sequences, "
            f"found an array of shape {values.shape}."
        )
    chosen = np.arange(0, len(values), len(values) // (MAX_PROBES + 1) + 1)
    return _train(probes.take(chosen), values[chosen], np.arange(len(chosen)), "The array")


def fit(
    data: ArrayData, *, sample: str | None = None, n_threads: int | None = None
) -> HybridizationModel:
    """Train the model on the autosomal probes of one array; it then serves others of the chip.

    Without `sample`, the most typical of five arrays is taken, so that a failed one is not. The fit
    runs on one thread, whatever `n_threads`.
    """
    source, names = data.source("intensity"), data.values("sample")
    chosen = _training_probes(data)
    anchoring = anchor_probes(data)
    spread = tiles.evenly(np.arange(len(names)), _CANDIDATES)
    rows = spread if sample is None else data.sample_indices(sample)
    needed = np.union1d(chosen, anchoring)
    arrays = np.concatenate(
        [source.read("intensity", Tile(slice(r, r + 1), tiles.compact(needed))) for r in rows]
    )
    best = _most_typical(arrays)
    values, name = arrays[best], f"Array {names[rows[best]]!r}"
    _, sets = np.unique(data.values("probe_marker")[chosen], return_inverse=True)
    trained_on = values[needed.searchsorted(chosen)]
    model = _train(Probes.of(data).take(chosen), trained_on, sets, name)
    logs, pairs = _logarithms(trained_on), np.flatnonzero(sets[1:] == sets[:-1])
    agreement = training.correlation(logs[pairs], logs[pairs + 1])
    if max(model.correlation or 0, agreement) < LEAST_CORRELATION:
        raise InputError(
            f"{name}: the sequences do not explain its intensities, nor do a marker's probes "
            "agree. Is the design of another chip? If the array failed, name another with sample=."
        )
    return replace(model, anchors=anchors(values[needed.searchsorted(anchoring)]))


def _training_probes(data: ArrayData) -> NDArray[np.intp]:
    """Return the probes of evenly spread autosomal markers."""
    sizes = np.diff(probeset_starts(data))
    markers = np.flatnonzero(data.autosomal)
    # A stride could keep step with the chip's alternation of SNPs and single probes.
    share = MAX_PROBES / max(sizes[markers].sum(), MAX_PROBES)
    kept = np.zeros(data.n_markers, bool)
    kept[markers] = np.arange(len(markers)) * (5**0.5 - 1) / 2 % 1 < share
    return np.flatnonzero(np.repeat(kept, sizes))


def _logarithms(values: Floats) -> Doubles:
    return np.log(np.where(np.isfinite(values), values, 1).clip(1), dtype=np.float64)


def _most_typical(arrays: Floats) -> int:
    logs = _logarithms(arrays)
    logs -= logs.mean(1, keepdims=True)
    logs /= np.linalg.norm(logs, axis=1, keepdims=True) + 1e-9
    return int((logs * logs.sum(0)).sum(1).argmax())


def _train(
    probes: Probes, values: NDArray[np.floating], sets: NDArray[np.intp], name: str
) -> HybridizationModel:
    usable = np.flatnonzero(np.isfinite(values) & (values > 0))
    if len(usable) < LEAST_PROBES:
        raise InputError(
            f"{name} has {len(usable)} probes to train on, and {LEAST_PROBES} are needed: with a "
            "positive intensity on a linear scale and, on a chip, on autosomes."
        )
    with one_blas_thread():
        model = training.train(probes.take(usable), values[usable].astype(np.float64), sets[usable])
    if not model.converged:
        warnings.warn(
            f"The hybridization model was still changing after {training.MAX_ROUNDS} rounds.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return model
