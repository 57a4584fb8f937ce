import gc
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pytest
import zarr
from scipy.sparse import csc_array, random_array
from store_support import assert_same_study, disk_fills, killed, make_data, snapshot, two_passes

import cnvlib
from cnvlib import InputError, analyze, blocks, simulate
from cnvlib.blocks.resume import Checkpoints, _Digests, fingerprint
from cnvlib.io.zarr import open_zarr, write_zarr

DATA = make_data()
N_TILES = 13


def _large(data):
    return np.where(data["lrr"] > 1, data["lrr"], 0)


@pytest.fixture
def computed(monkeypatch):
    """Run the two passes, check the result, and return how many tiles had to be computed."""
    save, saved = Checkpoints.save, []
    monkeypatch.setattr(Checkpoints, "save", lambda *a: saved.append(save(*a)))

    def run(data, workdir, **settings):
        saved.clear()
        np.testing.assert_array_equal(two_passes(data, workdir=workdir, **settings), _large(data))
        return len(saved)

    return run


@pytest.mark.parametrize("prefix", ["", "memory://"])
def test_a_rerun_computes_nothing(tmp_path, computed, prefix):
    assert computed(DATA, f"{prefix}{tmp_path}", n_threads=2) == N_TILES
    assert computed(make_data(), f"{prefix}{tmp_path}", n_threads=1, memory="1GB") == 0


def test_a_workdir_may_move(tmp_path, computed):
    computed(DATA, tmp_path / "a")
    assert computed(DATA, shutil.move(tmp_path / "a", tmp_path / "b")) == 0


@pytest.mark.parametrize("moment", [1, 14, 25, 41, 50])
def test_a_killed_run_resumes_from_its_finished_tiles(tmp_path, computed, moment):
    assert killed(moment, two_passes, DATA, workdir=tmp_path, n_threads=1)
    finished = len(list(tmp_path.glob("passes/*/[0-9]*")))
    assert computed(DATA, tmp_path) == N_TILES - finished


@pytest.mark.parametrize(("after", "finished"), [(4, 2), (5, 2), (21, 11)])
def test_a_run_resumes_after_a_full_disk(tmp_path, computed, after, finished):
    with disk_fills(after), pytest.raises(OSError, match="No space"):
        two_passes(DATA, workdir=tmp_path, n_threads=1)
    assert not list(tmp_path.rglob(".partial*"))
    assert computed(DATA, tmp_path) == N_TILES - finished


@pytest.mark.parametrize("pattern", ["passes/keeping*/3", "spilled/*/*"])
def test_a_damaged_file_is_computed_again(tmp_path, computed, pattern):
    computed(DATA, tmp_path)
    file = next(tmp_path.glob(pattern))
    file.write_bytes(file.read_bytes()[:-4] + b"oops")
    assert computed(DATA, tmp_path) == 1


def test_a_changed_store_is_not_served_stale_results(tmp_path, computed):
    path, workdir = tmp_path / "s", tmp_path / "work"
    write_zarr(DATA, path)
    before = snapshot(path)
    assert [computed(open_zarr(path), workdir) for _ in range(2)] == [N_TILES, 0]
    assert snapshot(path) == before
    zarr.open(path)["lrr"][3, 5] = 9
    assert computed(open_zarr(path), workdir) == N_TILES
    write_zarr(make_data(seed=1), path, overwrite=True)
    assert computed(open_zarr(path), workdir) == N_TILES
    assert computed(open_zarr(path).isel(samples=np.arange(150)[::-1]), workdir) == N_TILES
    with pytest.raises(InputError, match="is a store"):
        computed(DATA, path)


def test_an_analysis_resumes_and_follows_its_options(tmp_path):
    data = simulate.cohort(60, 1500, rng=0, rare_rate=5e-4).data
    options = {"phenotype": "case", "n_threads": 1}
    assert killed(3, analyze, data, workdir=tmp_path, only=".partial-", **options)
    other = data.assign(case=data.values("case")[::-1])
    noisier = data.assign(lrr=1.5 * data.values("lrr"))
    for given, more in (data, {}), (data, {"covariates": ["age"]}), (other, {}), (noisier, {}):
        expected = analyze(given, **options, **more)
        assert_same_study(analyze(given, workdir=tmp_path, **options, **more), expected)
    files = snapshot(tmp_path).keys()
    analyze(data, workdir=tmp_path, **options)
    assert snapshot(tmp_path).keys() == files


def test_another_version_shares_no_checkpoint(tmp_path, computed, monkeypatch):
    computed(DATA, tmp_path)
    monkeypatch.setattr(cnvlib, "__version__", "9.0")
    assert computed(DATA, tmp_path) == N_TILES


@dataclass(frozen=True)
class Model:
    means: np.ndarray

    @cached_property
    def total(self):
        return self.means.sum()


def test_different_values_have_different_fingerprints():
    zeros = np.zeros((2, 3))
    values = [
        *(None, 0, 0.0, False, "0", (0,), [0], {0}, {"a": 0}, {"b": 0}, slice(0, 1), slice(0, 2)),
        *(zeros, zeros.T, zeros.astype("f4"), zeros.astype("i8"), zeros + 1e-300, zeros[:0]),
        *(np.array(["a", None]), np.array(["a", "b"], object), np.array(["a", "b"])),
        *(np.ma.array(zeros, mask=True), np.ma.array(zeros, mask=False), np.array(0.0)),
        *(Model(zeros), Model(zeros + 1), partial(_large, 1), partial(_large, 2), _large),
        *(pd.DataFrame(zeros), pd.DataFrame(zeros + 1), pd.DataFrame(zeros, index=[1, 0])),
        *(csc_array(zeros), csc_array(zeros + 1), pd.Series(["a"]), pd.Series(["b"])),
        *(DATA, make_data(seed=1), np.random.default_rng(0), np.random.default_rng(1)),
    ]
    assert len(set(map(fingerprint, values))) == len(values)


def test_equal_values_have_one_fingerprint():
    array = np.arange(6.0).reshape(2, 3)
    used = Model(np.asfortranarray(array))
    assert used.total == 15
    assert fingerprint((used, used)) == fingerprint((Model(array), Model(array.copy())))
    assert fingerprint(pickle.loads(pickle.dumps(DATA.source("lrr")))) == fingerprint(
        DATA.source("lrr")
    )


def test_a_fingerprint_is_the_same_in_another_process():
    code = "from cnvlib.blocks.resume import _Digests as D; print(D().of([{*'abcde'}, D.of]))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == _Digests().of([{*"abcde"}, _Digests.of])


def _sliced(values):
    return [value[1:2, ::2] for value in values if value in {"a", ...}]


def test_a_task_is_known_by_its_code(monkeypatch):
    before = fingerprint(_sliced)
    monkeypatch.setattr(_sliced, "__code__", _large.__code__)
    assert fingerprint(_sliced) != before


@pytest.mark.parametrize("as_name", [str, lambda path: path, lambda path: path.parent])
def test_a_changed_file_changes_the_fingerprint(tmp_path, as_name):
    (file := tmp_path / "a.CEL").write_text("one")
    before = fingerprint([as_name(file)])
    file.write_text("two")
    os.utime(file, (1, 1))
    assert fingerprint([as_name(file)]) != before


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_a_spilled_block_gives_any_range_of_columns(tmp_path, dtype):
    matrix = csc_array(100 * random_array((20, 60), density=0.05, rng=0), dtype=dtype)
    with blocks.using(workdir=tmp_path):
        block = blocks.new_sink().write(None, matrix)
    for start, stop in [(0, 60), (7, 8), (30, 30), (50, 99)]:
        found = block.columns(start, stop)
        assert found.dtype == dtype
        np.testing.assert_array_equal(found.toarray(), matrix[:, start:stop].toarray())
    shutil.rmtree(tmp_path)
    with pytest.raises(InputError, match="missing or cut short"):
        block.columns(0, 1)


def test_what_is_too_large_to_hold_is_on_disk_for_as_long_as_it_is_needed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with blocks.using(memory="1MiB"):
        sink = blocks.new_sink()
    sink.write(None, csc_array(np.ones((10, 10))))
    assert not list(tmp_path.iterdir())
    block = pickle.loads(pickle.dumps(sink.write(None, csc_array(np.ones((100, 100))))))
    del sink
    gc.collect()
    assert block.columns(0, 100).sum() == 10_000
    assert len(snapshot(tmp_path)) == 1
    del block
    gc.collect()
    assert not list(tmp_path.iterdir())
