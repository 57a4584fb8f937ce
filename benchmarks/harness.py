"""What every benchmark uses: its options, its figures, and ways to take time and memory."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

ENOUGH_SECONDS = 2


@dataclass(frozen=True)
class Options:
    """`quick` asks for inputs so small that the figures only show that the benchmark runs."""

    scratch: Path
    shared: Path | None = None
    penncnv: Path | None = None
    quick: bool = False
    gtc2vcf: Path | None = None

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full


@dataclass(frozen=True)
class Figure:
    """One measured number, and the range that it should lie in, if it has one."""

    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        low = self.at_least is not None and not self.value >= self.at_least
        return low or (self.at_most is not None and not self.value <= self.at_most)

    @property
    def text(self) -> str:
        return f"{number(self.value)} {self.unit}".strip()

    @property
    def target(self) -> str:
        bounds = {"≥": self.at_least, "≤": self.at_most}
        return ", ".join(f"{sign} {number(x)}" for sign, x in bounds.items() if x is not None)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the shortest of several wall times; work that takes long is repeated less."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < ENOUGH_SECONDS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*words: object) -> str:
    """Run a peer, and return what it printed."""
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


def _with_peak(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    result = function(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return result, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Return a module-level function's result, and the peak memory of its process in GB."""
    # A spawned process would inherit this one's peak; the fork server's children do not.
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def area_under_roc(higher: np.ndarray, lower: np.ndarray) -> float:
    """Return the chance that one of `higher` is above one of `lower`."""
    from scipy.stats import mannwhitneyu

    return mannwhitneyu(higher, lower).statistic / (len(higher) * len(lower))
