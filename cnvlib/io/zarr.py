"""Writing data to a Zarr store, and opening one."""

from collections.abc import Mapping

from cnvlib import _store
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath
from cnvlib.blocks.storing import fill_arrays, refuse_own_source
from cnvlib.errors import InputError
from cnvlib.qc.populations import detached


def write_zarr(
    data: ArrayData,
    path: FilePath,
    *,
    append: bool = False,
    overwrite: bool = False,
    storage_options: Mapping[str, object] | None = None,
    n_threads: int | None = None,
) -> None:
    """Write `data` to a Zarr store, without loss, and whole or not at all.

    Lazy variables are computed and written a few samples at a time. Every variable is stored
    densely, so keep an analysis with `Study.save` instead.

    Parameters
    ----------
    data
        What to write.
    path
        A folder or an fsspec URL. It must be new or empty, unless `append` or `overwrite` is set.
    append
        Add the samples to a local store with the same markers, or start one. The store keeps its
        own per-marker variables, but `pfb` only where the two agree. A sample-sheet column that
        one side lacks is missing there.
    overwrite
        Replace a local store. Nothing else is ever replaced, nor a store that `data` reads from.
    storage_options
        For fsspec, if `path` is a URL.
    n_threads
        The most threads to use; by default, one for each core.

    Examples
    --------
    >>> from cnvlib import io, simulate
    >>> io.write_zarr(simulate.cohort(10, 500, rng=0).data, "cohort.zarr")
    >>> io.open_zarr("cohort.zarr").shape
    (10, 500)
    """
    if not isinstance(data, ArrayData):
        raise InputError(f"write_zarr takes an ArrayData, then a path; not {type(data).__name__}.")
    if append and overwrite:
        raise InputError("Pass append=True or overwrite=True, not both.")
    target = _store.Folder.at(path, storage_options)
    if append and _store.exists(target):
        with _store.extend(target, data) as (joined, arrays):
            fill_arrays(joined, arrays, n_threads)
        return
    if overwrite:
        refuse_own_source(data, target)
    data, names = detached(data), _store.tiled_names(data)
    with _store.create(target, data, names, overwrite=overwrite) as arrays:
        fill_arrays(data, arrays, n_threads)


def open_zarr(path: FilePath, *, storage_options: Mapping[str, object] | None = None) -> ArrayData:
    """Open a store that `write_zarr` wrote.

    Parameters
    ----------
    path
        A folder or an fsspec URL.
    storage_options
        For fsspec, if `path` is a URL.

    Returns
    -------
    ArrayData
        Its signal is read only when it is used, by tile.
    """
    return _store.open(_store.Folder.at(path, storage_options))
