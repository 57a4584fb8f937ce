"""Allele concentrations: ordinary least squares for each probeset of each array."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnvlib import blocks
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Doubles, Floats, Mask, Source, Tile, evenly
from cnvlib.errors import some, warn
from cnvlib.hybridization.model import HybridizationModel
from cnvlib.hybridization.probes import Probes, probeset_starts
from cnvlib_ext import langmuir

STATUSES = ("solved", "direct", "singular")
"""What the values 0, 1 and 2 of `probeset_status` stand for."""

_ANCHOR_PROBES = 100_000
_ANCHOR_QUANTILES = (0.02, 0.5)


class Probesets(NamedTuple):
    """What all arrays of a chip share, in the order in which the kernel takes it."""

    affinities: Floats
    starts: NDArray[np.intp]
    polymorphic: NDArray[np.uint8]
    inverses: Doubles


class _ProbeBackground(NamedTuple):
    """Each probe's background on the training array, and how to carry it to another."""

    trained: Floats
    anchors: tuple[float, float] | None
    probes: NDArray[np.intp]

    def on(self, intensity: Floats) -> Floats:
        """Map it by the line that takes the training array's anchors to this array's."""
        if self.anchors is None or self.anchors[0] == self.anchors[1]:
            return self.trained.copy()
        (low, middle), (own_low, own_middle) = self.anchors, anchors(intensity[self.probes])
        gain = (own_middle - own_low) / (middle - low)
        mapped = self.trained * np.float32(gain)
        mapped += np.float32(own_low - gain * low)
        return mapped


def concentrations(
    data: ArrayData, model: HybridizationModel, *, n_threads: int | None = None
) -> ArrayData:
    """Return data with `allele_a` and `allele_b`, the paper's :math:`N_A` and :math:`N_B`.

    Each array is read once, and its result depends on no other. Estimates are unbiased, so an
    absent allele may come out below zero.

    Parameters
    ----------
    data
        Probe intensities, from `cnvlib.io.read_cel`.
    model
        From `fit`, on this data or on another array of the chip.
    n_threads
        How many arrays to convert at once.

    Returns
    -------
    ArrayData
        With the concentrations in memory, 8 bytes for each sample and marker, and without the
        probes' variables. `probeset_status` indexes `STATUSES`: a marker with one target has a
        direct solution in `allele_a`, and a singular one is NaN.
    """
    source = data.source("intensity")
    affinities, trained = model.responses(Probes.of(data))
    probesets, status = factor(affinities, probeset_starts(data), data.values("polymorphic"))
    if (singular := status == STATUSES.index("singular")).any():
        warn(
            f"The probes of {singular.sum():,} markers cannot tell their alleles apart "
            f"({some(data.values('marker')[singular])}); their signal is missing."
        )
    background = _ProbeBackground(trained, model.anchors, anchor_probes(data))
    arrays = [Tile(slice(row, row + 1), slice(0, len(trained))) for row in range(data.n_samples)]
    solved = blocks.run(
        _solve, source, arrays, probesets, background, label="Arrays", n_threads=n_threads
    )
    alleles = np.empty((2, *data.shape), np.float32)
    for row, pair in enumerate(solved):
        alleles[:, row] = pair
    data = ArrayData(data.ds.drop_dims("probe")).drop("array_scale")
    return data.assign(
        allele_a=alleles[0], allele_b=alleles[1], probeset_status=("marker", status)
    ).record("hybridization.concentrations")


def factor(
    affinities: Floats, starts: NDArray[np.intp], polymorphic: Mask
) -> tuple[Probesets, NDArray[np.int8]]:
    """Invert each probeset's normal equations; also return its status."""
    flags, inverses = polymorphic.astype(np.uint8), np.empty((len(polymorphic), 3))
    status = np.empty(len(flags), np.int8)
    langmuir.factor(affinities, starts, flags, inverses, status)
    return Probesets(affinities, starts, flags, inverses), status


def anchor_probes(data: ArrayData) -> NDArray[np.intp]:
    """Return evenly spread probes, on autosomes if there are any."""
    owner = data.values("probe_marker")
    spread = evenly(np.arange(len(owner)), _ANCHOR_PROBES)
    return spread[data.autosomal[owner[spread]]] if data.autosomal.any() else spread


def anchors(intensity: Floats) -> tuple[float, float]:
    """Return a low quantile, which is mostly background, and the median."""
    seen = intensity[np.isfinite(intensity)]
    low, middle = np.quantile(seen, _ANCHOR_QUANTILES) if len(seen) else (np.nan, np.nan)
    return float(low), float(middle)


def _solve(
    source: Source, tile: Tile, probesets: Probesets, background: _ProbeBackground
) -> Floats:
    intensity = source.read("intensity", tile)[0]
    signal = background.on(intensity)
    np.subtract(intensity, signal, out=signal)
    out = np.empty((2, len(probesets.inverses)), np.float32)
    langmuir.solve(signal, *probesets, out)
    return out
