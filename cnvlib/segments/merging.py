"""Joining the fragments into which a caller broke one CNV."""

import numpy as np
import pandas as pd

from cnvlib import genome
from cnvlib._core.data import ArrayData
from cnvlib._core.ranges import Integers
from cnvlib._core.tiles import Mask
from cnvlib.calls import directions, marker_ranges
from cnvlib.segments.tables import common_build, require_share, tidy_calls

_COMBINED = {
    "start": "min",
    "end": "max",
    "n_markers": "sum",
    "n_fragments": "sum",
    "confidence": "sum",
    "probability": "max",
}


def merge(
    calls: pd.DataFrame,
    data: ArrayData | None = None,
    *,
    max_gap_share: float = 0.2,
    max_gap: int = 1_000_000,
    same_copy_number: bool = True,
) -> pd.DataFrame:
    """Join a sample's neighbouring calls across small gaps.

    Neighbours join if no gap exceeds `max_gap` bases, and the gaps together are at most
    `max_gap_share` of the result: in markers if `data` is given, else in bases. They must have the
    same copy number or, with ``same_copy_number=False``, the same direction; the longest then
    gives the copy number. Nothing joins across a call of another sort.

    The result is ordered by sample and position, and has `n_fragments`. `confidence` adds up, and
    `probability` is the highest. `n_markers` adds up, and with `data` includes those in the gaps.
    Any other column keeps the value on which the fragments agree, or else is missing.
    """
    require_share(max_gap_share=max_gap_share)
    calls = tidy_calls(calls, data.species if data else None)
    common_build(calls=calls.attrs.get("build"), data=data.build if data else None)
    calls, group = _by_sample_and_chromosome(calls)
    start, end = calls["start"].to_numpy(), calls["end"].to_numpy()
    sort = directions(calls) + (3 * calls["copy_number"].to_numpy() if same_copy_number else 0)
    furthest_end = pd.Series(end).groupby(group).cummax().to_numpy()
    joinable = np.zeros(len(calls), bool)
    joinable[1:] = (np.diff(group) == 0) & (np.diff(sort) == 0)
    joinable[1:] &= start[1:] - furthest_end[:-1] <= max_gap
    left, right = marker_ranges(data, calls) if data else (start, end)
    if "n_fragments" not in calls:
        calls["n_fragments"] = 1
    leads = _leading(left, right, joinable, max_gap_share)
    merged = _combine(calls, leads)
    if data:
        first, stop = marker_ranges(data, merged)
        merged["n_markers"] = stop - first
    return merged


def _by_sample_and_chromosome(calls: pd.DataFrame) -> tuple[pd.DataFrame, Integers]:
    """Return calls in order, and a number for each one's sample and chromosome."""
    sample, _ = pd.factorize(calls["sample"])
    chrom = pd.Categorical(
        calls["chrom"], sorted(calls["chrom"].unique(), key=genome.chromosome_key)
    )
    group = sample * len(chrom.categories) + chrom.codes
    order = np.lexsort((calls["start"].to_numpy(), group))
    return calls.take(order).reset_index(drop=True), group[order]


def _leading(start: Integers, end: Integers, joinable: Mask, share: float) -> Mask:
    """Return which calls begin a merged one. A join may allow another further back."""
    leads = np.ones(len(start), bool)
    rows = np.flatnonzero(joinable | np.roll(joinable, -1))
    stack: list[tuple[int, int, int, int]] = []
    for row, left, right, linked in zip(
        *(column.tolist() for column in (rows, start[rows], end[rows], joinable[rows])), strict=True
    ):
        if not linked:
            stack.clear()
        gaps = 0
        while stack:
            lead, lead_left, lead_right, lead_gaps = stack[-1]
            all_gaps = gaps + lead_gaps + max(left - lead_right, 0)
            furthest = max(right, lead_right)
            if left > lead_right and all_gaps > share * (furthest - lead_left):
                break
            stack.pop()
            leads[row] = False
            row, left, right, gaps = lead, lead_left, furthest, all_gaps
        stack.append((row, left, right, gaps))
    return leads


def _combine(calls: pd.DataFrame, leads: Mask) -> pd.DataFrame:
    group, firsts = np.cumsum(leads) - 1, np.flatnonzero(leads)
    merged = calls.take(firsts).reset_index(drop=True)
    if leads.all():
        return merged
    groups = calls.groupby(group, sort=False)
    deciding = {
        "copy_number": (calls["end"] - calls["start"]).groupby(group).idxmax().to_numpy(),
        "first_marker": firsts,
        "last_marker": groups["end"].idxmax().to_numpy(),
    }
    for name in calls.columns.difference(["sample", "chrom"]):
        if name in deciding:
            merged[name] = calls[name].array.take(deciding[name])
        elif name in _COMBINED:
            known = groups[name].count() > 0
            merged[name] = groups[name].agg(_COMBINED[name]).where(known)
        else:
            values, _ = pd.factorize(calls[name])
            differing = np.logical_or.reduceat(values != values[firsts][group], firsts)
            merged[name] = merged[name].mask(differing)
    return merged
