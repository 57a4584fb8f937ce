"""Fisher's test on calls, regions with their flags, sets and burden."""

import shutil

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import support
from assoc_support import draw_cases, study
from numpy.testing import assert_allclose
from scipy import stats

from cnvlib import InputError, assoc, io, segments
from cnvlib.assoc import _sets, artefacts

CASE = np.arange(400) % 2


def calls_of(rows):
    """Return calls from (sample number, first marker, last marker, copies)."""
    frame = pd.DataFrame(rows, columns=["sample", "start", "end", "copy_number"])
    return frame.assign(
        sample=[f"s{i}" for i in frame["sample"]],
        chrom="chr1",
        start=1000 * frame["start"] + 999,
        end=1000 * frame["end"] + 1000,
    )


def test_fisher_equals_scipy():
    rng = np.random.default_rng(8)
    case, first = np.arange(90) < 25, rng.integers(0, 25, 150)
    rows = np.column_stack(
        [
            rng.integers(0, 90, 150),
            first,
            first + rng.integers(0, 9, 150),
            rng.choice([0, 1, 3], 150),
        ]
    )
    data = study(np.zeros((90, 40)), case=case, passed=np.arange(90) < 88)
    hits = assoc.fisher(data, calls_of(rows), "case", terms=["loss", "gain", "cn0"])
    for term, copies in (("loss", [0, 1]), ("gain", [3]), ("cn0", [0])):
        carrier = np.zeros((90, 40), bool)
        for sample, start, last, _ in rows[np.isin(rows[:, 3], copies)]:
            carrier[sample, start : last + 1] = True
        for row, column in zip(hits[hits["term"] == term].itertuples(), carrier.T, strict=True):
            a, b = column[:25].sum(), column[25:88].sum()
            assert (row.case_carriers, row.control_carriers) == (a, b)
            expected = stats.fisher_exact([[a, 25 - a], [b, 63 - b]]).pvalue if a + b else np.nan
            assert_allclose(row.p, expected, rtol=1e-9)
            assert a + b == 0 or np.sign(row.beta) == np.sign((a + 0.5) / 26 - (b + 0.5) / 64)


def test_fisher_without_calls_and_with_bad_input():
    data = study(np.zeros((400, 5)), case=CASE, height=np.arange(400.0))
    assert (
        assoc.fisher(data, calls_of([(0, 0, 1, 1)])[:0], "case")["reason"] == "too few carriers"
    ).all()
    with pytest.raises(InputError, match="No sample is called 's999'"):
        assoc.fisher(data, calls_of([(999, 0, 1, 1)]), "case")
    with pytest.raises(InputError, match="cases and controls"):
        assoc.fisher(data, calls_of([(0, 0, 1, 1)]), "height")


def test_regions_and_flags():
    x, cases = np.zeros((400, 160)), np.flatnonzero(CASE)
    x[cases[::8], 5:85] = 1  # wider than a window, with a gap
    x[:, 30] = 0
    x[cases[1::8], 85:90] = 1  # a neighbour with other carriers
    x[cases[:20], 100:104] = 1
    x[cases[2::10], 110:114] = 1
    x[cases[3::8], 120] = 1
    x[cases[4::8], 130:134] = 0.4
    x[cases[5::8], 140:144] = x[:60:2, 150:154] = 1
    x[::10, 150:154] = 1
    noise = np.random.default_rng(9).uniform(0.1, 0.2, 400)
    noise[cases[2::10]] = 0.3
    dosage = 2 - x * np.where(np.arange(160) >= 150, 2, 1)
    data = study(x, cells={"dosage": dosage}, case=CASE, noise=noise, plate=np.arange(400) // 40)
    masks = pd.DataFrame({"chrom": ["chr1"], "start": [140_000], "end": [145_000]})
    hits = assoc.scan(data, "case", adjust=False)
    found = assoc.regions(data, hits, masks=masks)
    assert found["p"].is_monotonic_increasing
    found = found.sort_values("start")
    assert found["start"].tolist() == [
        1000 * j + 999 for j in (5, 85, 100, 110, 120, 130, 140, 150)
    ]
    assert found["n_markers"].tolist() == [80, 5, 4, 4, 1, 4, 4, 4]
    assert found["flags"].tolist() == [
        "",
        "",
        "one plate",
        "noisy carriers",
        "single marker",
        "poorly separated",
        "masked",
        "Hardy-Weinberg",
    ]
    assert found["samples"].iloc[0] == [f"s{i}" for i in cases[::8]]
    assert assoc.regions(data, hits, p_below=0).columns.equals(found.columns)
    both = assoc.regions(data, assoc.scan(data, ["case"], adjust=False))
    assert both["phenotype"].tolist() == ["case"] * 8


def test_hardy_weinberg_equals_enumeration():
    alleles = np.array([1] * 5 + [0] * 9)
    shuffled = np.random.default_rng(0).permuted(np.tile(alleles, (40_000, 1)), axis=1)
    share = np.bincount((shuffled[:, ::2] != shuffled[:, 1::2]).sum(1)) / 40_000
    assert artefacts.hardy_weinberg(2, 1, 4) == pytest.approx(
        share[share <= share[1]].sum(), abs=0.01
    )


def test_sets_pool_different_breakpoints(monkeypatch):
    x = np.zeros((400, 60))
    for k in range(16):
        x[2 * k + 1, 10 + k] = 0.9
    x[:40, 50] = 1
    data = study(x, case=CASE)
    genes = pd.DataFrame(
        [
            ("chr1", 49_000, 52_000, "B"),
            ("chr1", 10_000, 14_000, "A"),
            ("chr1", 13_000, 30_000, "A"),
            ("chr2", 0, 10, "C"),
            ("chr1", 0, 3000, None),
        ],
        columns=["chrom", "start", "end", "name"],
    )
    assert assoc.scan(data.isel(markers=slice(10, 30)), "case")["p"].isna().all()
    hits = assoc.sets(data, genes, "case", terms="loss")
    assert hits["set"].tolist() == ["1:1-3000", "A", "B", "C"]
    assert hits["n_markers"].tolist() == [3, 20, 3, 0]
    assert hits["reason"].dropna().tolist() == ["too few carriers", "no markers"]
    assert_allclose(
        hits["p"][1:3], [stats.fisher_exact([[16, 184], [0, 200]]).pvalue, 1], rtol=1e-4
    )
    monkeypatch.setattr(_sets, "_BATCH_CELLS", 1)
    assert_allclose(
        assoc.sets(support.by_tile_only(data), genes, "case", terms="loss")["p"], hits["p"]
    )
    with pytest.raises(InputError, match="No marker lies in any"):
        assoc.sets(data, genes.assign(chrom="NC_000001.11"), "case")
    with pytest.raises(InputError, match="Unknown option 'covariate'"):
        assoc.sets(data, genes, "case", covariate="age")


def test_burden_agrees_with_logit():
    rng = np.random.default_rng(10)
    sample, first = rng.integers(0, 400, 600), rng.integers(0, 50, 600)
    rows = np.column_stack([sample, first, first + rng.integers(0, 9, 600), np.ones(600, int)])
    calls, count = calls_of(rows), np.bincount(sample, minlength=400)
    case = draw_cases(rng, 0.4 * count - 0.6)
    genes = pd.DataFrame(
        {"chrom": "1", "start": [0, 20_000], "end": [30_000, 40_000], "name": ["A", "B"]}
    )
    on_x = calls[:50].assign(chrom="X")
    hits = assoc.burden(
        study(np.zeros((400, 60)), case=case), pd.concat([calls, on_x]), "case", genes=genes
    )
    hit = (calls["start"] < 30_000) * 1 + ((calls["end"] > 20_000) & (calls["start"] < 40_000))
    amounts = {"count": None, "length": (calls["end"] - calls["start"]) / 1000, "genes": hit}
    for measure, amount in amounts.items():
        fit = sm.Logit(case, sm.add_constant(np.bincount(sample, amount, 400))).fit(disp=False)
        row = hits[hits["measure"] == measure].iloc[0]
        assert_allclose([row["beta"], row["se"]], [fit.params[1], fit.bse[1]], rtol=0.03)
        assert_allclose(np.log(row["p"]), np.log(fit.llr_pvalue), rtol=0.05)
    assert hits[hits["term"] == "gain"]["p"].isna().all()


def test_every_significant_row_is_in_a_region():
    x = np.zeros((400, 3))
    x[1:20:2] = 1
    data = study(x, case=CASE)
    hits = assoc.scan(data, "case")
    assert hits["p"].min() > 1e-4
    assert assoc.regions(data, hits)["n_markers"].tolist() == [3]


def test_a_listed_direction_is_the_only_one_tested():
    loss, gain = np.zeros((2, 400, 4))
    loss[1:20:2], gain[:12:2] = 1, 1
    data = study(loss, cells={"p_gain": gain}, case=CASE)
    loci = pd.DataFrame(
        {"chrom": "1", "start": 0, "end": 4000, "name": list("abc"), "CNV": ["DUP", "del", None]}
    )
    hits = assoc.sets(data, loci, "case", terms=["loss", "gain", "any"])
    assert list(zip(hits["set"], hits["term"], hits["carriers"], strict=True)) == [
        *(("a", "gain", 6), ("a", "any", 6), ("b", "loss", 10), ("b", "any", 10)),
        *(("c", "loss", 10), ("c", "gain", 6), ("c", "any", 16)),
    ]
    assert hits.attrs["n_tests"] == 7


def test_a_small_polymorphism_in_a_locus_is_no_carrier_however_dense_its_markers():
    x = np.zeros((400, 30))
    x[:100, 5:25], x[101:110:2, :29], x[111, :29] = 1, 1, 0.5
    pos = np.r_[np.arange(5) * 100_000, 450_000 + np.arange(20), np.arange(5, 10) * 100_000] + 1
    data = study(x, case=CASE).assign(pos=pos)
    locus = pd.DataFrame({"chrom": ["1"], "start": 0, "end": 900_001})
    found = [assoc.sets(data, locus, "case", terms="loss", min_overlap=f) for f in (0, 0.5, 1)]
    assert [hits["carriers"][0] for hits in found] == [105.5, 5.5, 0]


def test_calls_need_only_a_sheet_or_a_part_of_the_data():
    calls = calls_of([(i, 2, 5 + i % 3, 1) for i in range(1, 30, 2)] + [(0, 2, 5, 1)])
    data = study(np.zeros((400, 10)), case=CASE)
    expected = assoc.fisher(data, calls, "case", terms="loss").set_index("pos")["p"]
    hits = assoc.fisher(data.samples[::-1], calls, "case", terms="loss")
    assert hits["pos"].tolist() == [3000, 6000, 7000, 8000]
    assert_allclose(hits["p"], expected[hits["pos"]])
    assert_allclose(
        assoc.burden(data.samples, calls, "case")["p"], assoc.burden(data, calls, "case")["p"]
    )
    failed = assoc.fisher(data.samples, calls.assign(passed=calls["sample"] != "s0"), "case")
    assert failed.attrs["left_out"] == {"failed quality control": 1}
    part = assoc.fisher(data.isel(samples=slice(10, None)), calls, "case", terms="loss")
    assert part["carriers"].max() == 10


@pytest.fixture(scope="module")
def burdened():
    """Cases have more CNVs everywhere, and still more in the genes of the set "risk"."""
    rng = np.random.default_rng(11)
    sheet = pd.DataFrame({"sample": [f"s{i}" for i in range(1000)], "case": np.arange(1000) % 2})
    sample = np.arange(1000).repeat(rng.poisson(1 + sheet["case"]))
    first = rng.permutation(len(sample)) * 1.0 / len(sample) * 2000
    first = np.where((sample % 2 == 1) & (rng.random(len(sample)) < 0.15), first % 100, first)
    rows = np.column_stack([sample, first, first + rng.integers(0, 9, len(sample)), sample * 0 + 1])
    starts = np.arange(200) * 10_000
    genes = pd.DataFrame({"chrom": "1", "start": starts, "end": starts + 4500})
    return sheet, calls_of(rows.astype(int)), genes.assign(name=[f"G{k}" for k in range(200)])


def test_gene_sets_are_adjusted_for_overall_burden(burdened):
    sheet, calls, genes = burdened
    sets = {f"set{k}": genes["name"][10 + k :: 5].tolist() for k in range(5)}
    sets["risk"] = [*genes["name"][:10].str.lower(), "G1", "unheard of"]
    hits = assoc.burden(sheet, calls, "case", genes=genes, gene_sets=sets, terms="loss")
    assert hits["set"][hits["p"] < 0.002].tolist() == ["risk"]
    assert hits.iloc[-1][["n_genes", "n_unknown"]].tolist() == [10, 1]
    unadjusted = assoc.burden(sheet, calls, "case", genes=genes[10::5], terms="loss")
    assert unadjusted.set_index("measure").loc["genes", "p"] < 1e-3
    with pytest.raises(InputError, match="need genes="):
        assoc.burden(sheet, calls, "case", gene_sets=sets)


@pytest.mark.skipif(not shutil.which("plink1"), reason="PLINK 1.07 is absent")
def test_burden_agrees_with_plink(burdened, tmp_path):
    sheet, calls, genes = burdened
    sheet = sheet[:120]
    calls = calls[calls["sample"].isin(sheet["sample"])].assign(chrom="1")
    data = study(np.zeros((120, 2)), case=sheet["case"])
    io.write_plink_cnv(calls, tmp_path / "in", data=data, phenotype="case")
    genes.assign(start=genes["start"] + 1).to_csv(
        tmp_path / "genes", sep=" ", header=False, index=False
    )
    common = (
        "plink1",
        "--noweb",
        "--allow-no-sex",
        "--cfile",
        tmp_path / "in",
        "--out",
        tmp_path / "out",
    )
    support.run(*common, "--cnv-indiv-perm", "--mperm", 2000, "--cnv-count", tmp_path / "genes")
    means = pd.read_csv(tmp_path / "out.cnv.grp.summary", sep=r"\s+", index_col="TEST")
    p = pd.read_csv(tmp_path / "out.cnv.summary.mperm", sep=r"\s+", index_col="SNP")["EMP1"]
    hits = assoc.burden(sheet, calls, "case", genes=genes, terms="loss").set_index("measure")
    ours = hits[["case_mean", "control_mean"]]
    ours.loc["length"] /= ours.loc["any call"]  # PLINK's is among those who have a call
    names = {"RATE": "count", "PROP": "any call", "TOTKB": "length", "AVGKB": "mean length"}
    names["GRATE"] = "genes"
    assert_allclose(ours.loc[list(names.values())], means.loc[list(names), ["AFF", "UNAFF"]], 2e-3)
    assert_allclose(hits["p"][["count", "genes"]] / 2, p[["RATE", "GRATE"]], atol=0.012)


def test_syndrome_carriers_get_the_scans_odds_ratios():
    loci = segments.syndrome_loci("hg19")
    deletion, duplication = (loci[loci["kind"] == kind].iloc[0] for kind in ("loss", "gain"))
    rows = [(f"s{i}", *deletion[["chrom", "start", "end"]], 1) for i in (0, 1, 3, 5, 7, 9, 11, 11)]
    rows.append(("s2", *duplication[["chrom", "start", "end"]], 3))
    rows.append(("s4", deletion["chrom"], deletion["start"], deletion["start"] + 1000, 1))
    calls = pd.DataFrame(rows, columns=["sample", "chrom", "start", "end", "copy_number"])
    x = np.isin(np.arange(400), [0, 1, 3, 5, 7, 9, 11])[:, None]
    data = study(x, case=CASE, age=np.arange(400.0) % 7)
    hits = assoc.syndromes(data, calls, "case", build="hg19", covariates="age").set_index(
        "syndrome"
    )
    columns = ["term", "case_carriers", "control_carriers"]
    assert hits.loc[deletion["name"], columns].tolist() == ["loss", 6, 1]
    assert hits.loc[duplication["name"], columns].tolist() == ["gain", 0, 1]
    scanned = assoc.scan(data, "case", covariates="age", firth_below=2).iloc[0]
    columns = ["beta", "ci_low", "ci_high", "p"]
    assert hits.loc[deletion["name"], columns].tolist() == pytest.approx(scanned[columns].tolist())
    assert assoc.syndromes(data, calls[-1:], "case", build="hg19").empty


def test_the_ragged_end_of_a_cnv_is_no_finding_of_its_own():
    x = np.zeros((400, 12))
    x[1:120:2, 2:6], x[1:40:2, 6], x[201:240:2, 1] = 1, 0.6, 1
    data = study(x, case=CASE)
    found = assoc.regions(data, assoc.scan(data, "case"))
    assert found[["n_markers", "carriers"]].to_numpy().tolist() == [[5, 60], [1, 20]]


def test_every_significant_row_of_a_measurement_is_in_a_region():
    x, height = np.zeros((400, 2)), np.random.default_rng(0).normal(size=400)
    height[:8] += 1.1 - height[:8].mean()
    x[:8] = 1
    data = study(x, height=height)
    hits = assoc.scan(data, "height")
    assert (hits["p"].min() > 1e-4, hits["p_bonferroni"].min() < 0.05) == (True, True)
    assert assoc.regions(data, hits)["n_markers"].tolist() == [2]
