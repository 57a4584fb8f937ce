"""What Illumina's binary files have in common: strings, counted lists and tables of contents."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from cnvlib._core.fitted import FilePath
from cnvlib.errors import InputError
from cnvlib.io._binary import Cursor, content
from cnvlib.io._text import plain
from cnvlib_ext import _records

STRING = "string"  # a length in base 128, and then the text
MAX_LOCI = 20_000_000  # four times the densest chip


class FieldCursor(Cursor):
    """A cursor in a little-endian file of Illumina's."""

    @classmethod
    def after(cls, magic: bytes, path: FilePath, kind: str) -> Self:
        """Open a file that must start with `magic`, and move past that."""
        cursor = cls(content(path), path, "<")
        if (start := cursor.content[: len(magic)]) != magic:
            raise InputError(f"{path}: expected {kind}, which starts {magic!r}; found {start!r}.")
        cursor.position = len(magic)
        return cursor

    def version(self, code: str, known: tuple[int, ...], what: str, flags: int = 0) -> int:
        """Read a version number, less any `flags`, and refuse one that is not `known`."""
        version = self.numbers(code, f"the version of {what}")[0] & ~flags
        if version not in known:
            raise InputError(
                f"{self.path}: version {version} of {what} cannot be read, only "
                f"{', '.join(map(str, known))}. Is the file corrupt?"
            )
        return int(version)

    def loci(self) -> int:
        """Read a number of loci."""
        (count,) = self.numbers("i", "the number of loci")
        if not 0 < count <= MAX_LOCI:
            self.refuse(f"expected 1 to {MAX_LOCI:,} loci, found {count:,}")
        return int(count)

    def counted(self, dtype: DTypeLike, what: str) -> NDArray[Any]:
        """Read a count, and return a view of that many items."""
        return self.array(dtype, self.numbers("i", f"the length of {what}")[0], what)

    def text(self, what: str) -> str:
        """Read one string."""
        length = 0
        for shift in range(0, 28, 7):
            (digit,) = self.numbers("B", f"the length of {what}")
            length |= (digit & 127) << shift
            if digit < 128:
                break
        return self.content[self.skip(length, what) : self.position].decode(errors="replace")

    def contents(self, offset_type: str) -> dict[int, int]:
        """Read a table of contents: the offset of each field, by its code."""
        entry = [("code", "<u2"), ("offset", offset_type)]
        return dict(self.array(entry, self.count("fields"), "the table of contents").tolist())

    def at(self, contents: Mapping[int, int], code: int) -> Self:
        """Move to a field that must exist."""
        if code not in contents:
            self.refuse(f"there is no field {code}")
        self.position = 0
        self.advance_to(contents[code], f"field {code}")
        return self

    def records(
        self, count: int, layout: Mapping[str, str], wanted: list[str], what: str
    ) -> dict[str, Any]:
        """Read `count` records, whose `layout` gives each field's dtype or `STRING`.

        The `wanted` fields come back as columns: strings in Arrow, and numbers in NumPy.
        """
        sizes = [0 if kind == STRING else np.dtype(kind).itemsize for kind in layout.values()]
        if count * sum(max(size, 1) for size in sizes) > len(self.content) - self.position:
            self.refuse(f"{count:,} {what} do not fit in what is left")
        rows = [wanted.index(name) if name in wanted else -1 for name in layout]
        starts, lengths = (np.empty((len(wanted), count), kind) for kind in (np.int64, np.int32))
        raw, plan = np.frombuffer(self.content, np.uint8), np.array([sizes, rows], np.int32)
        done, self.position = _records.locate(raw, self.position, plan[0], plan[1], starts, lengths)
        if done < count:
            self.refuse(f"found {done:,} of {count:,} {what}")
        columns = self._columns(raw, starts, lengths, [layout[name] for name in wanted], what)
        return dict(zip(wanted, columns, strict=True))

    def strings(self, count: int, what: str) -> pa.Array:
        """Read `count` strings."""
        return self.records(count, {what: STRING}, [what], what)[what]

    def _columns(
        self, raw: NDArray[Any], starts: Any, lengths: Any, kinds: list[str], what: str
    ) -> Iterator[Any]:
        for start, length, kind in zip(starts, lengths, kinds, strict=True):
            bounds = np.r_[0, length.cumsum(dtype=np.int64)]
            joined = np.empty(bounds[-1], np.uint8)
            _records.gather(raw, start, bounds, joined)
            if kind != STRING:
                yield joined.view(kind)
                continue
            column = plain.strings(joined, bounds)
            try:
                column.validate(full=True)
            except pa.ArrowInvalid:
                self.refuse(f"the {what} before this place hold bytes that are not text")
            yield column
