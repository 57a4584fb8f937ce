"""Memory of the paper's study.

270 arrays of SNP 6.0's size go from CEL files to calls, on two threads. To spare 18 GB of disk they
are links to three simulated files; each array's intensities are multiplied by noise of its own as
they are read.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import cnvlib
from benchmarks.bench_cnvhac_speed import SNP6_MARKERS
from benchmarks.harness import Figure, Options, in_new_process
from cnvlib import io
from cnvlib._core import tiles
from cnvlib.simulate.probes import Scans, scans


def run(options: Options) -> Iterator[Figure]:
    study = scans(options.scratch, 3, options.size(SNP6_MARKERS, 4000), rng=0, noise=0.3)
    links = [options.scratch / f"array{k}.CEL" for k in range(options.size(270, 12))]
    for k, link in enumerate(links):
        link.hardlink_to(study.cels[k % len(study.cels)])
    for method in ("cnvhac", "cohort"):
        _, peak = in_new_process(_analyze, study, links, method)
        yield Figure(f"Peak memory, {len(links)} arrays, method {method}", peak, "GB", at_most=8)


def _analyze(study: Scans, cels: list[Path], method: str) -> int:
    data = io.read_cel(cels, design=io.read_design(study.probe_tabs, markers=study.annotations))
    shape = data["intensity"].shape
    noise = np.random.default_rng(1).lognormal(0, 0.18, shape[1] + 100 * shape[0])
    noisy = partial(_noisy, data.source("intensity"), noise.astype(np.float32))
    data = data.assign(intensity=tiles.derived(noisy, shape, ("sample", "probe")))
    return len(cnvlib.analyze(data, method=method, n_threads=2).calls)


def _noisy(source: tiles.Source, noise: tiles.Floats, tile: tiles.Tile) -> tiles.Floats:
    factors = [noise[100 * row :][tile.markers] for row in tiles.positions(tile.samples)]
    return source.read("intensity", tile) * factors
