"""Filling a stored array by slices, in any order."""

import os
import shutil
import threading
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cnvlib._core.fitted import replacing
from cnvlib._core.tiles import Tile, in_blocks, length
from cnvlib._store.shards import StoredArray
from cnvlib.errors import InputError

_starting_draft = threading.Lock()


@dataclass(frozen=True, eq=False)
class Writer:
    """Takes ``writer[rows, columns] = block`` for slices. Cells never written are missing.

    Threads may write different cells at once. Blocks of whole rows that start and end at multiples
    of ``chunks[0]`` go straight to their shards, and other processes may write those too. Any other
    block goes to uncompressed drafts in `scratch`, so that no shard is encoded over and over.
    """

    array: StoredArray
    scratch: Path

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    @property
    def chunks(self) -> tuple[int, int]:
        return self.array.chunks

    def __setitem__(self, key: tuple[slice, slice], block: ArrayLike) -> None:
        tile = Tile(*map(_bounded, key, self.shape))
        values = np.broadcast_to(block, (*tile.shape, *self.shape[2:]))
        if not values.size:
            return
        for (row, rows, down), (column, columns, across) in product(
            in_blocks(tile.samples, self.chunks[0]), in_blocks(tile.markers, self.array.shard_width)
        ):
            is_whole = (length(rows), length(columns)) == self.array.extent(row, column).shape
            if is_whole and not self._draft_path(row, column).exists():
                self.array.write_shard(row, column, values[down, across])
            else:
                self._draft(row, column)[rows, columns] = values[down, across]

    def adopt(self, source: StoredArray, n_rows: int) -> None:
        """Take the first `n_rows` rows of shards from a local array with the same layout."""
        for row, column in product(range(n_rows), range(source.grid[1])):
            key = source.key(row, column)
            original, link = Path(source.folder.root, key), Path(self.array.folder.root, key)
            if not original.is_file():
                raise InputError(f"{original} is missing. Was the store copied whole?")
            link.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(original, link)
            except OSError:  # another disk, or a file system without hard links
                shutil.copyfile(original, link)
        source.refuse_if_replaced()

    def finish(self) -> None:
        """Encode the drafts, and write the shards that nothing touched."""
        for row, column in product(*map(range, self.array.grid)):
            if (path := self._draft_path(row, column)).exists():
                self.array.write_shard(row, column, self._draft(row, column))
                path.unlink()
        for row, column in self.unwritten():
            self.array.write_shard(row, column, self._current(row, column))

    def unwritten(self) -> list[tuple[int, ...]]:
        """Return the shards that have no file yet."""
        shards = product(*map(range, self.array.grid))
        return [shard for shard in shards if not self.array.folder.has(self.array.key(*shard))]

    def _shard_shape(self, row: int, column: int) -> tuple[int, ...]:
        return (*self.array.extent(row, column).shape, *self.shape[2:])

    def _current(self, row: int, column: int) -> NDArray[Any]:
        if self.array.folder.has(self.array.key(row, column)):
            return self.array.read(self.array.extent(row, column))
        return np.full(self._shard_shape(row, column), self.array.fill_value)

    def _draft_path(self, row: int, column: int) -> Path:
        return self.scratch / f"{row}-{column}"

    def _draft(self, row: int, column: int) -> NDArray[Any]:
        path = self._draft_path(row, column)
        with _starting_draft:
            if not path.exists():
                # Written in full: filling a sparse mapped file on a full disk kills the process.
                with replacing(path) as partial:
                    partial.write_bytes(self._current(row, column).tobytes())
        return np.memmap(path, self.dtype, "r+", shape=self._shard_shape(row, column))


def _bounded(side: slice, size: int) -> slice:
    if not isinstance(side, slice) or side.step not in (None, 1):
        raise IndexError(f"A store is written by slices without a step, not by {side!r}.")
    start, stop, _ = side.indices(size)
    return slice(start, max(start, stop))
