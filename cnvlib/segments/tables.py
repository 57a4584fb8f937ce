"""Checks on tables of intervals, whoever made them, and on their genome builds."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib import genome
from cnvlib._core.data import ArrayData
from cnvlib._core.tables import require_columns
from cnvlib.calls import marker_ranges
from cnvlib.errors import InputError, some
from cnvlib.genome import MAX_POSITION


def tidy_intervals(frame: pd.DataFrame, what: str, species: str | None = None) -> pd.DataFrame:
    """Return `frame` with chromosomes in our spelling, and whole, ordered coordinates."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"The {what} must be a DataFrame, not {type(frame).__name__}; cnvlib.io reads files."
        )
    require_columns(frame, ["chrom", "start", "end"], what)
    codes, labels = pd.factorize(frame["chrom"], use_na_sentinel=False)
    names, _ = genome.name_chromosomes(labels, species or frame.attrs.get("species"))
    start, end = (_whole(frame, column, what) for column in ("start", "end"))
    if (backwards := end <= start).any():
        row = backwards.argmax()
        raise InputError(
            f"The {what}, row {row + 1}: the end {end[row]} is not past the start {start[row]}. "
            "Intervals are 0-based and half-open: subtract 1 from 1-based starts."
        )
    return frame.assign(chrom=pd.array(names, dtype=str).take(codes), start=start, end=end)


def tidy_calls(calls: pd.DataFrame, species: str | None = None) -> pd.DataFrame:
    """Return calls as `tidy_intervals` does, with named samples and whole copy numbers."""
    calls = tidy_intervals(calls, "calls", species)
    require_columns(calls, ["sample", "copy_number"], "calls")
    if (blank := calls["sample"].isna().to_numpy()).any():
        raise InputError(f"The calls, row {blank.argmax() + 1}: the sample has no name.")
    copies = _whole(calls, "copy_number", "calls")
    return calls.assign(sample=calls["sample"].astype(str), copy_number=copies)


def locate(
    data: ArrayData, calls: pd.DataFrame
) -> tuple[pd.DataFrame, NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Return tidy calls, and each one's sample, first marker and stop in `data`."""
    calls = tidy_calls(calls, data.species)
    common_build(calls=calls.attrs.get("build"), data=data.build)
    codes, names = pd.factorize(calls["sample"])
    return calls, data.sample_indices(names)[codes], *marker_ranges(data, calls)


def as_regions(regions: pd.DataFrame | str, species: str | None = None) -> pd.DataFrame:
    """Return a tidy table of regions, from a table or from text such as ``"chr3:3.9M-4.1M"``."""
    if isinstance(regions, str):
        bounds = genome.parse_region(regions, species or "human")
        return pd.DataFrame([bounds], columns=["chrom", "start", "end"])
    return tidy_intervals(regions, "regions", species)


def _whole(frame: pd.DataFrame, column: str, what: str) -> NDArray[np.int64]:
    values = pd.to_numeric(frame[column], errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~((values >= 0) & (values <= MAX_POSITION) & (np.floor(values) == values))).any():
        row = bad.argmax()
        raise InputError(
            f"The {what}, row {row + 1}: expected a whole number from 0 under {column!r}, "
            f"found {str(frame[column].iloc[row])!r}."
        )
    return values.astype(np.int64)


def common_build(**builds: str | None) -> str | None:
    """Return the one build among those known, and refuse a mixture. Keys name their owners."""
    known = {what: genome.name_build(build) for what, build in builds.items() if build}
    if len(set(known.values())) > 1:
        found = ", ".join(f"{build} ({what})" for what, build in known.items())
        raise InputError(f"The genome builds differ: {found}. Lift one over to the other first.")
    return next(iter(known.values()), None)


def require_share(**shares: float) -> None:
    """Refuse options that are not between 0 and 1."""
    if outside := [name for name, share in shares.items() if not 0 <= share <= 1]:
        raise InputError(f"{some(outside)} must be from 0 to 1, not {shares[outside[0]]}.")
