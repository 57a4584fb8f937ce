"""Joining cohorts by marker name, without reading their signal."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from cnvlib import genome, schema
from cnvlib._core.display import tallied
from cnvlib._core.tables import table_along
from cnvlib._core.tiles import Doubles, Tile, compact, derived, positions
from cnvlib.errors import InputError, LeftOutWarning, some

Parts = Mapping[str, xr.Dataset]
Columns = NDArray[np.intp]  # a cohort's index of each joined marker; -1 where it has none

MOST_MOVED = 0.01  # of the markers that cohorts share
_ANALYSED = ("lrr_sd", "lrr_input", "raw_cn", "p_loss")


def join(parts: Parts, markers: str) -> xr.Dataset:
    """Return the cohorts as one dataset; see `cnvlib.ArrayData.concat`."""
    if markers not in ("shared", "all"):
        raise InputError(f"markers must be 'shared' or 'all', not {markers!r}.")
    signal, attrs = _common_signal(parts), _common_genome(parts)
    samples = _samples(parts)
    table, columns, lost = _markers(parts, markers == "shared")
    probes = _common_probes(parts, columns)
    variables: dict[Any, Any] = {
        name: (dim, column.to_numpy())
        for dim, frame in (("marker", table), ("sample", samples))
        for name, column in frame.items()
    }
    variables["chrom"] = ("marker", table["chrom"].to_numpy(str))
    for name in signal:
        pieces = [part.variables[name] for part in parts.values()]
        dims, n_probes = tuple(map(str, pieces[0].dims)), pieces[0].shape[1]
        own = columns if dims == schema.CELL else [np.arange(n_probes)] * len(pieces)
        dtype = np.result_type(np.float32, *(piece.dtype for piece in pieces))
        read = partial(stacked, pieces, own, dtype)
        variables[name] = derived(read, (len(samples), len(own[0])), dims, dtype)
    if lost:
        warnings.warn(f"Left out of the join: {tallied(lost)}.", LeftOutWarning, stacklevel=3)
    earlier = sum((Counter(part.attrs.get("left_out")) for part in parts.values()), Counter[str]())
    steps = [step for part in parts.values() for step in part.attrs.get("history", [])]
    history = list({repr(step): step for step in steps}.values())
    return xr.Dataset(
        variables | probes,
        coords={"sample": samples.index, "marker": table.index},
        attrs=attrs | {"left_out": dict(earlier + lost), "history": history},
    ).set_coords(["chrom", "pos"])


def _common_signal(parts: Parts) -> list[str]:
    """Return the sample x marker and sample x probe variables, which every cohort must have."""
    found = {}
    for label, part in parts.items():
        if done := [name for name in _ANALYSED if name in part]:
            raise InputError(
                f"Cohort {label!r} has been analysed: it has {some(done)}. Join the data as it was "
                "read, and analyse the whole."
            )
        found[label] = {str(name) for name, v in part.variables.items() if v.ndim > 1}
        for name in found[label]:
            if part[name].dims not in (schema.CELL, ("sample", "probe")):
                raise InputError(f"Cannot join {name!r}, of dimensions {part[name].dims}; drop it.")
    wanted = set().union(*found.values())
    for label, names in found.items():
        if names != wanted:
            raise InputError(
                f"Cohort {label!r} lacks {some(sorted(wanted - names))}. Join signal of one kind: "
                "drop it from the others, or take allele summaries through normalize.arrays."
            )
    return sorted(wanted)


def _common_genome(parts: Parts) -> dict[str, str | None]:
    common = {}
    for key in ("species", "build"):
        found = {part.attrs[key] for part in parts.values() if part.attrs.get(key)}
        if len(found) > 1:
            raise InputError(
                f"The cohorts differ in {key}: {some(sorted(found))}. "
                f"Read them with the same markers= and {key}=."
            )
        common[key] = next(iter(found), None)
    return common


def _common_probes(parts: Parts, columns: list[Columns]) -> dict[Any, xr.Variable]:
    first, *others = (
        {n: v for n, v in p.variables.items() if v.dims == schema.PROBE} for p in parts.values()
    )
    alike = all(
        other.keys() == first.keys() and all(first[name].equals(other[name]) for name in first)
        for other in others
    )
    sizes = (part.sizes["marker"] for part in parts.values())
    whole = all(np.array_equal(own, np.arange(n)) for own, n in zip(columns, sizes, strict=True))
    if not alike or (first and not whole):
        raise InputError(
            "Probe intensities join only under one design. Take each chip through "
            "hybridization.concentrations and normalize.arrays, and join their LRR and BAF."
        )
    return first


def _samples(parts: Parts) -> pd.DataFrame:
    """Return all samples. Two cohorts' "plate 1" are two plates, so batches take their names."""
    frames = []
    for label, part in parts.items():
        frame = table_along(part, "sample")
        batch = frame.get("batch", [None] * len(frame))
        frames.append(
            frame.assign(
                cohort=frame.get("cohort", label),
                batch=[label if pd.isna(name) else f"{label}: {name}" for name in batch],
            )
        )
    samples = pd.concat(frames)
    if (twice := samples.index.duplicated()).any():
        raise InputError(
            f"The sample {some(samples.index[twice].unique())} is in more than one cohort. "
            "Leave it out of one with isel or sel, or give it another name."
        )
    for name in samples:
        refuse_two_codings(
            name, {k: f[name] for k, f in zip(parts, frames, strict=True) if name in f}
        )
    if "passed" in samples:
        samples["passed"] = samples["passed"].ne(False).astype(bool)
    text = [name for name in samples if samples[name].dtype.kind in "OT"]
    return samples.assign(
        **{n: samples[n].astype(object).where(samples[n].notna(), None) for n in text}
    )


def refuse_two_codings(name: str, columns: Mapping[str, pd.Series]) -> None:
    """Refuse a column that is 0 and 1 here but 1 and 2 there: 1 would be both case and control."""
    coded = {
        frozenset(c.dropna().unique()[:3]): k for k, c in columns.items() if c.dtype.kind in "biuf"
    }
    low, high = coded.get(frozenset({0, 1})), coded.get(frozenset({1, 2}))
    if low and high:
        raise InputError(
            f"{name!r} is coded 0 and 1 in cohort {low!r}, but 1 and 2 in {high!r}. "
            "Recode one with assign, or drop it."
        )


def _markers(parts: Parts, only_shared: bool) -> tuple[pd.DataFrame, list[Columns], Counter[str]]:
    """Return the joined markers in genome order, each cohort's index of them, and those lost."""
    frames = [table_along(part, "marker") for part in parts.values()]
    rows = pd.concat(frames)
    number, names = pd.factorize(rows.index)
    table = rows.groupby(number).first().set_axis(pd.Index(names, dtype=object, name="marker"))
    holders, where = np.bincount(number), ["chrom", "pos"]
    differs = rows[where].reset_index(drop=True) != table[where].iloc[number].reset_index(drop=True)
    moved = np.bincount(number, differs.any(axis=1)) > 0
    if moved.sum() > MOST_MOVED * (holders > 1).sum():
        raise InputError(
            f"{moved.sum():,} markers, such as {some(names[moved], 3)}, lie elsewhere in another "
            "cohort. Are the builds the same? Read all the cohorts with the same markers=."
        )
    partly = (holders < len(parts)) & only_shared & ~moved
    kept = np.flatnonzero(~moved & ~partly)
    if not len(kept):
        raise InputError("The cohorts share no marker name. Are they of related chips?")
    if "pfb" in rows:
        table["pfb"] = _pooled(rows["pfb"], number, _sizes(parts.values()))
    table = table.iloc[kept]
    order = genome.order(table["chrom"].to_numpy(str), table["pos"].to_numpy(), table.index)
    table = _typed(table.iloc[order])
    lost = {
        "markers not in every cohort": partly.sum(),
        "markers whose positions differ": moved.sum(),
    }
    columns = [frame.index.get_indexer(table.index) for frame in frames]
    return table, columns, Counter({reason: int(n) for reason, n in lost.items() if n})


def _sizes(parts: Iterable[xr.Dataset]) -> NDArray[np.int64]:
    """Return the number of samples behind each row of the cohorts' markers."""
    return np.concatenate([np.full(part.sizes["marker"], part.sizes["sample"]) for part in parts])


def _pooled(pfb: pd.Series, number: Columns, sizes: NDArray[np.int64]) -> Doubles:
    """Return the mean of the cohorts' frequencies, weighted by their sizes."""
    weights = np.bincount(number, sizes * pfb.notna().to_numpy())
    return np.bincount(number, sizes * pfb.fillna(0).to_numpy()) / np.where(
        weights, weights, np.nan
    )


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    """Restore the schema's types, which a variable loses where only some cohorts have it."""
    declared = {n: schema.VARIABLES[n].dtype for n in table if n in schema.VARIABLES}
    flags = {name: table[name].eq(True) for name, dtype in declared.items() if dtype == "bool"}
    return table.assign(**flags).astype({n: t for n, t in declared.items() if t != "text"})


def stacked(
    pieces: Sequence[xr.Variable], columns: Sequence[Columns], dtype: np.dtype[Any], tile: Tile
) -> NDArray[Any]:
    """Return a tile of `pieces`, one under another; `columns` is each one's index of a marker."""
    out = np.full((*tile.shape, *pieces[0].shape[2:]), np.nan if dtype.kind == "f" else 0, dtype)
    rows, top = positions(tile.samples), 0
    for piece, own in zip(pieces, columns, strict=True):
        first, stop = np.searchsorted(rows, [top, top + piece.shape[0]])
        if first < stop and len(present := np.flatnonzero(own[tile.markers] >= 0)):
            wanted = own[tile.markers][present]
            theirs = compact(wanted) if (np.diff(wanted) > 0).all() else wanted
            values = piece[compact(rows[first:stop] - top), theirs].values
            out[first:stop, compact(present)] = values
        top += piece.shape[0]
    return out
