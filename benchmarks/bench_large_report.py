"""Reading one Final Report of 5 GB.

Memory is the peak of a new process that reads it on one thread, less the arrays that it returns.
Growth compares the report with one a tenth of its size.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.bench_reading import random_sites, write_report
from benchmarks.harness import Figure, Options, in_new_process
from cnvlib import io


def _read(path: Path) -> tuple[float, float]:
    start = time.perf_counter()
    data = io.read_signal(path, n_threads=1)
    return time.perf_counter() - start, (data["lrr"].nbytes + data["baf"].nbytes) / 1e9


def run(options: Options) -> Iterator[Figure]:
    rng, path, n = np.random.default_rng(0), options.scratch / "report.txt", options.size(11, 1)
    sites = random_sites(options.size(700_000, 1_000), rng)
    (small, _), _ = in_new_process(_read, write_report(path, sites, n, rng))
    (large, arrays), peak = in_new_process(_read, write_report(path, sites, 10 * n, rng))
    yield Figure("Size", path.stat().st_size / 1e9, "GB")
    yield Figure("Memory beyond the arrays", peak - arrays, "GB", at_most=1)
    yield Figure("Time at ten times the size", large / small, "times", at_most=12)
