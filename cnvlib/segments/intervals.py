"""Interval arithmetic with all groups laid end to end, so that one bioframe call serves."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib._core.ranges import Integers
from cnvlib._core.tiles import Doubles
from cnvlib.genome import MAX_POSITION
from cnvlib_ext import clustering

STRIDE = 2 * MAX_POSITION
PAIRS_AT_ONCE = 1 << 22


class Line(NamedTuple):
    """Intervals on one axis, on which each group has `STRIDE` bases to itself."""

    start: Integers
    end: Integers

    @property
    def length(self) -> Integers:
        return self.end - self.start

    def take(self, rows: NDArray[np.integer] | slice) -> "Line":
        return Line(self.start[rows], self.end[rows])


def in_groups(group: NDArray[np.integer], start: Integers, end: Integers) -> Line:
    """Return intervals on the line, each moved to its numbered group."""
    offset = group.astype(np.int64) * STRIDE
    return Line(offset + start, offset + end)


def on_line(*tables: pd.DataFrame) -> list[Line]:
    """Return tidy tables' intervals on one line, with a group for each chromosome."""
    codes, _ = pd.factorize(pd.concat([table["chrom"] for table in tables]))
    groups = np.split(codes, np.cumsum([len(table) for table in tables])[:-1])
    return [
        in_groups(group, table["start"].to_numpy(), table["end"].to_numpy())
        for group, table in zip(groups, tables, strict=True)
    ]


def union(line: Line) -> tuple[Integers, Line]:
    """Return each interval's cluster of overlapping ones, and the clusters' spans in order."""
    from bioframe.core.arrops import merge_intervals

    if not len(line.start):
        return line.start, line
    cluster, start, end = merge_intervals(*line, min_dist=None)
    return cluster, Line(start, end)


def distinct(line: Line) -> tuple[Integers, Line]:
    """Return each interval's place among the distinct ones, and those in order."""
    order = np.lexsort((line.end, line.start))
    start, end = line.take(order)
    new = (np.diff(start, prepend=-1) != 0) | (np.diff(end, prepend=-1) != 0)
    place = np.empty_like(order)
    place[order] = np.cumsum(new) - 1
    return place, Line(start[new], end[new])


def reciprocal(line: Line, min_overlap: float) -> tuple[Integers, Line]:
    """Return each interval's cluster by reciprocal overlap, and the clusters' commonest members."""
    place, line = distinct(line)
    seed = np.empty(len(line.start), np.int64)
    priority = np.lexsort((-line.length, -np.bincount(place)))
    clustering.around_seeds(*line, priority, min_overlap, seed)
    is_seed = seed == np.arange(len(seed))
    return (np.cumsum(is_seed) - 1)[seed[place]], line.take(np.flatnonzero(is_seed))


def counts(line: Line, others: Line) -> Integers:
    """Return how many of `others` each interval overlaps."""
    begun = np.searchsorted(np.sort(others.start), line.end, "left")
    return begun - np.searchsorted(np.sort(others.end), line.start, "right")


def covered(line: Line, others: Line) -> Doubles:
    """Return the share of each interval that `others` cover."""
    _, spans = union(others)
    ends, before = np.r_[0, spans.end], np.r_[0, np.cumsum(spans.length)]

    def bases_up_to(points: Integers) -> Integers:
        begun = np.searchsorted(spans.start, points, "left")
        return before[begun] - np.maximum(ends[begun] - points, 0)

    return (bases_up_to(line.end) - bases_up_to(line.start)) / line.length


def overlaps(line: Line, others: Line) -> Iterator[tuple[slice, Integers, Integers, Integers]]:
    """Yield ranges of `line`, each with its overlapping pairs and the bases that they share.

    A pair is a row of `line` and a row of `others`. Ranges keep the pairs in memory few.
    """
    from bioframe.core.arrops import overlap_intervals

    batch = np.cumsum(counts(line, others)) // PAIRS_AT_ONCE
    cuts = (np.flatnonzero(np.diff(batch)) + 1).tolist()
    for first, stop in zip([0, *cuts], [*cuts, len(batch)], strict=True):
        ours, theirs = overlap_intervals(*line.take(slice(first, stop)), *others)
        ours, theirs = ours.astype(np.int64) + first, theirs.astype(np.int64)
        shared = np.minimum(line.end[ours], others.end[theirs])
        shared -= np.maximum(line.start[ours], others.start[theirs])
        yield slice(first, stop), ours, theirs, shared


def pairs_of(line: Line, others: Line) -> tuple[Integers, Integers, Integers]:
    """Return all that `overlaps` yields at once: rows of `line` and `others`, and shared bases."""
    _, ours, theirs, shared = zip(*overlaps(line, others), strict=True)
    return np.concatenate(ours), np.concatenate(theirs), np.concatenate(shared)
