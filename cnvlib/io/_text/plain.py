"""Parsing text as programs write it, which is nearly all signal, with a kernel of our own.

It takes under half the time of pyarrow's parser, and does not slow down with the number of columns.
Whatever it does not find plain goes to pyarrow.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cnvlib._core.tiles import Floats
from cnvlib.io._text.fields import DOUBLE, FLOAT, INTEGER, LABEL, TEXT
from cnvlib_ext import _plain
from cnvlib_ext._plain import Kind

Columns = Mapping[str, tuple[int, pa.DataType]]

_KINDS = {FLOAT: Kind.SINGLE, DOUBLE: Kind.DOUBLE, INTEGER: Kind.INTEGER}
_KINDS |= dict.fromkeys((TEXT, LABEL), Kind.TEXT)
_MAX_TEXT_COLUMNS = 8  # each reserves as much room as the chunk


class _Parsed(NamedTuple):
    """The kernel's outputs, with a row for each column of that kind."""

    singles: Floats
    doubles: NDArray[np.float64]
    integers: NDArray[np.int64]
    bounds: NDArray[np.int64]
    letters: NDArray[np.uint8]


def count_lines(chunk: bytes | memoryview) -> int:
    """Count the LFs."""
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))


def strings(letters: NDArray[np.uint8], bounds: NDArray[np.int64]) -> pa.Array:
    """Return the texts between successive `bounds` of `letters`."""
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(letters[: bounds[-1]].copy())]
    return pa.Array.from_buffers(TEXT, len(bounds) - 1, buffers)


def matrix(chunk: bytes, separator: str, width: int) -> Floats | None:
    """Return numbers alone as column x row, or None if the text is not plain."""
    parsed = _parse(chunk, separator, np.full(width, Kind.SINGLE, np.intp), np.arange(width))
    return parsed and parsed.singles


def table(chunk: bytes, separator: str, width: int, columns: Columns) -> pa.Table | None:
    """Return the chosen columns, or None if the text is not plain."""
    kinds, rows = np.zeros((2, width), np.intp)
    counts = dict.fromkeys(Kind, 0)
    for index, kind in columns.values():
        if kind not in _KINDS or kinds[index] != Kind.SKIPPED:
            return None
        kinds[index], rows[index] = _KINDS[kind], counts[_KINDS[kind]]
        counts[_KINDS[kind]] += 1
    if counts[Kind.TEXT] > _MAX_TEXT_COLUMNS or not (out := _parse(chunk, separator, kinds, rows)):
        return None
    numbers: dict[pa.DataType, Any] = {FLOAT: out.singles, DOUBLE: out.doubles}
    numbers[INTEGER] = out.integers
    arrays = {}
    for name, (index, kind) in columns.items():
        if kind in numbers:
            arrays[name] = pa.array(numbers[kind][rows[index]], from_pandas=kind == DOUBLE)
        else:
            text = strings(out.letters[rows[index]], out.bounds[rows[index]])
            arrays[name] = text.dictionary_encode().cast(LABEL) if kind == LABEL else text
    return pa.table(arrays)


def _parse(
    chunk: bytes, separator: str, kinds: NDArray[np.intp], rows: NDArray[np.intp]
) -> _Parsed | None:
    n, counts = count_lines(chunk), np.bincount(kinds, minlength=len(Kind))
    if not chunk.endswith(b"\n") or n * len(kinds) > len(chunk):
        return None
    out = _Parsed(
        np.empty((counts[Kind.SINGLE], n), np.float32),
        np.empty((counts[Kind.DOUBLE], n), np.float64),
        np.empty((counts[Kind.INTEGER], n), np.int64),
        np.empty((counts[Kind.TEXT], n + 1), np.int64),
        np.empty((counts[Kind.TEXT], len(chunk)), np.uint8),
    )
    return out if _plain.parse(chunk, ord(separator), kinds, rows, *out) else None
