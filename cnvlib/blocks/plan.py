"""How work is cut into tiles. They depend on the data alone, so results ignore threads."""

from collections.abc import Iterable

from cnvlib._core.tiles import Index, Tile, compact, length

SAMPLE_BLOCK = 16  # the widest vector
TILE_CELLS = 1 << 21
MARKER_BLOCK = 16


def split(index: Index, size: int) -> list[Index]:
    """Cut `index` into parts of `size`; a slice is cut at multiples of `size`, as chunks are."""
    if not isinstance(index, slice):
        return [compact(index[first : first + size]) for first in range(0, len(index), size)]
    firsts = range(index.start - index.start % size, index.stop, size)
    return [slice(max(first, index.start), min(first + size, index.stop)) for first in firsts]


def _fitting(other_side: int, least: int, cells: int) -> int:
    """Return the largest power of two, from `least`, that keeps a tile within `cells`."""
    return max(least, 1 << max(cells // max(other_side, 1), 1).bit_length() - 1)


def by_samples(samples: Index, markers: Index, cells: int = TILE_CELLS) -> list[Tile]:
    """Return tiles that each hold all of `markers`, for a block of samples."""
    return [
        Tile(rows, markers)
        for rows in split(samples, _fitting(length(markers), SAMPLE_BLOCK, cells))
    ]


def by_markers(samples: Index, markers: Index, cells: int = TILE_CELLS) -> list[Tile]:
    """Return tiles that each hold all of `samples`, for a range of markers."""
    return [
        Tile(samples, part)
        for part in split(markers, _fitting(length(samples), MARKER_BLOCK, cells))
    ]


def by_chromosomes(
    samples: Index, spans: Iterable[slice], cells: int = 4 * TILE_CELLS
) -> list[Tile]:
    """Return tiles that each hold one of `spans` whole, for a block of samples."""
    return [tile for span in spans for tile in by_samples(samples, span, cells)]
