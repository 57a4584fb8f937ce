"""How far a call's ends are known."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Doubles, Floats
from cnvlib.calls import chromosome_bounds, ploidy_at
from cnvlib.segments import evidence
from cnvlib.segments.tables import locate, require_share

FLANK = 50  # markers


def breakpoints(
    data: ArrayData, calls: pd.DataFrame, *, level: float = 0.95, n_threads: int | None = None
) -> pd.DataFrame:
    """Return calls with credible intervals: `start_min` to `start_max`, `end_min` to `end_max`.

    Each end may move to the call's middle, or 50 markers outwards. A break lies anywhere between
    two markers, so an interval reaches to the first marker that is surely outside the call; at a
    chromosome's end it stops at the last marker. `data` must carry a model. The bounds are missing
    for a call that holds no marker.
    """
    require_share(level=level)
    highest = evidence.highest_copies(data)
    calls, sample, first, stop = locate(data, calls)
    anchor = np.where(stop > first, first, 0)
    top, bottom = chromosome_bounds(data, anchor)
    low, high = np.maximum(first - FLANK, top), np.minimum(stop + FLANK, bottom)
    requests = np.c_[
        np.where(stop > first, sample, -1),
        low,
        high,
        (first + stop - 1) // 2 - low,
        np.minimum(calls["copy_number"], highest),
        ploidy_at(data, sample, anchor),
    ]
    offsets = evidence.summarize(data, requests, partial(_ends, level=level), 4, n_threads)
    markers = np.clip(low[:, None] + offsets.astype(np.intp), top[:, None], bottom[:, None] - 1)
    pos = data.values("pos")[markers] - [1, 1, 0, 0]
    names = ("start_min", "start_max", "end_min", "end_max")
    bounds = {
        n: pd.arrays.IntegerArray(p.copy(), stop == first)
        for n, p in zip(names, pos.T, strict=True)
    }
    return calls.assign(**bounds)


def _ends(emissions: Floats, requests: NDArray[np.intp], level: float) -> Doubles:
    """Return the markers, within each request, that enclose its start and its end."""
    found = np.empty((len(requests), 4))
    for out, (sample, low, high, middle, copies, ploidy) in zip(found, requests, strict=True):
        score = emissions[sample, low:high, copies] - emissions[sample, low:high, ploidy]
        near, far = _reach(score[middle::-1], level)
        out[:2] = middle - far - 1, middle - near
        near, far = _reach(score[middle:], level)
        out[2:] = middle + near, middle + far + 1
    return found


def _reach(score: Floats, level: float) -> NDArray[np.intp]:
    """Return the credible range of the last marker that belongs to an event which starts at 0."""
    total = np.cumsum(score, dtype=np.float64)
    mass = np.cumsum(np.exp(total - total.max()))
    return np.searchsorted(mass, mass[-1] * np.array([1 - level, 1 + level]) / 2)
