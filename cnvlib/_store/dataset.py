"""Creating and opening a store."""

import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import xarray as xr

from cnvlib import schema
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath, Savable, from_bytes, to_bytes
from cnvlib._store import group
from cnvlib._store.folder import Folder
from cnvlib._store.renaming import published, publishing
from cnvlib._store.shards import METADATA, StoredArray, choose_layout
from cnvlib._store.writer import Writer
from cnvlib.errors import InputError, some

_MODEL, _WHOLE = "model.npz", "whole.npz"
CLUTTER = frozenset({".DS_Store", "Thumbs.db"})  # left by file browsers


def tiled_names(data: ArrayData) -> list[str]:
    """Return the variables that a store keeps in shards: numbers by sample and something else."""
    return [
        str(name)
        for name, variable in data.ds.variables.items()
        if variable.ndim > 1 and variable.dims[0] == "sample" and variable.dtype.kind in "biuf"
    ]


@contextmanager
def create(
    path: FilePath | Folder,
    skeleton: ArrayData,
    names: Iterable[str],
    *,
    overwrite: bool = False,
) -> Iterator[dict[str, Writer]]:
    """Yield an array to fill for each of `names`; if the block succeeds, they become a store.

    The store takes its samples, markers and all their variables from `skeleton`. Each array takes
    ``array[rows, columns] = block`` for slices, and is quickest to fill ``array.chunks[0]`` whole
    rows at a time. Only a store is ever replaced, and only with `overwrite`.
    """
    target = Folder.at(path)
    check = partial(refuse_unless_store if overwrite else refuse_unless_free, target)
    with publishing(target, check) as folder, filling(folder, skeleton, names) as writers:
        yield writers


def refuse_unless_free(path: FilePath | Folder) -> None:
    """Refuse a path that holds anything. A reader can call this before its long work."""
    folder = published(Folder.at(path))
    if folder.names():
        refuse_unless_store(folder)
        raise InputError(
            f"{folder} is a store already. Read it with io.open_zarr, or delete it; "
            "io.write_zarr also takes overwrite=True or append=True."
        )


def refuse_unless_store(folder: Folder) -> None:
    """Refuse to replace a folder that holds anything but a store."""
    if not group.is_store(folder):
        raise InputError(f"{folder} is not empty, and is not a store. Choose another path.")
    ours = {METADATA, _MODEL, _WHOLE, *CLUTTER}
    if foreign := [
        name for name in folder.names() if name not in ours and not folder.has(f"{name}/{METADATA}")
    ]:
        raise InputError(f"{folder} holds {some(foreign)} besides a store. Move that out first.")


@contextmanager
def filling(
    folder: Folder,
    skeleton: ArrayData,
    names: Iterable[str],
    earlier: Mapping[str, StoredArray] | None = None,
) -> Iterator[dict[str, Writer]]:
    """Yield the arrays of a store in an empty `folder`, laid out like `earlier` ones if given."""
    templates = {name: _template(skeleton, name) for name in names}
    ds = skeleton.ds.drop_vars(tiled_names(skeleton)).assign(templates)
    keys = group.array_names(ds.variables)
    arrays = {
        name: _new_array(folder / keys[name], template, (earlier or {}).get(name))
        for name, template in templates.items()
    }
    with TemporaryDirectory(dir=folder.root if folder.is_local else None) as scratch:
        writers = {name: Writer(a, Path(mkdtemp(dir=scratch))) for name, a in arrays.items()}
        yield writers
        for writer in writers.values():
            writer.finish()
    header = {"model": skeleton.model is not None, "whole": isinstance(skeleton.whole, Savable)}
    if header["model"]:
        folder.write(_MODEL, to_bytes(skeleton.model))
    if header["whole"]:
        folder.write(_WHOLE, to_bytes(skeleton.whole))
    group.write(folder, group.Contents(ds, arrays, header))


def _template(skeleton: ArrayData, name: str) -> xr.Variable:
    if name in skeleton:
        return skeleton.ds.variables[name]
    dims = schema.VARIABLES[name].dims if name in schema.VARIABLES else schema.CELL
    shape = [skeleton.ds.sizes[dim] for dim in dims]
    return xr.Variable(dims, np.broadcast_to(np.float32(np.nan), shape))


def _new_array(folder: Folder, template: xr.Variable, earlier: StoredArray | None) -> StoredArray:
    if earlier is None:
        identity, layout = secrets.token_hex(16), choose_layout(template.shape[1])
    else:
        identity, layout = earlier.identity, (earlier.chunks, earlier.shard_width)
    return StoredArray(folder, identity, template.shape, template.dtype.newbyteorder("<"), *layout)


def _read_savable(folder: Folder, file: str) -> Savable:
    try:
        return from_bytes(folder.read(file), f"{folder}/{file}")
    except FileNotFoundError as error:
        raise InputError(f"{folder}/{file} cannot be read: {error}") from error


def open(path: FilePath | Folder) -> ArrayData:
    """Return the data in a store. Variables by sample and marker are read only when used."""
    return read(published(Folder.at(path)))


def exists(folder: Folder) -> bool:
    """Return whether there is a finished store at `folder`."""
    return group.is_store(published(folder))


def read(folder: Folder) -> ArrayData:
    """Return the data in the store at `folder`."""
    contents = group.read(folder)
    model = _read_savable(folder, _MODEL) if contents.header["model"] else None
    whole = _read_savable(folder, _WHOLE) if contents.header.get("whole") else None
    return ArrayData(contents.ds, model).with_whole(whole)
