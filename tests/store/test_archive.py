import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from store_support import assert_same, assert_same_study, disk_fills, killed, snapshot

from cnvlib import ArrayData, InputError, Study, analyze, simulate
from cnvlib.blocks.resume import fingerprint
from cnvlib.io.zarr import open_zarr, write_zarr
from cnvlib.pipeline import METHODS, archive


@pytest.fixture(scope="module")
def data():
    return simulate.cohort(60, 1500, rng=0, rare_rate=5e-4).data


@pytest.fixture(scope="module")
def study(data):
    return analyze(data, phenotype="case", n_threads=1)


def _dense(path):
    return {entry.parent.name for entry in path.glob("data.zarr/*/c") if (entry / "0/0").exists()}


@pytest.mark.parametrize("method", METHODS)
def test_a_study_comes_back_whole_without_pickle(data, tmp_path, monkeypatch, method):
    study = analyze(data, phenotype="case", method=method, n_threads=1)
    study.save(tmp_path / "study")
    assert not _dense(tmp_path / "study") & {"p_loss", "p_gain", "dosage", "p_state"}
    for name in "load", "loads", "Unpickler":
        monkeypatch.delattr(pickle, name)
    assert_same_study(Study.load(tmp_path / "study"), study)


def test_the_signal_is_written_once(study, tmp_path):
    study.save(tmp_path / "study")
    assert len(_dense(tmp_path / "study")) == 2


def test_a_study_outlives_its_store_and_workdir(data, study, tmp_path):
    write_zarr(data, tmp_path / "in")
    before = fingerprint(open_zarr(tmp_path / "in"))
    found = analyze(open_zarr(tmp_path / "in"), phenotype="case", workdir=tmp_path / "work")
    found.save(tmp_path / "study")
    assert (tmp_path / "in/lrr/c/0/0").stat().st_nlink == 2
    assert fingerprint(open_zarr(tmp_path / "in")) == before
    for name in "in", "work":
        shutil.rmtree(tmp_path / name)
    Study.load(shutil.move(tmp_path / "study", tmp_path / "moved")).save(tmp_path / "again")
    assert_same_study(Study.load(tmp_path / "again"), study)
    assert len(_dense(tmp_path / "again")) == 2


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.isel(samples=[5, 2], markers=slice(100, 900)),
        lambda data: data.isel(samples=slice(None, None, -1)),
        lambda data: data.assign(lrr=data.values("lrr") + 1, p_loss=data.values("p_gain")),
        lambda data: data.assign(sex=["F"] * data.n_samples),
        lambda data: data.assign(lrr_input=data.values("lrr_input") + 1),
        lambda data: data.drop("p_state", "baf"),
        lambda data: data.with_model(None),
    ],
)
def test_data_changed_by_hand_is_saved_as_it_is(study, tmp_path, change):
    changed = replace(study, data=change(study.data), associations=None)
    changed.save(tmp_path / "study")
    assert_same_study(Study.load(tmp_path / "study"), changed)


def test_a_url_serves_as_a_path(study, tmp_path):
    options = {"storage_options": {"path": str(tmp_path), "target_protocol": "memory"}}
    study.save("dir://study", **options)
    assert_same_study(Study.load("dir://study", **options), study)
    assert len(Study.load(f"memory://{tmp_path}/study").calls) == len(study.calls)


def test_a_study_is_saved_beside_other_files_and_in_place(data, tmp_path):
    (path := tmp_path / "study").mkdir()
    others = [path / "report.html", path / ".snakemake_timestamp"]
    for file in others:
        file.write_text("mine")
    for workdir in path / "work", path:
        (found := analyze(data, method="penncnv", workdir=workdir)).save(path)
    tested = Study.load(path).associate("case")
    tested.save(path)
    assert_same_study(Study.load(path), tested)
    np.testing.assert_array_equal(found.data["p_loss"], tested.data["p_loss"])
    replace(tested, associations=None).save(path)
    assert not (path / "associations.arrow").exists()
    assert [file.read_text() for file in others] == ["mine", "mine"]


@pytest.mark.parametrize("name", ["study.json", "reference.npz", "data.zarr", "zarr.json"])
def test_only_a_saved_study_is_replaced(study, tmp_path, name):
    (tmp_path / name).write_text("mine")
    for write in study.save, archive.check_target:
        with pytest.raises(InputError, match=f"holds '{name}'"):
            write(tmp_path)
    assert snapshot(tmp_path) == {tmp_path / name: b"mine"}


def test_a_study_of_two_chips_comes_back_whole(data, tmp_path):
    dense, sparse = data.isel(samples=slice(30)), data.isel(samples=slice(30, 60))
    cohorts = {"a/b": dense, "c": sparse.isel(markers=slice(None, None, 2))}
    study = analyze(ArrayData.concat(cohorts, markers="all"))
    study.save(tmp_path / "study")
    assert_same_study(Study.load(tmp_path / "study"), study)
    assert len(_dense(tmp_path / "study/chips/1")) == 2
    part = replace(study, data=study.data.isel(markers=slice(101, 140)))
    part.save(tmp_path / "part")
    assert_same(Study.load(tmp_path / "part").data, part.data)


def test_a_killed_or_failed_save_leaves_the_earlier_study(study, tmp_path):
    study.save(path := tmp_path / "study")
    other = replace(study, calls=study.calls[:1])
    assert killed(25, other.save, path)
    with disk_fills(12), pytest.raises(OSError, match="No space"):
        other.save(path)
    assert_same_study(Study.load(path), study)


@pytest.mark.parametrize("pattern", ["calls.arrow", "reference.npz", "sparse/*/*", "study.json"])
def test_a_damaged_study_is_refused(data, tmp_path, pattern):
    analyze(data, method="penncnv", n_threads=1).save(tmp_path / "study")
    file = next((tmp_path / "study").glob(pattern))
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"damaged|unfinished"):
        Study.load(tmp_path / "study")


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "study.json").write_text(json.dumps({"format": 99, "cnvlib": "9.0"}))
    with pytest.raises(InputError, match=r"cnvlib 9\.0; upgrade"):
        Study.load(tmp_path)


@pytest.mark.parametrize("rows", [[], [2, 0, 1]])
def test_a_table_keeps_its_types(rows):
    columns = {
        "text": pd.Series(["a", None, ""], dtype=object),
        "str": pd.Series(["a", None, "b"], dtype="str"),
        "flags": pd.Series([True, None, False], dtype=object),
        "kinds": pd.Categorical(["b", None, "b"], pd.Index(["z", "b"], dtype=object), True),
        "none": pd.Categorical([None] * 3, pd.Index([], "str")),
        "counts": pd.array([1, None, 3], "Int8"),
        "small": np.float32([0.1, np.nan, np.inf]),
    }
    frame = pd.DataFrame(columns).set_axis(pd.Index(list("xyz"), name="sample")).iloc[rows]
    frame.attrs = {"inflation": np.float32(1.5), "warnings": ["a"], "threshold": None}
    found = archive._table_from_bytes(archive._table_to_bytes(frame, "calls"))
    pd.testing.assert_frame_equal(found, frame, check_exact=True)
    assert found.attrs == frame.attrs
