"""Keeping the calls that are large, sure and well placed enough."""

import numpy as np
import pandas as pd

from cnvlib._core.tables import require_columns
from cnvlib._core.tiles import Mask
from cnvlib.calls import directions
from cnvlib.errors import InputError
from cnvlib.segments.intervals import covered, on_line
from cnvlib.segments.landmarks import require_fit
from cnvlib.segments.tables import as_regions, common_build, require_share, tidy_calls

DIRECTIONS = {"loss": -1, "gain": 1}


def filter(
    calls: pd.DataFrame,
    *,
    kind: str | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    min_markers: int | None = None,
    min_probability: float | None = None,
    min_confidence: float | None = None,
    within: pd.DataFrame | str | None = None,
    exclude: pd.DataFrame | str | None = None,
    min_overlap: float = 0.5,
) -> pd.DataFrame:
    """Return the calls that meet every given condition, with their index.

    `kind` is "loss" or "gain", and lengths are in bases. `within` and `exclude` are tables of
    regions, such as `masks` gives, or one region as text. A call lies in them if together they
    cover at least `min_overlap` of it; 0 means any overlap. A call that lacks the value which a
    condition tests does not meet it.
    """
    require_share(min_overlap=min_overlap, min_probability=min_probability or 0)
    calls = tidy_calls(calls)
    length = (calls["end"] - calls["start"]).to_numpy()
    keep = (length >= (min_length or 0)) & (
        length <= (np.inf if max_length is None else max_length)
    )
    if kind is not None:
        if kind not in DIRECTIONS:
            raise InputError(f"kind must be 'loss' or 'gain', not {kind!r}.")
        keep &= directions(calls) == DIRECTIONS[kind]
    floors = {
        "n_markers": min_markers,
        "probability": min_probability,
        "confidence": min_confidence,
    }
    for column, floor in floors.items():
        if floor is not None:
            require_columns(calls, [column], "calls")
            keep &= calls[column].to_numpy(float, na_value=np.nan) >= floor
    if within is not None:
        keep &= _lies_in(calls, within, min_overlap)
    if exclude is not None:
        keep &= ~_lies_in(calls, exclude, min_overlap)
    return calls[keep]


def _lies_in(calls: pd.DataFrame, regions: pd.DataFrame | str, least: float) -> Mask:
    regions = as_regions(regions, calls.attrs.get("species"))
    build = common_build(calls=calls.attrs.get("build"), regions=regions.attrs.get("build"))
    require_fit(calls, build, "calls")
    share = covered(*on_line(calls, regions))
    return (share > 0) & (share >= least)
