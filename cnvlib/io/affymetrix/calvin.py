"""Affymetrix's Calvin (Command Console) container, which holds CEL, CYCHP and CNCHP files."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.fitted import FilePath
from cnvlib.errors import InputError, some
from cnvlib.io._binary import DAMAGED, Content, Cursor, content

MAGIC = b"\x3b\x01"
MAX_ANCESTRY = 50  # generations of parent headers

Value = int | float | str | bytes

_NUMBER_TYPES = ("i1", "u1", ">i2", ">u2", ">i4", ">u4", ">f4")
_STRING, _WIDE_STRING = 7, 8
# Every number in a parameter fills four bytes, whatever its type.
_PARAMETER_TYPES = {f"text/x-calvin-integer-{bits}": f"i{bits // 8}" for bits in (8, 16, 32)}
_PARAMETER_TYPES |= {f"text/x-calvin-unsigned-integer-{b}": f"u{b // 8}" for b in (8, 16, 32)}
_PARAMETER_TYPES["text/x-calvin-float"] = "f4"


@dataclass(frozen=True)
class Header:
    """What kind of file this is, its parameters, and the headers of the files it was made from."""

    kind: str
    parameters: dict[str, Value]
    parents: tuple["Header", ...]

    def find(self, name: str) -> Value | None:
        """Return a parameter of this header, or else of the first ancestor that has it."""
        if name in self.parameters:
            return self.parameters[name]
        found = (parent.find(name) for parent in self.parents)
        return next((value for value in found if value is not None), None)


@dataclass(frozen=True, eq=False)
class DataSet:
    """One data set. `rows` is a view of the file; `table[name]` decodes a column of it."""

    place: str
    parameters: dict[str, Value]
    columns: tuple[str, ...]
    rows: NDArray[np.void]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """Return numbers in native byte order, or text as an array of `str` objects."""
        if name not in self.columns:
            raise InputError(f"{self.place}: no column {name!r}; found {some(self.columns, 20)}.")
        column = self.rows[f"f{self.columns.index(name)}"]
        if column.dtype.names is None:
            return column.astype(column.dtype.newbyteorder("="))
        length, text = column["length"], column["text"]
        if (bad := (length < 0) | (length > text.shape[1])).any():
            raise InputError(
                f"{self.place}, row {bad.argmax() + 1}: {name!r} is {length[bad][0]:,} characters "
                f"long in a column of {text.shape[1]}. {DAMAGED}"
            )
        width = length.max(initial=0)
        points = np.zeros((len(text), width + 1), np.uint32)
        np.copyto(points[:, :width], text[:, :width], where=np.arange(width) < length[:, None])
        points *= np.logical_and.accumulate(points, axis=1)  # a NUL ends the text
        return points.view(f"U{points.shape[1]}")[:, 0].astype(object)


@dataclass(frozen=True, eq=False)
class CalvinFile:
    """A file's header, and its tables by group and name."""

    path: FilePath
    header: Header
    groups: dict[str, dict[str, DataSet]]

    def table(self, group: str, name: str) -> DataSet:
        """Return a table, or refuse a file that lacks it."""
        if name not in self.groups.get(group, {}):
            found = (f"{g}/{table}" for g, tables in self.groups.items() for table in tables)
            raise InputError(f"{self.path}: no data set {group}/{name}; found {some(found, 20)}.")
        return self.groups[group][name]


def read_calvin(path: FilePath) -> CalvinFile:
    """Open a Calvin file, compressed or not. Its structure is checked; no column is read yet."""
    return parse(content(path), path)


def parse(data: Content, path: FilePath) -> CalvinFile:
    """Return the Calvin file in `data`, which came from `path`."""
    if data[:2] != MAGIC:
        raise InputError(f"{path}: not a Calvin (Command Console) file; it starts {data[:8]!r}.")
    cursor = Cursor(data, path, ">")
    cursor.skip(len(MAGIC), "the magic number")
    n_groups = cursor.count("groups")
    (next_group,) = cursor.numbers("I", "the first group's offset")
    header = _header(cursor, MAX_ANCESTRY)
    groups: dict[str, dict[str, DataSet]] = {}
    for _ in range(n_groups):
        cursor.advance_to(next_group, "a group")
        next_group, next_table = cursor.numbers("II", "a group's offsets")
        n_tables = cursor.count("data sets")
        tables = groups.setdefault(_wide(cursor, "a group's name"), {})
        for _ in range(n_tables):
            cursor.advance_to(next_table, "a data set")
            first_row, next_table = cursor.numbers("II", "a data set's offsets")
            name = _wide(cursor, "a data set's name")
            tables[name] = _table(cursor, name, first_row)
    return CalvinFile(path, header, groups)


def _decode_wide(raw: bytes) -> str:
    return raw.decode("utf-16-be", "replace").partition("\0")[0]


def _wide(cursor: Cursor, what: str) -> str:
    return _decode_wide(cursor.string(what, unit=2))


def _header(cursor: Cursor, generations: int) -> Header:
    if not generations:
        cursor.refuse(f"parent headers are nested over {MAX_ANCESTRY} deep")
    kind = cursor.string("the file's type").decode("latin-1").partition("\0")[0]
    cursor.string("the file's identifier")
    _wide(cursor, "the date")
    _wide(cursor, "the locale")
    parameters = _parameters(cursor)
    parents = [_header(cursor, generations - 1) for _ in range(cursor.count("parent headers"))]
    return Header(kind, parameters, tuple(parents))


def _parameters(cursor: Cursor) -> dict[str, Value]:
    found = {}
    for _ in range(cursor.count("parameters")):
        name = _wide(cursor, "a parameter's name")
        raw = cursor.string("a parameter's value")
        found[name] = _value(raw, _wide(cursor, "a parameter's type"))
    return found


def _value(raw: bytes, kind: str) -> Value:
    if kind == "text/plain":
        return _decode_wide(raw)
    if kind == "text/ascii":
        return raw.decode("latin-1").partition("\0")[0]
    if kind in _PARAMETER_TYPES and len(raw) >= 4:
        return np.frombuffer(raw[:4], ">" + _PARAMETER_TYPES[kind])[-1].item()
    return raw


def _column_type(cursor: Cursor, name: str) -> np.dtype[Any]:
    kind, size = cursor.numbers("Bi", f"the type of column {name!r}")
    if kind < _STRING and np.dtype(_NUMBER_TYPES[kind]).itemsize == size:
        return np.dtype(_NUMBER_TYPES[kind])
    if kind not in (_STRING, _WIDE_STRING) or not 4 <= size <= 1 << 14:
        cursor.refuse(f"column {name!r} has the type {kind} and a size of {size:,} bytes")
    unit = np.dtype("u1" if kind == _STRING else ">u2")
    text = (unit, ((size - 4) // unit.itemsize,))
    return np.dtype({"names": ["length", "text"], "formats": [">i4", text], "itemsize": size})


def _table(cursor: Cursor, name: str, first_row: int) -> DataSet:
    parameters = _parameters(cursor)
    columns, types = [], []
    for index in range(cursor.count("columns")):
        columns.append(_wide(cursor, "a column's name"))
        types.append((f"f{index}", _column_type(cursor, columns[-1])))
    (n_rows,) = cursor.numbers("I", "the number of rows")
    cursor.advance_to(first_row, f"the first row of {name!r}")
    rows = cursor.array(types, n_rows, f"the rows of {name!r}") if types else np.empty(0, [])
    return DataSet(f"{cursor.path}, data set {name!r}", parameters, tuple(columns), rows)
