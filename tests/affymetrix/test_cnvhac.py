import numpy as np
import pandas as pd
import pytest
import support
from scipy.stats import norm

from cnvlib import ArrayData, InputError, analyze, evaluate, hmm, hybridization, normalize, qc
from cnvlib.calibrate.locus import LocusScaling, fit_loci, scale_loci
from cnvlib.errors import ConvergenceWarning
from cnvlib.hmm import cnvhac
from cnvlib.hmm.cnvhac import CNVhacModel

X = slice(2000, 2500)


def cohort(copies, male, seed=0):
    """Single probes at which one copy reads 1.4, and three 2.6."""
    rng, (n, m) = np.random.default_rng(seed), copies.shape
    chrom = np.where(np.arange(m) < X.start, "1", "X")
    signal = (0.8 + 0.6 * copies) * np.random.default_rng(0).lognormal(0, 0.3, m)
    return ArrayData.from_arrays(
        markers=pd.DataFrame(
            {
                "name": range(m),
                "chrom": chrom,
                "pos": 10**7 + 2000 * np.arange(m),
                "polymorphic": False,
            }
        ),
        samples=pd.DataFrame({"sample": range(n), "sex": np.where(male, "M", "F")}),
        allele_a=signal * rng.lognormal(7, 0.3, (n, 1)) * rng.lognormal(0, 0.08, (n, m)),
    )


def normal_copies(male):
    copies = np.full((len(male), X.stop), 2)
    copies[male, X] = 1
    return copies


@pytest.fixture(scope="module")
def planted():
    male = np.arange(40) % 2 == 0
    copies = normal_copies(male)
    for row in range(40):
        copies[row, 45 * row + 10 : 45 * row + 30] = [1, 3, 0, 1, 3, 4][row % 6]
    copies[0, 2100:2120], copies[2, 2200:2220], copies[1, 2300:2320] = 0, 2, 1
    data = cohort(copies, male)
    return scale_loci(data, fit_loci(data)), copies


def test_raw_copy_numbers_are_the_papers_two_scalings():
    male = np.zeros(15, bool)
    data = cohort(normal_copies(male), male)
    total = data.values("allele_a")
    total = total * 2 / np.median(total[:, data.autosomal], axis=1, keepdims=True)
    pool = [str(row) for row in range(11)]
    raw_cn = scale_loci(data, fit_loci(data, pool=pool)).values("raw_cn")
    np.testing.assert_allclose(raw_cn, total * 2 / np.median(total[:11], axis=0), rtol=1e-5)
    by_mask = fit_loci(data, pool=np.arange(15) < 11)
    np.testing.assert_array_equal(by_mask.factors, fit_loci(data, pool=pool).factors)


@pytest.mark.parametrize("males", [0, 10, 19, 20])
def test_x_reads_the_same_whatever_the_pools_sexes(males):
    male, pool_male = np.array([True, False]), np.arange(20) < males
    pool = cohort(normal_copies(pool_male), pool_male, seed=1)
    data = cohort(normal_copies(male), male).drop("sex")
    raw_cn = scale_loci(data, fit_loci(data, pool=pool)).values("raw_cn")
    np.testing.assert_allclose(np.median(raw_cn[:, X], axis=1), [1.4, 2], rtol=0.05)


def test_lrr_serves_where_there_are_no_alleles(planted):
    data, _ = planted
    bare = data.drop("allele_a", "raw_cn").assign(lrr=np.log2(data.values("allele_a") / 2000))
    raw_cn = scale_loci(bare, fit_loci(bare)).values("raw_cn")
    np.testing.assert_allclose(raw_cn, data.values("raw_cn"), rtol=0.01)


@pytest.mark.parametrize(
    ("pool", "message"), [([], "empty"), (["nobody"], "No sample"), ([True], "mask has 1 values")]
)
def test_a_bad_pool_is_refused(planted, pool, message):
    with pytest.raises(InputError, match=message):
        fit_loci(planted[0], pool=pool)


def test_x_without_sex_is_refused(planted):
    with pytest.raises(InputError, match="needs sex"):
        fit_loci(planted[0].drop("sex"))


def test_noisy_markers_get_a_wider_spread():
    male = np.zeros(200, bool)
    data, rng = cohort(normal_copies(male), male), np.random.default_rng(1)
    extra = rng.lognormal(0, 0.08 * 8**0.5 * (np.arange(X.stop) % 10 == 0), data.shape)
    spreads = fit_loci(data.assign(allele_a=data.values("allele_a") * extra)).spreads
    assert np.median(spreads[::10]) / np.median(spreads[1::10]) == pytest.approx(3, rel=0.1)


def test_emissions_are_normal_densities(backend):
    rng, kernel = np.random.default_rng(2), backend("cnvhac")
    lanes = backend("engine").N_LANES
    values = rng.normal(2, 2, (2, 9, lanes)).astype(np.float32)
    values[0, 3, 1] = np.nan
    markers, own = 1 + rng.random(9, np.float32), 0.5 + rng.random((2, 2, lanes), np.float32)
    means, spreads = np.arange(5, dtype=np.float32), 1 + rng.random(5, np.float32)
    out = np.empty((2, 9, 5, lanes), np.float32)
    kernel.emissions(values, markers, own, means, spreads, 3, out)
    sd = own[:, None, :1] * markers[:, None, None] * spreads[:, None]
    scores = ((values * own[:, 1:]).clip(0, 4)[:, :, None] - means[:, None]) / sd
    expected = np.nan_to_num(norm.logpdf(scores.clip(-3, 3)) - np.log(sd))
    np.testing.assert_allclose(out - out[:, :, :1], expected - expected[:, :, :1], atol=1e-4)


def test_refitting_converges_on_the_compressed_response(planted):
    model = CNVhacModel().fit(planted[0])
    assert model.converged
    assert model.rounds > 1
    np.testing.assert_allclose(model.means[1:4], [1.4, 2, 2.6], atol=0.1)
    with pytest.warns(ConvergenceWarning):
        assert not CNVhacModel().fit(planted[0], max_rounds=1).converged


def test_an_unfitted_model_is_fitted_and_calls_against_ploidy(planted):
    data, _ = planted
    calls = hmm.call(data, CNVhacModel())
    pd.testing.assert_frame_equal(calls, hmm.call(data, CNVhacModel().fit(data)))
    on_x = calls[calls["chrom"] == "X"]
    assert list(zip(on_x["sample"], on_x["copy_number"], on_x["kind"], strict=True)) == [
        ("0", 0, "loss"),
        ("1", 1, "loss"),
        ("2", 2, "gain"),
    ]
    autosomal = calls[calls["chrom"] == "1"]
    assert autosomal["copy_number"].tolist() == [[1, 3, 0, 1, 3, 4][row % 6] for row in range(40)]


def test_a_quiet_array_with_a_linear_response_and_many_copies(planted):
    copies = normal_copies(np.zeros(4, bool))
    copies[:, 100:110] = [[0], [1], [3], [9]]
    data = planted[0].isel(samples=[1, 3, 5, 7]).assign(raw_cn=copies)
    assert hmm.call(data, CNVhacModel())["copy_number"].tolist() == [0, 1, 3, 4]


def test_a_cohort_without_cnvs_has_no_calls():
    male = np.arange(30) < 15
    data = cohort(normal_copies(male), male)
    assert hmm.call(scale_loci(data, fit_loci(data)), CNVhacModel()).empty


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5])
def test_a_small_pool_does_not_make_its_members_look_quiet(n):
    male = np.zeros(n, bool)
    data = cohort(normal_copies(male), male)
    noise = np.random.default_rng(n).lognormal(0, 0.14, data.shape)
    data = data.assign(allele_a=data.values("allele_a") * noise)
    with pytest.warns(normalize.FewArraysWarning):
        data = scale_loci(data, fit_loci(data))
    assert len(hmm.call(data, CNVhacModel())) <= n


def test_saved_fits_serve_a_later_sample_in_other_processes(planted, tmp_path):
    data, copies = planted
    bare = data.drop("raw_cn", "raw_cn_spread")
    with support.process_pool():
        fit_loci(support.by_tile_only(bare), pool=data.values("sample")).save(tmp_path / "loci.npz")
        CNVhacModel().fit(data).save(tmp_path / "model.npz")
    later = scale_loci(bare.isel(samples=[3]), LocusScaling.load(tmp_path / "loci.npz"))
    model = CNVhacModel.load(tmp_path / "model.npz")
    assert model == CNVhacModel().fit(data, n_threads=1)
    dosage = hmm.probabilities(later, model).values("dosage")
    assert (np.round(dosage[0]) != copies[3]).sum() <= 2


def test_bad_parameters_are_refused():
    with pytest.raises(InputError, match="five states"):
        cnvhac.CNVhacModel(means=(1, 2, 3))
    with pytest.raises(InputError, match="positive"):
        cnvhac.CNVhacModel(spreads=(1, 0, 1, 1, 1))


def test_from_cel_files_to_calls(scanned, intensities):
    data = hybridization.concentrations(intensities, hybridization.fit(intensities))
    data = qc.measure(normalize.arrays(data.drop("sex")))
    assert data.values("sex").tolist() == scanned.samples["sex"].tolist()
    male_x = data.values("lrr")[data.values("sex") == "male", data.chromosomes["X"]]
    assert np.median(male_x) == pytest.approx(-0.5, abs=0.1)
    assert np.median(data.values("lrr_sd")) < 0.22
    calls = hmm.call(scale_loci(data, fit_loci(data)), CNVhacModel())
    assert evaluate.matched(scanned.truth.query("n_markers >= 10"), calls).mean() > 0.9
    assert evaluate.matched(calls.query("n_markers >= 10"), scanned.truth).mean() > 0.9


@pytest.mark.parametrize(
    "labelled", [lambda mask: mask, pd.Series.to_xarray], ids=["Series", "DataArray"]
)
def test_a_pools_mask_is_matched_by_name(planted, labelled):
    data, _ = planted
    mask = pd.Series(np.arange(40) < 15, data.samples.index)
    found = fit_loci(data, pool=labelled(mask[::-1]))
    np.testing.assert_array_equal(found.factors, fit_loci(data, pool=mask.to_numpy()).factors)


@pytest.mark.parametrize("shifted", ["cases", "controls"])
def test_the_pool_is_all_samples_so_that_a_plate_does_not_fall_on_the_cases(shifted):
    male, case = np.zeros(40, bool), np.arange(40) % 2 == 0
    data = cohort(normal_copies(male), male)
    amounts = data.values("allele_a").copy()
    amounts[case == (shifted == "cases"), 500:540] *= 0.72
    data = data.assign(allele_a=amounts, case=case)

    def gaps(**options):
        study = analyze(data, method="cnvhac", phenotype="case", **options)
        level = study.data.values("raw_cn")[:, 500:540].mean(1)
        return [abs(level[group].mean() - 2) for group in (case, ~case)]

    assert gaps()[0] == pytest.approx(gaps()[1], abs=0.1)
    cases, controls = gaps(pool=~case)
    assert controls < 0.05 < 0.5 < cases
