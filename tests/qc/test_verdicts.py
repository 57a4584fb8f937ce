"""Sex, aneuploidy, mixed DNA and the verdict, on simulated signal."""

import numpy as np
import pandas as pd
import pytest
from support import rebuilt

from cnvlib import analyze, qc, simulate


@pytest.fixture(scope="module")
def data():
    return simulate.cohort(30, 8000, rng=5, rare_rate=0, n_common=0, wave_sd=0.01).data


def of_sex(data, sex):
    return np.flatnonzero(data.values("sex") == sex)


def grafted(data, rows, donors, markers):
    """Return data in which `rows` have the signal of `donors` at `markers`."""
    signal = {name: data.values(name).copy() for name in ("lrr", "baf")}
    for values in signal.values():
        values[rows, markers] = values[donors, markers]
    return data.assign(**signal)


@pytest.mark.parametrize("without", [(), ("baf",), ("Y",), ("Y", "baf"), ("X",)], ids=str)
def test_sex_is_inferred(data, without):
    part = data.isel(markers=~np.isin(data.values("chrom"), without)).drop("sex", *without)
    found = qc.table(qc.measure(part))
    assert list(found["sex"]) == list(data.values("sex"))
    assert found["karyotype"].isna().all()


def test_the_sheets_sex_yields_to_the_signal_alone(data):
    sheet = data.values("sex").copy()
    sheet[0], sheet[1] = {"male": "female", "female": "male"}[sheet[0]], None
    swapped = data.assign(sex=sheet)
    found = qc.measure(qc.measure(swapped))
    assert list(found.values("sex")) == list(data.values("sex"))
    assert np.flatnonzero(found.values("sex_mismatch")).tolist() == [0]
    blind = qc.measure(swapped.isel(markers=data.autosomal))
    assert blind.values("sex")[0] == sheet[0]
    assert not blind.values("sex_mismatch").any()


def test_xxy_and_x0_are_flagged(data):
    male, female = of_sex(data, "male")[0], of_sex(data, "female")[0]
    study = analyze(grafted(data, [male, female], [female, male], data.chromosomes["X"]))
    found = study.qc.iloc[[male, female]]
    assert list(found["karyotype"]) == ["XXY", "X0"]
    assert list(found["sex"]) == ["male", "female"]
    assert study.qc["karyotype"].count() == 2
    assert set(study.calls.query("chrom == 'X'")["sample"]) <= set(found.index)


@pytest.mark.parametrize("build", ["hg19", None])
@pytest.mark.parametrize("method", ["cohort", "penncnv"])
def test_males_have_the_pseudoautosomal_region_twice(data, build, method):
    tip = slice(data.chromosomes["X"].start, data.chromosomes["X"].start + 60)
    males = of_sex(data, "male")
    data = grafted(data, males, np.resize(of_sex(data, "female"), len(males)), tip)
    pos = data.values("pos").copy()
    pos[tip] -= 2_000_000
    moved = rebuilt(data, markers=data.markers.assign(pos=pos), build=build)
    study = analyze(moved, method=method)
    found = np.flatnonzero(study.data.values("pseudoautosomal"))
    assert found.tolist() == list(range(tip.start, tip.stop))
    assert list(study.qc["sex"]) == list(data.values("sex"))
    assert "X" not in set(study.calls["chrom"])


def test_each_fault_fails_its_sample_with_its_reason(data):
    lrr, baf = data.values("lrr").copy(), data.values("baf").copy()
    rng = np.random.default_rng(0)
    baf[0] = 0.75 * baf[0] + 0.25 * baf[10]
    lrr[1] += rng.normal(0, 0.35, data.n_markers)
    lrr[2, ::3] = np.nan
    lrr[3] += 0.12 * np.sin(data.values("pos") / 7e5)
    passed = np.arange(data.n_samples) != 4
    found = qc.table(qc.judge(qc.measure(data.assign(lrr=lrr, baf=baf, passed=passed))))
    reasons = ["mixed DNA", "noisy", "missing values", "wavy", "excluded in the sheet"]
    assert list(found["reason"]) == reasons + [""] * 25
    assert list(found["passed"]) == [False] * 5 + [True] * 25
    assert np.flatnonzero(found["mixed"]).tolist() == [0]


@pytest.mark.parametrize("share", [0.25, 0.3, 0.35, 0.4, 0.5])
@pytest.mark.parametrize("n_samples", [1, 30])
def test_mixed_dna_is_flagged(data, share, n_samples):
    baf = data.values("baf").copy()
    baf[0] += share * (baf[10] - baf[0])
    found = qc.measure(data.assign(baf=baf).isel(samples=slice(n_samples)))
    assert np.flatnonzero(found.values("mixed")).tolist() == [0]


def test_a_trisomy_of_the_only_autosome_is_not_mixed_dna(data):
    whole = {"sample": "S01", "chrom": "1", "start": 0, "end": 10**8, "copy_number": 3}
    found = qc.table(qc.measure(simulate.plant(data, pd.DataFrame([whole]), rng=0)))
    assert found["baf_sd"].iloc[0] > 0.12
    assert found["passed"].all()


def test_limits_can_be_changed_afterwards(data):
    strict = qc.judge(qc.measure(data), max_noise=0.01)
    assert not strict.values("passed").any()
    assert qc.judge(strict).values("passed").all()


def test_calls_are_counted_by_sample(data):
    calls = pd.DataFrame({"sample": ["S02", "S02", "S03"], "kind": ["loss", "gain", "loss"]})
    counts = qc.table(qc.measure(data), calls)[["n_calls", "n_losses", "n_gains"]]
    assert counts[:3].to_numpy().tolist() == [[0, 0, 0], [2, 1, 1], [1, 1, 0]]
