"""From a file, compressed or not and in any usual encoding, to UTF-8 in whole lines."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes
from xopen import xopen

from cnvlib.errors import InputError

HEAD_BYTES = 1 << 15
ZIP = b"PK\x03\x04"
CHUNK_BYTES = 1 << 24
MAX_LINE_BYTES = 1 << 26
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that fits is taken


class UnrecognisedError(InputError):
    """The file is of another kind than the one asked for."""


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """Yield the file's bytes, decompressed."""
    try:
        # Opened again without its name, which xopen would believe over the content.
        with (
            path.open("rb", buffering=0) as named,
            open(named.fileno(), "rb", closefd=False) as raw,
            xopen(raw, "rb", threads=0) as file,
        ):
            yield file
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: cannot be opened: {error.strerror}.") from error
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each decompressor has error classes of its own
        raise InputError(f"{path}: truncated or corrupt ({error}). Copy it again.") from error


def is_plain(file: BinaryIO) -> bool:
    """Tell whether what `opened` gave is the file itself."""
    return isinstance(getattr(file, "raw", None), FileIO)


def head(path: Path, size: int = HEAD_BYTES) -> bytes:
    """Return the first bytes, decompressed; refuse an empty file."""
    with opened(path) as file:
        start = file.read(size)
    if not start:
        raise InputError(f"{path}: the file is empty.")
    return start


def is_empty(path: Path) -> bool:
    """Tell whether a file holds nothing, once decompressed."""
    with opened(path) as file:
        return not file.read(1)


def encoding_of(path: Path, size: int = HEAD_BYTES) -> str:
    """Return the encoding of a text file, by its first `size` bytes."""
    start = head(path, size)
    if start.startswith(ZIP):
        raise UnrecognisedError(
            f"{path}: a zip archive or workbook. Unpack it, or save it as text."
        )
    # A cut within a character would rule out UTF-8; UTF-16 has zeros, and is cut evenly.
    whole = start if b"\0" in start or len(start) < size else start.rpartition(b"\n")[0] or start
    matches = from_bytes(whole, steps=1, chunk_size=64, cp_isolation=_ENCODINGS, threshold=9)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match).partition("\n")[0]:
        raise UnrecognisedError(f"{path}: not text in UTF-8, UTF-16 or Latin-1. Save it as UTF-8.")
    return match.encoding


def chunks(path: Path, encoding: str, skip: int = 0, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    """Yield the text as UTF-8, less its first `skip` bytes, in pieces that end with a line."""
    rest = b""
    for piece in _utf8(path, encoding, skip, size):
        # A final CR may be half of a CRLF.
        end = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
        if end:
            yield piece if end == len(piece) and not rest else rest + memoryview(piece)[:end]
        rest = piece[end:] if end else rest + piece
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(f"{path}: has a line of over {MAX_LINE_BYTES >> 20} MB. Is it text?")
    if rest:
        yield rest


def lines(path: Path, encoding: str) -> Iterator[bytes]:
    """Yield each line as UTF-8, with its ending."""
    for chunk in chunks(path, encoding, size=1 << 14):
        yield from chunk.splitlines(keepends=True)


def line_at(path: Path, encoding: str, offset: int) -> int:
    """Return the number of the line that starts `offset` bytes into the UTF-8 text."""
    number = 1
    for chunk in chunks(path, encoding):
        before = chunk[:offset]
        number += before.count(b"\n") + before.count(b"\r") - before.count(b"\r\n")
        if (offset := offset - len(chunk)) <= 0:
            break
    return number


def _utf8(path: Path, encoding: str, skip: int, size: int) -> Iterator[bytes]:
    with opened(path) as file:
        if encoding == "utf_8":
            file.read(skip)
            while piece := file.read(size):
                yield piece
                size = min(2 * size, CHUNK_BYTES)
            return
        decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
        while piece := file.read(size):
            text = decoder.decode(piece).encode()
            yield text[skip:]
            skip, size = max(skip - len(text), 0), min(2 * size, CHUNK_BYTES)
