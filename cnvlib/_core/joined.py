"""One dataset from parts that each hold some of its samples. No signal is read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from cnvlib import schema
from cnvlib._core.ranges import depth
from cnvlib._core.tiles import Doubles, Floats, Source, Tile, compact, derived
from cnvlib.errors import InputError

if TYPE_CHECKING:
    from cnvlib._core.data import ArrayData

Indices = NDArray[np.intp]

ABSENT = -1


class Flanks(NamedTuple):
    """For each joined marker, a part's markers on both sides of it, and the right one's weight."""

    left: Indices
    right: Indices
    weight: Floats


@dataclass(frozen=True, eq=False)
class Piece:
    """A part's variable, with its index of each joined sample and column, or `ABSENT`."""

    variable: xr.Variable
    rows: Indices
    columns: Indices | Flanks

    def fill(self, out: NDArray[Any], tile: Tile) -> None:
        """Write this piece's cells of a tile into `out`."""
        rows = self.rows[tile.samples]
        if isinstance(self.columns, Flanks):
            left, right, weight = (side[tile.markers] for side in self.columns)
        else:
            left = right = self.columns[tile.markers]
            weight = np.zeros(len(left), np.float32)
        here, known = np.flatnonzero(rows != ABSENT), np.flatnonzero(left != ABSENT)
        if not len(here) or not len(known):
            return
        left, right, weight = left[known], right[known], weight[known]
        wanted = np.union1d(left, right)
        own = Source({"": self.variable}).read("", Tile(compact(rows[here]), compact(wanted)))
        values = own if np.array_equal(wanted, left) else own.take(wanted.searchsorted(left), 1)
        if weight.any():
            step = own.take(wanted.searchsorted(right), 1) - values
            values = values + step * weight.reshape(-1, *[1] * (own.ndim - 2))
        samples, markers = compact(here), compact(known)
        if isinstance(samples, slice) or isinstance(markers, slice):
            out[samples, markers] = values
        else:
            out[np.ix_(here, known)] = values


@dataclass(frozen=True, eq=False)
class Joined:
    """Reads a tile from named pieces. A cell that none holds is NaN, or 0 if it is an integer."""

    pieces: Mapping[str, Piece]
    dtype: np.dtype[Any]

    def __call__(self, tile: Tile) -> NDArray[Any]:
        states = next(iter(self.pieces.values())).variable.shape[2:]
        out = np.full((*tile.shape, *states), np.nan if self.dtype.kind == "f" else 0, self.dtype)
        for piece in self.pieces.values():
            piece.fill(out, tile)
        return out


def join_pieces(pieces: Mapping[str, Piece]) -> xr.Variable:
    """Return the pieces as one variable, which is read on access."""
    first = next(iter(pieces.values()))
    columns = first.columns.left if isinstance(first.columns, Flanks) else first.columns
    shape = len(first.rows), len(columns), *first.variable.shape[2:]
    dtype = np.result_type(*(piece.variable.dtype for piece in pieces.values()))
    return derived(Joined(pieces, dtype), shape, tuple(map(str, first.variable.dims)), dtype)


def stack_samples(variables: Sequence[xr.Variable]) -> xr.Variable:
    """Return variables with the same columns, one under another, to be read on access."""
    sizes = [len(variable) for variable in variables]
    owner, columns = np.repeat(np.arange(len(sizes)), sizes), np.arange(variables[0].shape[1])
    rows = np.concatenate([np.arange(size) for size in sizes])
    pieces = (
        Piece(v, np.where(owner == k, rows, ABSENT), columns) for k, v in enumerate(variables)
    )
    return join_pieces({str(k): piece for k, piece in enumerate(pieces)})


class Placed(NamedTuple):
    """A part, with its index of each joined sample and marker, or `ABSENT`."""

    ds: xr.Dataset
    sample: Indices
    marker: Indices


def place(frame: xr.Dataset, part: xr.Dataset) -> Placed:
    """Find the samples and markers of `frame` in `part`, by name."""
    return Placed(part, *(part.indexes[d].get_indexer(frame.indexes[d]) for d in schema.CELL))


def assemble(frame: "ArrayData", parts: Mapping[str, "ArrayData"]) -> "ArrayData":
    """Return the parts' variables at the samples and markers of `frame`.

    Each part's samples must be in the order that they have in `frame`.
    """
    placed, found = {label: place(frame.ds, part.ds) for label, part in parts.items()}, {}
    for name in dict.fromkeys(name for part in parts.values() for name in part.ds.data_vars):
        holders = {label: own for label, own in placed.items() if name in own.ds}
        found[name] = _variable(str(name), holders, frame.ds)
    everything = [frame, *parts.values()]
    steps = {repr(step): step for data in everything for step in data.history}
    left_out = sum((Counter(data.left_out) for data in everything), Counter[str]())
    attributes = {"left_out": dict(left_out), "history": list(steps.values())}
    if inputs := [path for data in everything for path in data.attributes.get("inputs", [])]:
        attributes["inputs"] = list(dict.fromkeys(inputs))
    data = type(frame)(frame.ds.drop_vars(list(frame.ds.data_vars)).assign(found))
    return data.with_attributes(**attributes).with_whole(frame.whole)


def _variable(name: str, holders: Mapping[str, Placed], frame: xr.Dataset) -> xr.Variable:
    own = [part.ds.variables[name] for part in holders.values()]
    dims = own[0].dims
    if any(variable.dims != dims for variable in own):
        raise InputError(f"Cannot join {name!r}: its dimensions differ. Rename it, or drop it.")
    if dims in (schema.SAMPLE, schema.MARKER):
        places = [getattr(part, str(dims[0])) for part in holders.values()]
        values = _column(name, [variable.values for variable in own], places)
        if name == "pfb":
            values = _mean_frequency(list(holders.values())).astype(values.dtype)
        if name == "pseudoautosomal":
            values |= _within_flagged_runs([variable.values for variable in own], places)
        return xr.Variable(dims, values, fastpath=True)
    by_cell = dims[:2] == schema.CELL
    if name in frame.variables and not by_cell:
        return frame.variables[name]
    if dims[:1] == schema.SAMPLE and len({v.shape[1 + by_cell :] for v in own}) == 1:
        every = np.arange(own[0].shape[1])
        return join_pieces(
            {
                label: Piece(variable, part.sample, part.marker if by_cell else every)
                for (label, part), variable in zip(holders.items(), own, strict=True)
            }
        )
    if set(dims) & set(schema.CELL) or not all(own[0].equals(other) for other in own[1:]):
        raise InputError(f"Cannot join {name!r}, which differs between the cohorts; drop it.")
    return own[0]


def _column(name: str, columns: Sequence[NDArray[Any]], places: Sequence[Indices]) -> NDArray[Any]:
    """Return, for each sample or marker, the first value that a part has."""
    kinds = {column.dtype.kind for column in columns}
    alike = kinds <= set("biuf") or kinds in ({"M"}, {"m"})
    dtype = np.result_type(*columns) if alike else np.dtype(object)
    complete = np.any([place != ABSENT for place in places], axis=0).all()
    if not complete and dtype.kind in "biu" and name not in schema.VARIABLES:
        dtype = np.dtype(object if dtype.kind == "b" else float)
    # A sample that nothing has failed has passed.
    joined = np.full(len(places[0]), name == "passed" if dtype.kind in "biu" else None, dtype)
    for column, place in zip(columns[::-1], places[::-1], strict=True):
        has = np.flatnonzero(place != ABSENT)
        has = has[pd.notna(column[place[has]])]
        joined[has] = column[place[has]]
    return joined


def _mean_frequency(parts: Sequence[Placed]) -> Doubles:
    """Return the mean of the parts' `pfb`, weighted by their numbers of samples."""
    pfb = np.array(
        [np.append(part.ds["pfb"].values, np.float32(np.nan))[part.marker] for part in parts]
    )
    weights = np.isfinite(pfb) * np.array([[part.ds.sizes["sample"]] for part in parts])
    with np.errstate(invalid="ignore"):
        return np.nansum(weights * pfb, axis=0) / weights.sum(0)


def _within_flagged_runs(flags: Sequence[NDArray[Any]], places: Sequence[Indices]) -> NDArray[Any]:
    """Tell which joined markers lie between two neighbours that one part has flagged."""
    inside = np.zeros(len(places[0]), bool)
    for flagged, place in zip(flags, places, strict=True):
        own = np.flatnonzero(place != ABSENT)
        both = flagged[place[own[:-1]]] & flagged[place[own[1:]]]
        inside |= depth(own[:-1][both], own[1:][both], len(inside)) > 0
    return inside
