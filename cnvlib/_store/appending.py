"""Adding samples to a store.

The longer store is built beside the old one, with hard links to the shards that stay the same, and
replaces it like any other.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cnvlib import schema
from cnvlib._core import concat
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Floats, derived
from cnvlib._store import group
from cnvlib._store.dataset import filling, read, refuse_unless_store, tiled_names
from cnvlib._store.folder import Folder
from cnvlib._store.renaming import publishing
from cnvlib._store.writer import Writer
from cnvlib.errors import InputError, LeftOutWarning, some

# What says which marker or probe a column is. Other such variables keep the store's values.
_DEFINING = ("marker", "chrom", "pos", "probe_marker", "x", "y")


@contextmanager
def extend(target: Folder, data: ArrayData) -> Iterator[tuple[ArrayData, dict[str, Writer], int]]:
    """Yield a store's data followed by `data`, arrays to fill, and the number of earlier samples.

    Each array already holds every full row of chunks among the earlier samples.
    """
    if not target.is_local:
        raise InputError(f"Samples can be appended only to a local store, not to {target}.")
    with publishing(target, partial(refuse_unless_store, target)) as folder:
        old, arrays = read(target), group.read(target).arrays
        _refuse_mismatch(old, data, target)
        joined = _joined(old, data)
        with filling(folder, joined, arrays, arrays) as writers:
            for name, array in arrays.items():
                writers[name].adopt(array, old.n_samples // array.chunks[0])
            yield joined, writers, old.n_samples


def _refuse_mismatch(old: ArrayData, new: ArrayData, store: Folder) -> None:
    def refuse(cause: str) -> None:
        raise InputError(f"Cannot append to {store}: {cause}.")

    if len(twice := old.ds.indexes["sample"].intersection(new.ds.indexes["sample"])):
        refuse(f"it holds the sample {some(twice)} already")
    if old.model is not None or new.model is not None:
        refuse("the data has been through an HMM; append the input signal instead")
    if len({old.build, new.build} - {None}) > 1 or old.species != new.species:
        refuse(f"it is {old.species} {old.build}, and the data is {new.species} {new.build}")
    for name in _DEFINING:
        if name in old and not (name in new and np.array_equal(old.values(name), new.values(name))):
            refuse(
                f"its {old.n_markers:,} markers differ in {name!r} from the data's "
                f"{new.n_markers:,}; read the new samples with the same markers"
            )
    if odd := sorted(_required(old) ^ _required(new)):
        refuse(f"{some(odd)} must be in both the store and the data, or in neither")
    for name in tiled_names(old):
        kept, added = old.ds.variables[name], new.ds.variables[name]
        if (kept.dims, kept.shape[1:], kept.dtype) != (added.dims, added.shape[1:], added.dtype):
            refuse(f"its {name!r} has other dimensions or another type than the data's")


def _required(data: ArrayData) -> set[str]:
    """Return the variables that cannot be left missing for some samples."""
    return {
        str(name)
        for name, variable in data.ds.variables.items()
        if "sample" in variable.dims
        and (variable.ndim > 1 or (name in schema.VARIABLES and variable.dtype == bool))
    }


def _joined(old: ArrayData, new: ArrayData) -> ArrayData:
    samples = pd.concat([old.samples, new.samples])
    for name in old.samples.columns.intersection(new.samples.columns):
        concat.refuse_two_codings(
            name, {"stored": old.samples[name], "appended": new.samples[name]}
        )
    joined = ArrayData(old.ds.drop_dims("sample").assign_coords(sample=samples.index))
    variables: dict[str, Any] = {str(n): ("sample", column) for n, column in samples.items()}
    for name in _required(old) - set(samples):
        first, second = old.ds.variables[name], new.ds.variables[name]
        if name in tiled_names(old):
            shape = (len(samples), *first.shape[1:])
            dims = tuple(map(str, first.dims))
            read = partial(concat.stacked, [first, second], [np.arange(shape[1])] * 2, first.dtype)
            variables[name] = derived(read, shape, dims, first.dtype)
        else:
            variables[name] = xr.Variable.concat([first, second], "sample")
    added = {str(n): v for n, v in new.ds.variables.items() if n not in joined}
    joined = joined.assign(**(added | variables))
    if "pfb" in old and "pfb" in new:
        joined = joined.assign(pfb=_agreed(old.values("pfb"), new.values("pfb")))
    if new.left_out not in ({}, old.left_out):
        joined = joined.record("io.write_zarr", appended=new.n_samples, left_out=new.left_out)
    return ArrayData(joined.ds.assign_attrs(build=old.build or new.build))


def _agreed(kept: Floats, added: Floats) -> Floats:
    """Forget frequencies that differ: they came from each part's own samples, and fit neither."""
    differs = np.abs(kept - added) > 0
    if differs.any():
        warnings.warn(
            f"The new samples have another pfb at {differs.sum():,} markers. It is now missing "
            "there, and an analysis will derive it from all the samples.",
            LeftOutWarning,
            stacklevel=6,
        )
    return np.where(differs, np.float32(np.nan), kept)
