"""The Zarr store: an `ArrayData` on disk, read by tile and published whole or not at all."""

from cnvlib._store.appending import extend
from cnvlib._store.dataset import (
    CLUTTER,
    create,
    exists,
    filling,
    open,
    refuse_unless_free,
    tiled_names,
)
from cnvlib._store.folder import Folder
from cnvlib._store.renaming import published, publishing
from cnvlib._store.shards import StoredArray
from cnvlib._store.writer import Writer

__all__ = [
    "CLUTTER",
    "Folder",
    "StoredArray",
    "Writer",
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
