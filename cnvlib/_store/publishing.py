"""Making the content of a folder appear whole or not at all, with one writer at a time.

A new folder is built beside its place, and renamed. In one that exists, the new entries are built
in a hidden folder, whose renaming to `_NEXT` commits them; whoever next holds the lock moves them
into place. Files that are not ours are never touched.
"""

import fcntl
import json
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from os import fsync
from pathlib import Path

from cnvlib._core.fitted import copy_permissions
from cnvlib._store.folder import Folder
from cnvlib.errors import InputError, some

# Returns the entries of a folder that are to be replaced, or refuses it.
Replaced = Callable[[Folder], Iterable[str]]

_CLAIM, _NEXT, _TO_REMOVE, _REMOVED = ".writing", ".cnvlib-next", ".to-remove", ".removed"


def published(folder: Folder) -> Folder:
    """Return `folder` ready to be read, having finished what a dead writer had committed."""
    if folder.is_local and Path(folder.root, _NEXT).is_dir():
        with _locked(Path(folder.root), wait=True):
            _recover(Path(folder.root))
    return folder


def publishing(target: Folder, replaced: Replaced) -> AbstractContextManager[Folder]:
    """Yield an empty folder, whose entries become those of `target` if the block succeeds.

    `replaced` is called with other writers shut out. Behind a URL nothing can be renamed, so files
    are written in place: there the caller must write last the file that makes the folder readable.
    """
    return _by_renaming(target, replaced) if target.is_local else _in_place(target)


def check_writable(target: Folder, replaced: Replaced) -> None:
    """Refuse now what `publishing` would refuse after long work."""
    with _claimed(target, replaced) if target.is_local else _in_place(target):
        pass


def _new_partial(path: Path, parent: Path) -> Path:
    return parent / f".{path.name}.partial-{secrets.token_hex(8)}"


@contextmanager
def _claimed(target: Folder, replaced: Replaced) -> Iterator[Path]:
    path = Path(target.root)
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if path.exists() and not path.is_dir():
        raise InputError(f"Cannot write {path}: it is a file. Choose another path.")
    with _locked(path):
        _recover(path)
        replaced(target)
        try:
            yield path
        finally:
            _recover(path)


@contextmanager
def _by_renaming(target: Folder, replaced: Replaced) -> Iterator[Folder]:
    with _claimed(target, replaced) as path:
        partial = _new_partial(path, path if path.exists() else path.parent)
        partial.mkdir()
        yield Folder(target.fs, partial.as_posix())
        if not path.exists():
            partial.rename(path)
            return
        old, new = set(replaced(target)), {entry.name for entry in partial.iterdir()}
        if foreign := new.intersection(target.names()) - old:
            raise InputError(f"{target} holds {some(sorted(foreign))}. Move that out first.")
        (partial / _TO_REMOVE).write_text(json.dumps(sorted(old)))
        _flush(partial)
        for name in new & old:
            copy_permissions(path / name, partial / name)
        partial.rename(path / _NEXT)


@contextmanager
def _locked(path: Path, *, wait: bool = False) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.with_name(f".{path.name}.lock").open("a"))
            fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"{path} is being written by another job. Wait for that to end."
            raise InputError(message) from None
        except OSError as error:
            raise InputError(
                f"Cannot lock {path} against other writers: {error.strerror}. If its file system "
                "has no flock, or the folder above is read-only, write elsewhere, then move it."
            ) from error
        # Closing would not release it in a process that was forked meanwhile.
        stack.callback(fcntl.flock, file, fcntl.LOCK_UN)
        yield


def _recover(path: Path) -> None:
    """Move into place what a writer committed, and delete what one left unfinished."""
    if (path / _NEXT).is_dir():
        _move_in(path / _NEXT, path)
    unfinished = re.compile(re.escape(f".{path.name}.partial-") + "[0-9a-f]{16}")
    for entry in [*path.parent.glob(".*"), *path.glob(".*")]:
        if unfinished.fullmatch(entry.name):
            shutil.rmtree(entry, ignore_errors=True)


def _move_in(staged: Path, path: Path) -> None:
    """Replace entries, from wherever a crash stopped this before.

    The JSON file that makes the folder readable goes first and comes last, so that no other
    program opens a mixture.
    """
    if (listing := staged / _TO_REMOVE).exists():
        (staged / _REMOVED).mkdir(exist_ok=True)
        old = set(json.loads(listing.read_text()))
        for entry in sorted(path.iterdir(), key=lambda entry: entry.suffix != ".json"):
            if entry.name in old:
                entry.rename(staged / _REMOVED / entry.name)
        listing.unlink()
    for entry in sorted(staged.iterdir(), key=lambda entry: entry.suffix == ".json"):
        if entry.name != _REMOVED:
            entry.rename(path / entry.name)
    staged.rename(_new_partial(path, path))


def _flush(folder: Path) -> None:
    """Put new files on the disk before the old ones go, so that a power cut cannot take both."""
    for path in folder.rglob("*"):
        if path.is_file() and path.stat().st_nlink == 1:
            with path.open("r+b") as file:
                fsync(file.fileno())


@contextmanager
def _in_place(target: Folder) -> Iterator[Folder]:
    taken = InputError(
        f"{target} is not empty, or is being written by another job. Only a local folder can be "
        "replaced or appended to safely: choose another URL, or delete this one first."
    )
    if target.names() or target.fs.isfile(target.root):
        raise taken
    try:
        target.write(_CLAIM, b"", mode="create")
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
