"""Running a pass on the workers of a dask.distributed cluster.

The scheduler sees only names and tile numbers. The job goes to the workers as one file in the
workdir, which each reads once, and the results come back as checkpoints.
"""

import pickle
import secrets
import threading
from collections.abc import Callable, Generator, Sequence
from functools import lru_cache
from typing import Any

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
    workdir.write(name, pickle.dumps((job, tiles) if missing else None, pickle.HIGHEST_PROTOCOL))
    try:
        keys = [(f"{label}-{token}", batch[0]) for batch in batches]
        submitted = client.map(_Worker(workdir, name, __version__), batches, key=keys)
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


class _Worker:
    """What a worker is sent: where to find the job."""

    def __init__(self, workdir: Folder, name: str, version: str) -> None:
        self.workdir, self.name, self.version = workdir, name, version

    def __call__(self, numbers: list[int]) -> None:
        if self.version != __version__:
            raise InputError(
                f"A worker has cnvlib {__version__}, not {self.version}. Install the same on both."
            )
        with _loading:
            job, tiles = _load(self.workdir, self.name)
        for number in numbers:
            job(number, tiles[number])


@lru_cache(maxsize=1)
def _load(workdir: Folder, name: str) -> Any:
    try:
        return pickle.loads(workdir.read(name))
    except FileNotFoundError:
        raise _unshared(workdir) from None
