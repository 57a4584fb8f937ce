import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from store_support import assert_same_study, disk_fills, killed, snapshot

from cnvlib import InputError, Study, analyze, simulate
from cnvlib._store import files
from cnvlib.blocks.resume import fingerprint
from cnvlib.io.zarr import open_zarr, write_zarr
from cnvlib.pipeline import METHODS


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
        lambda data: data.drop("p_state", "baf"),
        lambda data: data.with_model(None),
    ],
)
def test_data_changed_by_hand_is_saved_as_it_is(study, tmp_path, change):
    changed = replace(study, data=change(study.data), associations=None)
    changed.save(tmp_path / "study")
    assert_same_study(Study.load(tmp_path / "study"), changed)


def test_a_url_serves_as_a_path(study, tmp_path):
    study.save(f"memory://{tmp_path}")
    assert_same_study(Study.load(f"memory://{tmp_path}"), study)


def test_only_a_saved_study_is_replaced(study, tmp_path):
    study.save(path := tmp_path / "study")
    (other := replace(study, calls=study.calls[:1])).save(path)
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match="is read from it"):
        Study.load(path).save(path)
    with pytest.raises(InputError, match="not a saved study"):
        study.save(path / "data.zarr" / "pos")
    (path / "notes.txt").write_text("notes")
    with pytest.raises(InputError, match=r"notes\.txt"):
        study.save(path)
    assert snapshot(tmp_path).items() >= before.items()
    assert_same_study(Study.load(path), other)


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
        "mixed": pd.Series([1, "a", None], dtype=object),
        "flags": pd.Series([True, None, False], dtype=object),
        "kinds": pd.Categorical(["b", None, "b"], pd.Index(["z", "b"], dtype=object), True),
        "counts": pd.array([1, None, 3], "Int8"),
        "small": np.float32([0.1, np.nan, np.inf]),
    }
    frame = pd.DataFrame(columns).set_axis(pd.Index(list("xyz"), object, name="sample")).iloc[rows]
    frame.attrs = {"inflation": np.float32(1.5), "warnings": ["a"], "threshold": None}
    found = files.table_from_bytes(files.table_to_bytes(frame))
    pd.testing.assert_frame_equal(found, frame, check_exact=True)
    assert found.attrs == frame.attrs
