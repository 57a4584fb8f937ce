"""Reading binary files with every length checked against the bytes that are there."""

import mmap
import struct
import zipfile
from io import BytesIO
from pathlib import Path
from typing import IO, Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cnvlib._core.fitted import FilePath
from cnvlib.errors import InputError
from cnvlib.io._text import opening

Content = bytes | mmap.mmap

MAX_UNPACKED_BYTES = 1 << 30
MAX_ITEMS = 100_000  # parameters, groups, columns and the like, in one file
DAMAGED = "The file is truncated or corrupt: copy it again."


def content(path: FilePath) -> Content:
    """Return a file's bytes: unpacked if it is compressed, whatever its name, and else mapped."""
    path = Path(path).expanduser()
    zipped = opening.head(path, len(opening.ZIP)) == opening.ZIP
    with opening.opened(path) as file:
        if zipped:
            return _unzipped(file, path)
        if opening.is_plain(file):
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return _within_limit(file, path)


def _unzipped(file: IO[bytes], path: FilePath) -> bytes:
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if len(members) != 1:
            raise InputError(f"{path}: a zip archive of {len(members)} files. Unpack it first.")
        with archive.open(members[0]) as stream:
            return _within_limit(stream, path)


def _within_limit(stream: IO[bytes], path: FilePath) -> bytes:
    unpacked = BytesIO()
    while chunk := stream.read(1 << 22):
        if unpacked.tell() + len(chunk) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{path}: unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Unpack it first."
            )
        unpacked.write(chunk)
    return unpacked.getvalue()


class Cursor:
    """A position in a file's content. `order` is "<" for little-endian and ">" for big-endian."""

    def __init__(self, content: Content, path: FilePath, order: str) -> None:
        self.content, self.path, self.order = content, path, order
        self.position = 0
        self._items = 0

    def refuse(self, problem: str) -> NoReturn:
        """Raise an error that names the file and the place."""
        raise InputError(f"{self.path}, byte {self.position:,}: {problem}. {DAMAGED}")

    def skip(self, size: int, what: str) -> int:
        """Move past `size` bytes, and return where they start."""
        start, left = self.position, len(self.content) - self.position
        if not 0 <= size <= left:
            self.refuse(f"expected {size:,} bytes of {what}, but {left:,} are left")
        self.position += size
        return start

    def advance_to(self, position: int, what: str) -> None:
        """Follow an offset. It must lead forward, so that no chain of offsets can loop."""
        if not self.position <= position <= len(self.content):
            self.refuse(f"{what} is said to start at byte {position:,} of {len(self.content):,}")
        self.position = position

    def numbers(self, codes: str, what: str) -> tuple[Any, ...]:
        """Read the numbers that `codes` describes, as `struct` spells them."""
        layout = self.order + codes
        return struct.unpack_from(layout, self.content, self.skip(struct.calcsize(layout), what))

    def count(self, what: str) -> int:
        """Read how many items follow that are parsed one by one."""
        (count,) = self.numbers("I", f"the number of {what}")
        self._items += count
        if self._items > MAX_ITEMS:
            self.refuse(f"found {count:,} {what}, past the limit of {MAX_ITEMS:,} items in a file")
        return int(count)

    def string(self, what: str, unit: int = 1) -> bytes:
        """Read a length, and then that many characters of `unit` bytes."""
        (length,) = self.numbers("i", f"the length of {what}")
        return self.content[self.skip(unit * length, what) : self.position]

    def array(self, dtype: DTypeLike, count: int, what: str) -> NDArray[Any]:
        """Return a read-only view of the next `count` items."""
        start = self.skip(count * np.dtype(dtype).itemsize, what)
        return np.frombuffer(self.content, dtype, count, start)
