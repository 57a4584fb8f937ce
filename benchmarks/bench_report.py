"""The report and the plots.

The report is of a simulated study of 3,021 samples by 10,000 markers, with a phenotype; its time
includes importing matplotlib. It reads only the signal that it pictures, and the SNPs for
ancestry.

Each plot is drawn and saved as a PNG, from a study of 8 samples by a million markers. The Manhattan
and QQ plots are of two million uniform p-values; for comparison, matplotlib's own ``scatter`` draws
the same points. The heat map is of a whole chromosome. One person's page is of the same 8 samples.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cnvlib
from benchmarks.harness import Figure, Options, in_new_process, seconds
from cnvlib import simulate


def run(options: Options) -> Iterator[Figure]:
    n_samples = options.size(3021, 60)
    data = simulate.cohort(n_samples, options.size(10_000, 2000), rng=1, lazy=True).data
    store, saved = options.scratch / "store", options.scratch / "study"
    cnvlib.io.write_zarr(data, store)
    cnvlib.analyze(cnvlib.io.open_zarr(store), phenotype="case", covariates=["age"]).save(saved)
    page = options.scratch / "report.html"
    time, peak = in_new_process(_report_seconds, saved, page)
    yield Figure(f"Report of {n_samples:,} samples: time", time, "s", at_most=30)
    yield Figure("The same: size", page.stat().st_size / 1e6, "MB", at_most=10)
    yield Figure("The same: peak memory", peak, "GB")
    yield from _plots(options.size(1_000_000, 5000), options.scratch / "plot.png")


def _report_seconds(study: Path, page: Path) -> float:
    return seconds(partial(cnvlib.Study.load(study).report, page), repeats=1)


def _plots(n_markers: int, path: Path) -> Iterator[Figure]:
    import matplotlib.pyplot as plt

    from cnvlib import plot

    plt.switch_backend("agg")
    study = cnvlib.analyze(simulate.cohort(8, n_markers, rng=2).data, method="penncnv")
    data, calls = study.data, study.calls
    hits = pd.concat(
        [data.markers[["chrom", "pos"]].assign(term=term) for term in ("loss", "gain")]
    )
    hits["p"] = np.random.default_rng(3).random(len(hits))
    plots: dict[str, Callable[[], Any]] = {
        "plot.call": lambda: plot.call(data, calls.iloc[0]),
        "plot.genome": lambda: plot.genome(data, "S1", calls=calls),
        "plot.heatmap": lambda: plot.heatmap(data, "1"),
        "plot.frequency": lambda: plot.frequency(data, calls),
        "plot.carriers": lambda: plot.carriers(data, calls, "1", by="case"),
        "plot.qq": lambda: plot.qq(hits),
        "plot.manhattan": lambda: plot.manhattan(hits),
        "matplotlib's scatter": lambda: plt.scatter(hits["pos"], -np.log10(hits["p"]), s=9).axes,
    }

    def saved(draw: Callable[[], Any]) -> None:
        plot.save(draw(), path)
        plt.close("all")

    page = partial(study.report, path.with_suffix(".html"), sample="S1")
    n_calls = (calls["sample"] == "S1").sum()
    yield Figure(f"One person's page, with {n_calls} calls", seconds(page, 1), "s")
    for name, draw in plots.items():
        yield Figure(f"{name}, {n_markers:,} markers", seconds(partial(saved, draw), 2), "s")
