"""Reading a store.

The processor time of cnvlib's own reader of shards, against that of zarr-python with the zarrs
pipeline on one thread. For scattered samples or markers, zarrs reads the enclosing block, which is
its quickest way. The benchmark is skipped unless zarrs is installed.
"""

import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec

import numpy as np
import zarr

from benchmarks.harness import Figure, Options
from cnvlib import blocks, io, simulate
from cnvlib._core.tiles import Tile, cut, positions

ONE_THREAD = {"codec_pipeline.path": "zarrs.ZarrsCodecPipeline", "threading.max_workers": 1}


def _passes(n_samples: int, n_markers: int) -> dict[str, list[Tile]]:
    samples, markers = slice(0, n_samples), slice(0, n_markers)
    passed, cells = np.flatnonzero(np.arange(n_samples) % 20), 1 << 18
    return {
        "By samples": blocks.by_samples(samples, markers),
        "By markers": blocks.by_markers(samples, markers, cells),
        "By markers, without failed samples": blocks.by_markers(passed, markers, cells),
        "Every seventh marker": blocks.by_samples(samples, np.arange(0, n_markers, 7), cells),
        "Single loci": [Tile(slice(5, 6), slice(j, j + 40)) for j in range(0, n_markers - 40, 999)],
    }


def _processor_seconds(read: Callable[[Tile], object], tiles: list[Tile]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        for tile in tiles:
            read(tile)
        times.append(time.process_time() - start)
    return min(times)


def run(options: Options) -> Iterator[Figure]:
    if not find_spec("zarrs"):
        return
    shape, path = (options.size(256, 32), options.size(200_000, 20_000)), options.scratch / "s"
    io.write_zarr(simulate.cohort(*shape, rng=0, lazy=True).data.drop("baf"), path)
    source = io.open_zarr(path).source("lrr")
    with zarr.config.set(ONE_THREAD):
        array = zarr.open_array(path / "lrr", mode="r")

    def by_zarrs(tile: Tile) -> np.ndarray:
        first, last = zip(*(positions(side)[[0, -1]] for side in tile), strict=True)
        block = array[first[0] : last[0] + 1, first[1] : last[1] + 1]
        sides = zip(tile, first, strict=True)
        return cut(block, Tile(*(slice(None) if isinstance(s, slice) else s - f for s, f in sides)))

    for name, tiles in _passes(*shape).items():
        np.testing.assert_array_equal(by_zarrs(tiles[-1]), source.read("lrr", tiles[-1]))
        ours = _processor_seconds(lambda tile: source.read("lrr", tile), tiles)
        yield Figure(
            f"{name}: faster than zarrs", _processor_seconds(by_zarrs, tiles) / ours, "times"
        )
