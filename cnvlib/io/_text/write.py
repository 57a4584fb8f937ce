"""Writing delimited text, whole or not at all."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xopen import xopen

from cnvlib._core.fitted import FilePath, replacing
from cnvlib._core.names import TEXT
from cnvlib.errors import InputError, some


@contextmanager
def writing(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a file, compressed as its suffix says, that becomes `path` if the block succeeds."""
    with replacing(path) as partial, xopen(partial, "wb", threads=0) as file:
        yield file


def write_line(file: BinaryIO, fields: Iterable[object]) -> None:
    """Write one tab-separated line."""
    file.write(("\t".join(map(str, fields)) + "\n").encode())


def write_rows(
    file: BinaryIO, columns: Iterable[Any], separator: str = "\t", missing: str = "NaN"
) -> None:
    """Write columns as lines; a matrix of floats stands for its columns, and is quicker than they.

    A float has the fewest digits that restore it, and infinity is spelled as GenomeStudio does.
    """
    if len(rows := joined(columns, separator, "\n", missing)):
        _, offsets, letters = rows.buffers()
        file.write(letters[: np.frombuffer(offsets, np.int64)[len(rows)]])


def joined(columns: Iterable[Any], separator: str, end: str, missing: str = "NaN") -> pa.Array:
    """Return each row's fields, and then the one letter `end`, as one text."""
    *leading, last = columns
    parts = [part for column in leading for part in _ended(column, separator, separator, missing)]
    parts += _ended(last, separator, end, missing)
    return pc.binary_join_element_wise(*parts, pa.scalar("", TEXT), null_handling="replace")


def _ended(column: Any, separator: str, end: str, missing: str) -> list[Any]:
    """Return the texts that spell each row of a column, and then `end`."""
    if isinstance(getattr(column, "dtype", None), np.dtype) and column.dtype.kind == "f":
        return [_floats(np.asarray(column), separator, end, missing)]
    array = pa.array(column, from_pandas=False)
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return [array.cast(TEXT), pa.scalar(end, TEXT)]


def _floats(values: NDArray[np.floating], separator: str, end: str, missing: str) -> pa.Array:
    """Return each row as text. orjson spells floats three times as fast as Arrow does."""
    if not len(values):
        return pa.array([], TEXT)
    flat = np.ascontiguousarray(values, np.promote_types(values.dtype, np.float32)).ravel()
    text = orjson.dumps(flat, option=orjson.OPT_SERIALIZE_NUMPY)
    if len(odd := flat[~np.isfinite(flat)]):  # JSON has null for them all
        words = np.array([missing.encode(), b"Infinity", b"-Infinity"], object)
        text = text.replace(b"null", b"%b") % tuple(words[(odd > 0) + 2 * (odd < 0)])
    letters = np.frombuffer(text, np.uint8)[1:].copy()
    letters[-1] = ord(",")
    commas, width = np.flatnonzero(letters == ord(",")), len(flat) // len(values)
    letters[commas] = ord(separator)
    letters[ends := commas[width - 1 :: width]] = ord(end)
    buffers = [None, pa.py_buffer(np.r_[0, ends + 1]), pa.py_buffer(letters)]
    return pa.Array.from_buffers(TEXT, len(values), buffers)


def require_plain(names: Iterable[object], what: str, *, spaces: bool = True) -> None:
    """Refuse names that would break a line of tab-separated or, without `spaces`, PLINK's text."""
    pattern = re.compile(r'[\t\r\n"]' if spaces else r'[\s"]')
    distinct = list(map(str, dict.fromkeys(names)))
    if pattern.search("".join(distinct)):
        raise InputError(
            f"The {what} {some(n for n in distinct if pattern.search(n))} cannot be written: "
            f"this format allows no {'tab' if spaces else 'space'}, line break or quote. Rename it."
        )
