"""One pass of forward-backward over a cohort, summarised for the next round of the fit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnvlib import blocks
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Floats, Mask, Tile, positions
from cnvlib.calibrate import layout
from cnvlib.hmm import engine
from cnvlib.hmm.cohort.chain import CohortChain
from cnvlib.hmm.decoding import each_batch, stretch_tiles

LEAST_COUNTED = 0.02
RESIDUAL_EDGES = np.linspace(-12, 12, 241)
RESIDUALS_A_TILE = 4000


class Cells(NamedTuple):
    """The cells that may be in a CNV, with each sample's cells together and in order."""

    sample: NDArray[np.intp]
    marker: NDArray[np.intp]
    p: Floats  # cell x state
    ploidy: NDArray[np.int8]
    lrr: Floats
    baf: Floats
    variance: Floats  # of the noise

    def where(self, keep: Mask | NDArray[np.intp]) -> "Cells":
        return Cells._make(column[keep] for column in self)

    @property
    def follows(self) -> Mask:
        """Which cells come straight after the one before them."""
        return np.r_[False, (np.diff(self.marker) == 1) & (np.diff(self.sample) == 0)][
            : len(self.marker)
        ]

    def in_runs(self, least_markers: int, least_probability: float) -> "Cells":
        """Return the cells in runs of so many markers, each at least so likely to be changed."""
        cells = self.where(self.p[np.arange(len(self.p)), self.ploidy] <= 1 - least_probability)
        run = (~cells.follows).cumsum()
        return cells.where(np.bincount(run)[run] >= least_markers)


def join(parts: list[Cells]) -> Cells:
    """Return all of `parts` as one."""
    index, number = np.empty(0, np.intp), np.empty(0, np.float32)
    none = Cells(
        index, index, np.empty((0, 5), np.float32), index.astype(np.int8), number, number, number
    )
    return Cells(*map(np.concatenate, zip(none, *parts, strict=True)))


class Summary(NamedTuple):
    """A tile's cells, and a histogram of standardised LRR in the rest."""

    cells: Cells
    residuals: NDArray[np.int64]


def expect(data: ArrayData, chain: CohortChain) -> Iterator[Summary]:
    """Yield a summary of each tile of prepared data."""
    return blocks.run(_summarise, chain, stretch_tiles(data), label="Fitting")


def _summarise(chain: CohortChain, tile: Tile) -> Summary:
    assert isinstance(tile.markers, slice)
    lrr, baf = chain.read(tile)
    emit, kind = chain.emitter_of(tile, lrr, baf), layout.kind_at(chain.kinds, tile.markers)
    samples, marker_noise = positions(tile.samples), chain.terms.noise[tile.markers]
    parts = []
    for rows, ploidy, emitted, transitions in each_batch(chain, tile, emit):
        posterior = engine.forward_backward_packed(emitted, transitions)
        lane, column, p = engine.excursions(posterior, len(rows), ploidy, LEAST_COUNTED)
        row = rows[lane]
        variance = (chain.noise[kind][samples[row]] * marker_noise[column]) ** 2
        parts.append(
            Cells(
                samples[row], column.astype(np.intp) + tile.markers.start, p,
                np.full(len(p), ploidy, np.int8),
                lrr[row, column], baf[row, column], variance.astype(np.float32),
            )
        )  # fmt: skip
    cells = join(parts)
    if kind != layout.DIPLOID:
        return Summary(cells, np.zeros(len(RESIDUAL_EDGES) - 1, np.int64))
    step = max(lrr.size // RESIDUALS_A_TILE, 1)
    z = lrr[:, ::step] / marker_noise[::step] / chain.noise[kind][samples, None]
    # Shorter runs stay in: the tails must explain them, or outliers would be learned as CNVs.
    changed = cells.in_runs(3, 0.5)
    column, off_grid = np.divmod(changed.marker - tile.markers.start, step)
    z[np.searchsorted(samples, changed.sample)[off_grid == 0], column[off_grid == 0]] = np.nan
    return Summary(
        cells, np.histogram(z, len(RESIDUAL_EDGES) - 1, (RESIDUAL_EDGES[0], RESIDUAL_EDGES[-1]))[0]
    )
