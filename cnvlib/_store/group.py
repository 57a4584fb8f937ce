"""The Zarr group of a store: all its metadata, and the variables that are read whole.

zarr-python encodes and decodes these in memory. The files are moved by `Folder`, so that the root's
metadata is written last, and a missing file is never taken for missing values.
"""

import json
import re
import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import xarray as xr

from cnvlib._core.tiles import derived
from cnvlib._store import columns
from cnvlib._store.arrays import BLOSC, METADATA, StoredArray
from cnvlib._store.folder import Folder
from cnvlib._version import __version__
from cnvlib.errors import InputError

FORMAT_VERSION = 1
_OURS = "cnvlib"


class Contents(NamedTuple):
    """A store's variables, and the arrays behind those that are read by tile."""

    ds: xr.Dataset
    arrays: dict[str, StoredArray]
    header: dict[str, Any]


def array_names(names: Iterable[Hashable]) -> dict[str, str]:
    """Return a folder's name for each variable: distinct even where case is ignored."""
    found: dict[str, str] = {}
    taken = {""}
    for name in sorted(map(str, names), key=str.swapcase):
        safe = re.sub("^__", "%5F_", quote(name, safe=" ").replace(".", "%2E"))
        while safe.lower() in taken:
            safe += "%"
        taken.add(safe.lower())
        found[name] = safe
    return found


def is_store(folder: Folder) -> bool:
    """Return whether `folder` holds a finished store, of any version."""
    try:
        return "format" in json.loads(folder.read(METADATA))["attributes"][_OURS]
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
        return False


def write(folder: Folder, contents: Contents) -> None:
    """Write all but the shards. Only when this returns is `folder` a store."""
    import zarr

    ds, files = contents.ds, dict[str, Any]()
    header = {"format": FORMAT_VERSION, "version": __version__, **contents.header}
    header |= {"variables": list(map(str, ds.variables)), "coordinates": list(map(str, ds.coords))}
    keys = array_names(ds.variables)
    labels = " ".join(keys[str(name)] for name in ds.coords if name not in ds.dims)
    attributes = _as_json({**ds.attrs, "coordinates": labels, _OURS: header})
    group = zarr.create_group(files, zarr_format=3, attributes=attributes)
    with warnings.catch_warnings():
        # Consolidated metadata and dates are extensions of Zarr 3, on which xarray relies too.
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        for name in header["variables"]:
            if name in contents.arrays:
                _declare_tiled(group, keys[name], ds.variables[name], contents.arrays[name])
            else:
                _add_whole(group, keys[name], ds.variables[name])
        zarr.consolidate_metadata(group.store)
    for key in sorted(files, key=lambda key: key == METADATA):
        folder.write(key, files[key].to_bytes())


def _as_json(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(attributes, default=columns.plain)))


def _add_whole(group: Any, name: str, variable: xr.Variable) -> None:
    from zarr.codecs import Crc32cCodec, ZstdCodec

    values, way = columns.encode(variable.values)
    group.create_array(
        name,
        shape=values.shape,
        dtype=values.dtype,
        chunks=tuple(max(size, 1) for size in values.shape),
        compressors=[ZstdCodec(level=1), Crc32cCodec()],
        dimension_names=variable.dims,
        attributes=_as_json({**variable.attrs, _OURS: {"text": way}}),
        config={"write_empty_chunks": True},
    )[...] = values


def _declare_tiled(group: Any, name: str, variable: xr.Variable, array: StoredArray) -> None:
    from zarr.codecs import BloscCodec, Crc32cCodec

    rest = array.shape[2:]
    group.create_array(
        name,
        shape=array.shape,
        dtype=array.dtype,
        chunks=(*array.chunks, *rest),
        shards={"shape": (array.chunks[0], array.shard_width, *rest), "index_location": "start"},
        compressors=[BloscCodec(**BLOSC, shuffle="bitshuffle"), Crc32cCodec()],  # type: ignore[arg-type]
        fill_value=array.fill_value,
        dimension_names=variable.dims,
        attributes=_as_json({**variable.attrs, _OURS: {"identity": array.identity}}),
    )


def read(folder: Folder) -> Contents:
    """Return a store's variables; the large ones are lazy."""
    if not is_store(folder):
        found = "it is unfinished, or something else" if folder.names() else "no such folder"
        raise InputError(f"{folder} is not a store from io.write_zarr: {found}.")
    root = json.loads(folder.read(METADATA))
    attributes = root["attributes"]
    header = attributes.pop(_OURS)
    if header["format"] > FORMAT_VERSION:
        raise InputError(f"{folder} was written by cnvlib {header['version']}; upgrade to open it.")
    variables, arrays = {}, {}
    try:
        for name, (key, metadata) in _members(root, header["variables"]).items():
            place, dims = folder / key, tuple(metadata.get("dimension_names", ()))
            ours = metadata["attributes"].pop(_OURS, {})
            if "identity" in ours:
                array = arrays[name] = _open_tiled(place, metadata, ours["identity"])
                variables[name] = derived(array, array.shape, dims, array.dtype)
            else:
                values = columns.decode(_read_whole(place, metadata), ours.get("text"))
                variables[name] = xr.Variable(dims, values, fastpath=True)
            variables[name].attrs = metadata["attributes"]
        attributes.pop("coordinates", None)
        ds = xr.Dataset(variables, attrs=attributes).set_coords(header["coordinates"])
    except (FileNotFoundError, KeyError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{folder} is damaged, or was changed by another program: {error}. Write it again."
        ) from error
    return Contents(ds, arrays, header)


def _members(root: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Return each variable's folder and metadata: ours, in order, then any added since."""
    found = dict(root["consolidated_metadata"]["metadata"])
    keys = array_names(names)
    ours = {name: (keys[name], found.pop(keys[name])) for name in names}
    return ours | {key: (key, item) for key, item in found.items() if item["node_type"] == "array"}


def _open_tiled(folder: Folder, metadata: dict[str, Any], identity: str) -> StoredArray:
    sharding = metadata["codecs"][0].get("configuration", {})
    rows, width = metadata["chunk_grid"]["configuration"]["chunk_shape"][:2]
    codecs = [codec["name"] for codec in sharding.get("codecs", ())]
    if (
        codecs != ["bytes", "blosc", "crc32c"]
        or sharding["index_location"] != "start"
        or sharding["chunk_shape"][0] != rows
    ):
        raise ValueError(f"{folder} has other chunks or codecs than cnvlib writes")
    shape, dtype = tuple(metadata["shape"]), np.dtype(metadata["data_type"])
    return StoredArray(folder, identity, shape, dtype, (rows, sharding["chunk_shape"][1]), width)


def _read_whole(folder: Folder, metadata: dict[str, Any]) -> Any:
    import zarr
    from zarr.core.buffer.cpu import Buffer

    files = {METADATA: Buffer.from_bytes(json.dumps(metadata).encode())}
    array = zarr.open_array(files)
    for place in np.ndindex(array.cdata_shape if array.ndim else ()):
        key = array.metadata.encode_chunk_key(place)
        files[key] = Buffer.from_bytes(folder.read(key))
    return np.asarray(array[...])
