"""Running one task over many tiles."""

import math
import re
import secrets
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from cnvlib._core.tiles import Tile
from cnvlib.blocks import cluster
from cnvlib.blocks.checkpoints import Checkpoints
from cnvlib.blocks.fingerprint import fingerprint
from cnvlib.blocks.job import Job, one_blas_thread
from cnvlib.blocks.progress import new_bar
from cnvlib.blocks.settings import Settings, in_force, thread_count
from cnvlib.blocks.workdir import TemporaryFolder

Result = TypeVar("Result")

# What a task is taken to need for each cell of its tile: eight float32 arrays.
CELL_BYTES = 32


def run(
    task: Callable[..., Result],
    source: Any,
    tiles: Sequence[Any],
    *parameters: Any,
    label: str,
    n_threads: int | None = None,
    checkpoint: bool = True,
    cell_bytes: int = CELL_BYTES,
) -> Iterator[Result]:
    """Yield ``task(source, tile, *parameters)`` for each tile, in order.

    The task and its arguments must be picklable. Only a few tiles are in flight at once, so fold
    the results as they come. An error or Ctrl-C cancels the tiles that have not started.

    With a workdir, results are kept there, and the same call later reads them back. Pass
    ``checkpoint=False`` for a task that is run for its effects, or whose results are as large as
    its input. `cell_bytes` is the memory that the task needs for each cell of its tile.
    """
    settings, job = in_force.get(), Job(task, source, parameters)
    if (workers := thread_count(n_threads)) > 1:
        workers = min(workers, _affordable(tiles, cell_bytes, settings))
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        bar = stack.enter_context(new_bar(label, len(tiles), settings.progress))
        checkpoints = _checkpoints(job, tiles, label, settings, checkpoint, stack)
        job = replace(job, checkpoints=checkpoints)
        if settings.client is not None and checkpoints:
            results = cluster.results(settings.client, job, tiles, checkpoints, label)
        else:
            results = _local_results(job, tiles, workers, settings.executor)
        for result in stack.enter_context(closing(results)):
            bar.update()
            yield result


def _affordable(tiles: Sequence[Any], cell_bytes: int, settings: Settings) -> int:
    """Return how many tiles may be at work at once within half the memory budget."""
    cells = max(map(_cells, tiles), default=0)
    return max(1, min(len(tiles), settings.budget // 2 // max(cells * cell_bytes, 1)))


def _cells(part: Any) -> int:
    """Return the size of a tile, which may come in a tuple with other things."""
    if isinstance(part, Tile):
        return math.prod(part.shape)
    return sum(map(_cells, part)) if isinstance(part, tuple) else 0


def _checkpoints(
    job: Job, tiles: Sequence[Any], label: str, settings: Settings, keep: bool, stack: ExitStack
) -> Checkpoints | None:
    if settings.workdir is None:
        return None
    stem = re.sub(r"\W+", "-", label.lower())
    if keep and not isinstance(settings.workdir, TemporaryFolder):
        return Checkpoints(settings.workdir, f"{stem}-{fingerprint((job, list(tiles)))[:32]}")
    if settings.client is None:
        return None
    passing = Checkpoints(settings.workdir, f"{stem}-{secrets.token_hex(16)}")
    stack.callback(passing.discard)
    return passing


def _local_results(
    job: Job, tiles: Sequence[Any], workers: int, executor: Executor | None
) -> Generator[Any, None, None]:
    finished = job.checkpoints.finished() if job.checkpoints else set()
    calls = (partial(job, number, tile, number in finished) for number, tile in enumerate(tiles))
    if executor is not None:
        yield from _in_order(map(executor.submit, calls), 2 * workers)
    elif workers > 1:
        with ThreadPoolExecutor(workers, "cnvlib") as pool:
            # A copy of the context carries NumPy's error state into the thread.
            futures = (pool.submit(copy_context().run, call) for call in calls)
            yield from _in_order(futures, 2 * workers)
    else:
        yield from (call() for call in calls)


def _in_order(futures: Iterator[Future[Result]], window: int) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    try:
        for future in futures:
            pending.append(future)
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
