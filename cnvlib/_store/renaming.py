"""Making a folder appear whole or not at all, with one writer at a time."""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from cnvlib._store.folder import Folder
from cnvlib.errors import InputError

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
