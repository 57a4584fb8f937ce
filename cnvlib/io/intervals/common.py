"""What the readers and writers of calls share."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from cnvlib import genome
from cnvlib._core import tables
from cnvlib._core.data import ArrayData
from cnvlib.calls import in_order, likely_ploidy, marker_ranges, ploidy_at, with_kind
from cnvlib.errors import InputError, LeftOutWarning, some
from cnvlib.io._text.write import require_plain
from cnvlib.io.annotations.sample_ids import sample_rows

_REQUIRED = ["sample", "chrom", "start", "end", "copy_number"]
_OPTIONAL = {"n_markers": np.nan, "confidence": np.nan, "first_marker": None, "last_marker": None}


def for_writing(calls: pd.DataFrame) -> pd.DataFrame:
    """Return calls with every column that a writer may use; absent ones are missing values."""
    tables.require_columns(calls, _REQUIRED, "calls")
    if (gaps := calls[_REQUIRED].isna().any()).any():
        raise InputError(f"The calls have missing values under {some(gaps.index[gaps])}.")
    kinds = {"sample": str, "chrom": str} | dict.fromkeys(_REQUIRED[2:], np.int64)
    calls = calls.astype(kinds).reset_index(drop=True)
    require_plain(calls["sample"], "sample")
    require_plain(calls["chrom"], "chromosome", spaces=False)
    calls = calls.assign(**{name: fill for name, fill in _OPTIONAL.items() if name not in calls})
    return with_kind(calls, calls.get("ploidy", likely_ploidy(calls)))


def sequence_names(chrom: pd.Series, prefix: str) -> pd.Series:
    """Return chromosomes as a reference genome names them: the pseudoautosomal part is on X."""
    require_plain([prefix], "prefix", spaces=False)
    spelling = {genome.PSEUDOAUTOSOMAL: "X"} | ({genome.MITOCHONDRIAL: "M"} if prefix else {})
    return prefix + chrom.replace(spelling)


def intervals_from(frame: pd.DataFrame, path: Path, species: str | None) -> pd.DataFrame:
    """Return 0-based intervals with chromosomes in our spelling, or refuse an impossible one."""
    if (bad := ~((frame["start"] >= 0) & (frame["end"] >= frame["start"]))).any():
        row = frame[bad].iloc[0]
        raise InputError(
            f"{path}: interval {bad.argmax() + 1}, on {str(row['chrom'])!r}, runs from "
            f"{row['start']} to {row['end']}. Expected a start, and an end that is not before it."
        )
    frame = frame.astype({"start": np.int64, "end": np.int64})
    chrom, _ = genome.name_chromosomes(frame["chrom"], species, frame["end"])
    return frame.assign(chrom=pd.Series(chrom, frame.index, dtype=str))


def calls_from(
    frame: pd.DataFrame, path: Path, data: ArrayData | None, species: str | None
) -> pd.DataFrame:
    """Return calls from a file in the terms of `cnvlib.calls`, and of `data` if it is given."""
    frame = intervals_from(frame, path, species or (None if data is None else data.species))
    if (bad := ~(frame["copy_number"] >= 0)).any():
        raise InputError(f"{path}: call {bad.argmax() + 1} has no copy number.")
    if (bad := frame["sample"] == "").any():
        raise InputError(f"{path}: call {bad.argmax() + 1} has no sample.")
    frame = frame.astype({"copy_number": np.int64, "sample": str})
    if data is None:
        frame = with_kind(frame, frame.get("ploidy", likely_ploidy(frame)))
    else:
        frame = _on_data(frame, data, path)
    neutral = frame["copy_number"] == frame["ploidy"]
    if neutral.any():
        message = f"{path}: left out {neutral.sum():,} segments with the expected copy number."
        warnings.warn(message, LeftOutWarning, stacklevel=3)
    return in_order(frame[~neutral]).reset_index(drop=True)


def sample_of_file(path: str) -> str:
    """Return the sample that a signal file's path stands for."""
    name = re.split(r"[\\/]", path)[-1]
    return re.sub(r"(?i)(\.(txt|csv|tsv|gz|adjusted))+$", "", name)


def _on_data(calls: pd.DataFrame, data: ArrayData, path: Path) -> pd.DataFrame:
    ours = data.samples.reset_index().reindex(columns=["sample", "file"]).fillna("").astype(str)
    ids = ["sample", "file"] if "file" in calls else ["sample"]
    theirs = calls[ids].drop_duplicates("sample").reset_index(drop=True)
    rows = sample_rows(ours, theirs)
    index = pd.Series(np.flatnonzero(rows >= 0), theirs["sample"].to_numpy()[rows[rows >= 0]])
    if len(unknown := theirs["sample"][~theirs["sample"].isin(index.index)]):
        problem = f"{path}: {len(unknown):,} samples are not in the data: {some(unknown)}"
        if index.empty:
            raise InputError(f"{problem}. The data has {some(ours['sample'])}.")
        warnings.warn(f"{problem}. Their calls are left out.", LeftOutWarning, stacklevel=4)
        calls = calls[calls["sample"].isin(index.index)]
    sample = index[calls["sample"]].to_numpy()
    first, stop = marker_ranges(data, calls)
    ploidy = ploidy_at(data, sample, first)
    sexed = pd.notna(data.values("sex", default=None))[sample] & (stop > first)
    counts = {} if "n_markers" in calls else {"n_markers": stop - first}
    calls = calls.assign(sample=ours["sample"].to_numpy()[sample], **counts)
    return with_kind(calls, np.where(sexed, ploidy, likely_ploidy(calls)))
