"""Parts of a cohort, labelled arguments, chips and conditioning."""

import numpy as np
import pandas as pd
import pytest
from assoc_support import draw_cases, soft_carriers, study
from numpy.testing import assert_allclose
from scipy import stats

from cnvlib import ArrayData, InputError, assoc, io, qc


@pytest.fixture(scope="module")
def admixed():
    """Two populations that differ in risk and in the first CNV; sample 2 is sample 0 again."""
    rng = np.random.default_rng(0)
    group = np.arange(400) % 2
    baf = rng.binomial(2, rng.beta(4, 4, (2, 1200))[group]) / 2
    baf[2] = baf[0]
    x = np.zeros((400, 1200))
    x[:, 0] = rng.random(400) < 0.05 + 0.6 * group
    x[:, 600:603] = (baf[:, 610:611] == 1) & (rng.random((400, 1)) < 0.95)
    case = draw_cases(rng, 3.0 * group - 1.5)
    level = 2 * baf[:, 610] ** 4 + rng.normal(size=400)
    return study(x, cells={"baf": baf}, case=case, level=level, age=rng.normal(size=400))


def test_a_region_keeps_the_cohorts_adjustment(admixed):
    part = admixed.assign(unrelated=np.zeros(400)).sel(region="1:1-5000")
    hits, whole = assoc.scan(part, "case"), assoc.scan(admixed, "case")
    assert hits.attrs["covariates"] == ["ancestry pc1"]
    assert hits.attrs["left_out"] == {"duplicate": 1}
    assert hits["p"][0] == pytest.approx(whole["p"][0])
    assert hits["p"][0] > 0.01 > 1e-8 > assoc.scan(part.with_whole(None), "case")["p"][0]


def test_few_samples_in_another_order_keep_it_too(admixed):
    part = admixed.sel(region="1:1-5000").isel(samples=np.arange(18)[::-1])
    facts = assoc.scan(part, "level").attrs
    assert (facts["covariates"], facts["left_out"]) == (["ancestry pc1"], {"duplicate": 1})


def test_a_saved_part_keeps_it_and_names_no_one_else(admixed, tmp_path):
    part = admixed.sel(region="1:1-5000").isel(samples=slice(0, 300))
    io.write_zarr(part, tmp_path / "part")
    opened = io.open_zarr(tmp_path / "part")
    assert_allclose(assoc.scan(opened, "case")["p"], assoc.scan(part, "case")["p"])
    assert list(opened.whole.samples) == list(part.values("sample"))


def test_labelled_arguments_are_matched_by_name(admixed):
    expected = assoc.scan(admixed, "level", covariates="age")
    sheet, bare = admixed.samples[::-1], admixed.drop("level", "age")
    hits = assoc.scan(bare, sheet["level"], covariates=sheet[["age"]])
    assert_allclose(hits["p"], expected["p"])
    assert assoc.scan(bare, sheet["level"][:300]).attrs["left_out"] == {"missing phenotype": 100}
    backwards = qc.genotypes(admixed)[::-1]
    assert qc.kinship(admixed, genotypes=backwards)["sample_b"].tolist() == ["s2"]
    assert_allclose(qc.ancestry(admixed, genotypes=backwards), qc.ancestry(admixed))


def test_a_tag_snp_is_found_and_explains_the_finding(admixed):
    part = admixed.sel(region="1:600001-603000")
    hits = assoc.scan(part, "level", terms="loss")
    (found,) = assoc.regions(part, hits).itertuples()
    r = np.corrcoef(admixed.values("p_loss")[1:, 600], admixed.values("baf")[1:, 610])[0, 1]
    assert (found.tag_snp, found.tag_r2) == ("m610", pytest.approx(r**2, abs=0.01))
    given = assoc.scan(part, "level", terms="loss", condition="m610")
    with_snp = part.assign(snp=admixed.values("baf")[:, 610])
    assert_allclose(
        given["p"], assoc.scan(with_snp, "level", terms="loss", covariates="snp")["p"], 1e-3
    )
    for cnv in ("loss(m601)", "loss(chr1:600001-603000)"):
        reasons = assoc.scan(part, "level", terms="loss", condition=cnv)["reason"]
        assert (reasons == "explained by covariates").all()
    with pytest.raises(InputError, match="no marker 'rs1'"):
        assoc.scan(part, "level", condition="rs1")


@pytest.fixture(scope="module")
def two_chips():
    """The chip "b" has more cases, and lacks the markers from m10 to m19."""
    rng, parts = np.random.default_rng(1), {}
    for chip, share in (("a", 0.3), ("b", 0.7)):
        x = soft_carriers(rng, 300, [share / 2] * 30).round()
        own = study(x, cells={"lrr": -x / 2}, case=rng.random(300) < share)
        own = own.assign(sample=[f"{chip}{i}" for i in range(300)], batch=np.full(300, "1"))
        parts[chip] = own if chip == "a" else own.isel(markers=np.r_[:10, 20:30])
    return parts, ArrayData.concat(parts, markers="all")


@pytest.mark.parametrize("options", [{}, {"strata": None}, {"test": "gwcnv"}, {"firth_below": 2}])
def test_a_chip_that_cannot_see_a_locus_stays_out(two_chips, options):
    parts, data = two_chips
    hits, alone = (assoc.scan(d, "case", terms="loss", **options) for d in (data, parts["a"]))
    assert hits["n"].tolist() == [600] * 10 + [300] * 10 + [600] * 10
    assert hits["p"].min() > 0.001
    for name in ("p", "beta", "se", "ci_low", "n_cases", "frequency"):
        assert_allclose(hits[name][10:20], alone[name][10:20], rtol=0.03, atol=0.003)


def test_sets_and_fisher_go_by_chip(two_chips):
    parts, data = two_chips
    loci = pd.DataFrame({"chrom": "1", "start": [0, 12_000], "end": [2000, 14_000]})
    for min_overlap in (0, 0.5):
        hits = assoc.sets(data, loci, "case", terms="loss", min_overlap=min_overlap)
        assert hits["n"].tolist() == [600, 300]
    sample, marker = np.nonzero(data.values("p_loss") > 0.5)
    pos = data.values("pos")[marker]
    calls = {"sample": data.values("sample")[sample], "start": pos - 1, "end": pos}
    exact = assoc.fisher(
        data, pd.DataFrame(calls).assign(chrom="1", copy_number=1), "case", terms="loss"
    )
    hits = assoc.scan(data, "case", terms="loss")
    assert exact["n"].tolist() == hits["n"].tolist()
    assert_allclose(exact[["score", "variance"]], hits[["score", "variance"]], rtol=1e-3, atol=1e-3)
    assert_allclose(exact[["beta", "se"]], hits[["beta", "se"]], atol=0.08)
    table = pd.crosstab(parts["a"].values("p_loss")[:, 12], parts["a"].values("case"))
    assert exact["p"][12] == pytest.approx(stats.fisher_exact(table).pvalue)


@pytest.mark.parametrize("n_shared", [2400, 100])
def test_chips_with_swapped_alleles_or_few_shared_snps(n_shared):
    rng, parts = np.random.default_rng(2), {}
    frequencies = rng.beta(4, 4, (2, 6000))
    for chip, markers in (("a", np.arange(3000)), ("b", np.arange(3000) + 3000 - n_shared)):
        baf = rng.binomial(2, frequencies[np.arange(120) % 2]) / 2
        baf[:, ::2] = (baf if chip == "a" else 1 - baf)[:, ::2]
        baf[1] = baf[3]
        own = study(np.zeros(baf.shape), cells={"baf": baf, "lrr": baf * 0}).isel(markers=markers)
        parts[chip] = own.assign(sample=[f"{chip}{i}" for i in range(120)])
    structure = qc.populations.cohort_structure(ArrayData.concat(parts, markers="all"))
    assert structure.relatives["sample_a"].tolist() == ["a1", "b1"]
    design = np.column_stack([structure.components, np.arange(240) < 120, np.ones(240)])
    assert np.linalg.lstsq(design, np.arange(240) % 2)[1][0] < 0.1 * 60
