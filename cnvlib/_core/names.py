"""Numbering names as they arrive, without making Python strings of them."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cnvlib_ext import _names

TEXT = pa.large_string()


class Names:
    """Distinct names, numbered from 0 in order of first appearance."""

    def __init__(self) -> None:
        self._count = 0
        self._bounds = np.zeros(1, np.int64)
        self._letters = np.empty(1, np.uint8)
        self._buckets = np.empty(0, np.int32)

    def __len__(self) -> int:
        return self._count

    @property
    def array(self) -> pa.Array:
        """The names so far, by number."""
        buffers = [None, pa.py_buffer(self._bounds), pa.py_buffer(self._letters)]
        return pa.Array.from_buffers(TEXT, self._count, buffers)

    def number(self, names: pa.Array | pa.ChunkedArray) -> NDArray[np.int32]:
        """Return the number of each of `names`, none of which is null; new ones are added."""
        numbers, done = np.empty(len(names), np.int32), 0
        for part in pa.chunked_array(names.cast(TEXT)).chunks if len(names) else []:
            stop = done + len(part)
            while done < stop:
                if 2 * self._count >= len(self._buckets):
                    self._grow(self._count + len(names) - done)
                done += self._fill(part[len(part) - (stop - done) :], numbers[done:stop])
        return numbers

    def find(self, names: pa.Array | pa.ChunkedArray) -> NDArray[np.int32]:
        """Return what `number` would, but keep no new name."""
        count, buckets = self._count, self._buckets.copy()
        numbers = self.number(names)
        self._count, self._buckets = count, buckets
        return numbers

    def _fill(self, names: pa.Array, numbers: NDArray[np.int32]) -> int:
        _, offsets, data = names.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(names) + 1, 8 * names.offset)
        letters = np.frombuffer(data or b" ", np.uint8)
        used = self._bounds[self._count]
        if (needed := used + bounds[-1] - bounds[0]) > len(self._letters):
            kept, self._letters = self._letters[:used], np.empty(2 * needed, np.uint8)
            self._letters[:used] = kept
        table = self._bounds, self._letters, self._buckets, self._count
        done = _names.number(bounds, letters, *table, numbers)
        self._count = max(self._count, int(numbers[:done].max(initial=-1)) + 1)
        return done

    def _grow(self, room: int) -> None:
        known, size = self.array, 2 << room.bit_length()
        self._count = 0
        self._bounds = np.zeros(size // 2 + 1, np.int64)
        self._letters = np.empty(len(self._letters), np.uint8)
        self._buckets = np.full(size, -1, np.int32)
        self.number(known)
