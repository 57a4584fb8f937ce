"""The Zarr store: an `ArrayData` on disk, read by tile and published whole or not at all."""

from cnvlib._store.dataset import create, exists, extend, open, refuse_unless_free, tiled_names
from cnvlib._store.folder import Folder

__all__ = ["Folder", "create", "exists", "extend", "open", "refuse_unless_free", "tiled_names"]
