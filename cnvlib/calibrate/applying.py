"""Applying a calibration: each sample's own terms now, and the calibrated signal on access."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cnvlib import blocks
from cnvlib._core.data import ArrayData
from cnvlib._core.steps import Step
from cnvlib._core.tiles import Floats, Source, Tile, compact, derived, floats, in_ranges, positions
from cnvlib.calibrate import anchors as anchoring
from cnvlib.calibrate import layout
from cnvlib.calibrate.baf import recentred
from cnvlib.calibrate.model import Calibration, MarkerTerms, Members
from cnvlib.calibrate.regression import HeldOut, subtract
from cnvlib.errors import InputError
from cnvlib.schema import LRR_RANGE


@dataclass(frozen=True, eq=False)
class _Calibrator:
    """Turns tiles of input into calibrated signal. The arrays are by sample; -1 is none."""

    source: Source
    terms: MarkerTerms
    members: Members
    kinds: list[tuple[slice, int]]
    batch: NDArray[np.intp]
    loadings: Floats
    member: NDArray[np.intp]

    def lrr(self, tile: Tile) -> Floats:
        return self.calibrated(
            self.source.read("lrr", tile),
            tile,
            self.loadings[tile.samples],
            self.member[tile.samples],
        )

    def baf(self, tile: Tile) -> Floats:
        return recentred(self.source.read("baf", tile), self.terms.baf_centres[:, tile.markers])

    def calibrated(
        self, lrr: Floats, tile: Tile, loadings: Floats, member: NDArray[np.intp]
    ) -> Floats:
        """Return `lrr` less the fit; for a member, less the fit to the other members."""
        rows, markers = np.flatnonzero(member >= 0), positions(tile.markers)
        leverage, scale = np.zeros((len(lrr), 3), np.float32), np.ones(len(lrr), np.float32)
        haploid = np.zeros((len(lrr), 3), bool)
        own = member[rows]
        leverage[rows], scale[rows], haploid[rows] = (
            self.members.leverage[own],
            self.members.scale[own],
            self.members.ploidy[own] == 1,
        )
        (row, column), shift = layout.cells(
            self.members.shift(len(self.terms.noise)), Tile(own, tile.markers)
        )
        out = np.array(lrr)
        out[rows[row], column] -= shift
        batch = self.batch[tile.samples]
        for columns, kind in in_ranges(self.kinds, tile.markers):
            part, at = out[:, columns], compact(markers[columns])
            part[haploid[:, kind]] -= self.terms.haploid[at]
            held_out = HeldOut(leverage[:, kind], scale, self.terms.noise[at])
            subtract(part, loadings, self.terms.coefficients[:, at], batch, held_out, part)
            part[haploid[:, kind]] += self.terms.haploid[at]
        out[rows[row], column] += shift
        return out


@dataclass(frozen=True, eq=False)
class CalibratedSignal(Step):
    """A calibration at the data's markers, and each sample's own terms; -1 is none."""

    inputs: ClassVar[tuple[str, ...]] = ("lrr_input", "baf_input", "pseudoautosomal")

    calibration: Calibration
    batch: NDArray[np.intp]
    loadings: Floats
    member: NDArray[np.intp]

    def variables(self, data: ArrayData) -> dict[str, xr.Variable]:
        calibration, kinds = self.calibration, layout.kinds(data)
        source = data.uncalibrated().source("lrr", optional=["baf"])
        parts = source, calibration.terms, calibration.members, kinds
        calibrator = _Calibrator(*parts, self.batch, self.loadings, self.member)
        signal = {name: derived(getattr(calibrator, name), data.shape) for name in source.variables}
        haploid = [_one_copy(calibration, *part) for part in kinds]
        return signal | {"raw_cn": derived(partial(_raw_cn, calibrator, haploid), data.shape)}


def first_format_variables(
    data: ArrayData, calibration: Calibration, saved: dict[str, Any]
) -> ArrayData:
    """Return the data of a saved study of format 1 with its calibrated signal.

    `saved` is the calibration as that format wrote it: nested dicts of fields, with `members`.
    """
    return apply(data, calibration)


def apply(
    data: ArrayData, calibration: Calibration, *, shift: Any = None, n_threads: int | None = None
) -> ArrayData:
    """Return data with calibrated `lrr` and `baf`, `raw_cn`, and each sample's remaining `noise`.

    The input stays as `lrr_input` and `baf_input`, and is where a second calibration starts. Only
    a sample's offset, loadings and scale are fitted here, so the samples need not be those of the
    fit. `shift` is as in `fit`; without it, long CNVs are found and left out.
    """
    if not isinstance(calibration, Calibration):
        raise InputError(
            f"Expected the result of calibrate.fit, found {type(calibration).__name__}."
        )
    data, calibration = data.uncalibrated(), calibration.on(data)
    source, kinds = data.source("lrr", optional=["baf"]), layout.kinds(data)
    batch = pd.Index(calibration.batches).get_indexer(data.values("batch", default=None))
    anchors = anchoring.Anchors.of(
        data, calibration.anchors if len(calibration.anchors) else anchoring.choose(data)
    )
    parts = source, calibration.terms, calibration.members, kinds, batch
    unfitted = _Calibrator(*parts, np.empty((0, 0), np.float32), np.empty(0, np.intp))
    tiles = blocks.by_samples(
        slice(0, data.n_samples), compact(anchors.markers), anchoring.TILE_CELLS
    )
    options = anchors, layout.as_shift(shift, data)
    found = blocks.run(
        _fit_samples, unfitted, tiles, *options, label="Samples", n_threads=n_threads
    )
    loadings, member, noise, inflation, waviness, baf_noise = map(
        np.concatenate, zip(*found, strict=True)
    )

    inputs = {f"{name}_input": variable for name, variable in source.variables.items()}
    data = CalibratedSignal(calibration, batch, loadings, member).attach(data.assign(**inputs))
    return data.assign(
        noise=noise,
        noise_inflation=inflation,
        residual_waviness=waviness,
        baf_noise=baf_noise,
    ).record(
        "calibrate.apply", components=calibration.n_components, batches=len(calibration.batches)
    )


def _fit_samples(
    calibrator: _Calibrator, tile: Tile, anchors: anchoring.Anchors, shift: csr_array
) -> tuple[NDArray[Any], ...]:
    terms, members = calibrator.terms, calibrator.members
    lrr = calibrator.source.read("lrr", tile)
    known = dict(zip(members.fingerprint.tolist(), range(len(members.scale)), strict=True))
    member = np.array([known.get(number, -1) for number in anchoring.fingerprints(lrr).tolist()])
    fitted, noise = member >= 0, terms.noise[tile.markers]
    loadings = np.zeros((len(lrr), members.loadings.shape[1]), np.float32)
    loadings[:, 0] = 1
    loadings[fitted] = members.loadings[member[fitted]]
    residuals = calibrator.calibrated(lrr.clip(*LRR_RANGE), tile, loadings, member)
    where, amount = layout.cells(shift, tile)
    new = ~fitted[where[0]]
    residuals[where[0][new], where[1][new]] -= amount[new]
    (row, column), amount = layout.cells(
        members.shift(len(terms.noise)), Tile(member[fitted], tile.markers)
    )
    residuals[np.flatnonzero(fitted)[row], column] -= amount
    if not fitted.all():
        factors = floats(terms.coefficients[1 : loadings.shape[1], tile.markers])
        loadings[~fitted, 1:], residuals[~fitted] = anchors.project(
            residuals[~fitted], factors, noise
        )
    baf = (
        calibrator.baf(tile) if "baf" in calibrator.source else np.empty((len(lrr), 0), np.float32)
    )
    return loadings, member, *anchors.describe(residuals, noise), anchoring.baf_noise(baf)


def _one_copy(calibration: Calibration, span: slice, kind: int) -> float:
    """Return LRR at one copy along a range of markers."""
    if kind == layout.DIPLOID:
        return calibration.loss
    return min(float(np.median(calibration.terms.haploid[span])), calibration.loss / 2)


def _raw_cn(calibrator: _Calibrator, haploid: list[float], tile: Tile) -> Floats:
    """Return copies: LRR is compressed, so its scale is set by the level of one copy."""
    lrr = calibrator.lrr(tile)
    stops = [span.stop for span, _ in calibrator.kinds]
    loss = floats(haploid)[np.searchsorted(stops, positions(tile.markers), "right")]
    return 2 * np.exp2(lrr.clip(max=4) / -loss)
