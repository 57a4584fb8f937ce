"""The Zarr store: an `ArrayData` on disk, read by tile and published whole or not at all."""

from cnvlib._store.arrays import StoredArray
from cnvlib._store.dataset import (
    CLUTTER,
    create,
    exists,
    extend,
    filling,
    open,
    refuse_unless_free,
    tiled_names,
)
from cnvlib._store.folder import Folder, published, publishing

__all__ = [
    "CLUTTER",
    "Folder",
    "StoredArray",
    "create",
    "exists",
    "extend",
    "filling",
    "open",
    "published",
    "publishing",
    "refuse_unless_free",
    "tiled_names",
]
