"""Values that have been read but have no place yet, because the markers are not all known.

Files are parsed once. Their values wait here, in memory up to a limit and on disk beyond it, and
are then fetched for one block of samples at a time.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.tiles import Floats
from cnvlib.errors import InputError

MEMORY_BYTES = 1 << 28
_MIN_RUN = 1000

Numbers = NDArray[np.int32]


class _OnDisk(NamedTuple):
    file: BinaryIO
    offset: int
    dtype: np.dtype[Any]

    def __getitem__(self, part: Any) -> Any:
        self.file.seek(self.offset + part.start * self.dtype.itemsize)
        size = (part.stop - part.start) * self.dtype.itemsize
        return np.frombuffer(self.file.read(size), self.dtype)


class Spool:
    """Keeps flat arrays; those past `MEMORY_BYTES` go to a nameless file in `folder`."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._room = MEMORY_BYTES
        self._file: BinaryIO | None = None

    def keep(self, array: NDArray[Any]) -> Any:
        """Return something that gives back any slice of the flattened `array`."""
        self._room -= array.nbytes
        if self._room >= 0:
            return array.ravel()
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            offset = self._file.seek(0, 2)
            self._file.write(array.ravel().data)
        except OSError as error:
            folder = self._folder or tempfile.gettempdir()
            raise InputError(
                f"Cannot keep the signal in {folder} while reading: {error.strerror}. "
                "Free some space, or point TMPDIR or store= elsewhere."
            ) from error
        return _OnDisk(self._file, offset, array.dtype)

    def close(self) -> None:
        if self._file:
            self._file.close()


@dataclass(frozen=True)
class Piece:
    """Values of some samples, by rising number; those of `samples[k]` start at `starts[k]`.

    In a `grid` every sample has the same `markers`; otherwise each value has its own.
    """

    file: int
    samples: Numbers
    starts: NDArray[np.int64]
    markers: Any
    grid: bool
    values: dict[str, Any]

    def cells(self, rows: slice) -> tuple[Any, Any, slice]:
        """Return the samples (from the first of `rows`), markers and values that lie in `rows`."""
        first, stop = np.searchsorted(self.samples, [rows.start, rows.stop])
        samples = self.samples[first:stop] - rows.start
        part = slice(int(self.starts[first]), int(self.starts[stop]))
        if not self.grid:
            return (
                np.repeat(samples, np.diff(self.starts[first : stop + 1])),
                self.markers[part],
                part,
            )
        if isinstance(self.markers, slice):
            return samples, self.markers, part
        return samples, self.markers[0 : int(self.starts[1])], part


def pieces_of(
    file: int, samples: Numbers, markers: Numbers, values: dict[str, Floats], spool: Spool
) -> Iterator[Piece]:
    """Put a block's values in `spool`, and yield the pieces that lead back to them."""
    if next(iter(values.values())).ndim == 2:
        yield _grid(file, samples, markers, values, spool)
        return
    edges = np.flatnonzero(samples[1:] != samples[:-1]) + 1
    if len(edges) * _MIN_RUN <= len(samples):
        for first, stop in pairwise([0, *edges, len(samples)]):
            run = {name: array[None, first:stop] for name, array in values.items()}
            yield _grid(file, samples[first : first + 1].copy(), markers[first:stop], run, spool)
        return
    lowest = samples.min()
    # NumPy sorts small integers by radix, in linear time.
    small = (samples - lowest).astype(np.min_scalar_type(samples.max() - lowest))
    order, counts = np.argsort(small, kind="stable"), np.bincount(small)
    present = np.flatnonzero(counts)
    kept = {name: spool.keep(array[order]) for name, array in values.items()}
    starts = np.r_[0, np.cumsum(counts[present])]
    numbers = (present + lowest).astype(np.int32)
    yield Piece(file, numbers, starts, spool.keep(markers[order]), False, kept)


def _grid(
    file: int, samples: Numbers, markers: Numbers, values: dict[str, Floats], spool: Spool
) -> Piece:
    order = np.argsort(samples, kind="stable") if (np.diff(samples) < 0).any() else slice(None)
    kept = {name: spool.keep(array[order]) for name, array in values.items()}
    consecutive = (np.diff(markers) == 1).all()
    place = slice(int(markers[0]), int(markers[-1]) + 1) if consecutive else spool.keep(markers)
    starts = np.arange(len(samples) + 1) * len(markers)
    return Piece(file, samples[order], starts, place, True, kept)
