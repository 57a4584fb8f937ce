"""The kernels against statsmodels, exact tests and slow twins, on every instruction set."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from assoc_support import draw_cases, firth, saddlepoint, soft_carriers, study
from numpy.testing import assert_allclose
from scipy import stats

from cnvlib import assoc
from cnvlib.assoc import statistics
from cnvlib.assoc.nulls import logistic


@pytest.fixture(autouse=True)
def _kernels(backend, monkeypatch):
    for name in ("columns", "score", "logistic"):
        monkeypatch.setattr(statistics, name, backend(name))
    monkeypatch.setattr(logistic, "logistic", backend("logistic"))


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(1)
    x = soft_carriers(rng, 901, np.geomspace(0.03, 0.6, 19))
    age, site = rng.normal(50, 10, 901), rng.choice(["a", "b", "c"], 901)
    case = draw_cases(rng, 0.04 * (age - 80) + (site == "b") + 2 * x[:, 3] + x[:, 15])
    height = 170 + 0.1 * age + 3 * x[:, 15] + rng.normal(0, 5, 901)
    x.flags.writeable = False
    design = np.column_stack([np.ones(901), age, site == "b", site == "c"])
    return study(x, case=case, height=height, age=age, site=site), x, case, design


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_gwcnv_equals_logit(cohort, scale):
    data, x, case, design = cohort
    x = x * np.float32(scale)
    x[:40, ::5] = np.nan
    hits = assoc.scan(
        data.assign(p_loss=x),
        "case",
        covariates=["age", "site"],
        terms="loss",
        test="gwcnv",
        min_carriers=0,
    )
    for row, column in zip(hits.itertuples(), x.T, strict=True):
        seen = ~np.isnan(column)
        fit = sm.Logit(case[seen], np.column_stack([design, column])[seen]).fit(disp=False)
        assert_allclose([row.beta, row.se], [fit.params[-1], fit.bse[-1]], rtol=1e-4)
        assert_allclose(row.p, fit.pvalues[-1], rtol=2e-3)


def test_gwcnv_reaches_a_large_effect_among_few_cases():
    case = np.r_[np.ones(50), np.zeros(4950)]
    x = np.zeros((5000, 1))
    x[:9], x[-1] = 1, 1
    row = assoc.scan(study(x, case=case), "case", terms="loss", test="gwcnv").iloc[0]
    assert_allclose(row["beta"], np.log(9 * 4949 / 41), rtol=1e-5)
    assert_allclose(row["se"], np.sqrt(1 / 9 + 1 + 1 / 41 + 1 / 4949), rtol=1e-4)


def test_score_and_saddlepoint(cohort):
    data, x, case, design = cohort
    hits = assoc.scan(data, "case", covariates=["age", "site"], terms="loss")
    null = sm.GLM(case, design, sm.families.Binomial()).fit()
    assert set(hits["test"]) == {"score", "saddlepoint"}
    for row, column in zip(hits.itertuples(), x.T.astype(float), strict=True):
        if row.test == "score":
            assert_allclose(row.p, null.score_test(exog_extra=column[:, None])[1], rtol=1e-4)
        else:
            assert_allclose(
                np.log(row.p), np.log(saddlepoint(column, case, design, null.mu)), rtol=0.01
            )


def test_least_squares(cohort):
    data, x, _, design = cohort
    hits = assoc.scan(data, "height", covariates="age", strata="site", terms="loss")
    for row, column in zip(hits.itertuples(), x.T, strict=True):
        fit = sm.OLS(data.values("height"), np.column_stack([design, column])).fit()
        expected = [fit.params[-1], fit.bse[-1], fit.pvalues[-1], *fit.conf_int()[-1]]
        assert_allclose([row.beta, row.se, row.p, row.ci_low, row.ci_high], expected, rtol=2e-4)


@pytest.fixture(scope="module")
def sparse_cohort():
    rng = np.random.default_rng(2)
    age, site = rng.normal(size=150), np.arange(150) % 2
    case = draw_cases(rng, age - 1 + site)
    x = soft_carriers(rng, 150, [0.3, 0, 0])
    x[:, 1] = case * (case.cumsum() <= 4)  # separated
    x[:, 2] = np.arange(150) < 6
    x[-9:, 0] = np.nan
    twins = []
    for column in x.T:
        seen = ~np.isnan(column)
        twins.append(firth(case[seen], np.column_stack([np.ones(150), site, age, column])[seen]))
    return study(x, case=case, age=age, batch=site), twins


def test_firth_and_its_profile(sparse_cohort):
    data, twins = sparse_cohort
    hits = assoc.scan(data, "case", covariates="age", terms="loss", firth_below=2)
    assert (hits["estimate"] == "firth").all()
    assert_allclose(hits[["beta", "ci_low", "ci_high"]], twins, atol=3e-3)


@pytest.mark.parametrize(
    ("n_cases", "n_controls", "in_cases", "in_controls"),
    [
        (500, 9500, 3, 0),
        (500, 9500, 9, 20),
        (50, 50, 8, 0),
        (10, 10, 7, 1),
        (300, 300, 3, 2),
        (3, 90, 3, 5),
    ],
)
@pytest.mark.parametrize("flipped", [False, True])
def test_few_carriers_get_fishers_p(n_cases, n_controls, in_cases, in_controls, flipped):
    case = np.arange(n_cases + n_controls) < n_cases
    x = np.zeros((len(case), 1))
    x[:in_cases], x[len(x) - in_controls :] = 1, 1
    row = assoc.scan(study(1 - x if flipped else x, case=case), "case", terms="loss").iloc[0]
    table = [[in_cases, n_cases - in_cases], [in_controls, n_controls - in_controls]]
    assert row["test"] == "exact"
    assert_allclose(row["p"], stats.fisher_exact(table).pvalue, rtol=1e-4)


def test_exact_dosage_test_equals_all_permutations_within_strata():
    case = np.array([1, 1, 1, 0, 0, 0, 0, 0] * 2 + [0, 1])
    change = np.array([-2, -1, 0, 0, 0, 1, 0, 0, -1, -1, 2, 0, 0, 0, 0, 1, 0, -1.0])
    batch = np.arange(18) // 8
    data = study(np.zeros((18, 1)), cells={"dosage": 2 + change[:, None]}, case=case, batch=batch)
    choices = [combinations(change[batch == b], case[batch == b].sum()) for b in range(3)]
    sums = np.array([sum(map(sum, chosen)) for chosen in product(*choices)])
    expected = np.mean(np.abs(sums - sums.mean()) >= abs(change @ case - sums.mean()) - 1e-9)
    assert_allclose(assoc.scan(data, "case", terms="dosage")["p"], expected, rtol=1e-5)


def test_strata_give_mantel_and_haenszels_test():
    rng = np.random.default_rng(3)
    case, pair = np.arange(400) % 2, np.arange(400) // 2
    x = (rng.random((400, 12)) < 0.3).astype(float)
    hits = assoc.scan(study(x, case=case, batch=pair), "case", terms="loss")
    more, fewer = (x[1::2] > x[::2]).sum(0), (x[1::2] < x[::2]).sum(0)
    mcnemar = pd.Series(stats.chi2.sf((more - fewer) ** 2 / (more + fewer), 1))
    assert_allclose(hits["p"], mcnemar, rtol=0.05)


def test_a_marker_that_cannot_be_tested_says_why():
    case, site = np.arange(200) % 2, np.arange(200) // 100
    x = np.column_stack(
        [
            np.zeros(200),
            np.full(200, 1e-7),
            np.ones(200),
            np.full(200, np.nan),
            site,
            np.full(200, 0.3),
            case * (np.arange(200) < 9),
            np.arange(200) % 3 == 0,
        ]
    )
    data = study(x, case=case, site=site)
    expected = ["too few carriers"] * 3 + ["too few samples"] + ["explained by covariates"] * 2
    for test, extra in (("score", []), ("gwcnv", ["no finite estimate"])):
        hits = assoc.scan(data, "case", covariates="site", terms="loss", test=test)
        assert hits["reason"].dropna().tolist() == expected + extra
        for name in ("p", "beta", "ci_low", "test", "estimate"):
            assert (hits[name].isna() == hits["reason"].notna()).all()


def test_approximate_firth_is_near_the_full_fit():
    rng = np.random.default_rng(12)
    age = rng.normal(size=2000)
    x = rng.random((2000, 40)) < np.linspace(0.002, 0.01, 40)
    data = study(x, case=draw_cases(rng, age / 2 - 1.5), age=age)
    near, full = (
        assoc.scan(data, "case", covariates="age", terms="loss", firth_below=p) for p in (0, 2)
    )
    assert set(near["estimate"].dropna()) == {"approximate firth"}
    columns = ["beta", "se", "ci_low", "ci_high"]
    assert_allclose(near[columns], full[columns], rtol=0.03, atol=0.02)
