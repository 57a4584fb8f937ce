"""A folder on this machine or behind an fsspec URL, and publishing one whole or not at all."""

import os
import re
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fsspec import AbstractFileSystem, url_to_fs
from fsspec.implementations.local import LocalFileSystem

from cnvlib._core.fitted import FilePath, replacing
from cnvlib.errors import InputError

StorageOptions = Mapping[str, Any] | None


@dataclass(frozen=True)
class Folder:
    """Files by relative name. Each is written whole or not at all. It is picklable."""

    fs: AbstractFileSystem
    root: str

    @staticmethod
    def at(path: "FilePath | Folder", storage_options: StorageOptions = None) -> "Folder":
        """Return the folder at a path or URL. It need not exist."""
        if isinstance(path, Folder):
            return path
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise InputError(f"Expected the path or URL of a folder, not {path!r}.")
        name = os.fspath(path)
        if "://" in name:
            try:
                fs, name = url_to_fs(name, **(storage_options or {}))
            except (ImportError, ValueError) as error:
                raise InputError(f"Cannot reach {path}: {error}") from error
            if not isinstance(fs, LocalFileSystem):
                return Folder(fs, name.rstrip("/"))
        return Folder(LocalFileSystem(), Path(name).expanduser().resolve().as_posix())

    def __str__(self) -> str:
        return self.root if self.is_local else str(self.fs.unstrip_protocol(self.root))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.fs, f"{self.root}/{name}")

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def has(self, name: str) -> bool:
        """Return whether a file exists."""
        return bool(self.fs.isfile(f"{self.root}/{name}"))

    def names(self) -> list[str]:
        """Return what lies directly in the folder; nothing if there is no folder."""
        self.fs.invalidate_cache(self.root)
        if not self.fs.isdir(self.root):
            return []
        return sorted(p.rstrip("/").rpartition("/")[2] for p in self.fs.ls(self.root, detail=False))

    def read(self, name: str, start: int = 0, stop: int | None = None) -> bytes:
        """Return a file, or a range of its bytes."""
        path = f"{self.root}/{name}"
        if not self.is_local:
            return bytes(self.fs.cat_file(path, start=start, end=stop))
        # A scan makes millions of small reads, each of which costs several times more by fsspec.
        with open(path, "rb") as file:  # noqa: PTH123
            file.seek(start)
            return file.read(-1 if stop is None else stop - start)

    def write(self, name: str, content: bytes) -> None:
        """Write a file, and the folders above it."""
        path = f"{self.root}/{name}"
        self.fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        if self.is_local:
            with replacing(path) as partial:
                partial.write_bytes(content)
        else:
            self.fs.pipe_file(path, content)

    def remove(self, name: str) -> None:
        """Delete a file."""
        self.fs.rm_file(f"{self.root}/{name}")

    def delete(self) -> None:
        """Delete the folder and all that is in it."""
        if self.is_local:
            shutil.rmtree(self.root, ignore_errors=True)
        else:
            # Not fs.rm, which would take brackets in the name for a pattern.
            self.fs.invalidate_cache(self.root)
            for path in self.fs.find(self.root):
                self.fs.rm_file(path)
            # Object stores have no folders left by now; other file systems do.
            for path in sorted(self.fs.find(self.root, withdirs=True), reverse=True):
                self.fs.rmdir(path)

    def state(self) -> str:
        """Return text that changes whenever a file at any depth does."""
        self.fs.invalidate_cache(self.root)
        found = self.fs.find(self.root, detail=True)
        # A new hard link, as from appending or saving a study, changes these two and no content.
        ignored = ("created", "nlink") if self.is_local else ()
        return repr(
            [
                sorted(i for i in found[name].items() if i[0] not in ignored)
                for name in sorted(found)
            ]
        )


_owned: weakref.WeakValueDictionary[str, Folder] = weakref.WeakValueDictionary()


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


_CLAIM = ".writing"


def published(folder: Folder) -> Folder:
    """Return where `folder`'s content is: set aside, if a writer died between its two renames."""
    if folder.is_local and _is_vacant(Path(folder.root)):
        previous = _beside(Path(folder.root), "previous")
        if previous.is_dir():
            return Folder(folder.fs, previous.as_posix())
    return folder


def publishing(target: Folder, check: Callable[[], None]) -> AbstractContextManager[Folder]:
    """Yield an empty folder, which becomes `target` if the block succeeds.

    If `target` holds anything, `check` is called with other writers shut out, and raises unless
    that may be replaced. Behind a URL nothing can be renamed, so files are written in place: there
    the caller must write last the file that makes the folder readable.
    """
    return _by_renaming(target, check) if target.is_local else _in_place(target)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")


def _new_partial(path: Path) -> Path:
    return _beside(path, f"partial-{secrets.token_hex(8)}")


def _is_vacant(path: Path) -> bool:
    return not any(path.iterdir()) if path.is_dir() else not path.exists()


@contextmanager
def _by_renaming(target: Folder, check: Callable[[], None]) -> Iterator[Folder]:
    path = Path(target.root)
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and not path.is_dir():
        raise InputError(f"Cannot write {path}: it is a file. Choose another path.")
    if path == Path.cwd() or os.path.ismount(path):
        raise InputError(f"Cannot write {path}: it cannot be renamed. Name a new folder inside it.")
    with _locked(path):
        _recover(path)
        if target.names():
            check()
        partial = _new_partial(path)
        partial.mkdir()
        try:
            yield Folder(target.fs, partial.as_posix())
            if target.names():
                check()
                _flush(partial)
                shutil.copymode(path, partial)
                path.rename(_beside(path, "previous"))
            partial.replace(path)
        finally:
            _recover(path)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(_beside(path, "lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{path} is being written by another job. Wait for that to end.") from None
    try:
        yield
    finally:
        lock.release()


def _recover(path: Path) -> None:
    """Put back what a writer set aside and did not replace, and delete what it left unfinished."""
    previous = _beside(path, "previous")
    if previous.is_dir():
        # Renamed before it is deleted, so that half of it is never taken for the whole.
        previous.replace(path if _is_vacant(path) else _new_partial(path))
    unfinished = re.compile(re.escape(_beside(path, "partial-").name) + "[0-9a-f]{16}")
    for sibling in path.parent.iterdir():
        if unfinished.fullmatch(sibling.name):
            shutil.rmtree(sibling, ignore_errors=True)


def _flush(folder: Path) -> None:
    """Put new files on the disk before the old ones go, so that a power cut cannot take both."""
    for path in folder.rglob("*"):
        if path.is_file() and path.stat().st_nlink == 1:
            with path.open("r+b") as file:
                os.fsync(file.fileno())


@contextmanager
def _in_place(target: Folder) -> Iterator[Folder]:
    taken = InputError(
        f"{target} is not empty, or is being written by another job. Only a local folder can be "
        "replaced or appended to safely: choose another URL, or delete this one first."
    )
    if target.names() or target.fs.isfile(target.root):
        raise taken
    target.fs.makedirs(target.root, exist_ok=True)
    try:
        target.fs.pipe_file(f"{target.root}/{_CLAIM}", b"", mode="create")
    except FileExistsError:
        raise taken from None
    try:
        if target.names() != [_CLAIM]:
            raise taken
        try:
            yield target
        except BaseException:
            for name in set(target.names()) - {_CLAIM}:
                (target / name).delete()
            raise
    finally:
        target.remove(_CLAIM)
