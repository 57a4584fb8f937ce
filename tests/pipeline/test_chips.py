"""Several chips in one study."""

import pickle

import numpy as np
import pandas as pd
import pytest

from benchmarks.bench_chips import two_chips
from cnvlib import ArrayData, InputError, Study, analyze, calibrate, hmm, io, mosaic, qc, simulate
from cnvlib._core import chips
from cnvlib.pipeline import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::cnvlib.errors.CnvlibWarning")

PROBABILITIES = ("p_loss", "p_gain", "dosage", "p_state")


@pytest.fixture(scope="module")
def made():
    return two_chips(30, 2500, seed=0)


@pytest.fixture(scope="module")
def parts(made):
    """The second chip has no GC content, and each has its own allele frequencies."""
    return {"gsa": made[0]["gsa"], "omni": made[0]["omni"].drop("gc")}


@pytest.fixture(scope="module")
def joined(parts):
    return ArrayData.concat(parts, markers="all")


@pytest.fixture(scope="module")
def study(joined):
    return analyze(joined, phenotype="case")


@pytest.fixture(scope="module")
def apart(parts):
    return {chip: analyze(part) for chip, part in parts.items()}


def assert_as_alone(study, alone):
    own = study.calls[study.calls["sample"].isin(alone.qc.index)].reset_index(drop=True)
    assert len(own)
    pd.testing.assert_frame_equal(own, alone.calls, check_exact=True)
    columns = alone.qc.dropna(axis=1, how="all").columns.drop("batch", errors="ignore")
    pd.testing.assert_frame_equal(
        study.qc.loc[alone.qc.index, columns], alone.qc[columns], check_index_type=False
    )
    cells = {dim: alone.data.values(dim) for dim in ("sample", "marker")}
    for name in ("lrr", *PROBABILITIES):
        np.testing.assert_allclose(study.data[name].sel(cells), alone.data[name], atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_each_chip_fares_as_it_would_alone(parts, joined, method):
    study = analyze(joined, method=method)
    assert study.qc["chip"].tolist() == ["gsa"] * 30 + ["omni"] * 30
    for part in parts.values():
        assert_as_alone(study, analyze(part, method=method))


def test_the_chips_samples_may_be_mixed_and_come_from_a_store(joined, apart, tmp_path):
    mixed = joined.isel(samples=np.arange(60).reshape(2, 30).T.ravel())
    io.write_zarr(mixed, tmp_path / "store")
    study = analyze(io.open_zarr(tmp_path / "store"))
    assert list(study.qc.index) == list(mixed.values("sample"))
    assert (np.diff(mixed.sample_indices(study.calls["sample"])) >= 0).all()
    for alone in apart.values():
        assert_as_alone(study, alone)


def test_one_chip_may_be_selected(joined, apart):
    assert_as_alone(analyze(joined.isel(samples=slice(30, 60))), apart["omni"])


def test_a_chip_may_lack_baf_and_columns(parts):
    bare = parts["omni"].drop("baf", "pfb", "sex", "batch", "age")
    study = analyze(
        ArrayData.concat({"gsa": parts["gsa"], "omni": bare}, markers="all"), phenotype="case"
    )
    assert_as_alone(study, analyze(bare))
    assert study.associations["p"].notna().any()


def test_probabilities_are_interpolated_or_missing_where_a_chip_is_too_sparse(made, study):
    data, rows = study.data, slice(30, 60)
    own, p = chips.assayed(data, "omni"), data.values("p_loss")
    covered, first = chips.covered(data, "omni"), data.values("chrom") == "1"
    assert covered[first].mean() > 0.9
    assert not covered[made[1][-1]].any()
    np.testing.assert_array_equal(np.isnan(p[rows]), np.tile(~covered, (30, 1)))
    assert np.isnan(data.values("lrr")[rows][:, ~own]).all()
    pos = data.values("pos")
    expected = [np.interp(pos, pos[own & first], row[own & first]) for row in p[rows]]
    np.testing.assert_allclose(
        p[rows][:, covered & first], np.array(expected)[:, covered & first], atol=1e-5
    )
    np.testing.assert_allclose(data.values("p_state")[rows][:, covered].sum(2), 1, atol=1e-4)
    picked = np.ix_([3, 31, 59], np.flatnonzero(~own)[::7])
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(data)).isel(samples=picked[0].ravel(), markers=picked[1].ravel())[
            "p_loss"
        ],
        p[picked],
    )


@pytest.mark.parametrize(
    ("own", "other", "expected"),
    [
        ([10, 20], [11, 12, 13, 14], [True] * 4),
        ([10, 20], [11, 12, 13, 14, 15, 20], [False] * 5 + [True]),
        ([10, 900], [11], [False]),
        ([600, 610], [1, 599, 611], [False, True, True]),
    ],
    ids=["a short gap", "a locus in a gap", "a long gap", "beyond the ends"],
)
def test_where_a_chip_can_tell(own, other, expected):
    def chip(name, kilobases):
        markers = pd.DataFrame({"chrom": "1", "pos": 1000 * np.array(kilobases)})
        markers["name"] = [f"{name}{kb}" for kb in kilobases]
        return ArrayData.from_arrays(markers=markers, samples=pd.DataFrame({"sample": [name]}))

    data = ArrayData.concat({"a": chip("a", own), "b": chip("b", other)}, markers="all")
    assert chips.covered(data, "a")[chips.assayed(data, "b")].tolist() == expected


def test_two_names_at_one_position_are_two_markers_with_the_same_probabilities():
    data = simulate.cohort(24, 1500, rng=1, rare_rate=5e-4).data
    renamed = data.ds.assign_coords(marker=[f"x{name}" for name in data.values("marker")])
    cohorts = [data.isel(samples=slice(12)), ArrayData(renamed).isel(samples=slice(12, 24))]
    p = analyze(ArrayData.concat(cohorts, markers="all"), phenotype="case").data.values("p_loss")
    assert p.shape == (24, 3000)
    assert p.max() > 0.9
    np.testing.assert_array_equal(p[:, ::2], p[:, 1::2])


@pytest.mark.parametrize("method", METHODS)
def test_a_locus_that_one_chip_covers_is_tested_within_that_chip(made, joined, method):
    # All but two samples of each chip have its status, so pooled carriers would be far off.
    case = (joined.values("chip") == "omni") ^ (np.arange(60) % 15 == 0)
    hits = analyze(joined.assign(case=case), phenotype="case", method=method).associations
    lone = hits[hits["marker"].isin(joined.values("marker")[made[1][-1]])].query("term == 'loss'")
    assert lone["p"].notna().any()
    assert lone["p"].min() > 0.05


def test_studies_analysed_apart_join_to_the_same_study(study, apart):
    again = Study.concat(apart).associate("case")
    for table in ("calls", "qc", "mosaics", "associations"):
        pd.testing.assert_frame_equal(getattr(again, table), getattr(study, table))
    np.testing.assert_array_equal(again.data["p_loss"], study.data["p_loss"])
    with pytest.raises(InputError, match="methods differ"):
        Study.concat([apart["gsa"], analyze(apart["omni"].data, method="penncnv")])


def test_the_saved_study_holds_every_chip(study, tmp_path):
    study.save(tmp_path / "study")
    loaded = Study.load(tmp_path / "study")
    for name in ("lrr", "baf", "lrr_input", *PROBABILITIES):
        np.testing.assert_array_equal(loaded.data[name], study.data[name])
    pd.testing.assert_frame_equal(loaded.associate("case").associations, study.associations)
    assert not list((tmp_path / "study").rglob("p_state"))


def test_the_reference_finds_each_chip_by_its_markers(parts, study, apart, tmp_path):
    study.reference.save(tmp_path / "reference.npz")
    later = ArrayData.concat({"gsa": parts["omni"], "new": parts["gsa"]}, markers="all")
    together = analyze(later, reference=tmp_path / "reference.npz")
    for chip, part in parts.items():
        expected = analyze(part, reference=apart[chip].reference)
        assert_as_alone(together, expected)
        assert_as_alone(analyze(part, reference=study.reference), expected)
    with pytest.raises(InputError, match=r"Chip 'omni': .* another chip"):
        analyze(study.data, reference=study.reference["gsa"])


def test_two_studies_of_one_chip_need_a_name_as_a_reference(parts):
    halves = {k: parts["gsa"].isel(samples=s) for k, s in (("a", slice(15)), ("b", slice(15, 30)))}
    reference = Study.concat({k: analyze(d, method="cnvhac") for k, d in halves.items()}).reference
    with pytest.raises(InputError, match=r"reference\['a'\]"):
        analyze(halves["a"], reference=reference)


def test_the_stages_run_on_each_chip(joined, study, apart):
    data = qc.measure(joined)
    assert data.values("passed").all()
    model = hmm.fit(calibrate.apply(data, calibrate.fit(data)))
    calls, _ = mosaic.resolve(*hmm.decode(data, model))
    pd.testing.assert_frame_equal(calls, study.calls.drop(columns="passed"))
    emissions = hmm.log_emissions(study.data.isel(markers=slice(100, 300)))[30:]
    own = chips.assayed(study.data, "omni")[100:300]
    names = study.data.values("marker")[100:300][own]
    alone = apart["omni"].data.isel(markers=np.isin(apart["omni"].data.values("marker"), names))
    np.testing.assert_allclose(emissions[:, own], hmm.log_emissions(alone), atol=1e-5)
    assert not emissions[:, ~own].any()


def test_cohorts_with_the_same_markers_are_one_chip(parts, joined):
    first, second = (parts["gsa"].isel(samples=s) for s in (slice(10), slice(10, 30)))
    assert "chip" not in ArrayData.concat([first, second], markers="all")
    at_once = ArrayData.concat({"a": first, "omni": parts["omni"], "b": second}, markers="all")
    assert at_once.samples["chip"].tolist() == ["a+b"] * 10 + ["omni"] * 30 + ["a+b"] * 20
    np.testing.assert_array_equal(chips.split(at_once)["a+b"]["lrr"], parts["gsa"]["lrr"])
    some = ArrayData.concat({"gsa": first, "omni": parts["omni"]}, markers="all")
    in_steps = ArrayData.concat({"old": some, "new": second}, markers="all")
    assert in_steps.samples["chip"].nunique() == 2
    np.testing.assert_array_equal(in_steps["lrr"].sel(sample=joined["sample"]), joined["lrr"])


def test_a_sheets_own_chip_column_is_no_chip(parts):
    barcodes = {k: p.assign(chip=("sample", np.arange(30) // 12)) for k, p in parts.items()}
    assert "chip" not in analyze(barcodes["gsa"], method="penncnv").qc
    samples = ArrayData.concat(barcodes, markers="all").samples
    assert (samples["sheet_chip"].max(), samples["chip"].iloc[0]) == (2, "gsa")


def test_two_builds_are_refused_with_the_remedy(parts):
    builds = zip(parts.values(), ("hg19", "hg38"), strict=True)
    with pytest.raises(InputError, match=r"'1' is hg19, '2' is hg38.*io\.liftover"):
        ArrayData.concat([part.with_attributes(build=b) for part, b in builds], markers="all")


def test_a_pool_is_each_chips_own(joined):
    controls = ~joined.samples["case"]
    reference = analyze(joined, method="cnvhac", pool=controls[::-1]).reference
    sizes = [reference[chip].preprocessing[0].n_samples for chip in ("gsa", "omni")]
    assert sizes == [controls[:30].sum(), controls[30:].sum()]


def test_the_loci_are_each_chips_own(study, apart):
    for chip, alone in apart.items():
        own = study.loci[study.loci["chip"] == chip].drop(columns="chip").reset_index(drop=True)
        assert len(own)
        pd.testing.assert_frame_equal(own, alone.loci)
