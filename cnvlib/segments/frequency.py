"""How common a call is: in its own cohort, and in an outside table."""

import numpy as np
import pandas as pd

from cnvlib._core.ranges import Integers
from cnvlib._core.tables import heading_key
from cnvlib._core.tiles import Doubles, Mask
from cnvlib.calls import directions
from cnvlib.errors import InputError, some
from cnvlib.segments import intervals, tables
from cnvlib.segments.cohort import Cohort
from cnvlib.segments.intervals import Line

SAME_CNV = 0.5  # the reciprocal overlap at which two intervals are one CNV, by convention
# gnomAD has AF, or for its exomes' CNVs the site frequency SF.
FREQUENCY_COLUMNS = ("frequency", "freq", "af", "sf")


def in_common_region(
    calls: pd.DataFrame, counted: Mask, max_count: int, min_overlap: float
) -> Mask:
    """Tell which calls lie in a region that more than `max_count` of the `counted` calls span.

    This is PLINK 1.07's ``--cnv-freq-exclude-above``: losses and gains count together, and one
    unbroken region must cover `min_overlap` of the call.
    """
    (line,) = intervals.on_line(calls)
    start, end = (np.sort(bounds[counted]) for bounds in line)
    edges = np.union1d(start, end)
    depth = np.searchsorted(start, edges, "right") - np.searchsorted(end, edges, "right")
    changes = edges[np.diff(depth > max_count, prepend=False)]
    common = np.zeros(len(calls), bool)
    for _, call, _, shared in intervals.overlaps(line, Line(changes[::2], changes[1::2])):
        common[call[shared >= min_overlap * line.length[call]]] = True
    return common


def in_cohort(cohort: Cohort) -> dict[str, object]:
    """Return each call's `n_carriers` among the samples that passed, and their `frequency`."""
    calls = cohort.calls
    place, line = intervals.distinct(*_by_direction((calls, directions(calls))))
    n_samples = len(cohort.sheet)
    carriers = pd.unique((place * n_samples + cohort.sample)[cohort.counted]) // n_samples
    weight, total = np.bincount(carriers, minlength=len(line.start)), np.zeros(len(line.start))
    for _, ours, theirs, shared in intervals.overlaps(line, line):
        same = _same_cnv(line.length[ours], line.length[theirs], shared)
        np.add.at(total, ours[same], weight[theirs[same]])
    return {
        "n_carriers": total[place].astype(np.int64),
        "frequency": cohort.share(total[place], calls),
    }


def in_population(calls: pd.DataFrame, outside: pd.DataFrame) -> Doubles:
    """Return the highest frequency among the outside CNVs that are the same as each call, or 0."""
    outside = tidy_frequencies(outside)
    sides = [directions(calls)] if "copy_number" in calls else np.full((len(calls), 2), (-1, 1)).T
    frequency, highest = outside["frequency"].to_numpy(), np.zeros(len(calls))
    for direction in sides:
        line, known = _by_direction(
            (calls, direction), (outside, tables.listed_directions(outside))
        )
        place, line = intervals.distinct(line)
        best = np.zeros(len(line.start))
        for _, ours, theirs, shared in intervals.overlaps(line, known):
            same = _same_cnv(line.length[ours], known.length[theirs], shared)
            np.maximum.at(best, ours[same], frequency[theirs[same]])
        highest = np.maximum(highest, best[place])
    return highest


def tidy_frequencies(table: pd.DataFrame, what: str = "frequencies") -> pd.DataFrame:
    """Return an outside table as `chrom`, `start`, `end`, `kind` and `frequency`.

    Rows that are neither losses nor gains, such as inversions, and those without one frequency, as
    gnomAD's multiallelic CNVs are, are left out and counted in ``attrs["left_out"]``.
    """
    columns = {heading_key(str(name)): name for name in table}
    if {"lossfrequency", "gainfrequency"} <= columns.keys():
        by_kind = {kind: _shares(table, columns[f"{kind}frequency"], what) for kind in tables.SIGNS}
    elif found := [columns[name] for name in FREQUENCY_COLUMNS if name in columns]:
        direction, frequency = tables.listed_directions(table), _shares(table, found[0], what)
        usable = ~tables.other_variants(table)
        by_kind = {
            kind: frequency.where(usable & (direction != -sign))
            for kind, sign in tables.SIGNS.items()
        }
    else:
        raise InputError(f"The {what} need a column 'frequency' or 'AF'; found {some(table, 20)}.")
    bounds = table[["chrom", "start", "end"]]
    parts = [bounds.assign(kind=kind, frequency=f)[f > 0] for kind, f in by_kind.items()]
    tidy = pd.concat(parts, ignore_index=True)
    unused = int((by_kind["loss"].isna() & by_kind["gain"].isna()).sum())
    tidy.attrs = table.attrs | {"left_out": {"not a loss or gain with a frequency": unused}}
    return tidy


def _shares(table: pd.DataFrame, column: object, what: str) -> pd.Series:
    values = pd.to_numeric(table[column], errors="coerce").astype(float)
    if (bad := (values < 0) | (values > 1)).any() or (len(table) and values.isna().all()):
        raise InputError(
            f"The {what}, row {bad.argmax() + 1}: expected a share from 0 to 1 under {column!r}, "
            f"found {str(table[column].iloc[bad.argmax()])!r}."
        )
    return values


def _by_direction(*sides: tuple[pd.DataFrame, np.ndarray]) -> list[Line]:
    """Return tables' intervals on one line, with a group for each chromosome and direction."""
    lines = intervals.on_line(*(table for table, _ in sides))
    n_directions = 3
    return [
        intervals.in_groups(
            line.start // intervals.STRIDE * n_directions + direction + 1,
            table["start"].to_numpy(),
            table["end"].to_numpy(),
        )
        for line, (table, direction) in zip(lines, sides, strict=True)
    ]


def _same_cnv(length: Integers, other_length: Integers, shared: Integers) -> Mask:
    return shared >= SAME_CNV * np.maximum(length, other_length)
