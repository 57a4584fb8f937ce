"""Each null model against another program or a slow twin."""

import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import support
from assoc_support import soft_carriers, study
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.duration.hazard_regression import PHReg

from benchmarks import bench_mixed, designs
from benchmarks.designs import Pedigree, rare_carriers, scan_draws
from cnvlib import InputError, assoc, qc
from cnvlib.assoc import nulls
from cnvlib.assoc.nulls import base, mixed


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.mark.parametrize("trait", ["count", "ordinal"])
def test_tied_traits_keep_their_error_rate(rng, trait):
    data = designs.with_probabilities(rare_carriers(rng, 1000, np.geomspace(2, 40, 2000)))
    draw = {
        "count": lambda: (rng.random(1000) > 0.9) * (1 + rng.poisson(1, 1000)),
        "ordinal": lambda: rng.choice(4, 1000, p=[0.8, 0.15, 0.04, 0.01]),
    }[trait]
    values = [draw() for _ in range(20)]
    ours, plain = (scan_draws(data, values, terms="loss", test=t)["p"] for t in ("score", "gwcnv"))
    assert 0.5e-3 < (ours.dropna() < 1e-3).mean() < 1.5e-3
    assert (plain.dropna() < 1e-3).mean() > 4e-3


def test_a_skewed_traits_tail_is_that_of_permutations(rng):
    level = rng.exponential(size=2000)
    chosen = np.argsort(level)[[-10, -50, -100, -200, -400, -1000]]
    x = np.isin(np.arange(2000), chosen)[:, None]
    row = assoc.scan(study(x, level=level), "level", terms="loss").iloc[0]
    sums = rng.choice(level, (200_000, 6)).sum(1)
    assert row["test"] == "saddlepoint"
    assert row["p"] == pytest.approx((sums >= level[chosen].sum()).mean(), rel=0.15)


@pytest.mark.parametrize(("size", "cases"), [(2, 1), (5, 1), (5, 3), (14, 7)])
def test_matched_sets_get_the_conditional_likelihood(rng, size, cases):
    n = 140 * (10 if size == 2 else 4)
    group, age, x = np.arange(n) // size, rng.normal(size=n), rng.random((n, 1)) < 0.25
    rank = pd.Series(age / 2 + x[:, 0] + rng.gumbel(size=n)).groupby(group).rank(ascending=False)
    case = (rank <= cases).to_numpy()
    data = study(x, case=case, age=age, group=group)
    row = assoc.scan(data, "case", covariates="age", strata="group", terms="loss").iloc[0]
    fit = ConditionalLogit(case * 1, np.column_stack([age, x]), groups=group).fit(method="newton")
    assert row["estimate"] == "conditional likelihood"
    assert row["beta"] == pytest.approx(fit.params[-1], rel=1e-4 if cases < 7 else 0.01)
    assert row["se"] == pytest.approx(fit.bse[-1], rel=1e-4 if cases == 1 else 0.03)


def test_pairs_without_a_whole_fit_are_not_overstated(rng):
    case, x = np.arange(400) % 2, rng.random((400, 30)) < 0.3
    hits = assoc.scan(study(x, case=case, batch=np.arange(400) // 2), "case", terms="loss")
    ratio = (x[1::2] > x[::2]).sum(0) / (x[1::2] < x[::2]).sum(0)
    assert_allclose(hits["beta"], np.log(ratio), rtol=0.05, atol=1e-4)


@pytest.fixture(scope="module")
def followed():
    """Ties, strata, late entry and a covariate that goes with the first CNV."""
    rng = np.random.default_rng(4)
    x, site = soft_carriers(rng, 800, [0.3, 0.2, 0.1, 0.4]), np.arange(800) % 3
    age, entry = rng.normal(size=800) + x[:, 0], rng.integers(0, 3, 800) + 0.5
    onset = rng.exponential(12 * np.exp(-age / 2 - 0.8 * x[:, 1] - site / 2))
    end = rng.uniform(0, 12, 800)
    years = np.ceil(entry + np.minimum(onset, end))
    return study(x, years=years, died=onset < end, entry=entry, age=age, batch=site)


def survival_scan(data, **options):
    named = {"event": "died", "entry": "entry", "covariates": "age", "terms": "loss"}
    return assoc.scan(data, "years", **named | options)


def test_hazard_ratios_equal_statsmodels(followed):
    hits, sheet = survival_scan(followed, firth_below=2), followed.samples
    assert (hits.attrs["trait"], hits.attrs["n_cases"]) == ("survival", sheet["died"].sum())
    for row, column in zip(hits.itertuples(), followed.values("p_loss").T, strict=True):
        design = np.column_stack([sheet["age"], column])
        given = {"status": sheet["died"], "entry": sheet["entry"], "strata": sheet["batch"]}
        fit = PHReg(sheet["years"], design, **given, ties="efron").fit()
        assert_allclose([row.beta, row.se], [fit.params[-1], fit.bse[-1]], rtol=1e-4)
    assert_allclose(survival_scan(followed, firth_below=0)["beta"], hits["beta"], atol=0.08)
    assert assoc.regions(followed, hits)["marker"].tolist() == ["m1"]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is absent")
def test_survival_equals_r(followed, tmp_path):
    columns = pd.DataFrame(followed.values("p_loss"), followed.samples.index).add_prefix("x")
    followed.samples.join(columns).astype({"died": int}).to_csv(tmp_path / "in.csv")
    script = """library(survival); d <- read.csv("in.csv")
    null <- coxph(Surv(entry, years, died) ~ age + strata(batch), d)
    for (x in paste0("x", 0:3)) {
        d$x <- d[[x]]; model <- Surv(entry, years, died) ~ age + x + strata(batch)
        fit <- coxph(model, d); at_null <- coxph(model, d, init = c(coef(null), 0))
        cat(coef(fit)[2], sqrt(vcov(fit)[2, 2]), at_null$score, "\n")
    }"""
    done = subprocess.run(["Rscript", "-e", script], cwd=tmp_path, capture_output=True, check=True)
    beta, se, chi_square = np.loadtxt(io.BytesIO(done.stdout)).T
    hits = survival_scan(followed, firth_below=2)
    assert_allclose(hits[["beta", "se"]].T, [beta, se], rtol=1e-4)
    assert_allclose(hits["score"] ** 2 / hits["variance"], chi_square, rtol=1e-3)
    assert_allclose(np.log(hits["p"]), stats.chi2.logsf(chi_square, 1), rtol=0.2)


def test_rare_events_keep_their_error_rate(rng):
    data = designs.with_probabilities(rare_carriers(rng, 2000, np.geomspace(2, 40, 3000)))
    data = data.assign(died=np.arange(2000) < 40)
    times = [rng.random(2000) for _ in range(6)]
    hits = scan_draws(data, times, event="died", terms="loss", firth_below=0).dropna(subset="p")
    assert (hits["p"] < 1e-3).mean() < 2e-3
    assert (hits["score"] ** 2 / hits["variance"] > stats.chi2.isf(1e-3, 1)).mean() > 8e-3


def test_survival_as_users_code_it(followed):
    expected, died = survival_scan(followed), followed.values("died")
    for coded in (died + 1, np.where(died, "Dead", "Alive")):
        assert_allclose(survival_scan(followed.assign(died=coded))["p"], expected["p"])
    early = followed.assign(years=np.where(np.arange(800) < 3, 0, followed.values("years")))
    assert survival_scan(early).attrs["left_out"] == {"no time at risk": 3}
    assert survival_scan(followed.assign(died=np.ones(800)))["p"].notna().all()
    spared = followed.assign(age=~died & (np.arange(800) < 90))
    assert "phenotype follows from the covariates" in survival_scan(spared).attrs["left_out"]
    for columns, message in (
        ({"died": np.zeros(800)}, "no event"),
        ({"died": np.arange(800.0)}, "must be 1 where it occurred"),
        ({"years": np.full(800, -9)}, "Times count from 0"),
    ):
        with pytest.raises(InputError, match=message):
            survival_scan(followed.assign(**columns))


@pytest.fixture(scope="module", params=["half sibs", "sib pairs"])
def related(request):
    rng = np.random.default_rng(5)
    is_herd = request.param == "half sibs"
    pedigree = Pedigree.half_sibs(320, 8) if is_herd else Pedigree.sib_pairs(320, 0.8)
    data, y = pedigree.study(5000, 200, rng), pedigree.traits(1, 0.7, rng)[0]
    columns = {"y": y, "case": y > 0.3, "years": np.exp(-y), "died": rng.random(320) < 0.8}
    data = data.assign(
        **columns, age=rng.normal(size=320), batch=(np.arange(320) // 110).astype(str)
    )
    return data.isel(markers=slice(0, 200))


def test_a_measurement_of_relatives_gets_generalised_least_squares(related):
    hits = assoc.scan(related, "y", covariates="age", terms="loss", adjust=False).dropna(subset="p")
    assert hits.attrs["n_samples"] == 320
    kinship = np.eye(320)
    for members, matrices in qc.populations.cohort_structure(related).families(np.arange(320)):
        kinship[members[:, :, None], members[:, None, :]] = matrices
    y = related.values("y")
    design = np.column_stack([pd.get_dummies(related.values("batch")), related.values("age")])

    def whitened(ratio):
        root = np.linalg.cholesky(np.eye(320) + ratio * kinship)
        return root, np.linalg.solve(root, design.astype(float)), np.linalg.solve(root, y)

    def restricted_deviance(ratio):
        root, x, z = whitened(ratio)
        logs = 2 * np.log(root.diagonal()).sum() + np.linalg.slogdet(x.T @ x)[1]
        return logs + 316 * np.log(np.linalg.lstsq(x, z)[1][0])

    ratio = optimize.minimize_scalar(restricted_deviance, bounds=(0, 100)).x
    assert hits.attrs["mixed"]["variance_ratio"] == pytest.approx(ratio, rel=0.02)
    root, x, z = whitened(ratio)
    for row in hits[::15].itertuples():
        whole = np.column_stack([x, np.linalg.solve(root, related.values("p_loss")[:, row.Index])])
        slopes, (squares,), *_ = np.linalg.lstsq(whole, z)
        se = np.sqrt(squares / 315 * np.linalg.inv(whole.T @ whole)[-1, -1])
        assert row.beta == pytest.approx(slopes[-1], abs=0.01 * se)
        assert 0.99 < row.se / se < 1.02


@pytest.mark.parametrize(
    "options", [{"phenotype": "case"}, {"phenotype": "years", "event": "died"}]
)
def test_every_null_takes_relatives(related, options):
    hits = assoc.scan(related, **options, terms="loss", permutations=20)
    assert hits.attrs["mixed"]["variance_ratio"] > 0
    assert hits.attrs["n_samples"] == 320
    assert 0.7 < (hits["score"] ** 2 / hits["variance"]).mean() < 1.3
    with support.process_pool():
        assert_allclose(assoc.scan(related, **options, terms="loss")["p"], hits["p"])
    loci = pd.DataFrame({"chrom": ["1"], "start": 199_000, "end": 199_001})
    assert_allclose(assoc.sets(related, loci, **options, terms="loss")["p"], hits["p"][199], 1e-4)


def test_kinship_removes_the_inflation_in_a_herd(rng):
    pedigree = Pedigree.half_sibs(300, 6)
    data = pedigree.study(5000, 300, rng).isel(markers=slice(0, 300))
    cases = list(pedigree.traits(8, 0.8, rng) > 0.5)
    ours, naive = (
        scan_draws(data, cases, terms="loss", adjust=False, relatives=r)["p"] for r in (True, False)
    )
    assert (ours < 0.01).mean() < 0.015 < 0.025 < (naive < 0.01).mean()


def test_a_herds_odds_ratio_is_the_one_that_unrelated_samples_give(rng):
    pedigree = Pedigree.half_sibs(600, 12)
    data = pedigree.study(5000, 2, rng).isel(markers=slice(0, 2))
    carrier = data.values("p_loss")[:, 1]
    cases = pedigree.traits(40, 0.6, rng) + 0.6 * carrier > 0.7
    hits = scan_draws(data, list(cases), terms="loss", adjust=False)
    beta, se = hits[["beta", "se"]].to_numpy()[1::2].T
    truth = stats.logistic.ppf(stats.norm.sf([0.7, 0.1])) @ [-1, 1]
    assert beta.mean() == pytest.approx(truth, rel=0.1)
    assert (np.abs(beta - truth) < 1.96 * se).mean() >= 0.85


def test_kinship_from_few_snps_does_not_inflate_a_measurement(rng):
    pedigree = Pedigree.closed_herd(300, 6, rng)
    data = pedigree.study(1500, 1500, rng)
    hits = scan_draws(data, list(pedigree.traits(12, 0.8, rng)), terms="loss", adjust=False)
    assert stats.chi2.isf(hits["p"].dropna(), 1).mean() == pytest.approx(1, abs=0.03)


def test_with_very_many_strata_relatives_leave(related, monkeypatch):
    monkeypatch.setattr(mixed, "MAX_STRATA", 2)
    facts = assoc.scan(related, "y", terms="loss").attrs
    assert facts["mixed"] is None
    assert facts["left_out"]["close relative"] > 100


@pytest.mark.skipif(not shutil.which("gemma"), reason="GEMMA is absent")
def test_a_herd_agrees_with_gemma(tmp_path):
    data = bench_mixed.herd(240, 4000, 4000)
    theirs, _ = bench_mixed.gemma(data, 4000, tmp_path)
    ours = assoc.scan(data, "y", terms="loss").set_index("marker").loc[theirs.index]
    tested = ours["p"].notna().to_numpy()
    assert np.abs((ours["beta"].to_numpy() - theirs["beta"]) / theirs["se"])[tested].max() < 0.3
    assert np.corrcoef(np.log(ours["p"][tested]), np.log(theirs["p_wald"][tested]))[0, 1] > 0.995


class Poisson(base.Regression):
    name = "poisson"
    tail = base.Tail("poisson")

    @classmethod
    def fit(cls, samples, offset):
        design = np.column_stack(
            [np.eye(len(samples.strata.sizes))[samples.strata.labels], samples.matrix]
        )
        mean = sm.GLM(samples.outcome.values, design, sm.families.Poisson(), offset).fit().mu
        return cls(samples, np.log(mean), mean, mean)

    @staticmethod
    def informative(sizes, low, high):
        return high > 0


def test_a_new_null_model_is_a_class_and_one_entry(rng, monkeypatch):
    monkeypatch.setitem(nulls.BY_TRAIT, "count", Poisson)
    x, age = soft_carriers(rng, 500, [0.2]), rng.normal(size=500)
    visits = rng.poisson(np.exp(age / 2 + x[:, 0] / 3))
    data = study(x, visits=visits, age=age)
    row = assoc.scan(data, "visits", covariates="age", trait="count", terms="loss").iloc[0]
    fit = sm.Poisson(visits, np.column_stack([np.ones(500), age, x])).fit(disp=False)
    assert row["trait"] == "count"
    assert_allclose([row["beta"], np.log(row["p"])], [fit.params[2], np.log(fit.pvalues[2])], 0.06)
