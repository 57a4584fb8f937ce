import pickle

import numpy as np
import pytest
from store_support import (
    assert_same,
    assert_same_study,
    die_once,
    local_cluster,
    make_data,
    row_sums,
    snapshot,
    two_passes,
)

from cnvlib import InputError, analyze, blocks, simulate
from cnvlib._store import Folder
from cnvlib.blocks import cluster
from cnvlib.io.zarr import open_zarr, write_zarr
from cnvlib.pipeline import METHODS

DATA = make_data()
TILES = blocks.by_samples(slice(0, 150), slice(0, 700), cells=1)


@pytest.fixture(scope="module")
def client():
    with local_cluster() as client:
        yield client


def _sums(task=row_sums, *parameters):
    return np.hstack(list(blocks.run(task, DATA.source("lrr"), TILES, *parameters, label="Sums")))


def test_workers_write_and_read_a_store(client, tmp_path):
    # URLs that other processes can reach, and that are not taken for local folders.
    url, workdir = (f"dir://{name}::file://{tmp_path}" for name in ("s", "work"))
    for name in "s", "work":
        (tmp_path / name).mkdir()
    with blocks.using(client=client, workdir=workdir):
        write_zarr(DATA, url)
    assert not snapshot(tmp_path / "work")
    assert_same(open_zarr(tmp_path / "s"), DATA)
    found = two_passes(open_zarr(url), client=client, workdir=workdir)
    np.testing.assert_array_equal(found, two_passes(DATA))


def test_credentials_never_reach_the_disk(client, tmp_path, monkeypatch):
    options = {"path": str(tmp_path), "target_protocol": "file", "secret": "open-sesame"}
    write_zarr(DATA, tmp_path / "s")
    (tmp_path / "work").mkdir()
    stored, written, write = open_zarr("dir://s", storage_options=options), [], Folder.write
    assert b"open-sesame" in pickle.dumps(stored.source("lrr"))
    monkeypatch.setattr(Folder, "write", lambda *given: written.append(given[2]) or write(*given))
    found = two_passes(stored, client=client, workdir="dir://work", storage_options=options)
    assert len(written) == 2
    assert not any(b"open-sesame" in file for file in [*written, *snapshot(tmp_path).values()])
    np.testing.assert_array_equal(found, two_passes(DATA))


def test_threads_and_a_cluster_share_checkpoints(client, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_MAX_TASKS", 3)
    expected = two_passes(DATA, client=client, workdir=tmp_path)
    written = snapshot(tmp_path)
    for number in "2357":
        next(tmp_path.glob(f"passes/keeping*/{number}")).unlink()
    for settings in {"client": client}, {"client": client}, {}:
        np.testing.assert_array_equal(two_passes(DATA, workdir=tmp_path, **settings), expected)
        assert snapshot(tmp_path).keys() == written.keys()


def test_no_array_passes_through_the_scheduler(client, monkeypatch):
    from distributed.comm import tcp

    sizes, read = [], tcp.from_frames

    def measured(frames, **options):
        sizes.append(sum(memoryview(frame).nbytes for frame in frames))
        return read(frames, **options)

    # The scheduler and the client are in this process, so this sees all that either receives.
    monkeypatch.setattr(tcp, "from_frames", measured)
    assert two_passes(DATA, client=client).nbytes > 400_000
    assert 0 < max(sizes) < 40_000


@pytest.mark.parametrize("method", METHODS)
def test_a_study_is_the_same_in_memory_from_a_store_and_on_a_cluster(client, tmp_path, method):
    data = simulate.cohort(150, 2000, rng=0, rare_rate=2e-4).data
    write_zarr(data, tmp_path / "s")
    before = snapshot(tmp_path / "s")
    options = {"phenotype": "case", "method": method}
    expected = analyze(data, n_threads=1, **options)
    assert len(expected.calls) > 20
    for settings in {"memory": "1MiB"}, {"client": client, "workdir": tmp_path / "work"}:
        assert_same_study(analyze(open_zarr(tmp_path / "s"), **options, **settings), expected)
    assert snapshot(tmp_path / "s") == before


def test_an_error_in_a_task_reaches_the_caller(client):
    with blocks.using(client=client), pytest.raises(TypeError):
        _sums(row_sums, "text")


def test_places_that_workers_do_not_share_are_named(client, tmp_path):
    private = f"memory://{tmp_path}"
    with blocks.using(client=client, workdir=private), pytest.raises(InputError, match="not see"):
        _sums()
    with blocks.using(client=client), pytest.raises(InputError, match="does not see"):
        write_zarr(DATA, f"{private}.zarr")


def test_a_killed_worker_changes_nothing(client, tmp_path):
    with blocks.using(client=client):
        found = _sums(die_once, tmp_path / "died")
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(found, _sums())
