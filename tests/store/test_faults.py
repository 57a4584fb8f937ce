import shutil

import pytest
from store_support import (
    append_until_accepted,
    assert_same,
    disk_fills,
    killed,
    make_data,
)
from support import processes

from cnvlib import InputError, _store
from cnvlib.io.zarr import open_zarr, write_zarr

ALL = make_data(150, 20)
OLD, NEW = ALL.isel(samples=slice(0, 140)), ALL.isel(samples=slice(140, 150))
MODES = [("overwrite", NEW), ("append", ALL)]


def _finish(path, mode, expected):
    """Check that the store is the old or the new one, whole, and that a rerun completes it."""
    found = open_zarr(path)
    assert_same(found, OLD if found.shape == OLD.shape else expected)
    if found.shape == OLD.shape or mode == "overwrite":
        write_zarr(NEW, path, **{mode: True})
        assert [p.name for p in path.parent.iterdir() if p.is_dir()] == [path.name]
    assert_same(open_zarr(path), expected)
    shutil.rmtree(path.parent)
    path.parent.mkdir()


@pytest.mark.parametrize(("mode", "expected"), MODES)
def test_a_killed_writer_leaves_the_old_store_or_the_new(tmp_path, mode, expected):
    path = tmp_path / "s"
    renames = [(moment, "next") for moment in (0, 4, 14, 19)]
    for moment, only in [(3, None), (20, None), (45, None), *renames]:
        write_zarr(OLD, path)
        assert killed(moment, write_zarr, NEW, path, only=only, **{mode: True})
        _finish(path, mode, expected)


def test_what_a_killed_writer_had_committed_is_read(tmp_path):
    write_zarr(OLD, path := tmp_path / "s")
    assert killed(5, write_zarr, NEW, path, only="next", overwrite=True)
    assert not (path / "zarr.json").exists()
    assert_same(open_zarr(shutil.move(path, tmp_path / "moved")), NEW)


def test_a_killed_first_write_leaves_no_store(tmp_path):
    assert killed(30, write_zarr, ALL, tmp_path / "s")
    assert not (tmp_path / "s").exists()
    write_zarr(ALL, tmp_path / "s")
    assert_same(open_zarr(tmp_path / "s"), ALL)


@pytest.mark.parametrize(("mode", "expected"), MODES)
@pytest.mark.parametrize("after", [0, 5, 14])
def test_a_full_disk_leaves_the_old_store(tmp_path, mode, expected, after):
    write_zarr(OLD, path := tmp_path / "s")
    with disk_fills(after), pytest.raises(OSError, match="No space"):
        write_zarr(NEW, path, **{mode: True})
    assert_same(open_zarr(path), OLD)
    assert not list(tmp_path.rglob(".*partial*"))
    _finish(path, mode, expected)


@pytest.mark.parametrize("is_url", [False, True])
def test_a_second_writer_is_refused(tmp_path, is_url):
    place = f"memory://{tmp_path}/s" if is_url else tmp_path / "s"
    with _store.create(place, OLD, ["lrr", "baf"]) as arrays:
        with pytest.raises(InputError, match="another job"):
            write_zarr(NEW, place)
        for name, array in arrays.items():
            array[:, :] = OLD.values(name)
    assert_same(open_zarr(place), OLD)


def test_racing_appends_lose_nothing(tmp_path):
    write_zarr(OLD, path := tmp_path / "s")
    context = processes()
    start = context.Barrier(3)
    racers = [
        context.Process(target=append_until_accepted, args=(NEW.isel(samples=rows), path, start))
        for rows in (slice(0, 3), slice(3, 6), slice(6, 10))
    ]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert_same(open_zarr(path).sel(samples=ALL.samples.index), ALL)
