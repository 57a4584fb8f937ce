"""Every method on data that is small, partial or broken."""

import numpy as np
import pandas as pd
import pytest
from support import rebuilt

from cnvlib import analyze, evaluate, simulate
from cnvlib.errors import InputError
from cnvlib.pipeline import METHODS

pytestmark = [
    pytest.mark.parametrize("method", METHODS),
    pytest.mark.filterwarnings("ignore::cnvlib.errors.CnvlibWarning"),
]

CARRIER, LOSS = 2, slice(300, 330)


@pytest.fixture(scope="module")
def data():
    """A cohort whose only CNV is one plain loss."""
    made = simulate.cohort(12, 2500, rng=1, n_chromosomes=2, rare_rate=0, n_common=0, wave_sd=0.01)
    return simulate.plant(made.data, the_loss(made.data), loss_shift=-0.65, rng=1)


def the_loss(data):
    pos = data.values("pos")[LOSS]
    event = {"chrom": "1", "start": pos[0] - 1, "end": pos[-1], "copy_number": 1}
    return pd.DataFrame([event | {"sample": data.values("sample")[CARRIER]}])


def with_values(data, cells, value, names=("lrr", "baf")):
    changed = {name: data.values(name).copy() for name in names}
    for values in changed.values():
        values[cells] = value
    return data.assign(**changed)


def relabelled(data, chrom, **options):
    return rebuilt(data.drop("sex"), markers=data.markers.assign(chrom=chrom), **options)


def on(data, *chromosomes):
    return data.isel(markers=np.isin(data.values("chrom"), chromosomes))


def checked(data, method):
    """Return the study, whose probabilities must be such wherever a sample has the chromosome."""
    study = analyze(data, method=method, n_threads=1)
    assert list(study.qc.index) == list(data.values("sample"))
    assert "Study" in repr(study)
    states = study.data.values("p_state")
    there = ~np.isin(data.values("chrom"), ["Y", "W", "MT"])
    assert (states[:, there] >= 0).all()
    np.testing.assert_allclose(states[:, there].sum(2), 1, atol=1e-3)
    assert np.isfinite(study.calls["confidence"]).all()
    assert (study.calls["copy_number"] != study.calls["ploidy"]).all()
    return study


KEEPING_THE_LOSS = {
    "no BAF": lambda d: d.drop("baf"),
    "no PFB, GC or batch": lambda d: d.drop("pfb", "gc", "batch"),
    "BAF all missing": lambda d: with_values(d, ..., np.nan, ["baf"]),
    "a chromosome of one marker": lambda d: d.isel(markers=slice(d.chromosomes["2"].start + 1)),
    "a missing sample": lambda d: with_values(d, 0, np.nan),
    "missing markers": lambda d: with_values(d, np.s_[:, [0, 310, 700, -1]], np.nan),
    "a missing chromosome": lambda d: with_values(d, np.s_[:, d.chromosomes["2"]], np.nan),
    "LRR of -inf": lambda d: with_values(d, np.s_[::2, 5::401], -np.inf, ["lrr"]),
    "LRR of +inf": lambda d: with_values(d, np.s_[::2, 5::401], np.inf, ["lrr"]),
    "a marker of -inf": lambda d: with_values(d, np.s_[:, [50, -20]], -np.inf, ["lrr"]),
    "a constant sample": lambda d: with_values(d, 0, 0),
    "all excluded": lambda d: d.assign(passed=np.zeros(d.n_samples, bool)),
    "unknown sex": lambda d: on(d, "1", "2").drop("sex"),
}


@pytest.mark.parametrize("change", KEEPING_THE_LOSS)
def test_a_plain_loss_is_still_found(data, method, change):
    calls = checked(KEEPING_THE_LOSS[change](data), method).calls
    assert evaluate.matched(the_loss(data), calls).all()
    assert (calls["sample"] != "S01").sum() <= 2


def test_one_sample(data, method):
    study = checked(data.isel(samples=CARRIER), method)
    # CNVhac's pool is then the sample itself.
    assert evaluate.matched(the_loss(data), study.calls).all() == (method != "cnvhac")


WITHOUT_CNVS = {
    "no autosomes": lambda d: on(d, "X", "Y"),
    "only Y": lambda d: on(d, "Y"),
    "only MT": lambda d: relabelled(d.isel(markers=slice(40)), "MT"),
    "1 marker": lambda d: d.isel(markers=slice(1)),
    "2 markers": lambda d: d.isel(markers=slice(2)),
    "10 markers": lambda d: d.isel(markers=slice(10)),
    "one cell": lambda d: d.isel(samples=0, markers=slice(1)),
    "constant signal": lambda d: with_values(on(d, "1"), ..., 0),
}


@pytest.mark.parametrize("change", WITHOUT_CNVS)
def test_nothing_is_called_where_nothing_is(data, method, change):
    data = WITHOUT_CNVS[change](data)
    if method == "cnvhac" and not data.autosomal.any():
        with pytest.raises(InputError, match="on autosomes, and there are none"):
            analyze(data, method=method)
    else:
        assert checked(data, method).calls.empty


@pytest.mark.parametrize("cells", [np.s_[:, ::2], ...], ids=["half", "all"])
def test_all_samples_fail_for_missing_values(data, method, cells):
    data = with_values(data, cells, np.nan)
    if method == "cnvhac" and cells is ...:
        with pytest.raises(InputError, match="No array has"):
            analyze(data, method=method)
        return
    study = checked(data, method)
    assert study.qc["reason"].str.contains("missing values").all()
    assert not study.qc["passed"].any()
    assert not study.calls["passed"].any()


@pytest.mark.parametrize("sex", ["male", "female"])
def test_one_sex_alone(data, method, sex):
    study = checked(data.isel(samples=data.values("sex") == sex).drop("sex"), method)
    assert (study.qc["sex"] == sex).all()
    assert study.qc["karyotype"].isna().all()
    assert not study.calls["chrom"].isin(["X", "Y"]).any()


def test_in_birds_the_female_has_one_of_each(data, method):
    chrom = pd.Series(data.values("chrom")).replace({"X": "Z", "Y": "W"}).to_numpy()
    study = checked(relabelled(data, chrom, species="bird"), method)
    assert list(study.qc["sex"] == "female") == list(data.values("sex") == "male")
    assert not study.calls["chrom"].isin(["Z", "W"]).any()


def test_a_study_analysed_again_is_the_same(data, method):
    noisy = data.values("lrr")[0] + np.random.default_rng(0).normal(0, 0.5, data.n_markers)
    first = checked(with_values(data, 0, noisy, ["lrr"]), method)
    second = checked(first.data, method)
    assert "noisy" in first.qc["reason"].iloc[0]
    pd.testing.assert_frame_equal(second.calls, first.calls)
    pd.testing.assert_frame_equal(second.qc, first.qc)


def test_another_methods_study_leaves_no_trace(data, method):
    other = METHODS[METHODS.index(method) - 1]
    first, second = (checked(d, method) for d in (data, analyze(data, method=other).data))
    assert set(second.data.ds.variables) == set(first.data.ds.variables)
    pd.testing.assert_frame_equal(second.calls, first.calls)
    pd.testing.assert_frame_equal(second.qc, first.qc)
