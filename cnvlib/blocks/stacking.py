"""Joining blocks that were written by sample, so that they can be read by marker."""

from collections.abc import Sequence
from itertools import groupby

from scipy.sparse import vstack

from cnvlib._core.tiles import Tile
from cnvlib.blocks.runner import run
from cnvlib.blocks.sinks import Block, Sink, new_sink

MOST_BLOCKS = 256

_Part = tuple[Tile, Block]


def stacked(
    tiles: Sequence[Tile], kept: Sequence[Block], *, n_threads: int | None = None
) -> tuple[tuple[Tile, ...], tuple[Block, ...]]:
    """Return the same matrices, with at most `MOST_BLOCKS` for any range of markers.

    `tiles` are slices, as from `by_chromosomes`. A scan visits every block of a range for each of
    its tiles, which narrow as the samples grow: without this, its time would grow as their square.
    """
    groups: list[list[_Part]] = []
    for _, same_markers in groupby(zip(tiles, kept, strict=True), lambda part: part[0].markers):
        parts = list(same_markers)
        size = -(-len(parts) // MOST_BLOCKS)
        groups += [parts[first : first + size] for first in range(0, len(parts), size)]
    several = [group for group in groups if len(group) > 1]
    if not several:
        return tuple(tiles), tuple(kept)
    joined = list(run(_stack, new_sink(), several, label="Regrouping", n_threads=n_threads))[::-1]
    new_tiles, new_blocks = zip(*(joined.pop() if g[1:] else g[0] for g in groups), strict=True)
    return new_tiles, new_blocks


def _stack(sink: Sink, parts: list[_Part]) -> _Part:
    (top, markers), bottom = parts[0][0], parts[-1][0].samples
    assert isinstance(top, slice)
    assert isinstance(bottom, slice)
    tile = Tile(slice(top.start, bottom.stop), markers)
    matrix = vstack([block.columns(0, block.shape[1]) for _, block in parts], format="csc")
    return tile, sink.write(tile, matrix)
