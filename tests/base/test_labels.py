"""A labelled object is matched by its labels, wherever it comes in."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from cnvlib import ArrayData, InputError
from cnvlib._core import tiles

MARKERS = pd.DataFrame({"name": list("wxyz"), "chrom": list("1122"), "pos": [10, 20, 5, 15]})
LRR = pd.DataFrame(np.arange(12.0).reshape(3, 4), list("abc"), list("wxyz"))


def make(names="abc", lrr=None):
    samples = pd.DataFrame({"sample": list(names)})
    return ArrayData.from_arrays(markers=MARKERS, samples=samples, lrr=lrr)


DATA = make(lrr=LRR.to_numpy())
AGE = pd.Series({"c": 3, "other": 9, "a": 1, "b": 2})


@pytest.mark.parametrize(
    "age",
    [
        AGE,
        ("sample", AGE),
        AGE.astype("Int64"),
        AGE.rename_axis("sample").to_xarray(),
        AGE.rename_axis("IID").to_xarray(),
        pd.Series([1, 2, 3]),
        pd.Series([1, 2, 3], [7, 4, 5]),
    ],
)
def test_values_by_sample_follow_their_names(age):
    assert DATA.assign(age=age).samples["age"].to_dict() == {"a": 1, "b": 2, "c": 3}


def test_names_say_which_side_a_series_is_by():
    square = make("abcd").assign(score=pd.Series([4, 3, 2, 1], list("zyxw")))
    assert square.markers["score"].tolist() == [1, 2, 3, 4]


def test_a_sample_that_is_not_named_gets_a_missing_value():
    given = pd.DataFrame({"n": 5, "ill": True, "site": "x", "sex": "F"}, ["b"])
    data = DATA.assign(**given, gc=pd.Series({"y": 0.5}))
    np.testing.assert_array_equal(data.values("n"), [np.nan, 5, np.nan])
    np.testing.assert_array_equal(data.values("ill"), [np.nan, 1, np.nan])
    np.testing.assert_array_equal(data.values("gc"), [np.nan, np.nan, 0.5, np.nan])
    assert data.values("site").tolist() == [None, "x", None]
    assert data.values("sex").tolist() == [None, "female", None]


@pytest.mark.parametrize("index", [[3, 1, 2], pd.Index([3.0, 1.0, 2.0], name="IID")])
def test_names_that_were_read_as_numbers_are_matched(index):
    data = make(["001", "002", "003"]).assign(age=pd.Series([30, 10, 20], index))
    assert data.values("age").tolist() == [10, 20, 30]


@pytest.mark.parametrize(
    ("names", "variable", "message"),
    [
        ("abc", {"age": pd.Series([1, 2, 3], list("ABC"))}, "index has 'A', 'B', 'C', where"),
        ("abc", {"age": pd.Series([1, 2, 3], list("aab"))}, "'a' twice"),
        ("123", {"age": pd.Series([1, 2, 3], [2, 0, 1])}, "set_index"),
        ("abc", {"passed": pd.Series({"a": False})}, "cannot have missing values"),
        ("abc", {"sample": list("aab")}, "'a' occurs twice"),
        ("abc", {"pos": [20, 10, 5, 15]}, "'x' is out of genome order"),
        ("abc", {"chrom": ["1", "2", "chr1", "2"]}, "'y' is out of genome order"),
    ],
)
def test_what_cannot_be_matched_or_breaks_the_order_is_refused(names, variable, message):
    with pytest.raises(InputError, match=message):
        make(names).assign(**variable)


def test_a_dataset_out_of_genome_order_is_refused():
    with pytest.raises(InputError, match="out of genome order"):
        ArrayData(DATA.ds.sortby("pos"))


SHUFFLED = LRR.iloc[[2, 0, 1], ::-1]
LABELLED = xr.DataArray(SHUFFLED, dims=("sample", "marker"))


@pytest.mark.parametrize("lrr", [SHUFFLED, SHUFFLED.T, LABELLED, LABELLED.T])
def test_signal_follows_its_names(lrr):
    for data in make(lrr=lrr), DATA.assign(lrr=lrr):
        np.testing.assert_array_equal(data.values("lrr"), LRR.to_numpy(np.float32), strict=True)


def test_markers_are_moved_without_reading_their_signal():
    read = []
    lazy = tiles.derived(
        lambda tile: read.append(tile) or DATA.source("lrr").read("lrr", tile), (3, 4)
    )
    lifted = DATA.markers.assign(pos=[20, 10, 5, 15])[::-1]
    moved = ArrayData.from_arrays(
        markers=lifted, samples=DATA.samples, lrr=DATA.assign(lrr=lazy)["lrr"]
    )
    assert not read
    assert moved.values("lrr")[0].tolist() == [1, 0, 2, 3]


MASK = pd.Series({"c": True, "other": True, "b": False, "a": True})


@pytest.mark.parametrize("method", [DATA.sel, DATA.isel])
@pytest.mark.parametrize(
    "mask",
    [
        MASK,
        MASK.rename_axis("sample").to_xarray(),
        MASK.astype("boolean").replace(False, pd.NA),
        [True, False, True],
    ],
)
def test_a_mask_follows_its_names(method, mask):
    for part in method(samples=mask), method(sample=mask):
        assert list(part.samples.index) == ["a", "c"]


def test_selection_takes_what_xarray_does():
    assert DATA.sel(sample="b", marker=["z", "w"]).values("lrr").tolist() == [[4, 7]]
    assert DATA.sel(sample=slice("b", "c"), markers={"w", "z"}, region="2").shape == (2, 1)
    assert DATA.isel(marker=(DATA["pos"] > 12)[::-1]).markers.index.tolist() == ["x", "z"]
    assert make("123").sel(samples=[3, 1]).samples.index.tolist() == ["3", "1"]
    for select, message in [
        (lambda: DATA.isel(samples=MASK[:3]), "no value for the sample 'a'"),
        (lambda: DATA.sel(samples=[True]), "1 values for 3 samples"),
        (lambda: DATA.isel(samples=["a"]), "Use sel"),
        (lambda: DATA.isel(samples=[3]), "position 3"),
    ]:
        with pytest.raises(InputError, match=message):
            select()


def test_a_part_knows_its_whole_and_not_its_cached_ranges():
    data = make().assign(chrom=list("11XX"), sex=list("MFF"), p_loss=LRR)
    assert data.ploidy_ranges[1][1].tolist() == [1, 2, 2]
    part = data.isel(samples=[1, 0]).assign(age=[1, 2]).record("stage")
    assert part.ploidy_ranges[1][1].tolist() == [2, 1]
    assert part.assign(sex=list("MM")).ploidy_ranges[1][1].tolist() == [1, 1]
    assert part.sel(region="X").chromosomes == {"X": slice(0, 2)}
    assert (data.whole, part.sel(region="X").whole) == (None, data)
