"""Running a pass on the workers of a dask.distributed cluster.

The scheduler sees only names and tile numbers. The job goes to the workers as one file in the
workdir, which each reads once, and the results come back as checkpoints. Only the job's file
systems go with the tasks instead, since they may hold credentials, which must not reach a disk.
"""

import io
import pickle
import secrets
import threading
from collections.abc import Callable, Generator, Sequence
from functools import lru_cache
from typing import Any

from fsspec import AbstractFileSystem

from cnvlib._store import Folder
from cnvlib._version import __version__
from cnvlib.blocks.resume import Checkpoints, LostError
from cnvlib.errors import InputError

_MAX_TASKS = 1 << 13
_loading = threading.Lock()


def results(
    client: Any, job: Callable[..., Any], tiles: Sequence[Any], checkpoints: Checkpoints, label: str
) -> Generator[Any, None, None]:
    """Yield each tile's result, in order."""
    finished = checkpoints.finished()
    missing = [number for number in range(len(tiles)) if number not in finished]
    size = max(-(-len(missing) // _MAX_TASKS), 1)
    batches = [missing[first : first + size] for first in range(0, len(missing), size)]
    workdir, token = checkpoints.workdir, secrets.token_hex(16)
    name, futures = checkpoints.name(f"job-{token}"), {}
    pickler = _Pickler(file := io.BytesIO())
    pickler.dump((job, tiles) if missing else None)
    workdir.write(name, file.getvalue())
    worker = _Worker(workdir, name, tuple(pickler.file_systems))
    try:
        keys = [(f"{label}-{token}", batch[0]) for batch in batches]
        submitted = client.map(worker, batches, key=keys)
        futures = {batch[0]: future for batch, future in zip(batches, submitted, strict=True)}
        del submitted
        for number, tile in enumerate(tiles):
            if number in futures:
                futures[number].result()
                del futures[number]
            yield job(number, tile, True) if number in finished else _fetch(checkpoints, number)
    finally:
        if futures and client.status == "running":
            client.cancel(list(futures.values()))
        workdir.remove(name)


def _unshared(workdir: Folder) -> InputError:
    return InputError(
        f"This process and the cluster's workers do not see the same {workdir}. "
        "Give a workdir on a file system or at a URL that they share."
    )


def _fetch(checkpoints: Checkpoints, number: int) -> Any:
    try:
        return checkpoints.load(number, verify_spills=False)
    except LostError as error:
        raise _unshared(checkpoints.workdir) from error


class _Pickler(pickle.Pickler):
    """Writes each file system as its number among `file_systems`."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.file_systems: dict[AbstractFileSystem, int] = {}

    def persistent_id(self, item: Any) -> int | None:
        if not isinstance(item, AbstractFileSystem):
            return None
        return self.file_systems.setdefault(item, len(self.file_systems))


class _Unpickler(pickle.Unpickler):
    file_systems: tuple[AbstractFileSystem, ...]

    def persistent_load(self, number: int) -> AbstractFileSystem:
        return self.file_systems[number]


class _Worker:
    """What a worker is sent: where to find the job. Dask would take a dataclass apart."""

    def __init__(self, workdir: Folder, name: str, file_systems: tuple[Any, ...]) -> None:
        self.workdir, self.name, self.file_systems = workdir, name, file_systems
        self.version = __version__

    def __call__(self, numbers: list[int]) -> None:
        if self.version != __version__:
            raise InputError(
                f"A worker has cnvlib {__version__}, not {self.version}. Install the same on both."
            )
        with _loading:
            job, tiles = _load(self.workdir, self.name, self.file_systems)
        for number in numbers:
            job(number, tiles[number])


@lru_cache(maxsize=1)
def _load(workdir: Folder, name: str, file_systems: tuple[Any, ...]) -> Any:
    try:
        unpickler = _Unpickler(io.BytesIO(workdir.read(name)))
    except FileNotFoundError:
        raise _unshared(workdir) from None
    unpickler.file_systems = file_systems
    return unpickler.load()
