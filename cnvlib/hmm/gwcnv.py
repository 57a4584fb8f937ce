"""GWCNV's state probabilities (Xu et al. 2011, BMC Bioinformatics 12:331)."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import xarray as xr

from cnvlib._core.chips import each_chip
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Floats, Tile, positions, range_at
from cnvlib.hmm import engine, posterior
from cnvlib.hmm.decoding import each_emission
from cnvlib.hmm.model import Chain
from cnvlib.hmm.penncnv import PennCNVModel
from cnvlib_ext import penncnv as kernel


@each_chip
def gwcnv_probabilities(
    data: ArrayData, model: PennCNVModel | None = None, *, n_threads: int | None = None
) -> ArrayData:
    """Return data with GWCNV's `p_state` (the paper's C_k), `p_loss`, `p_gain` and `dosage`.

    A state's probability is its emission times the summed transitions into it, normalised over the
    six states. It ignores the neighbours' signal, so it is not a posterior: for that, see
    `probabilities`. It is computed on access.
    """
    model = PennCNVModel() if model is None else model
    data = model.prepare(data, n_threads=n_threads)
    data = GwcnvProbabilities(model).attach(data)
    return data.record("hmm.gwcnv_probabilities")


@dataclass(frozen=True, eq=False)
class GwcnvProbabilities(posterior.ProbabilityStep):
    """The step that computes GWCNV's probabilities from what `PennCNVModel.bind` reads."""

    inputs: ClassVar[tuple[str, ...]] = (
        *("lrr", "baf", "pfb", "polymorphic", "pseudoautosomal", "sex"),
        *("lrr_sd", "lrr_median", "baf_median", "x_lrr", "y_lrr"),
    )

    model: PennCNVModel

    def variables(self, data: ArrayData) -> dict[str, xr.Variable]:
        read = partial(_read, self.model.bind(data))
        return posterior.lazy_variables(data.shape, self.model.copies, read)


def _read(chain: Chain, name: str, tile: Tile) -> Floats:
    out = posterior.certainly_normal(name, chain.copies, chain.stretches, tile)
    markers, inflows = positions(tile.markers), {}
    for rows, columns, ploidy, emitted in each_emission(chain, tile):
        if columns.start not in inflows:
            inflows[columns.start] = _inflow(chain, markers[columns])
        if name == "p_state":
            weights = np.eye(len(chain.copies), dtype=np.float32)
        else:
            weights = posterior.weights(name, chain.copies, ploidy)[None]
        sums = np.empty((len(weights), *emitted[:, :, 0].shape), np.float32)
        kernel.marker_probabilities(emitted, inflows[columns.start], weights, sums)
        values = engine.unpack(np.moveaxis(sums, 0, 2), len(rows))
        out[rows, columns] = values if name == "p_state" else values[..., 0]
    return out


def _inflow(chain: Chain, markers: np.ndarray) -> Floats:
    """Return the summed transitions into each state, at markers of one stretch."""
    span, _ = range_at(chain.stretches, markers)
    start = max(markers[0] - 1, span.start)
    return chain.transitions(slice(start, markers[-1] + 1), 2)[markers - start].sum(1)
