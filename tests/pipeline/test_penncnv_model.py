"""PennCNV's model: its kernels against a slow twin, Y, and the posterior of a few samples."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import rebuilt

from cnvlib import Study, analyze, hmm, simulate
from cnvlib._core.tiles import Tile

N, M = 19, 60
MODEL = hmm.PennCNVModel(B1_uf=0.02, B3_uf=0.04)
ROWS = np.r_[0, 2:N]


def penncnv_baf(model, baf, pfb, scale, tail):
    """Return [sample, marker, state]: binomial mixtures of bands, with masses at 0 and 1."""
    inside = (baf > 0) & (baf < 1)

    def band(share):
        k = {0: 0, 3: 1, 4: 2, 6: 3}[round(12 * min(share, 1 - share))]
        mean = model.B2_mean[k] if share <= 0.5 else 1 - model.B2_mean[k]
        density = stats.norm.pdf(baf, mean, model.B2_sd[k] * scale)
        return np.where(inside, density, 0.5 * (baf == share))

    none = np.where(inside, stats.norm.pdf(baf, model.B2_mean[4], model.B2_sd[4] * scale), tail)
    mixtures = [
        sum(stats.binom.pmf(b, n, pfb) * band(b / n) for b in range(n + 1)) for n in (1, 2, 1, 3, 4)
    ]
    return model.B2_uf + (1 - model.B2_uf) * np.stack([none, *mixtures], 2)


@pytest.fixture(scope="module")
def twin():
    """The kernels' arguments, and the likelihoods of the rows that they name."""
    rng = np.random.default_rng(0)
    lrr, baf = rng.normal(0, 0.7, (N, M)), rng.uniform(-0.2, 1.2, (N, M)).clip(0, 1)
    lrr[0, :4], baf[0, 3:6] = (-np.inf, np.inf, -30, np.nan), np.nan
    lrr, baf, pfb = np.float32(lrr), np.float32(baf), np.float32(rng.uniform(0.01, 0.99, M))
    pfb[20::7] = np.nan
    own = np.float32(rng.uniform([-0.1, -0.03, 0.7, 0.01], [0.1, 0.03, 1.5, 0.1], (N, 4)))
    bands = (*MODEL.B2_mean, 0), (*MODEL.B2_sd, 1)
    curves = np.float32([(MODEL.B1_mean, MODEL.B1_sd), bands, (MODEL.B3_mean, MODEL.B3_sd)])
    uniform = np.float32([MODEL.B1_uf, MODEL.B2_uf, MODEL.B3_uf])

    offset, baf_offset, scale, tail = own.T[..., None]
    x, snp = (lrr - offset).clip(-8, 4)[..., None], ~np.isnan(pfb)[:, None]
    at_snps, at_others = (
        uf + (1 - uf) * stats.norm.pdf(x, mean, sd * scale[..., None])
        for (mean, sd), uf in zip(curves[::2], uniform[::2], strict=True)
    )
    centred = baf - baf_offset * (np.abs(baf - 0.5) < 0.25)
    genotyped = snp & ~np.isnan(baf)[..., None]
    of_baf = np.where(genotyped, penncnv_baf(MODEL, centred, pfb, scale, tail), 1)
    likelihoods = np.nan_to_num(np.where(snp, at_snps, at_others), nan=1) * of_baf
    return (lrr, baf, ROWS, pfb, own[ROWS], curves, uniform), likelihoods[ROWS]


def test_the_emission_kernel(backend, twin):
    (arguments, likelihoods), lanes = twin, backend("engine").N_LANES
    out = np.full((-(-len(ROWS) // lanes), M, 6, lanes), np.nan, np.float32)
    backend("penncnv").emissions(*arguments, out)
    by_sample = np.moveaxis(out, 3, 1).reshape(-1, M, 6)
    np.testing.assert_allclose(by_sample[: len(ROWS)], np.log(likelihoods), atol=1e-4)
    assert not by_sample[len(ROWS) :].any()


def test_the_kernel_of_gwcnv(backend, twin):
    (arguments, likelihoods), rng = twin, np.random.default_rng(0)
    inflow, weights = rng.random((6, M), np.float32), rng.random((2, 6), np.float32)
    out = np.zeros((2, N, M), np.float32)
    backend("penncnv").marker_probabilities(*arguments, inflow, weights, out)
    products = likelihoods * inflow.T
    expected = products / products.sum(2, keepdims=True) @ weights.T
    np.testing.assert_allclose(np.moveaxis(out, 0, 2)[ROWS], expected, atol=1e-4)
    assert not out[:, 1].any()


@pytest.fixture(scope="module")
def data():
    return simulate.cohort(20, 3000, rng=3, rare_rate=4e-4).data


def test_gwcnv_keeps_p_gain_only_for_the_tile_that_was_read(data):
    one, other = (hmm.gwcnv_probabilities(d) for d in (data, data.assign(lrr=-data["lrr"])))
    expected = one.values("p_state")[..., 4:].sum(2)
    here, there = Tile(slice(0, 9), slice(0, 50)), Tile(slice(0, 9), slice(50, 100))
    for first, tile in ((one, here), (one, there), (other, here)):
        first.source("p_loss").read("p_loss", tile)
        np.testing.assert_allclose(
            one.source("p_gain").read("p_gain", here), expected[here], atol=1e-6
        )


@pytest.mark.parametrize(("species", "limited"), [("human", "Y"), ("bird", "W")])
@pytest.mark.parametrize("method", ["penncnv", "gwcnv"])
def test_y_is_skipped_as_in_penncnv(data, method, species, limited):
    chrom, lrr = data.values("chrom").astype(object), data.values("lrr").copy()
    chrom[-120:] = "Y"
    on_y = chrom == "Y"
    men = data.values("sex") == "male"
    lrr[np.ix_(~men, on_y)] = -3.0
    baf = data.values("baf").copy()
    lrr[:, -100:-90], baf[:, -100:-90] = -3.0, 0.5  # probes that work in no one
    markers = data.markers.assign(pos=np.arange(3000) * 3000 + 5_000_000, chrom=chrom)
    if species == "bird":
        markers["chrom"] = markers["chrom"].replace({"X": "Z", "Y": "W"})
    noisy = rebuilt(data.drop("sex"), markers=markers, lrr=lrr, baf=baf, species=species)
    study = analyze(noisy, method=method)
    assert len(study.calls)
    assert limited not in set(study.calls["chrom"])
    assert not study.data.values("p_loss")[:, on_y].any()
    np.testing.assert_array_equal(study.data.values("dosage")[:, -1], men)
    asked = analyze(noisy, method=method, reference=hmm.PennCNVModel(call_y=True)).calls
    assert (asked["chrom"] == limited).sum() >= men.sum()


def test_a_few_samples_have_the_posterior_and_calls_that_they_have_among_many(data, tmp_path):
    among_many = analyze(data, method="penncnv")
    analyze(data.isel(samples=slice(5)), method="penncnv").save(tmp_path / "study")
    few = Study.load(tmp_path / "study")
    expected = among_many.calls[among_many.calls["sample"].isin(few.qc.index)]
    pd.testing.assert_frame_equal(few.calls, expected, rtol=1e-5)
    assert (few.data.values("p_loss") > 0.9).any()
    for name in ("p_loss", "p_gain", "dosage", "p_state"):
        picked = np.s_[[0, 3, 4], 5::3]
        np.testing.assert_allclose(few.data[name][picked], among_many.data[name][picked], atol=1e-5)
