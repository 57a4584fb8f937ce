"""The table of calls: its columns, and the way between its coordinates and marker indices."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.extensions import ExtensionArray

from cnvlib._core.data import ArrayData

COLUMNS = {
    "sample": "The carrier.",
    "chrom": "Chromosome, without 'chr'.",
    "start": "The first marker's position less 1: intervals are 0-based and half-open.",
    "end": "The last marker's position.",
    "copy_number": "Absolute copies; the highest state also stands for any more.",
    "n_markers": "Markers in the call.",
    "confidence": "Log posterior odds; under PennCNV's model, PennCNV's own score.",
    "probability": "Posterior probability of a change in this direction here.",
    "kind": "'loss' or 'gain', against the ploidy.",
    "ploidy": "The copies expected of this sample here.",
    "first_marker": "Name of the first marker.",
    "last_marker": "Name of the last marker.",
}


def intervals(
    data: ArrayData, sample: ArrayLike, first: ArrayLike, stop: ArrayLike
) -> pd.DataFrame:
    """Return the samples' intervals that cover markers `first` to `stop` (exclusive)."""
    sample, first, stop = (np.asarray(index, np.intp) for index in (sample, first, stop))
    return pd.DataFrame(_interval_columns(data, sample, first, stop))


def _interval_columns(
    data: ArrayData,
    sample: NDArray[np.integer],
    first: NDArray[np.integer],
    stop: NDArray[np.integer],
) -> dict[str, Any]:
    pos = data.values("pos")
    return {
        "sample": pd.array(data.values("sample")[sample], dtype=str),
        "chrom": pd.array(data.values("chrom")[first], dtype=str),
        "start": pos[first] - 1,
        "end": pos[stop - 1],
        "n_markers": (stop - first).astype(np.int64),
    }


def from_indices(
    data: ArrayData,
    sample: NDArray[np.integer],
    first: NDArray[np.integer],
    stop: NDArray[np.integer],
    *,
    copy_number: NDArray[np.integer],
    **columns: Any,
) -> pd.DataFrame:
    """Return calls that cover markers `first` to `stop` (exclusive), by sample and position."""
    names, ploidy = data.values("marker"), ploidy_at(data, sample, first)
    columns |= _interval_columns(data, sample, first, stop) | {
        "copy_number": copy_number.astype(np.int64),
        "kind": _kinds(copy_number, ploidy),
        "ploidy": ploidy.astype(np.int64),
        "first_marker": pd.array(names[first], dtype=str),
        "last_marker": pd.array(names[stop - 1], dtype=str),
    }
    frame = in_order(pd.DataFrame(columns))
    return frame.iloc[np.lexsort((first, sample))].reset_index(drop=True)


def in_order(calls: pd.DataFrame) -> pd.DataFrame:
    """Return calls with those of `COLUMNS` that they have before their other columns."""
    known = [name for name in COLUMNS if name in calls]
    return calls[[*known, *calls.columns.drop(known)]]


def with_kind(calls: pd.DataFrame, ploidy: ArrayLike) -> pd.DataFrame:
    """Return calls with this `ploidy`, and the `kind` that follows from it."""
    return calls.assign(
        kind=_kinds(calls["copy_number"], ploidy), ploidy=np.asarray(ploidy, np.int64)
    )


def _kinds(copy_number: ArrayLike, ploidy: ArrayLike) -> ExtensionArray:
    return pd.array(np.where(np.asarray(copy_number) < ploidy, "loss", "gain"), dtype=str)


def likely_ploidy(calls: pd.DataFrame) -> NDArray[np.intp]:
    """Guess without the sexes: two copies are a call only in someone who should have one."""
    chrom = calls["chrom"]
    single = chrom.isin(["Y", "W"]) | (chrom.isin(["X", "Z"]) & (calls["copy_number"] == 2))
    return np.where(single, 1, 2)


def directions(calls: pd.DataFrame) -> NDArray[np.int8]:
    """Return -1 for each loss, 1 for each gain and 0 for a copy-neutral call.

    It goes by `ploidy`, or else by `kind`, or else by `likely_ploidy`.
    """
    copies = calls["copy_number"].to_numpy()
    change = copies - likely_ploidy(calls)
    if "kind" in calls:
        change = np.select([calls["kind"].isin([k]) for k in ("loss", "gain")], [-1, 1], change)
    if "ploidy" in calls:
        ploidy = calls["ploidy"].to_numpy(float, na_value=np.nan)
        change = np.where(np.isnan(ploidy), change, copies - ploidy)
    return np.sign(change).astype(np.int8)


def place_names(intervals: pd.DataFrame) -> pd.Series:
    """Return each interval's 1-based coordinates as a name, such as "3:101-200"."""
    first, last = (intervals["start"] + 1).astype(str), intervals["end"].astype(str)
    return intervals["chrom"] + ":" + first + "-" + last


def marker_ranges(
    data: ArrayData, intervals: pd.DataFrame
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return each interval's first marker, and the one after its last; equal if it holds none."""
    first, stop = np.zeros((2, len(intervals)), np.intp)
    pos, starts, ends = (
        data.values("pos"),
        intervals["start"].to_numpy(),
        intervals["end"].to_numpy(),
    )
    for chrom, rows in intervals.groupby("chrom", sort=False, observed=True).indices.items():
        span = data.chromosomes.get(str(chrom), slice(0, 0))
        first[rows] = span.start + np.searchsorted(pos[span], starts[rows], "right")
        stop[rows] = span.start + np.searchsorted(pos[span], ends[rows], "right")
    return first, stop


def ploidy_at(
    data: ArrayData, sample: NDArray[np.integer], marker: NDArray[np.integer]
) -> NDArray[np.int8]:
    """Return the expected copies of each sample at its marker."""
    starts = [span.start for span, _ in data.stretches]
    table = np.stack([ploidy for _, ploidy in data.stretches])
    return table[np.searchsorted(starts, marker, "right") - 1, sample]


def chromosome_bounds(
    data: ArrayData, marker: NDArray[np.integer]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the first marker of each marker's chromosome, and the one after its last."""
    edges = np.array([0, *(span.stop for span in data.chromosomes.values())])
    chromosome = np.searchsorted(edges, marker, "right")
    return edges[chromosome - 1], edges[chromosome]
