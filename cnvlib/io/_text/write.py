"""Writing delimited text, whole or not at all."""

import hashlib
import io
import re
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xopen import xopen

from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath, replacing
from cnvlib._core.names import TEXT
from cnvlib.errors import InputError, some

Written: TypeAlias = ArrayData | pd.DataFrame | None

# From the SAM specification: a gzip header with the extra field "BC", whose value follows.
_BGZF_HEADER = bytes.fromhex("1f8b08040000000000ff060042430200")
_BGZF_BLOCK_BYTES = 0xFF00


@contextmanager
def writing(path: FilePath, *sources: Written, indexable: bool = False) -> Iterator[BinaryIO]:
    """Yield a file, compressed as its suffix says, that becomes `path` if the block succeeds.

    A file that the `sources` come from is refused. An `indexable` ``.gz`` is BGZF, as tabix needs.
    """
    refuse_inputs([path], *sources)
    with replacing(path) as partial:
        if indexable and partial.suffix in (".gz", ".bgz"):
            with partial.open("wb") as raw:
                with io.BufferedWriter(_BgzfBlocks(raw), _BGZF_BLOCK_BYTES) as file:
                    yield file
                _BgzfBlocks(raw).write(b"")  # the mark of a whole file
        else:
            with xopen(partial, "wb", threads=0) as file:
                yield file


class _BgzfBlocks(io.RawIOBase):
    """A file that writes what it is given as one block of BGZF at a time."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        text = bytes(content[:_BGZF_BLOCK_BYTES])
        body = zlib.compress(text, wbits=-zlib.MAX_WBITS)
        body += struct.pack("<II", zlib.crc32(text), len(text))
        size_less_one = len(_BGZF_HEADER) + struct.calcsize("<H") + len(body) - 1
        self._file.write(_BGZF_HEADER + struct.pack("<H", size_less_one) + body)
        return len(text)


def input_digests(source: Written) -> str:
    """Return a digest of each input's path. Tables carry these, since paths may name people."""
    if isinstance(source, ArrayData):
        return " ".join(map(_digest, source.attributes.get("inputs", ())))
    return "" if source is None else source.attrs.get("inputs", "")


def _digest(path: object) -> str:
    return hashlib.blake2s(ascii(str(path)).encode(), digest_size=8).hexdigest()


def refuse_inputs(paths: Iterable[FilePath], *sources: Written) -> None:
    """Refuse to write to a file that the data, or a table's study, was read from."""
    present = [path for path in (Path(path).expanduser() for path in paths) if path.exists()]
    inputs = set(" ".join(map(input_digests, sources)).split()) if present else set()
    for path in present:
        if _digest(path.resolve()) in inputs:
            raise InputError(
                f"Cannot write {path}: the data was read from it. Choose another name."
            )


@contextmanager
def writing_set(
    prefix: FilePath, suffixes: Sequence[str], *sources: Written, overwrite: bool
) -> Iterator[list[BinaryIO]]:
    """Yield the files of a set, none of which appears unless all are written.

    The user did not name them, so without `overwrite` one is replaced only if it is as we left it.
    Formats such as ``.fam`` have no room to say so: a hidden file beside them holds checksums.
    """
    paths = [Path(f"{prefix}{suffix}").expanduser() for suffix in suffixes]
    record = paths[0].with_name(f".{paths[0].name.removesuffix(suffixes[0])}.cnvlib")
    refuse_inputs(paths, *sources)
    lines = record.read_text(errors="replace").splitlines() if record.is_file() else []
    present = [] if overwrite else [path for path in paths if path.is_file()]
    if foreign := [path.name for path in present if _checksum_line(path) not in lines]:
        raise InputError(
            f"{paths[0].parent} has {some(foreign)}, which cnvlib did not write or which has been "
            "changed since. Choose another prefix, or pass overwrite=True to replace."
        )
    with ExitStack() as stack:
        yield [stack.enter_context(writing(path)) for path in paths]
    kept = [line for line in lines if line.partition("  ")[2] not in {p.name for p in paths}]
    with writing(record) as file:
        file.write("\n".join([*kept, *map(_checksum_line, paths), ""]).encode())


def _checksum_line(path: Path) -> str:
    """Return the line that sha256sum prints for a file."""
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}"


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
    """Return each row as text."""
    if not len(values):
        return pa.array([], TEXT)
    flat = np.ascontiguousarray(values, np.promote_types(values.dtype, np.float32)).ravel()
    text = _as_json(flat)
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


def _as_json(values: NDArray[np.floating]) -> bytes:
    """orjson spells floats three times as fast as Arrow does, but not every Python has it."""
    if find_spec("orjson"):
        import orjson

        return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    words = pa.array(values, mask=~np.isfinite(values)).cast(pa.string()).fill_null("null")
    return f"[{pc.binary_join(pa.ListArray.from_arrays([0, len(words)], words), ',')[0]}]".encode()


def require_plain(names: Iterable[object], what: str, *, spaces: bool = True) -> None:
    """Refuse names that would break a line of tab-separated or, without `spaces`, PLINK's text."""
    pattern = re.compile(r'[\t\r\n"]' if spaces else r'[\s"]')
    distinct = list(map(str, dict.fromkeys(names)))
    if pattern.search("".join(distinct)):
        raise InputError(
            f"The {what} {some(n for n in distinct if pattern.search(n))} cannot be written: "
            f"this format allows no {'tab' if spaces else 'space'}, line break or quote. Rename it."
        )
