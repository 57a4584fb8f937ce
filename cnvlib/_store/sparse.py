"""Sparse results that are too large for a task to return, in memory or in files."""

import hashlib
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csc_array

from cnvlib._core.tiles import Tile
from cnvlib._store.folder import Folder
from cnvlib.errors import InputError

_POINTER = np.dtype("<u4")


class Block(Protocol):
    """A task's sparse matrix, wherever it is kept."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def columns(self, start: int, stop: int) -> csc_array:
        """Return a range of the matrix's columns."""


@dataclass(frozen=True, eq=False)
class InMemory:
    """A matrix that is held."""

    matrix: csc_array

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def columns(self, start: int, stop: int) -> csc_array:
        return self.matrix[:, start:stop]


@dataclass(frozen=True, eq=False)
class Spilled:
    """A matrix in a file: its column pointers, then a row and a value for each entry.

    The file is named by its digest, so that no other pass or job can write other content there.
    """

    folder: Folder
    digest: str
    shape: tuple[int, int]
    dtype: str
    subfolder: str = "spilled"

    @staticmethod
    def write(folder: Folder, matrix: csc_array, subfolder: str = "spilled") -> "Spilled":
        """Put `matrix` in `folder`."""
        entries = np.empty(matrix.nnz, _entry(matrix.dtype.str))
        entries["row"], entries["value"] = matrix.indices, matrix.data
        content = matrix.indptr.astype(_POINTER).tobytes() + entries.tobytes()
        block = Spilled(
            folder, hashlib.sha256(content).hexdigest(), matrix.shape, matrix.dtype.str, subfolder
        )
        folder.write(block.name, content)
        return block

    @property
    def name(self) -> str:
        return f"{self.subfolder}/{self.digest[:2]}/{self.digest}"

    def is_intact(self) -> bool:
        """Return whether the file is there, as it was written."""
        return (
            self.folder.has(self.name)
            and hashlib.sha256(self.folder.read(self.name)).hexdigest() == self.digest
        )

    def columns(self, start: int, stop: int) -> csc_array:
        start, stop, _ = slice(start, max(start, stop)).indices(self.shape[1])
        pointers = self._read(_POINTER, 0, start, stop + 1)
        first, last = int(pointers[0]), int(pointers[-1])
        entries = self._read(_entry(self.dtype), self.shape[1] + 1, first, last)
        arrays = entries["value"].copy(), entries["row"].copy(), (pointers - first).astype(np.int32)
        return csc_array(arrays, shape=(self.shape[0], stop - start))

    def _read(self, dtype: np.dtype[Any], pointers_before: int, first: int, last: int) -> Any:
        start = pointers_before * _POINTER.itemsize + first * dtype.itemsize
        size = (last - first) * dtype.itemsize
        try:
            content = self.folder.read(self.name, start, start + size) if size else b""
        except FileNotFoundError:
            content = b""
        if len(content) != size:
            raise InputError(
                f"{self.folder}/{self.name} is missing or cut short, and these results are kept "
                "there. Run the analysis again; save a study before deleting its workdir."
            )
        return np.frombuffer(content, dtype)


def _entry(dtype: str) -> np.dtype[Any]:
    return np.dtype([("row", "<i4"), ("value", dtype)])


@dataclass(eq=False)
class Sink:
    """Keeps one sparse matrix for each tile. It is picklable, and is passed to the task.

    Matrices are held until they fill `room` bytes; the rest go to `folder`.
    """

    folder: Folder
    room: int

    def write(self, tile: Tile, matrix: csc_array) -> Block:
        """Keep `matrix`, and return a handle for the task to return."""
        self.room -= matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes
        return InMemory(matrix) if self.room >= 0 else Spilled.write(self.folder, matrix)
