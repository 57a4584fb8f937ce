"""The ways in which files code cases and controls."""

import re

import numpy as np
import pandas as pd

from cnvlib._words import CASE, CONTROL, NO_STATUS, status_coding
from cnvlib.errors import InputError, some

CODINGS = ("0/1", "1/2", "as is")

_HEADING = re.compile(
    r"(is)?case|cc(status)?$|status|pheno|aff(status)?$|affect|disease|diagnosis|outcome"
)

_WORDS = dict.fromkeys(CASE, 1.0) | dict.fromkeys(CONTROL, 0.0)
_WORDS |= dict.fromkeys(NO_STATUS, np.nan)


def is_status(key: str) -> bool:
    """Tell whether a heading, as `key` spells it, is one that people give to a disease status."""
    return _HEADING.match(key) is not None


def code_status(column: pd.Series, place: str, coding: str | None, kind: str) -> pd.Series:
    """Return 1 for a case, 0 for a control and NaN if unknown; a column of other values stays.

    `kind` is the file's: "fam", "plink" for PLINK's other files, or "table".
    """
    if coding == "as is":
        return column
    if column.dtype.kind not in "fi":
        words = column.str.lower()
        return words.map(_WORDS).astype(float) if words.dropna().isin(_WORDS).all() else column
    known = column.where(column != -9)
    found = set(known.dropna())
    if not found <= {0, 1, 2}:
        return column
    coding = coding or _infer(found, place, kind)
    if coding == "0/1" and 2 in found:
        raise InputError(f"{place}: has a 2, although coding='0/1'.")
    return known.where(known != 0) - 1 if coding == "1/2" else known


def _infer(found: set[float], place: str, kind: str) -> str:
    coding = status_coding(found)
    if kind == "fam":  # where 0 should mean unknown, but people also write it for controls
        coding = None if found == {0, 1} else "1/2"
    elif kind == "plink":
        coding = coding or "1/2"
    if coding is None:
        other = "three levels" if len(found) == 3 else "control and case"
        raise InputError(
            f"{place}: the values {some(f'{value:g}' for value in sorted(found))} may be PLINK's "
            f"(0 unknown, 1 control, 2 case) or {other}. Write 'case' and 'control', or pass "
            f"io.read_samples(path, coding=...) with one of {some(CODINGS)}."
        )
    return coding
