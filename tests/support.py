"""What tests of several modules share."""

import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context

import pytest

from cnvlib import ArrayData, blocks
from cnvlib._core import tiles


def _refuse_whole(array, tile):
    assert tile.shape != array.shape[:2], "a stage read a whole array"
    return tiles.cut(array, tile)


def by_tile_only(data):
    """Return data whose large variables refuse to be read whole."""
    large = {name: v for name, v in data.ds.variables.items() if v.ndim > 1}
    return data.assign(
        **{
            name: tiles.derived(partial(_refuse_whole, v.values), v.shape, v.dims)
            for name, v in large.items()
        }
    )


def processes():
    """Return a multiprocessing context whose processes start with the libraries imported."""
    context = get_context("forkserver")
    context.set_forkserver_preload(["cnvlib.pipeline", "cnvlib.io", "pytest", "zarr"])
    return context


@contextmanager
def process_pool():
    """Run every task inside the block in another process."""
    with ProcessPoolExecutor(2, processes()) as pool, blocks.using(executor=pool):
        yield


def rebuilt(data, *, markers=None, samples=None, **options):
    """Return data as a user would build it, with changed tables or signal."""
    return ArrayData.from_arrays(
        markers=(data.markers if markers is None else markers).rename_axis("name").reset_index(),
        samples=(data.samples if samples is None else samples).reset_index(),
        **{"lrr": data.values("lrr"), "baf": data.values("baf")} | options,
    )


def run(program, *words):
    """Run another program, or skip the test where it is absent."""
    if not shutil.which(program):
        pytest.skip(f"{program} is absent")
    return subprocess.run([program, *map(str, words)], check=True, capture_output=True, text=True)


def assert_none_missed(figures):
    figures = list(figures)
    assert any(figure.at_least is not None or figure.at_most is not None for figure in figures)
    assert [figure for figure in figures if figure.missed] == []
