"""Sex, aneuploidy, mixed DNA and the verdict, on simulated signal."""

import numpy as np
import pandas as pd
import pytest
from support import rebuilt

from cnvlib import ArrayData, InputError, analyze, qc, simulate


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


@pytest.mark.parametrize(("share", "passed"), [(0.02, True), (0.1, True), (0.2, False)])
@pytest.mark.parametrize("without", [(), ("pfb",)], ids=str)
def test_a_small_share_of_foreign_dna_is_measured(data, share, passed, without):
    baf = data.values("baf").copy()
    baf[0] += share * (baf[10] - baf[0])
    found = qc.table(qc.measure(data.assign(baf=baf).drop(*without)))
    assert found["contamination"].iloc[0] == pytest.approx(share, abs=0.02)
    assert list(found["passed"]) == [passed] + [True] * 29


def test_a_mosaic_of_the_only_autosome_is_not_foreign_dna(data):
    baf = data.values("baf").copy()
    split = np.random.default_rng(0).choice([-0.4, 0.4], data.n_markers)
    baf[0] += np.where((np.abs(baf[0] - 0.5) < 0.2) & data.autosomal, split, 0)
    assert qc.measure(data.assign(baf=baf)).values("contamination")[0] < 0.02


@pytest.mark.parametrize("names", [("lrr", "baf"), ("lrr",), ("baf",)], ids=str)
def test_constant_signal_fails(data, names):
    signal = {name: data.values(name).copy() for name in names}
    for values in signal.values():
        values[0] = 0
    found = qc.table(qc.measure(data.assign(**signal).drop("sex")))
    assert list(found["reason"]) == ["no signal"] + [""] * 29
    assert found.iloc[0][["sex", "karyotype"]].isna().all()


@pytest.mark.parametrize("n_inbred", [3, 99])
@pytest.mark.parametrize("with_males", [True, False])
def test_a_homozygous_x_of_two_copies_is_a_females(data, n_inbred, with_males):
    females, x = of_sex(data, "female"), data.chromosomes["X"]
    baf = data.values("baf").copy()
    baf[females[:n_inbred], x] = baf[females[:n_inbred], x].round()
    part = data.assign(baf=baf).isel(
        samples=slice(None) if with_males else females, markers=data.values("chrom") != "Y"
    )
    assert list(qc.measure(part.drop("sex")).values("sex")) == list(part.values("sex"))


def test_males_on_clusters_of_their_own_keep_the_sheets_sex(data):
    males, x = of_sex(data, "male"), data.chromosomes["X"]
    lrr = data.values("lrr").copy()
    lrr[males, x] -= np.median(lrr[males, x])
    found = qc.measure(data.assign(lrr=lrr).isel(markers=data.values("chrom") != "Y"))
    assert not found.values("sex_mismatch").any()


@pytest.mark.parametrize(("number", "species"), [("30", "cattle"), ("19", "pig")])
def test_an_animals_numbered_x_is_refused_with_the_remedy(data, number, species):
    part = data.isel(markers=data.values("chrom") != "Y").drop("sex")
    markers = part.markers.replace({"chrom": {"X": number}})
    with pytest.raises(InputError, match=f"species='{species}'"):
        qc.measure(rebuilt(part, markers=markers))
    found = qc.measure(rebuilt(part, markers=markers, species=species))
    assert list(found.values("sex")) == list(data.values("sex"))


def test_one_patients_monosomy_is_no_x(data):
    part = data.isel(markers=data.values("chrom") != "Y")
    part = part.isel(samples=[of_sex(data, "male")[0], *of_sex(data, "female")[:4]]).drop("sex")
    markers = part.markers.replace({"chrom": {"X": "20"}})
    assert qc.measure(rebuilt(part, markers=markers)).values("passed").all()


@pytest.mark.parametrize("tip", [slice(0, 50), slice(-50, None)], ids=str)
@pytest.mark.parametrize("without", [(), ("baf",), ("females",)], ids=str)
def test_an_animals_pseudoautosomal_region_is_found(data, tip, without):
    males, paired = of_sex(data, "male"), np.flatnonzero(data.values("chrom") == "X")[tip]
    span = slice(paired[0], paired[-1] + 1)
    herd = grafted(data, males, np.resize(of_sex(data, "female"), len(males)), span)
    herd = rebuilt(herd, species="cattle").drop(*without)
    found = qc.measure(herd.isel(samples=males) if "females" in without else herd)
    assert np.flatnonzero(found.values("pseudoautosomal")).tolist() == paired.tolist()
    assert not found.values("sex_mismatch").any()
    assert not qc.measure(rebuilt(data, species="cattle")).values("pseudoautosomal").any()


def test_the_xy_of_an_old_store_joins_x(data):
    chrom = data.values("chrom").astype("U2")
    paired = np.flatnonzero(chrom == "X")[-20:]
    chrom[paired] = "XY"
    found = qc.measure(ArrayData(data.ds.assign_coords(chrom=("marker", chrom))))
    assert list(found.chromosomes) == list(data.chromosomes)
    assert np.flatnonzero(found.values("pseudoautosomal")).tolist() == paired.tolist()


@pytest.mark.parametrize("labelled", [True, False])
def test_a_males_pseudoautosomal_deletion_leaves_one_copy(data, labelled):
    males, first = of_sex(data, "male"), data.chromosomes["X"].start
    tip = slice(first, first + 60)
    herd = grafted(data, males, np.resize(of_sex(data, "female"), len(males)), tip)
    lrr, baf = herd.values("lrr"), herd.values("baf")
    lost = males[0], slice(first + 20, first + 60)
    lrr[lost], baf[lost] = lrr[lost] - 0.55, baf[lost].round()
    markers = herd.markers
    if labelled:
        markers.loc[markers.index[tip], "chrom"] = "XY"
    study = analyze(rebuilt(herd, markers=markers, species="human" if labelled else "cattle"))
    (call,) = study.calls.query("chrom == 'X'").itertuples()
    assert (call.sample, call.copy_number) == (data.values("sample")[males[0]], 1)
    assert call.end == data.values("pos")[tip][-1]


@pytest.mark.parametrize("method", ["cohort", "penncnv", "gwcnv", "cnvhac"])
@pytest.mark.parametrize("alone", [True, False])
def test_scattered_xy_markers_neither_cut_a_call_nor_make_one(data, method, alone):
    males, women = of_sex(data, "male"), of_sex(data, "female")
    first = data.chromosomes["X"].start + 80
    transposed = first + np.r_[0:4, 7, 10:22, 25:60:3]
    lrr, baf, markers = data.values("lrr").copy(), data.values("baf").copy(), data.markers
    lrr[np.ix_(males, transposed)] = lrr[np.ix_(np.resize(women, len(males)), transposed)]
    baf[np.ix_(males, transposed)] = 0.5
    lost = women[0], slice(first - 5, first + 65)
    lrr[lost], baf[lost] = lrr[lost] - 0.6, baf[lost].round()
    markers.loc[markers.index[transposed], "chrom"] = "XY"
    labelled = ArrayData.from_arrays(markers=markers, samples=data.samples, lrr=lrr, baf=baf)
    if alone and method == "cnvhac":
        pytest.skip("CNVhac needs a pool")
    study = analyze(labelled.isel(samples=males[:1]) if alone else labelled, method=method)
    assert np.flatnonzero(study.data.values("y_homologous")).tolist() == transposed.tolist()
    assert len(study.data.ploidy_ranges) == len(data.chromosomes)
    calls = study.calls.query("chrom == 'X'")
    expected = [] if alone else [[data.values("sample")[women[0]], 1]]
    assert calls[["sample", "copy_number"]].to_numpy().tolist() == expected
    assert (calls["n_markers"] > 65).all()
