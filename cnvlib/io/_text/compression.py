"""Opening a file whatever its compression, which its content decides."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from cnvlib.errors import InputError

HEAD_BYTES = 1 << 15
ZIP = b"PK\x03\x04"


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
