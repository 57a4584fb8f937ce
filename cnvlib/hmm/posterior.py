"""State probabilities kept sparsely, and the variables that derive from them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import csc_array

from cnvlib import blocks
from cnvlib._core.data import ArrayData
from cnvlib._core.steps import Step
from cnvlib._core.tiles import Floats, Tile, derived, in_ranges, places, positions
from cnvlib.hmm.engine import ChangedCells
from cnvlib.schema import CELL

MIN_PROBABILITY = 1e-4
VARIABLES = ("p_loss", "p_gain", "dosage", "p_state", "copies")

PloidyRanges = list[tuple[slice, NDArray[np.int8]]]
Entries = tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp], Floats, NDArray[np.int8]]


def to_matrix(cells: ChangedCells, normal: NDArray[np.intp], shape: tuple[int, int]) -> csc_array:
    """Return a tile's probabilities, less each cell's `normal` one, as (sample, state) x marker."""
    n_states = cells.probabilities.shape[1]
    kept = cells.probabilities >= MIN_PROBABILITY
    kept[np.arange(len(kept)), normal] = False
    cell, state = np.nonzero(kept)
    rows = (cells.sample[cell] * n_states + state).astype(np.int32)
    entries = cells.probabilities[cell, state], (rows, cells.marker[cell])
    return csc_array(entries, shape=(shape[0] * n_states, shape[1]))


def weights(name: str, copies: tuple[int, ...], ploidy: NDArray[np.integer] | int) -> Floats:
    """Return what each state adds to `p_loss`, `p_gain` or `dosage`, along the last axis."""
    change = np.array(copies) - np.asarray(ploidy)[..., None]
    by_name = {"p_loss": change < 0, "p_gain": change > 0, "dosage": change * 0 + copies}
    return by_name[name].astype(np.float32)


def lazy_variables(
    shape: tuple[int, int], copies: tuple[int, ...], read: Callable[[str, Tile], Floats]
) -> dict[str, xr.Variable]:
    """Return the probability variables, whose tiles are ``read(name, tile)``."""
    by_cell = {name: derived(partial(read, name), shape) for name in ("p_loss", "p_gain", "dosage")}
    by_state = derived(partial(read, "p_state"), (*shape, len(copies)), (*CELL, "state"))
    return by_cell | {"p_state": by_state, "copies": xr.Variable("state", np.array(copies, "i1"))}


class ProbabilityStep(Step):
    """A step whose variables are those of `lazy_variables`."""

    def attach(self, data: ArrayData) -> ArrayData:
        # An earlier model may have had another number of states.
        return super().attach(data.drop(*VARIABLES))


def parts(ploidy_ranges: PloidyRanges, tile: Tile) -> Iterator[tuple[slice, NDArray[np.int8]]]:
    """Yield the columns of a tile that each ploidy range covers, and its samples' ploidy there."""
    for columns, ploidy in in_ranges(ploidy_ranges, tile.markers):
        yield columns, ploidy[tile.samples]


def certainly_normal(
    name: str, copies: tuple[int, ...], ploidy_ranges: PloidyRanges, tile: Tile
) -> Floats:
    """Return a tile of a probability variable in which every sample has its expected copies."""
    out = np.zeros(tile.shape + ((len(copies),) if name == "p_state" else ()), np.float32)
    for columns, ploidy in parts(ploidy_ranges, tile):
        if name == "dosage":
            out[:, columns] = ploidy[:, None]
        elif name == "p_state":
            out[np.arange(len(out)), columns, normal_states(copies, ploidy)] = 1
    return out


def normal_states(copies: tuple[int, ...], ploidy: NDArray[np.integer]) -> NDArray[np.intp]:
    """Return the first state with each ploidy."""
    return np.array([copies.index(n) for n in range(3)])[ploidy]


@dataclass(frozen=True, eq=False)
class Posterior(ProbabilityStep):
    """One block from `to_matrix` for each tile of slices; the normal state has the rest."""

    copies: tuple[int, ...]
    ploidy_ranges: PloidyRanges
    tiles: tuple[Tile, ...]
    blocks: tuple[blocks.Block, ...]

    def variables(self, data: ArrayData) -> dict[str, xr.Variable]:
        return lazy_variables(data.shape, self.copies, self.read)

    def read(self, name: str, tile: Tile) -> Floats:
        """Return a dense tile of `p_loss`, `p_gain`, `dosage` or `p_state`."""
        out = certainly_normal(name, self.copies, self.ploidy_ranges, tile)
        flat, n_states, width = out.reshape(-1), len(self.copies), tile.shape[1]
        for row, column, state, p, ploidy in self._entries(tile):
            cells = row * width + column
            if name == "p_state":
                flat[cells * n_states + state] = p
                cells, change = cells * n_states + normal_states(self.copies, ploidy), -p
            else:
                table = weights(name, self.copies, np.arange(3))
                if name == "dosage":
                    table -= np.arange(3)[:, None]
                change = p * table.ravel()[ploidy * n_states + state]
            np.add.at(flat, cells, change)
            # Sums of float32 can pass their bounds by a rounding error.
            flat[cells] = flat[cells].clip(0, max(self.copies) if name == "dosage" else 1)
        return out

    @cached_property
    def _bounds(self) -> NDArray[np.intp]:
        sides = [[positions(side)[[0, -1]] for side in tile] for tile in self.tiles]
        return np.array(sides, np.intp).reshape(-1, 4)

    def _entries(self, tile: Tile) -> Iterator[Entries]:
        """Yield what is stored of a tile, by ploidy range: row, column, state, value, ploidy."""
        samples, markers = positions(tile.samples), positions(tile.markers)
        top, bottom, left, right = self._bounds.T
        has_rows = np.searchsorted(samples, top) < np.searchsorted(samples, bottom, "right")
        for columns, ploidy in parts(self.ploidy_ranges, tile):
            first, last = markers[columns][[0, -1]]
            found = []
            for k in np.flatnonzero(has_rows & (left <= first) & (last <= right)):
                part = self.blocks[k].columns(first - left[k], last + 1 - left[k])
                entries = part.tocoo(copy=False)
                found.append((entries.row + top[k] * len(self.copies), entries.col, entries.data))
            if found:
                index, marker, p = map(np.concatenate, zip(*found, strict=True))
                sample, state = np.divmod(index, len(self.copies))
                row, column = places(tile.samples, sample), places(tile.markers, marker + first)
                hit = np.flatnonzero((row >= 0) & (column >= 0))
                yield row[hit], column[hit], state[hit], p[hit], ploidy[row[hit]]
