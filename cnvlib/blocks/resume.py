"""Checkpoints: what a rerun resumes from, and how a cluster's workers return their results.

A pass is known by a digest of all that its results depend on. Objects are walked as pickle walks
them, so nothing that a worker would be sent is overlooked.
"""

import dataclasses
import hashlib
import io
import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr
from scipy.sparse import csc_array, csr_array

import cnvlib
import cnvlib_ext
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import backing
from cnvlib._store import Folder
from cnvlib._store.arrays import ForeignArray, StoredArray
from cnvlib._store.sparse import InMemory, Sink, Spilled

_DIGEST_BYTES = hashlib.sha256().digest_size
_PIECE_ITEMS = 1 << 20


class LostError(Exception):
    """A checkpoint, or a file that it refers to, is missing or damaged."""


@dataclass(frozen=True)
class Checkpoints:
    """The results of one pass, by the number of their tile. `key` says what the pass is."""

    workdir: Folder
    key: str

    def name(self, item: int | str) -> str:
        """Return the name of one of this pass's files in the workdir."""
        return f"passes/{self.key}/{item}"

    def finished(self) -> set[int]:
        """Return the tiles that have a checkpoint."""
        return {int(name) for name in self._folder.names() if name.isdecimal()}

    def discard(self) -> None:
        """Delete the pass's files."""
        self._folder.delete()

    @property
    def _folder(self) -> Folder:
        return self.workdir / "passes" / self.key

    def save(self, number: int, result: Any) -> None:
        """Keep a tile's result."""
        buffer = io.BytesIO()
        _Pickler(buffer, self.workdir).dump(result)
        content = buffer.getvalue()
        self.workdir.write(self.name(number), hashlib.sha256(content).digest() + content)

    def load(self, number: int, *, verify_spills: bool = True) -> Any:
        """Return a tile's result, or raise `LostError`."""
        try:
            file = self.workdir.read(self.name(number))
        except FileNotFoundError:
            file = b""
        content = file[_DIGEST_BYTES:]
        if hashlib.sha256(content).digest() != file[:_DIGEST_BYTES]:
            raise LostError(f"{self.workdir}/{self.name(number)} is missing or damaged")
        return _Unpickler(io.BytesIO(content), self.workdir, verify_spills).load()


class _Pickler(pickle.Pickler):
    """Leaves folders out of spilled blocks: the workdir may move, and any may hold credentials."""

    def __init__(self, file: io.BytesIO, workdir: Folder) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._workdir = workdir

    def persistent_id(self, item: Any) -> Any:
        if not isinstance(item, Spilled):
            return None
        if item.folder.root != self._workdir.root:
            return InMemory(item.columns(0, item.shape[1]))
        return item.digest, item.shape, item.dtype, item.subfolder


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, workdir: Folder, verify_spills: bool) -> None:
        super().__init__(file)
        self._workdir, self._verify_spills = workdir, verify_spills

    def persistent_load(self, fields: Any) -> InMemory | Spilled:
        if isinstance(fields, InMemory):
            return fields
        block = Spilled(self._workdir, *fields)
        if self._verify_spills and not block.is_intact():
            raise LostError(f"{block.folder}/{block.name} is missing or damaged")
        return block


def fingerprint(value: Any) -> str:
    """Return a digest of `value`, the files that it names, and the code that will work on it."""
    return _Digests().of((_code(), cnvlib.__version__, cnvlib_ext.BACKEND, value))


def stored_arrays(value: Any) -> list[StoredArray | ForeignArray]:
    """Return the stored arrays that `value` reads from, however indirectly."""
    found = []

    def note(item: Any) -> bool | None:
        if is_stored := isinstance(item, StoredArray | ForeignArray):
            found.append(item)
        return True if is_stored or _is_local(item) or isinstance(item, np.ndarray) else None

    _walk(value, note, len)
    return found


def _is_local(item: Any) -> bool:
    """Return whether `item` is a lambda or a nested function, which pickle refuses."""
    return isinstance(item, FunctionType) and "<" in item.__qualname__


def _walk(
    value: Any, stand_in: Callable[[Any], Any], write: Callable[[bytes], Any], memo: bool = True
) -> None:
    pickler = type("Walker", (pickle.Pickler,), {"persistent_id": staticmethod(stand_in)})(
        SimpleNamespace(write=write), protocol=4
    )
    pickler.fast = not memo
    pickler.dump(value)


@cache
def _code() -> str:
    """Return a digest of cnvlib's files: between releases, they change while the version stays."""
    digest = hashlib.sha256(f"{np.__version__} {scipy.__version__} {pd.__version__}".encode())
    for package in cnvlib, cnvlib_ext:
        for path in sorted(Path(package.__path__[0]).rglob("*")):
            if path.suffix in (".py", ".so", ".pyd"):
                digest.update(path.read_bytes())
    return digest.hexdigest()


class _Digests:
    """Equal values get equal digests, whatever they share, cache, or have been through."""

    def __init__(self) -> None:
        # Each entry keeps its object, so that the id is not used again.
        self._known: dict[int, tuple[Any, str]] = {}

    def of(self, value: Any) -> str:
        digest = hashlib.sha256()
        _walk(value, self._stand_in, digest.update, memo=False)
        return digest.hexdigest()

    def _stand_in(self, item: Any) -> bytes | None:
        if id(item) not in self._known:
            if (essence := _essence(item)) is None:
                return None
            self._known[id(item)] = item, self.of(essence)
        return self._known[id(item)][1].encode()


def _essence(item: Any) -> Any:
    """Return what identifies `item`, or None if that is what pickle would write."""
    if isinstance(item, str):
        return _on_disk(item) if os.path.isabs(item) and os.path.isfile(item) else None  # noqa: PTH113, PTH117
    if isinstance(item, os.PathLike):
        return _on_disk(os.fspath(item))
    if type(item) in (np.ndarray, np.memmap):
        return item.dtype.str, str(item.dtype), item.shape, _content(item)
    if isinstance(item, csc_array | csr_array):
        return type(item), item.shape, item.indptr, item.indices, item.data
    if isinstance(item, pd.DataFrame):
        return type(item), item.index, item.columns, [column.array for _, column in item.items()]
    if isinstance(item, xr.Variable):
        return item.dims, item.attrs, backing(item)
    if isinstance(item, ArrayData):
        return dict(item.ds.variables), item.ds.attrs, item.model
    if isinstance(item, set | frozenset):
        return type(item), sorted(item, key=repr)
    if isinstance(item, FunctionType) and not _is_local(item):
        return item.__module__, item.__qualname__, item.__code__
    if isinstance(item, CodeType):
        return item.co_code, item.co_consts, item.co_names
    if isinstance(item, StoredArray):
        return item.identity, item.shape, item.folder.state().encode()
    if isinstance(item, ForeignArray):
        return item.folder.state().encode()
    if isinstance(item, Spilled):
        return item.digest, item.shape, item.dtype
    if isinstance(item, Sink):
        return (Sink,)
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        names = [field.name for field in dataclasses.fields(item) if field.compare]
        return type(item), [getattr(item, name, None) for name in names]
    return None


def _on_disk(name: str) -> bytes:
    path = Path(name)
    if path.is_dir():
        return repr((name, Folder.at(path).state())).encode()
    found = path.stat() if path.exists() else None
    state = found and (found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino)
    return repr((name, state)).encode()


def _content(array: np.ndarray[Any, Any]) -> Any:
    if array.dtype.hasobject:
        return array.tolist()
    digest = hashlib.sha256()
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for piece in np.nditer(array, flags, order="C", buffersize=_PIECE_ITEMS):
        digest.update(np.ascontiguousarray(piece).view(np.uint8).data)
    return digest.digest()
