"""Copying variables into a store, a row of shards at a time."""

from collections.abc import Mapping
from typing import Any

from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Source, Tile, computed_by
from cnvlib._store import Folder, StoredArray, Writer, filling, tiled_names
from cnvlib.blocks.fingerprint import stored_arrays
from cnvlib.blocks.plan import split
from cnvlib.blocks.runner import run
from cnvlib.errors import InputError


def copy_rows(
    data: ArrayData, writers: Mapping[str, Writer], first: int, n_threads: int | None
) -> None:
    """Fill `writers` from `data`, from the row of chunks that holds sample `first`."""
    for name, writer in writers.items():
        height, (n_rows, n_columns) = writer.chunks[0], writer.shape[:2]
        tiles = [
            Tile(rows, slice(0, n_columns))
            for rows in split(slice(first - first % height, n_rows), height)
        ]
        source, label = data.source(name), f"Writing {name}"
        for _ in run(
            _copy, source, tiles, name, writer, label=label, n_threads=n_threads, checkpoint=False
        ):
            pass
        if writer.unwritten():
            raise InputError(
                f"This process does not see what the workers wrote to {writer.array.folder}. "
                "Give a path or URL that they share."
            )


def _copy(source: Source, tile: Any, name: str, writer: Writer) -> None:
    writer[tile] = source.read(name, tile)


def write_sharing(data: ArrayData, folder: Folder) -> None:
    """Write a store in a new folder, with hard links to whole variables of local stores."""
    names = tiled_names(data)
    shared = {
        name: array
        for name in names
        if isinstance(array := computed_by(data.ds.variables[name]), StoredArray)
        and array.folder.is_local
        and folder.is_local
    }
    folder.fs.makedirs(folder.root, exist_ok=True)
    with filling(folder, data, names, shared) as writers:
        for name, array in shared.items():
            writers[name].adopt(array, array.grid[0])
        copy_rows(data, {name: writers[name] for name in names if name not in shared}, 0, None)


def refuse_own_source(data: ArrayData, target: Folder) -> None:
    """Refuse to replace a folder from which `data` is read."""
    for array in stored_arrays(list(data.ds.variables.values())):
        if f"{array.folder}/".startswith(f"{target}/"):
            raise InputError(f"Cannot replace {target}: the data is read from it. Write elsewhere.")
