"""Columns of any type as arrays that Zarr can hold, and back."""

import json
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

TEXT = np.dtypes.StringDType()


def plain(value: Any) -> Any:
    """Return what JSON cannot hold as something that it can."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return None if value is pd.NA or value is pd.NaT else str(value)


def encode(values: NDArray[Any]) -> tuple[NDArray[Any], str | None]:
    """Return numbers as they are and all else as text, with the way in which that was done."""
    if values.dtype.kind == "S":  # Zarr has no specification for bytes
        return values.astype(TEXT), values.dtype.str
    if values.dtype.kind not in "OUT":
        return values, None
    if values.dtype.kind != "O":
        return values.astype(TEXT), "fixed"
    missing = pd.isna(values)
    present = values[~missing]
    if pd.api.types.infer_dtype(present) in ("string", "empty") and not (present == "").any():
        return np.where(missing, "", values).astype(TEXT), "text"
    encoded = [json.dumps(value, default=plain) for value in values.flat]
    return np.array(encoded, TEXT).reshape(values.shape), "json"


def decode(stored: NDArray[Any], way: str | None) -> NDArray[Any]:
    """Undo `encode`."""
    if way is None:
        return stored
    if way.startswith("|S"):
        return stored.astype(way)
    if way == "fixed":
        return stored.astype(f"U{np.strings.str_len(stored).max(initial=1)}")
    if way == "json":
        return np.fromiter(map(json.loads, stored.flat), object, stored.size).reshape(stored.shape)
    values = stored.astype(object)
    values[stored == ""] = None
    return values
