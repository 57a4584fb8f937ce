"""Keeping what tasks make: dense variables in a store, and sparse results in a sink."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from scipy.sparse import vstack

from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Source, Tile
from cnvlib._store.arrays import StoredArray
from cnvlib._store.dataset import filling, stored_whole, tiled_names
from cnvlib._store.folder import Folder, TemporaryFolder
from cnvlib._store.sparse import Block, Sink
from cnvlib.blocks.resume import stored_arrays
from cnvlib.blocks.runner import run, split
from cnvlib.blocks.settings import in_force
from cnvlib.errors import InputError

_MAX_HELD_BYTES = 64 << 20
MAX_BLOCKS = 256

_Part = tuple[Tile, Block]


def fill_arrays(data: ArrayData, arrays: Mapping[str, StoredArray], n_threads: int | None) -> None:
    """Write the rows of shards that `arrays` still lack from `data`."""
    for name, array in arrays.items():
        rows = split(slice(0, array.shape[0]), array.chunks[0])
        lacking = sorted({row for row, _ in array.unwritten()})
        tiles = [Tile(rows[row], slice(0, array.shape[1])) for row in lacking]
        options: dict[str, Any] = {"label": f"Writing {name}", "n_threads": n_threads}
        list(run(_copy, data.source(name), tiles, name, array, checkpoint=False, **options))


def _copy(source: Source, tile: Any, name: str, array: StoredArray) -> None:
    array[tile] = source.read(name, tile)


def write_sharing(data: ArrayData, folder: Folder) -> None:
    """Write a store in a new folder, with hard links to whole variables of local stores."""
    linked = stored_whole(data) if folder.is_local else {}
    with filling(folder, data, tiled_names(data), linked) as arrays:
        for name, array in linked.items():
            arrays[name].adopt(array, array.grid[0])
        fill_arrays(data, arrays, None)


def refuse_own_source(data: ArrayData, target: Folder) -> None:
    """Refuse to replace a folder from which `data` is read."""
    for array in stored_arrays(list(data.ds.variables.values())):
        if f"{array.folder}/".startswith(f"{target}/"):
            raise InputError(f"Cannot replace {target}: the data is read from it. Write elsewhere.")


def new_sink() -> Sink:
    """Return a sink for one pass over the data.

    It writes to the workdir if there is one. Otherwise what is too large to hold goes to a
    temporary folder, which lasts as long as the results do.
    """
    settings = in_force.get()
    if settings.workdir is not None:
        return Sink(settings.workdir, 0)
    return Sink(TemporaryFolder.new(), min(_MAX_HELD_BYTES, settings.budget // 16))


def regrouped(
    tiles: Sequence[Tile], kept: Sequence[Block], *, n_threads: int | None = None
) -> tuple[tuple[Tile, ...], tuple[Block, ...]]:
    """Return the same matrices, with at most `MAX_BLOCKS` for any range of markers.

    `tiles` are slices, as from `by_chromosomes`. A scan visits every block of a range for each of
    its tiles, which narrow as the samples grow: without this, its time would grow as their square.
    """
    groups: list[list[_Part]] = []
    for _, same_markers in groupby(zip(tiles, kept, strict=True), lambda part: part[0].markers):
        parts = list(same_markers)
        size = -(-len(parts) // MAX_BLOCKS)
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
