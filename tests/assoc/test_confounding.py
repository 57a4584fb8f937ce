"""Seeded nulls under the conditions that inflate the plain test."""

import numpy as np
import pandas as pd
import pytest
from assoc_support import draw_cases, soft_carriers, study
from numpy.testing import assert_allclose

from cnvlib import analyze, assoc, io, simulate


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def rejected(hits, level=0.01):
    return (hits["p"].dropna() < level).mean()


def assert_only_the_plain_test_inflates(data):
    hits = assoc.scan(data, "case", terms="loss")
    assert 0.003 < rejected(hits) < 0.02
    assert 0.8 < hits.attrs["inflation"] < 1.2
    plain = assoc.scan(data.isel(markers=slice(0, 200)), "case", terms="loss", test="gwcnv")
    assert plain.attrs["inflation"] > 2
    return hits.attrs


def test_noisier_cases(rng):
    case = np.arange(1000) % 2
    noise = 0.1 * rng.lognormal(0, 0.2, 1000) * (1 + 0.15 * case)
    x = rng.random((1000, 1000)) < 0.04 * (noise[:, None] / 0.1) ** 4
    facts = assert_only_the_plain_test_inflates(study(x, case=case, noise=noise))
    assert "log noise" in facts["covariates"]


def test_plates_with_their_own_offsets(rng):
    plate = np.arange(1056) // 96
    case = rng.random(1056) < np.array([0.2, 0.8] * 5 + [1])[plate]
    x = rng.random((1056, 1000)) < rng.beta(2, 20, (11, 1000))[plate]
    facts = assert_only_the_plain_test_inflates(study(x, case=case, plate=plate))
    assert (facts["one_class_batches"], facts["left_out"]) == (["10"], {"batch of one class": 96})


def test_two_populations(rng):
    group = np.arange(1000) % 2
    baf = rng.binomial(2, rng.beta(4, 4, (2, 1000))[group]) / 2
    x = rng.random((1000, 1000)) < rng.beta(4, 20, (2, 1000))[group]
    data = study(x, cells={"baf": baf}, case=draw_cases(rng, 2.0 * group - 1))
    assert assert_only_the_plain_test_inflates(data)["covariates"] == ["ancestry pc1"]


def test_rare_events_among_few_cases(rng):
    x = rng.random((2000, 4000), np.float32) < np.geomspace(0.001, 0.03, 4000)
    hits = assoc.scan(study(x, case=np.arange(2000) < 100), "case", terms="loss")
    assert 0.002 < rejected(hits) < 0.013
    assert rejected(hits, 1e-4) == 0


def test_skewed_trait(rng):
    x = rng.random((1000, 4000), np.float32) < 0.005
    data = study(x, level=rng.lognormal(size=1000))
    hits = assoc.scan(data, "level", terms="loss")
    assert set(hits["test"].dropna()) == {"saddlepoint", "t"}
    assert (
        rejected(hits, 1e-3)
        < 0.003
        < rejected(assoc.scan(data, "level", terms="loss", test="gwcnv"), 1e-3)
    )


@pytest.mark.parametrize("test", ["score", "gwcnv"])
def test_whole_plates_warn_and_are_tested_without_a_plate_term(rng, test):
    plate = np.arange(400) // 50
    data = study(soft_carriers(rng, 400, [0.2] * 5), case=plate % 2, plate=plate)
    with pytest.warns(assoc.ConfoundingWarning, match="cannot be separated") as caught:
        hits = assoc.scan(data, "case", test=test)
    assert hits.attrs["warnings"] == [str(caught[0].message)]
    assert caught[0].filename == __file__
    assert_allclose(hits["p"], assoc.scan(data, "case", test=test, strata=None)["p"])


def test_few_mixed_plates_warn(rng):
    plate = np.arange(400) // 50
    data = study(soft_carriers(rng, 400, [0.2]), case=np.arange(400) < 170, plate=plate)
    with pytest.warns(assoc.ConfoundingWarning, match="only 50 of 400"):
        assoc.scan(data, "case")


def test_noise_that_gives_status_away_warns(rng):
    case = np.arange(400) % 2
    data = study(soft_carriers(rng, 400, [0.2]), case=case, noise=rng.uniform(1, 1.1, 400) + case)
    with pytest.warns(assoc.ConfoundingWarning, match="'log noise'.* cannot be separated"):
        assert assoc.scan(data, "case").attrs["n_samples"] == 400


def test_a_disease_of_one_sex(rng):
    sex = np.array(["M", "F"])[np.arange(400) % 2]
    data = study(soft_carriers(rng, 400, [0.2]), case=np.arange(400) % 4 == 0, sex=sex)
    facts = assoc.scan(data, "case").attrs
    assert (facts["n_samples"], facts["covariates"], facts["warnings"]) == (400, [], [])
    facts = assoc.scan(data, "case", covariates="sex").attrs
    assert facts["left_out"] == {"phenotype follows from the covariates": 200}


def test_failed_samples_and_duplicates_stay_out(rng):
    baf = rng.binomial(2, 0.4, (100, 1000)) / 2
    baf[[1, 3]] = baf[[0, 2]]
    noise = np.r_[0.2, 0.1, 0.2, 0.1, rng.uniform(0.1, 0.2, 96)]
    data = study(
        soft_carriers(rng, 100, [0.2] * 1000),
        cells={"baf": baf},
        case=np.arange(100) // 2 % 2,
        noise=noise,
        passed=np.arange(100) != 3,
    )
    facts = assoc.scan(data, "case").attrs
    assert facts["relatives"] == [{"sample": "s0", "relative": "s1", "relation": "duplicate"}]
    assert facts["left_out_samples"] == {
        "failed quality control": ["s3"],
        "duplicate": ["s0"],
    }
    assert assoc.scan(data, "case", relatives=False).attrs["n_samples"] == 99


def test_a_sample_whose_sex_is_not_the_sheets_stays_out(rng):
    swapped = np.arange(100) < 2
    data = study(soft_carriers(rng, 100, [0.2]), case=np.arange(100) % 2)
    facts = assoc.scan(data.assign(sex_mismatch=swapped), "case").attrs
    assert facts["left_out_samples"] == {"sex differs from the sheet": ["s0", "s1"]}


@pytest.mark.filterwarnings("ignore::cnvlib.assoc.ConfoundingWarning")
def test_each_written_row_says_what_confounds_it(rng, tmp_path):
    plate, other = np.arange(400) // 50, np.arange(400) % 2
    x = np.where(plate[:, None] % 2, soft_carriers(rng, 400, [0.4]), 0)
    data = study(x, case=plate % 2, other=other, plate=plate)
    io.write_table(assoc.scan(data, ["case", "other"]), tmp_path / "hits.tsv")
    written = pd.read_csv(tmp_path / "hits.tsv", sep="\t")["confounded_with"]
    assert written.fillna("").tolist() == ["batch", "batch", "", ""]
    assert "confounded with batch" in assoc.regions(data, assoc.scan(data, "case"))["flags"][0]
    noisy = data.assign(noise=rng.uniform(1, 1.1, 400) + other)
    assert assoc.scan(noisy, "other")["confounded_with"].str.contains("log noise").all()


@pytest.mark.parametrize("method", ["cohort", "penncnv"])
def test_a_swap_in_the_sheet_is_found_from_the_signal_and_left_out(method):
    data = simulate.cohort(40, 4000, rng=1).data
    sex = data.values("sex").copy()
    sex[4] = {"male": "female", "female": "male"}[sex[4]]
    hits = analyze(data.assign(sex=sex), phenotype="case", method=method).associations
    assert hits.attrs["left_out_samples"]["sex differs from the sheet"] == ["S05"]
