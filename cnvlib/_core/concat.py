"""Joining cohorts by marker name: as one chip, or as several."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from cnvlib import genome, schema
from cnvlib._core import chips, joined
from cnvlib._core.display import tallied
from cnvlib.errors import InputError, some, warn

if TYPE_CHECKING:
    from cnvlib._core.data import ArrayData

Item = TypeVar("Item")
Parts = Mapping[str, "ArrayData"]

MAX_MOVED = 0.01  # of the markers that cohorts share; annotations of one build differ by less
_ANALYSED = ("lrr_sd", "lrr_input", "raw_cn", "p_loss")
_LIFT = "Read them with the same markers=, or bring them to one build with io.liftover."


def labelled(items: Iterable[Item] | Mapping[str, Item], kind: type) -> dict[str, Item]:
    """Return a list or a dict of `kind` as a dict; a list's items are numbered from 1."""
    if not isinstance(items, Mapping):
        numbered = enumerate(items if isinstance(items, Iterable) else (), start=1)
        items = {str(number): item for number, item in numbered}
    if not items or not all(isinstance(item, kind) for item in items.values()):
        raise InputError(f"Expected a list or a dict of {kind.__name__}.")
    return {str(label): item for label, item in items.items()}


def concatenate(cohorts: Parts, markers: str) -> "ArrayData":
    """Return the cohorts as one; see `cnvlib.ArrayData.concat`."""
    if markers not in ("shared", "all"):
        raise InputError(f"markers must be 'shared' or 'all', not {markers!r}.")
    analysed, attrs = _are_analysed(cohorts), _common_genome(cohorts)
    cohorts = {label: _with_cohort(without_xy(data), label) for label, data in cohorts.items()}
    samples, parts = _sample_names(cohorts), _single_chips(cohorts)
    table, lost = _markers(parts, only_shared=markers == "shared")
    if lost:
        warn(f"Left out of the join: {tallied(lost)}.")
    frame = _frame(next(iter(parts.values())), samples, table, attrs).leaving_out(lost)
    for data in cohorts.values():
        frame = frame.leaving_out(data.left_out if chips.names(data) else {})
    groups = [[label] for label in parts] if analysed else _same_markers(parts)
    if analysed or (markers == "all" and len(groups) > 1):
        data = _as_chips(frame, {"+".join(own): {k: parts[k] for k in own} for own in groups})
    else:
        data = _as_one_chip(frame, parts)
    return data.record("ArrayData.concat", cohorts=list(cohorts), markers=markers)


def _are_analysed(cohorts: Parts) -> bool:
    """Tell whether all the cohorts have probabilities, or none has been through any stage."""
    if all("p_loss" in data for data in cohorts.values()):
        if len({tuple(d.values("copies")) for d in cohorts.values() if "copies" in d}) > 1:
            raise InputError("The cohorts' models have different states: use one method for all.")
        return True
    for label, data in cohorts.items():
        if done := [name for name in _ANALYSED if name in data]:
            raise InputError(
                f"Cohort {label!r} has been analysed: it has {some(done)}. Join the cohorts as "
                "they were read, or after analyze has run on every one."
            )
    return False


def _common_genome(cohorts: Parts) -> dict[str, str | None]:
    common = {}
    for key, remedy in (("species", "Read them with the same species=."), ("build", _LIFT)):
        found = {label: own for label, data in cohorts.items() if (own := getattr(data, key))}
        if len(set(found.values())) > 1:
            listed = ", ".join(f"{label!r} is {own}" for label, own in found.items())
            raise InputError(f"The cohorts differ in {key}: {listed}. {remedy}")
        common[key] = next(iter(found.values()), None)
    return common


def without_xy(data: "ArrayData") -> "ArrayData":
    """Move to X the markers that a store of version 1 has on XY, as every reader now does."""
    has_xy = genome.PSEUDOAUTOSOMAL in data.chromosomes
    return data.assign(chrom=data.values("chrom")) if has_xy else data


def _with_cohort(data: "ArrayData", label: str) -> "ArrayData":
    """Name the cohort in `cohort`, and in `batch`: two cohorts' "plate 1" are two plates."""
    batches = data.values("batch", default=None)
    named = [label if pd.isna(batch) else f"{label}: {batch}" for batch in batches]
    cohort = data.values("cohort") if "cohort" in data else np.full(data.n_samples, label, object)
    return data.assign(cohort=("sample", cohort), batch=np.array(named, object))


def _sample_names(cohorts: Parts) -> pd.Index:
    tables = {label: data.samples for label, data in cohorts.items()}
    names = pd.Index(np.concatenate([t.index for t in tables.values()]), object, name="sample")
    if names.has_duplicates:
        raise InputError(
            f"The sample {some(names[names.duplicated()].unique())} is in more than one cohort. "
            "Leave it out of one with isel or sel, or give it another name."
        )
    for name in {name for table in tables.values() for name in table}:
        refuse_two_codings(name, {label: t[name] for label, t in tables.items() if name in t})
    return names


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


def _single_chips(cohorts: Parts) -> dict[str, "ArrayData"]:
    """Return the cohorts, with each that holds several chips split into those."""
    parts = {label: data for label, data in cohorts.items() if not chips.names(data)}
    for label, data in cohorts.items():
        for chip, part in chips.split(data).items():
            parts[f"{label} {chip}" if chip in parts else chip] = part.drop("chip")
    return parts


def _markers(parts: Parts, only_shared: bool) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return `chrom` and `pos` of the joined markers in genome order, and how many are lost."""
    rows = pd.concat([part.markers[["chrom", "pos"]] for part in parts.values()])
    number, names = pd.factorize(rows.index)
    table = rows[~rows.index.duplicated()]
    holders = np.bincount(number)
    moved = np.bincount(number, (rows.to_numpy() != table.to_numpy()[number]).any(axis=1)) > 0
    if moved.sum() > MAX_MOVED * (holders > 1).sum():
        raise InputError(
            f"{moved.sum():,} markers, such as {some(names[moved], 3)}, lie elsewhere in another "
            f"cohort. Are the builds the same? {_LIFT}"
        )
    partly = (holders < len(parts)) & only_shared & ~moved
    table = table[~moved & ~partly]
    if table.empty:
        raise InputError("The cohorts share no marker name. For different chips: markers='all'.")
    order = genome.order(table["chrom"].to_numpy(str), table["pos"].to_numpy(), table.index)
    lost = {"markers not in every cohort": partly, "markers whose positions differ": moved}
    return table.iloc[order], {why: int(mask.sum()) for why, mask in lost.items() if mask.any()}


def _frame(
    like: "ArrayData", samples: pd.Index, markers: pd.DataFrame, attrs: Mapping[str, Any]
) -> "ArrayData":
    """Return data that has samples and markers, and no variable yet."""
    coords = {
        "sample": samples,
        "marker": pd.Index(markers.index, object, name="marker"),
        "chrom": ("marker", markers["chrom"].to_numpy(str)),
        "pos": ("marker", markers["pos"].to_numpy()),
    }
    return type(like)(xr.Dataset(coords=coords)).with_attributes(**attrs)


def _same_markers(parts: Parts) -> list[list[str]]:
    """Group the cohorts that have exactly the same markers."""
    groups: list[list[str]] = []
    for label, part in parts.items():
        markers = part.ds.indexes["marker"]
        alike = (group for group in groups if markers.equals(parts[group[0]].ds.indexes["marker"]))
        if (group := next(alike, None)) is None:
            groups.append(group := [])
        group.append(label)
    return groups


def _as_one_chip(frame: "ArrayData", parts: Parts) -> "ArrayData":
    signal = {
        label: {str(name) for name, variable in part.ds.variables.items() if variable.ndim > 1}
        for label, part in parts.items()
    }
    for label, names in signal.items():
        if lacking := set().union(*signal.values()) - names:
            raise InputError(
                f"Cohort {label!r} lacks {some(sorted(lacking))}. Join signal of one kind: "
                "drop it from the others, or take allele summaries through normalize.arrays."
            )
    _refuse_probes(part for part in parts.values() if not _has_markers_of(frame, part))
    return joined.assemble(frame, parts)


def _has_markers_of(frame: "ArrayData", part: "ArrayData") -> bool:
    return frame.ds.indexes["marker"].equals(part.ds.indexes["marker"])


def _refuse_probes(parts: Iterable["ArrayData"]) -> None:
    if any(schema.PROBE[0] in part.ds.dims for part in parts):
        raise InputError(
            "Probe intensities join only under one design. Take each chip through "
            "hybridization.concentrations first, or analyse each and join the studies."
        )


def _as_chips(frame: "ArrayData", groups: Mapping[str, Parts]) -> "ArrayData":
    chip_of, parts = np.empty(frame.n_samples, object), {}
    for chip, cohorts in groups.items():
        part, *others = cohorts.values()
        if others:
            theirs = [name for own in cohorts.values() for name in own.values("sample")]
            rows = np.sort(frame.sample_indices(theirs))
            part = _as_one_chip(
                _frame(part, frame.ds.indexes["sample"][rows], part.markers, {}), cohorts
            )
        if "chip" in part:
            part = part.assign(sheet_chip=part.ds.variables["chip"]).drop("chip")
        kept = frame.ds.indexes["marker"].get_indexer(part.values("marker")) >= 0
        parts[chip] = part if kept.all() else part.isel(markers=kept)
        chip_of[frame.sample_indices(part.values("sample"))] = chip
    _refuse_probes(parts.values())
    return chips.merge(frame.assign(chip=("sample", chip_of)), parts)
