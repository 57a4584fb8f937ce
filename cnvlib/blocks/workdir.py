"""The folder for checkpoints and spilled results: one that the user names, or a temporary one."""

import os
import secrets
import shutil
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cnvlib._core.fitted import FilePath
from cnvlib._store.folder import Folder, StorageOptions
from cnvlib._store.group import is_store
from cnvlib.errors import InputError

_owned: weakref.WeakValueDictionary[str, Folder] = weakref.WeakValueDictionary()


def open_workdir(path: FilePath, storage_options: StorageOptions) -> Folder:
    """Return a named folder, made if need be."""
    folder = Folder.at(path, storage_options)
    try:
        if is_store(folder):
            raise InputError(f"The workdir {folder} is a store. Name a folder beside it.")
        folder.fs.makedirs(folder.root, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot use {folder} as the workdir: {error}.") from error
    return folder


@dataclass(frozen=True)
class TemporaryFolder(Folder):
    """A private folder that is deleted once nothing in the process that made it refers to it."""

    @staticmethod
    def new() -> Folder:
        place = Folder.at(Path(tempfile.gettempdir(), f"cnvlib-{secrets.token_hex(16)}"))
        folder = _owned[place.root] = TemporaryFolder(place.fs, place.root)
        weakref.finalize(folder, _delete, folder.root, os.getpid())
        return folder

    def write(self, name: str, content: bytes) -> None:
        # Made only now, since most runs never need it.
        Path(self.root).mkdir(mode=0o700, exist_ok=True)
        super().write(name, content)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rejoin, (self.fs, self.root)


def _rejoin(fs: Any, root: str) -> Folder:
    """Give the owner its own object back, so that results from other processes keep it alive."""
    return _owned.get(root) or TemporaryFolder(fs, root)


def _delete(root: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(root, ignore_errors=True)
