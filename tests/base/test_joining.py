import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cnvlib
from cnvlib import ArrayData, InputError, io, simulate
from cnvlib._core import tiles
from cnvlib.errors import LeftOutWarning


@pytest.fixture(scope="module")
def whole():
    return simulate.cohort(40, 600, rng=1).data


@pytest.fixture
def halves(whole):
    return whole.isel(samples=slice(0, 10)), whole.isel(samples=slice(10, 40))


def test_parts_join_to_the_whole_and_can_be_analysed_and_stored(whole, halves, tmp_path):
    joined = pickle.loads(pickle.dumps(ArrayData.concat(dict(zip("ab", halves, strict=True)))))
    xr.testing.assert_equal(joined.drop("cohort", "batch").ds, whole.drop("batch").ds)
    assert joined.samples["batch"].value_counts().to_dict() == {"b: plate1": 30, "a: plate1": 10}
    rows = [30, 2, 9, 10]
    np.testing.assert_array_equal(joined.isel(samples=rows)["baf"], whole.values("baf")[rows])
    io.write_zarr(joined, tmp_path / "store")
    found, expected = (
        cnvlib.analyze(data, method="penncnv", n_threads=1).calls
        for data in (io.open_zarr(tmp_path / "store"), whole)
    )
    pd.testing.assert_frame_equal(found, expected)


def test_markers_are_matched_by_name(whole, halves):
    first, second = halves[0].isel(markers=slice(0, 500)), halves[1].isel(markers=slice(1, 600, 2))
    with pytest.warns(LeftOutWarning, match=r"not in every cohort \(300\)"):
        shared = ArrayData.concat([first, second])
    np.testing.assert_array_equal(shared["lrr"], whole.values("lrr")[:, 1:500:2])
    assert shared.left_out == {"markers not in every cohort": 300}
    every = ArrayData.concat([first, second], markers="all")
    expected = whole.values("lrr").copy()
    expected[:10, 500:] = expected[10:, ::2] = np.nan
    np.testing.assert_array_equal(every["lrr"], expected[:, ~np.isnan(expected).all(0)])


def test_markers_at_one_position_may_come_in_another_order(whole):
    pos = whole.values("pos").copy()
    pos[2] = pos[1]
    tied = whole.assign(pos=pos)
    swapped = ArrayData(tied.ds.isel(sample=slice(10, 40), marker=[0, 2, 1, *range(3, 600)]))
    joined = ArrayData.concat([tied.isel(samples=slice(10)), swapped])
    np.testing.assert_array_equal(joined["lrr"], whole["lrr"])


def test_joining_reads_no_signal(halves):
    unread = [
        half.assign(lrr=tiles.derived(lambda _: pytest.fail("signal was read"), half.shape))
        for half in halves
    ]
    assert ArrayData.concat(unread).shape == (40, 600)


def test_what_only_one_cohort_says(halves):
    first = halves[0].assign(pfb=np.full(600, 0.1), passed=np.arange(10) > 0).drop("gc", "sex")
    joined = ArrayData.concat(
        [first.record("normalize.arrays"), halves[1].assign(pfb=np.full(600, 0.5)).drop("age")]
    )
    np.testing.assert_allclose(joined["pfb"], 0.4)
    np.testing.assert_array_equal(joined["gc"], halves[1]["gc"])
    assert joined.samples[["age", "sex"]].count().tolist() == [10, 30]
    assert [step["stage"] for step in joined.history] == ["normalize.arrays", "ArrayData.concat"]
    assert joined.values("passed").sum() == 39


def test_a_few_moved_markers_are_left_out(halves):
    pos = halves[1].values("pos") + (np.arange(600) == 7)
    with pytest.warns(LeftOutWarning, match=r"positions differ \(1\)"):
        joined = ArrayData.concat([halves[0], halves[1].assign(pos=pos)])
    assert set(halves[0].markers.index) - set(joined.markers.index) == {"m8"}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a, b: [a, a], "in more than one cohort"),
        (lambda a, b: [a, b.drop("baf")], "Cohort '2' lacks 'baf'"),
        (lambda a, b: [a, b.assign(pos=b.values("pos") + 9)], "Are the builds the same"),
        (lambda a, b: [a, b.assign(case=b.values("case") + 1)], "coded 0 and 1 in cohort '1'"),
        (lambda a, b: [a, cnvlib.qc.measure(b)], "has been analysed"),
        (lambda a, b: [a.sel(region="1"), b.sel(region="X")], "share no marker"),
        (lambda a, b: [a, ArrayData(b.ds.assign_attrs(species="dog"))], "differ in species"),
        (lambda a, b: [], "Expected a list"),
        (lambda a, b: a, "Expected a list"),
    ],
)
def test_refusals(halves, spoil, message):
    with pytest.raises(InputError, match=message):
        ArrayData.concat(spoil(*halves))


def test_probe_intensities_join_under_one_design(halves):
    values = np.arange(40 * 1200, dtype=np.float32).reshape(40, 1200)
    owner = np.repeat(np.arange(600), 2)
    a, b = (
        half.drop("lrr", "baf").assign(probe_marker=owner, intensity=own)
        for half, own in zip(halves, (values[:10], values[10:]), strict=True)
    )
    np.testing.assert_array_equal(ArrayData.concat([a, b])["intensity"], values)
    with pytest.raises(InputError, match="one design"):
        ArrayData.concat([a, b.sel(region="1")])


def test_an_old_stores_xy_is_x(whole, halves):
    on_x = np.flatnonzero(whole.values("chrom") == "X")
    chrom, tip = whole.values("chrom").astype("U2"), on_x[:10]
    chrom[tip] = "XY"
    order = np.r_[: on_x[0], on_x[10:], tip, on_x[-1] + 1 : 600]
    old = ArrayData(halves[0].ds.assign_coords(chrom=("marker", chrom)).isel(marker=order))
    joined = ArrayData.concat([old, halves[1]])
    np.testing.assert_array_equal(joined["lrr"], whole["lrr"])
    assert joined.chromosomes == whole.chromosomes
