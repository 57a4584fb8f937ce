"""Where and how tasks run. None of it changes a result."""

import re
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from cnvlib._core.fitted import FilePath
from cnvlib._store.folder import Folder, StorageOptions
from cnvlib.blocks import machine
from cnvlib.blocks.workdir import TemporaryFolder, open_workdir
from cnvlib.errors import InputError

_LEAST_MEMORY = 1 << 20


@dataclass(frozen=True)
class Settings:
    """What `using` sets."""

    n_threads: int | None = None
    memory: int | None = None
    progress: bool | None = None
    workdir: Folder | None = None
    client: Any = None
    executor: Executor | None = None

    @property
    def budget(self) -> int:
        return self.memory or machine.memory()


in_force: ContextVar[Settings] = ContextVar("settings", default=Settings())  # noqa: B039


@contextmanager
def using(
    *,
    n_threads: int | None = None,
    memory: float | str | None = None,
    progress: bool | None = None,
    workdir: FilePath | None = None,
    storage_options: StorageOptions = None,
    client: Any = None,
    executor: Executor | None = None,
) -> Iterator[None]:
    """Set how all the work inside the block runs. What is not given stays as it was.

    Parameters
    ----------
    n_threads
        The most tiles at work at once; by default, the cores that this process may use.
    memory
        A budget, in bytes or as text such as ``"4GB"``; by default, what the machine, container or
        batch job allows. Tiles at work take up to half of it, but there is always at least one.
    progress
        Whether to show progress bars; by default, only for slow steps, in a terminal or notebook.
    workdir
        A folder or fsspec URL for finished tiles and for results too large to hold. The same work
        with the same `workdir` resumes. Its checkpoints are pickles: use only one that you trust.
    storage_options
        For fsspec, if `workdir` is a URL.
    client
        A ``dask.distributed.Client``, whose workers then run the tiles. They must see `workdir`.
    executor
        A `concurrent.futures.Executor` to use in place of threads.
    """
    if client is not None and not hasattr(client, "scheduler_info"):
        raise InputError(f"client must be a dask.distributed.Client, not {client!r}.")
    given = {
        "n_threads": None if n_threads is None else thread_count(n_threads),
        "memory": None if memory is None else _bytes(memory),
        "progress": progress,
        "workdir": None if workdir is None else open_workdir(workdir, storage_options),
        "client": client,
        "executor": executor,
    }
    settings = replace(in_force.get(), **{k: v for k, v in given.items() if v is not None})
    if settings.client is not None and settings.workdir is None:
        settings = replace(settings, workdir=TemporaryFolder.new())
    token = in_force.set(settings)
    try:
        yield
    finally:
        in_force.reset(token)


def thread_count(n_threads: int | None) -> int:
    """Return `n_threads`, else the setting in force, else the cores that this process may use."""
    if n_threads is None:
        return in_force.get().n_threads or machine.cores()
    if not isinstance(n_threads, Integral) or n_threads < 1:
        raise InputError(f"n_threads must be a whole number, 1 or more, not {n_threads!r}.")
    return int(n_threads)


def _bytes(memory: float | str) -> int:
    size: Any = memory
    if match := re.fullmatch(r"(\d+\.?\d*|\.\d+) *([KMGT])(I?)B?", str(memory).strip().upper()):
        size = float(match[1]) * (1024 if match[3] else 1000) ** (1 + "KMGT".index(match[2]))
    elif isinstance(memory, str) and memory.isdecimal():
        size = int(memory)
    if not isinstance(size, Real) or not _LEAST_MEMORY <= float(size) < float("inf"):
        raise InputError(
            f"memory must be bytes or text such as '4GB', and at least 1 MiB, not {memory!r}."
        )
    return int(float(size))
