"""Joining samples to the user's sheet, by whichever kind of id it uses."""

import warnings
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib._core import tables
from cnvlib._core.fitted import FilePath
from cnvlib.errors import InputError, LeftOutWarning, some
from cnvlib.io._text.fields import key
from cnvlib.io.annotations.sheets import read_samples
from cnvlib.io.signal.blocks import stem

_ID_PARTS = {"sample", "file", "samplename", "family", "sentrixbarcodea", "sentrixpositiona"}


class Sheet(NamedTuple):
    """A table of samples, and what messages call it."""

    table: pd.DataFrame
    label: str


def load_sheet(samples: FilePath | pd.DataFrame | None) -> Sheet | None:
    """Return the sheet that a user passed as `samples`, if any."""
    if isinstance(samples, pd.DataFrame):
        return Sheet(samples, "the table")
    return None if samples is None else Sheet(read_samples(samples), str(samples))


def match_samples(found: pd.DataFrame, given: Sheet | None) -> tuple[pd.DataFrame, Counter[str]]:
    """Return `found` (sample, file) with the sheet's columns, and the count of unmatched rows."""
    if given is None:
        return found, Counter()
    sheet = tables.with_names(given.table, "sample", "sample").reset_index(drop=True)
    label = given.label
    if (twice := sheet["sample"].duplicated()).any():
        raise InputError(
            f"{label}: the sample {some(sheet['sample'][twice].unique())} occurs twice."
        )
    rows = sample_rows(found, sheet)
    unlisted, unused = found["sample"][rows < 0], sheet["sample"].drop(rows[rows >= 0])
    if len(unlisted) == len(found):
        raise InputError(
            f"No sample of the signal ({some(unlisted, 3)}) is in {label} ({some(unused, 3)}). "
            "Its ids must be these names or the files' names."
        )
    sides = {
        f"not in {label} and kept without its columns": unlisted,
        f"in {label} but without signal": unused,
    }
    if notes := [f"{len(ids):,} {side}: {some(ids)}" for side, ids in sides.items() if len(ids)]:
        warnings.warn(f"Unmatched samples. {'; '.join(notes)}.", LeftOutWarning, stacklevel=4)
    joined = sheet.reindex(rows).reset_index(drop=True)
    for name in found.columns.intersection(joined.columns):
        theirs = joined.pop(name)
        if not (theirs.isna() | (theirs == found[name])).all():
            joined[f"sheet_{name}"] = theirs
    counts = {"sheet rows without signal": len(unused)}
    return pd.concat([found, joined], axis=1), Counter(counts)


def sample_rows(found: pd.DataFrame, sheet: pd.DataFrame) -> NDArray[np.intp]:
    """Return the sheet's row for each sample, or -1, by the kind of id that matches the most."""
    best = np.full(len(found), -1)
    for ours in _our_ids(found):
        for theirs in _sheet_ids(sheet):
            best = max(best, _rows(ours, theirs), key=lambda rows: (rows >= 0).sum())
            if (best >= 0).sum() == min(len(found), len(sheet)):
                return best
    return best


def _rows(ours: pd.Series, theirs: pd.Series) -> NDArray[np.intp]:
    """Return the sheet's row for each sample, or -1; an id that is not unique matches nothing."""
    unique = theirs[theirs.notna() & ~theirs.duplicated(keep=False)]
    rows = np.append(unique.index, -1)[pd.Index(unique, dtype=object).get_indexer(ours)]
    return np.where(ours.duplicated(keep=False), -1, rows)


def _our_ids(found: pd.DataFrame) -> Iterator[pd.Series]:
    yield found["sample"]
    yield _without_cel(found["sample"])
    yield found["file"]
    yield found["file"].str.replace(r"\.(gz|bz2|xz|zst)$", "", regex=True)
    yield found["file"].map(stem)


def _sheet_ids(sheet: pd.DataFrame) -> Iterator[pd.Series]:
    ids = sheet["sample"]
    yield ids
    yield _without_cel(ids)
    yield _without_folder(ids)
    text = {key(str(n)): sheet[n].dropna().astype(str) for n in sheet if key(str(n)) in _ID_PARTS}
    if "file" in text:
        yield _without_folder(text["file"])
        yield text["file"].map(stem)
    if "samplename" in text:
        yield text["samplename"]
    for first, second in (("sentrixbarcodea", "sentrixpositiona"), ("family", "sample")):
        if first in text and second in text:
            yield text[first] + "_" + text[second]
    # What R makes of an id in a heading.
    yield ids.str.replace(r"[^\w.]", ".", regex=True).str.replace(r"^(\d)", r"X\1", regex=True)


def _without_folder(paths: pd.Series) -> pd.Series:
    return paths.str.replace(r"^.*[\\/]", "", regex=True)


def _without_cel(ids: pd.Series) -> pd.Series:
    return ids.str.replace(r"(?i)\.cel$", "", regex=True)
