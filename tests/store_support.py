"""Data, faults and clusters for the tests of the store and the block runner."""

import errno
import itertools
import os
import signal
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.sparse import csc_array
from support import processes

from cnvlib import ArrayData, InputError, blocks
from cnvlib._core.tiles import Tile
from cnvlib.blocks import resume as digests
from cnvlib.blocks.resume import fingerprint
from cnvlib.io.zarr import write_zarr

_CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link")


def make_data(n_samples=150, n_markers=700, seed=0, **columns):
    """Return random signal; the default shape has two rows of chunks, both ragged."""
    rng = np.random.default_rng(seed)
    lrr, baf = rng.normal(size=(2, n_samples, n_markers)).astype(np.float32)
    lrr[rng.random(lrr.shape) < 0.01] = np.nan
    numbers = np.arange(n_markers)
    markers = {"name": [f"m{j}" for j in numbers], "chrom": 1 + 2 * numbers // n_markers}
    return ArrayData.from_arrays(
        markers=pd.DataFrame({**markers, "pos": 100 * numbers + 1}),
        samples=pd.DataFrame({"sample": [f"s{i}" for i in range(n_samples)], **columns}),
        lrr=lrr,
        baf=baf,
    )


def assert_same(found, expected):
    xr.testing.assert_identical(found.ds, expected.ds)
    assert dict(found.ds.dtypes) == dict(expected.ds.dtypes)


def assert_same_study(found, expected):
    assert_same(found.data, expected.data)
    assert fingerprint(found.data.model) == fingerprint(expected.data.model)
    for name in {field.name for field in fields(expected)} - {"data"}:
        one, other = getattr(found, name), getattr(expected, name)
        if isinstance(other, pd.DataFrame):
            pd.testing.assert_frame_equal(one, other, check_exact=True)
            np.testing.assert_equal(one.attrs, other.attrs)
        else:
            assert fingerprint(one) == fingerprint(other)


def snapshot(folder):
    """Return the content of every file below `folder`."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@contextmanager
def disk_fills(after):
    """Let `after` files be written; of each later one, half fits."""
    count, write = itertools.count(), Path.write_bytes

    def write_or_fail(path, content):
        if next(count) < after:
            return write(path, content)
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_or_fail)
        yield


def _die_at(moment, only, code, function, arguments, options):
    digests._code = lambda: code  # even if the source is edited while the tests run
    count = itertools.count()

    def watch(event, details):
        if event not in _CHANGES or (only and not any(only in str(d) for d in details)):
            return
        if next(count) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    function(*arguments, **options)


def killed(moment, function, *arguments, only=None, **options):
    """Call `function` in a process that gets SIGKILL just before its `moment`-th change on disk.

    With `only`, count just the changes to paths that hold that text. Return whether it was killed.
    """
    given = moment, only, digests._code(), function, arguments, options
    process = processes().Process(target=_die_at, args=given)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def append_until_accepted(data, path, start):
    start.wait()
    for _ in range(2000):
        with suppress(InputError):
            write_zarr(data, path, append=True)
            return
        time.sleep(0.05)


def row_sums(source, tile, scale=1.0):
    return scale * np.nansum(source.read("lrr", tile), axis=1)


def keep_large(source, tile, sink):
    values = source.read("lrr", tile)
    return sink.write(tile, csc_array(np.where(values > 1, values, 0)))


def read_blocks(kept, columns):
    return np.vstack([block.columns(columns.start, columns.stop).toarray() for block in kept])


def two_passes(data, **settings):
    """Keep the large values by sample, read them back by marker, and return them."""
    tiles = [Tile(rows, slice(0, data.n_markers)) for rows in blocks.split(slice(0, 150), 16)]
    with blocks.using(**settings):
        source, ranges = data.source("lrr"), blocks.split(slice(0, data.n_markers), 256)
        kept = list(blocks.run(keep_large, source, tiles, blocks.new_sink(), label="Keeping"))
        return np.hstack(list(blocks.run(read_blocks, kept, ranges, label="Reading")))


def die_once(source, tile, flag):
    """Kill the worker that first gets the second block of samples."""
    if tile.samples.start == 16 and not Path(flag).exists():
        Path(flag).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return row_sums(source, tile)


@contextmanager
def local_cluster():
    """Yield a client of two worker processes."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
