"""Phenotypes and covariates, as users code them, turned into numbers."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Doubles, Mask
from cnvlib._words import CASE, CONTROL, NO_STATUS, NO_VALUE, UNKNOWN
from cnvlib.errors import InputError, some

Trait = Literal["binary", "quantitative"]

MAX_COVARIATES = 200

_MISSING_CODES = (-9, -99, -999, -9999)
_DEPENDENT = 1e-9


def column(data: ArrayData, name: str, role: str) -> pd.Series:
    """Return a per-sample variable: numbers if all of it is, else stripped text; NaN if missing."""
    if name not in data or data[name].dims != ("sample",):
        found = data.samples.columns
        raise InputError(
            f"The {role} {name!r} is not among the samples' columns: {some(found, 30)}."
        )
    values = pd.Series(data.values(name), data.ds.indexes["sample"])
    if values.dtype.kind not in "biuf":
        text = values.astype(str).str.strip()
        text = text.mask(values.isna() | text.str.lower().isin(UNKNOWN))
        values = pd.to_numeric(text, errors="coerce")
        if values.count() < text.mask(text.str.lower().isin(NO_VALUE)).count():
            return text
    if (infinite := np.isinf(values.astype(float))).any():
        raise InputError(f"The {role} {name!r} is infinite for sample {infinite.idxmax()!r}.")
    return values.astype(float)


def phenotype(data: ArrayData, name: str, trait: Trait | None = None) -> tuple[Doubles, bool]:
    """Return the phenotype, NaN where missing, and whether it is binary: 1 a case, 0 a control."""
    values, what = column(data, name, "phenotype"), f"The phenotype {name!r}"
    if values.dtype != float:
        if trait == "quantitative":
            raise _not_a_number(values, what)
        return _from_words(values, what), True
    known = values.mask(values == -9)
    levels = set(known.dropna().unique())
    if trait is None and levels == {0, 1, 2}:
        raise InputError(
            f"{what} holds 0, 1 and 2: PLINK's missing, control and case, or a count. "
            "Leave missing ones empty, or pass trait='binary' or trait='quantitative'."
        )
    if trait != "quantitative" and levels <= {0, 1, 2}:
        return (known.where(known > 0) - 1 if 2 in levels else known).to_numpy(), True
    if trait == "binary" or (trait is None and len(levels) == 2):
        raise InputError(
            f"{what} holds {some(f'{x:g}' for x in sorted(levels))}. Code controls and cases as 0 "
            "and 1, or as 1 and 2; for a measurement, pass trait='quantitative'."
        )
    _refuse_missing_codes(values, what)
    return values.to_numpy(), False


def _from_words(text: pd.Series, what: str) -> Doubles:
    words = text.str.lower()
    words = words.mask(words.isin(NO_STATUS))
    levels = set(words.dropna().unique())
    others = levels - CASE - CONTROL
    # Beside controls, one other word, such as the disease's name, can only mean the cases.
    # A lone letter may stand for anything, as F does beside M.
    spelled_out = any(len(word) > 1 for word in levels & CONTROL)
    named = len(others) == 1 and spelled_out and not levels & CASE
    if others and not named:
        if pd.to_numeric(text, errors="coerce").count() > text.count() / 2:
            raise _not_a_number(text, what)
        raise InputError(
            f"{what} holds {some(sorted(levels), 10)}, and it is unclear which are the cases. "
            "Use 'case' and 'control', or 1 and 0, and leave all others empty."
        )
    return np.where(words.isna(), np.nan, ~words.isin(CONTROL))


def _not_a_number(text: pd.Series, what: str) -> InputError:
    sample = (pd.to_numeric(text, errors="coerce").isna() & text.notna()).idxmax()
    return InputError(
        f"{what}, sample {sample!r}: expected a number, found {text[sample]!r}. "
        "Write decimals with a point, and leave missing values empty."
    )


def _refuse_missing_codes(values: pd.Series, what: str) -> None:
    if not (coded := np.isin(values.to_numpy(), _MISSING_CODES)).any():
        return
    rest = values[~coded].dropna()
    for code in values[coded].unique():
        if rest.min() > code / 2 or (coded.sum() > 2 and (rest % 1 > 0).mean() > 0.95):
            raise InputError(
                f"{what} holds {code:g}, which looks like a code for a missing value, as for "
                f"sample {(values == code).idxmax()!r}. Leave missing values empty."
            )


def noise(data: ArrayData) -> pd.Series | None:
    """Return each sample's `noise`, or else its `lrr_sd`, which its CNVs also raise."""
    name = next((name for name in ("noise", "lrr_sd") if name in data), None)
    return None if name is None else pd.Series(data.values(name))


def covariates(data: ArrayData, names: Sequence[str]) -> dict[str, pd.Series]:
    """Return each covariate as numbers, or as categories if it is text or written ``C(name)``."""
    found = {}
    for name in names:
        wrapped = re.fullmatch(r"C\((.+)\)", name)
        values = column(data, wrapped[1] if wrapped else name, "covariate")
        what = f"The covariate {name!r}"
        if not wrapped and values.dtype == float:
            _refuse_missing_codes(values, what)
        elif not wrapped and values.str.fullmatch(r"[-+<>]?[\d.,]+").sum() > values.count() / 2:
            error = _not_a_number(values, what)
            raise InputError(f"{error} For categories, write 'C({name})'.")
        found[name] = values.astype("category") if wrapped or values.dtype != float else values
    return found


def encode(found: dict[str, pd.Series], used: Mask) -> dict[str, Doubles]:
    """Return a column for each number and each level but the first; refuse collinear ones."""
    columns: dict[str, Doubles] = {}
    for name, values in found.items():
        levels = np.sort(pd.unique(values.to_numpy()[used]))
        if len(levels) < 2:
            raise InputError(
                f"The covariate {name!r} is the same for every tested sample: drop it."
            )
        if len(columns) + (1 if values.dtype == float else len(levels) - 1) > MAX_COVARIATES:
            raise InputError(
                f"With {name!r}, the covariates and their levels number over {MAX_COVARIATES}. "
                "Pass a variable of many levels as strata=."
            )
        if values.dtype == float:
            columns[name] = values.to_numpy()
        else:
            columns |= {
                f"{name}={level}": (values == level).to_numpy(float) for level in levels[1:]
            }
    matrix = as_matrix(columns, np.flatnonzero(used))
    if not (kept := independent(matrix - matrix.mean(0))).all():
        names, culprit = np.array(list(columns)), kept.argmin()
        centred = matrix[:, : culprit + 1] - matrix[:, : culprit + 1].mean(0)
        slopes = np.linalg.lstsq(centred[:, :-1], centred[:, -1])[0]
        raise InputError(
            f"The covariates are collinear: {str(names[culprit])!r} follows from "
            f"{some(names[:culprit][np.abs(slopes) > 1e-4])}. Drop one of them."
        )
    return columns


def as_matrix(columns: dict[str, Doubles], rows: NDArray[np.intp]) -> Doubles:
    """Return rows of the columns, each standardised."""
    matrix = np.array([values[rows] for values in columns.values()]).reshape(-1, len(rows))
    matrix = matrix - matrix.mean(1, keepdims=True)
    spread = matrix.std(1, keepdims=True)
    return (matrix / np.where(spread > 0, spread, 1)).T


def independent(matrix: Doubles) -> Mask:
    """Tell which standardised columns do not follow from those before them."""
    left, kept = matrix.T @ matrix / len(matrix), np.zeros(matrix.shape[1], bool)
    for k in range(len(kept)):
        if left[k, k] > _DEPENDENT:
            kept[k] = True
            left = left - np.outer(left[k], left[k]) / left[k, k]
    return kept
