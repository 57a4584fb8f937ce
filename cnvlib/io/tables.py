"""Results as tables for R, spreadsheets and the shell."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cnvlib._core.fitted import FilePath
from cnvlib.io._text.write import write_rows, writing

_FORMULA = re.compile(r"[=@\t\r]|[-+](?!\d*\.?\d*$)")
_BREAKING = re.compile(r'["\r\n]')
_MISSING = "NA"
_ROWS_AT_ONCE = 1 << 18


def write_table(table: pd.DataFrame, path: FilePath) -> None:
    """Write associations, or any other table, with a header and NA for missing values.

    The separator is a comma if the name has ``.csv``, and otherwise a tab; ``.gz`` compresses. A
    named index is written as columns. Text that a spreadsheet would run as a formula gets a leading
    apostrophe.
    """
    if any(table.index.names):
        table = table.reset_index(drop=table.columns.isin(table.index.names).any())
    separator = "," if ".csv" in Path(path).suffixes else "\t"
    with writing(path) as file:
        write_rows(file, [[_field(name, separator)] for name in table.columns], separator)
        for first in range(0, len(table), _ROWS_AT_ONCE):
            part = table.iloc[first : first + _ROWS_AT_ONCE]
            columns = [_fields(column, separator) for _, column in part.items()]
            write_rows(file, columns, separator, _MISSING)


def _fields(column: pd.Series, separator: str) -> pa.Array | np.ndarray:
    if column.dtype.kind == "f":
        return column.to_numpy(f"f{column.dtype.itemsize}", na_value=np.nan)
    if column.dtype.kind in "iu":
        return pa.array(column).cast(pa.string()).fill_null(_MISSING)
    codes, values = pd.factorize(column)
    return pa.array([_MISSING, *(_field(value, separator) for value in values)]).take(codes + 1)


def _field(value: object, separator: str) -> str:
    text = f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else str(value)
    return (
        '"' + text.replace('"', '""') + '"' if separator in text or _BREAKING.search(text) else text
    )
