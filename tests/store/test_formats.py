"""Files of the first format version, which every later cnvlib must open. Never write them again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from store_support import assert_same

from cnvlib import ArrayData, Study, analyze, hmm, simulate
from cnvlib.errors import CnvlibWarning, LeftOutWarning
from cnvlib.io.zarr import open_zarr

FIXTURES = Path(__file__).with_name("fixtures")


def first_version_data():
    lrr = np.arange(12).reshape(3, 4) / 8 - 1
    lrr[1, 2] = np.nan
    return ArrayData.from_arrays(
        markers=pd.DataFrame({"name": list("abcd"), "chrom": list("112X"), "pos": [5, 9, 2, 7]}),
        samples=pd.DataFrame(
            {"sample": ["s1", "s2", "s3"], "sex": ["M", None, "F"], "a/b": [1, "two", None]}
        ),
        build="hg19",
        lrr=lrr,
    )


def test_a_first_version_store_opens():
    assert_same(open_zarr(FIXTURES / "store-v1"), first_version_data())


def write_first_version_study(scratch):
    """How the fixture was made."""
    data = simulate.cohort(24, 150, rng=0, rare_rate=0, n_common=0, sex_chromosomes=False).data
    lrr, baf = data.values("lrr").copy(), data.values("baf").copy()
    lrr[3, 60:80] -= 0.6
    baf[3, 60:80] = baf[3, 60:80].round()
    analyze(data.assign(lrr=lrr, baf=baf), phenotype="case").save(scratch)
    shutil.make_archive(str(FIXTURES / "study-v1"), "xztar", scratch)


def test_a_first_version_study_loads(tmp_path):
    shutil.unpack_archive(FIXTURES / "study-v1.tar.xz", tmp_path, filter="data")
    study = Study.load(tmp_path)
    assert (study.method, len(study.qc), len(study.associations)) == ("cohort", 24, 300)
    expected = [["S04", 1, 20]]
    assert study.calls[["sample", "copy_number", "n_markers"]].to_numpy().tolist() == expected
    deleted = np.zeros(study.data.shape, bool)
    deleted[3, 60:80] = True
    np.testing.assert_array_equal(study.data["p_loss"] > 0.5, deleted)
    assert -0.7 < study.data.values("lrr")[deleted].mean() < -0.5
    again = analyze(study.data.uncalibrated(), reference=study.reference).calls
    assert again[["sample", "copy_number"]].to_numpy().tolist() == [["S04", 1]]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Studies and references of 0.1.0, with what they held: 32 samples, plates, X and Y."""
    folder = tmp_path_factory.mktemp("results")
    shutil.unpack_archive(FIXTURES / "results-v1.tar.xz", folder, filter="data")
    return folder


@pytest.mark.parametrize("method", ["cohort", "cnvhac", "gwcnv"])
def test_a_first_version_study_keeps_its_signal_calls_and_probabilities(results, method):
    study = Study.load(results / f"study-{method}")
    calls = pd.read_csv(results / f"calls-{method}.csv", dtype={"chrom": str})
    pd.testing.assert_frame_equal(study.calls[list(calls)], calls, check_dtype=False)
    with np.load(results / "expected.npz") as expected:
        names = [name.partition("-")[2] for name in expected if name.startswith(method)]
        assert {"lrr", "baf", "p_loss", "p_gain"} <= set(names)
        for name in names:
            values, before = study.data.values(name), expected[f"{method}-{name}"]
            kept = values if values.shape == before.shape else values[:, ::9]
            np.testing.assert_allclose(kept, before, atol=2e-4, err_msg=name)


@pytest.mark.parametrize("method", ["cohort", "cnvhac", "gwcnv"])
def test_a_first_version_reference_calls_again(results, method):
    study = Study.load(results / f"study-{method}")
    again = analyze(study.data.uncalibrated(), reference=results / f"reference-{method}.npz").calls
    sure = study.calls.query("probability > 0.99 and n_markers >= 5")
    found = sure.merge(again, on=["sample", "chrom", "copy_number"], suffixes=("", "_"))
    assert len(found.query("start < end_ and start_ < end")) == len(sure)
    assert len(sure) or method != "cohort"


def test_a_first_version_reference_of_cel_files_opens(results):
    reference = hmm.Model.load(results / "reference-cel.npz")
    assert [type(step).__name__ for step in reference.preprocessing] == [
        "HybridizationModel",
        "Clusters",
        "LocusScaling",
    ]


def test_a_first_version_store_blanked_with_zarr_opens(tmp_path):
    zarr.open(path := shutil.copytree(FIXTURES / "store-v1", tmp_path / "s"))["lrr"][:] = np.nan
    with pytest.warns(LeftOutWarning, match="read as missing"):
        assert np.isnan(open_zarr(path).values("lrr")).all()


@pytest.mark.parametrize("method", ["cohort", "gwcnv"])
def test_a_first_version_study_is_saved_in_place_with_the_same_values(results, tmp_path, method):
    path = shutil.copytree(results / f"study-{method}", tmp_path / "study")
    (study := Study.load(path)).save(path)
    assert_same(Study.load(path).data, study.data)
    assert not (path / "data.zarr" / "p_loss").exists()


def test_a_first_version_store_opens_after_xarray_has_added_a_variable(tmp_path):
    before = open_zarr(path := shutil.copytree(FIXTURES / "store-v1", tmp_path / "s"))
    height = np.arange(before.n_samples, dtype=float)
    xr.Dataset({"height": ("sample", height)}).to_zarr(path, mode="a", consolidated=False)
    with pytest.warns(CnvlibWarning, match="By its markers it is human"):
        after = open_zarr(path)
    assert after.values("height").tolist() == height.tolist()
    xr.testing.assert_equal(after.drop("height").ds, before.ds)


def test_a_first_version_variable_that_zarr_has_set_to_its_fill_value_is_read(tmp_path):
    path = shutil.copytree(FIXTURES / "store-v1", tmp_path / "s")
    zarr.open(path)["polymorphic"][:] = False
    with pytest.warns(CnvlibWarning, match="polymorphic has no chunk"):
        assert not open_zarr(path).values("polymorphic").any()
