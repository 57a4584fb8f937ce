import numpy as np
import pandas as pd
import pytest
import support

from benchmarks.real import read_cohort
from cnvlib import ArrayData, InputError, normalize
from cnvlib.errors import LeftOutWarning
from cnvlib.normalize import fitting, mixtures

X, Y, LOCUS = slice(1500, 1900), slice(1900, 1950), slice(600, 620)


def cohort(n=60, males=0.5, deleted=0.0, seed=0):
    """Return allele summaries with background and uneven alleles; and the copies of A and B."""
    rng, m = np.random.default_rng(seed), 1950
    chrom = np.repeat(["1", "X", "Y"], [1500, 400, 50])
    snp, male = np.arange(m) % 3 > 0, np.arange(n) < males * n
    present = np.ones((2, n, m), bool)
    present[0, male, X] = present[0, :, Y] = present[1, ~male, Y] = False
    present[0, rng.random(n) < deleted, LOCUS] = False
    b = (present & (rng.random((2, n, m)) < rng.uniform(0.05, 0.95, m) * snp)).sum(0)
    copies = np.stack([present.sum(0) - b, b])
    response = rng.lognormal(0, 0.4, m) * rng.lognormal(0, 0.15, (2, 1, m))
    signal = (copies + np.where(snp, 0.5, 1)) * response * rng.lognormal(6, 0.3, (n, 1))
    signal *= rng.lognormal(0, 0.06, (n, m)) * rng.lognormal(0, 0.05, copies.shape)
    signal[1, :, ~snp] = np.nan
    data = ArrayData.from_arrays(
        markers=pd.DataFrame(
            {"name": range(m), "chrom": chrom, "pos": 10**7 + np.arange(m), "polymorphic": snp}
        ),
        samples=pd.DataFrame({"sample": range(n), "sex": np.where(male, "M", "F")}),
        allele_a=signal[0],
        allele_b=signal[1],
    )
    return data, copies


def test_arrays_are_scaled_on_autosomes():
    data = normalize.scale_arrays(cohort()[0])
    total = data.values("allele_a") + np.nan_to_num(data.values("allele_b"))
    np.testing.assert_allclose(np.median(total[:, data.autosomal], axis=1), 2, rtol=1e-5)
    assert normalize.scale_arrays(data) is data


def test_baf_gives_genotypes_and_lrr_is_level():
    data, copies = cohort()
    data = normalize.arrays(data)
    snp = data.values("polymorphic") & data.autosomal
    baf, lrr, b = data.values("baf")[:, snp], data.values("lrr")[:, snp], copies[1][:, snp]
    assert (np.round(2 * baf) == b).mean() > 0.999
    assert all(abs(lrr[b == k].mean()) < 0.01 for k in range(3))
    assert lrr.std() < 0.11
    assert np.abs(data.values("pfb")[snp] - b.mean(0) / 2).max() < 0.05
    assert np.isnan(data.values("baf")[:, ~data.values("polymorphic")]).all()
    assert normalize.arrays(data) is data


@pytest.mark.parametrize("males", [0, 0.5, 0.9, 1])
def test_x_is_against_two_copies_whatever_the_sheet_says(males):
    data, _ = cohort(males=males)
    male, result = data.values("sex") == "male", normalize.arrays(data.drop("sex"))
    lrr, baf = result.values("lrr"), result.values("baf")
    np.testing.assert_allclose(np.median(lrr[:, X], axis=1), np.log2(2 / 3) * male, atol=0.1)
    assert ((np.abs(baf[:, X] - 0.5) < 0.25).mean(1)[male] < 0.02).all()
    assert (np.abs(np.median(lrr[male, Y], axis=1)) < 0.1).all()
    assert (np.median(lrr[~male, Y], axis=1) < -0.8).all()
    wrong = normalize.arrays(data.assign(sex=np.where(male, "F", "M")))
    np.testing.assert_array_equal(wrong.values("lrr"), lrr)


def test_a_common_deletion_keeps_its_depth_in_every_genotype():
    data, copies = cohort(n=200, deleted=0.4)
    lrr, (a, b) = normalize.arrays(data).values("lrr")[:, LOCUS], copies[:, :, LOCUS]
    homozygous, heterozygous = np.maximum(a, b) == 2, (a == 1) & (b == 1)
    assert abs(lrr[homozygous].mean() - lrr[heterozygous].mean()) < 0.03
    assert lrr[a + b == 1].mean() - lrr[a + b == 2].mean() == pytest.approx(
        np.log2(2 / 3), abs=0.05
    )


@pytest.mark.parametrize("n", [1, 2, 3, 6])
def test_few_arrays_work_and_warn(n):
    data, copies = cohort(n=n, males=1)
    with pytest.warns(normalize.FewArraysWarning):
        data = normalize.arrays(data)
    snp = data.values("polymorphic") & data.autosomal
    assert (np.round(2 * data.values("baf")) == copies[1])[:, snp].mean() > 0.95
    assert np.median(data.values("lrr")[:, X]) == pytest.approx(-0.58, abs=0.15)
    # One array must not pass for a quiet one by being its own reference.
    assert (data.values("lrr")[:, snp].std() > 0.4) == (n < 3)


def test_saved_clusters_serve_one_later_sample_with_some_of_the_markers(tmp_path):
    data, _ = cohort()
    normalize.fit(data.isel(samples=slice(1, None))).save(tmp_path / "clusters.npz")
    clusters = normalize.Clusters.load(tmp_path / "clusters.npz")
    whole = normalize.arrays(data, clusters).values("lrr")[0]
    assert whole[data.autosomal].std() < 0.12
    bright = np.flatnonzero(clusters.levels[1] > clusters.typical_level)
    part = normalize.arrays(data.isel(samples=[0], markers=bright), clusters)
    np.testing.assert_allclose(part.values("lrr")[0], whole[bright], atol=0.05)


def test_markers_that_the_clusters_lack():
    data, _ = cohort(n=12)
    with pytest.warns(LeftOutWarning, match="lacks 10 of"):
        result = normalize.arrays(data, normalize.fit(data.isel(markers=slice(10, None))))
    assert np.isnan(result.values("lrr")).any(0).tolist() == [True] * 10 + [False] * 1940
    with pytest.raises(InputError, match="another chip"):
        normalize.arrays(data, normalize.fit(data.isel(markers=slice(0, 500))))


def test_missing_and_empty_signal_stays_where_it_is():
    data, _ = cohort(n=20)
    a, b = data.values("allele_a").copy(), data.values("allele_b").copy()
    a[0] = a[:, 4] = np.nan
    a[1, 5] = b[1, 5] = 0
    a[2, 7], a[3, 8] = np.inf, -1e4
    data = normalize.arrays(data.assign(allele_a=a, allele_b=b))
    lrr = data.values("lrr")
    np.testing.assert_array_equal(np.isnan(lrr), ~np.isfinite(a))
    assert lrr[1, 5] < -4
    assert np.isnan(data.values("baf")[1, 5])


def test_data_that_cannot_be_normalized_is_refused():
    data, _ = cohort(n=12)
    with pytest.raises(InputError, match="before selecting"):
        normalize.arrays(data.sel(region="X"))
    with pytest.raises(InputError, match="neither"):
        normalize.arrays(data.drop("allele_a"))


def test_a_chip_without_snps():
    data, _ = cohort(n=20)
    data = normalize.arrays(data.isel(markers=~data.values("polymorphic")).drop("allele_b"))
    assert np.median(data.values("lrr")[0, data.chromosomes["X"]]) == pytest.approx(-0.58, abs=0.1)


def test_tiles_and_processes_change_nothing():
    data, _ = cohort(n=20)
    with support.process_pool():
        apart = normalize.arrays(support.by_tile_only(data))
    expected = normalize.arrays(data, n_threads=1).values("lrr")
    np.testing.assert_array_equal(apart["lrr"][3:9, [7, 1, 1600]], expected[3:9, [7, 1, 1600]])


def test_ratios_equal_their_definition(backend):
    rng, kernel = np.random.default_rng(1), backend("genotypes")
    a, b = rng.random((2, 5, 37), np.float32) + np.float32(0.1)
    centres = rng.normal([[0.2], [0.5], [0.8]], 0.03, (3, 37)).astype(np.float32)
    levels, scale = rng.random((3, 37), np.float32), 1 + rng.random(5, np.float32)
    baf, lrr = np.empty((2, 5, 37), np.float32)
    kernel.frequencies(a, b, centres, baf)
    kernel.log_ratios(a, b, scale, centres, levels, 0.25, lrr)
    for j, (contrast, total) in enumerate(zip((b / (a + b)).T, (a + b).T, strict=True)):
        expected = np.log2(total * scale) - np.interp(contrast, centres[:, j], levels[:, j])
        np.testing.assert_allclose(
            baf[:, j], np.interp(contrast, centres[:, j], [0, 0.5, 1]), atol=1e-5
        )
        np.testing.assert_allclose(lrr[:, j], np.log2(0.25 + 0.75 * 2**expected), atol=1e-5)


def slow_centres(values, haploid, start, mean, precision, usual):
    centre, variance, p = start.copy(), usual + 0.5 / np.diag(precision), 0.5
    for _ in range(6):
        mixed = p * (1 - p) * (1 - haploid)
        shares = np.stack([1 - p - mixed, 2 * mixed, p - mixed], axis=1) + 0.002
        gap = values[:, None] - centre
        tail = 1 / (1 + gap**2 / (5 * variance))
        density = shares * tail**3 / np.sqrt(5 * variance)
        share = density / (density.sum(1, keepdims=True) + 0.01)
        weight, count = 1.2 * share * tail, share.sum(0)
        pull = (weight * gap).sum(0)
        squares = (weight * gap**2).sum(0) - pull**2 / (weight.sum(0) + 1)
        pulled = precision * (7 + 3) / (7 + (mean - centre) @ precision @ (mean - centre))
        matrix = pulled + np.diag(weight.sum(0) / variance)
        centre += np.linalg.solve(matrix, pull / variance + pulled @ (mean - centre))
        for g in range(2):
            lack = max((mean[g + 1] - mean[g]) / 3 - (centre[g + 1] - centre[g]), 0)
            certainty = np.diag(matrix)[g : g + 2]
            centre[g : g + 2] += lack * certainty[::-1] * [-1, 1] / certainty.sum()
        width = (6 + (squares / usual).sum()) / (6 + count.sum())
        variance = (squares + 30 * width * usual) / (count + 30)
        p = (count[2] + count[1] / 2 + 0.25) / (count.sum() + 0.5)
    return np.r_[centre, variance, count, p]


def slow_levels(y, baf, nearby, haploid, mean, precision, usual):
    x = np.column_stack([baf < 0.25, ~((baf < 0.25) | (baf > 0.75)), baf > 0.75, nearby, haploid])
    terms, variance = np.r_[0, 0, 0, mean[3:]], 2 * usual
    for _ in range(4):
        squares = (y - x @ terms) ** 2
        weight = 6 / (5 + squares / variance)
        matrix = x.T * weight @ x + variance * precision
        terms = np.linalg.solve(matrix, x.T * weight @ y + variance * precision @ mean)
        variance = (6 * usual + weight @ squares) / (6 + len(y))
    return terms


def test_fits_equal_their_slow_twins(backend):
    rng, kernel, single = np.random.default_rng(2), backend("genotypes"), np.float32
    baf = single(rng.binomial(2, 0.3, (40, 19)) / 2)
    values = single(0.2 + 0.6 * baf + rng.normal(0, 0.04, baf.shape))
    values[rng.random(baf.shape) < 0.1] = np.nan
    haploid, nearby = np.uint8(np.arange(40) < 5), single(rng.normal(0, 0.1, baf.shape))
    mean, usual = single([0.25, 0.5, 0.75]), single([0.001, 0.002, 0.001])
    precision, wide = single(300 * np.eye(3) - 50), single(np.diag([1, 2, 3, 4, 5]))
    centres, levels = np.empty((10, 19), single), np.empty((5, 19), single)
    means = single(rng.normal(0, 0.1, (5, 19)))
    kernel.fit_centres(values, haploid, mean[None], mean, precision, 7, usual, centres)
    kernel.fit_levels(values, baf, nearby, haploid, means, wide, 0.02, levels)
    for j, seen in enumerate(~np.isnan(values.T)):
        own = haploid[seen].astype(float)
        expected = slow_centres(values[seen, j], own, mean, mean, precision, usual)
        np.testing.assert_allclose(centres[:, j], expected, rtol=1e-3, atol=1e-5)
        columns = values[seen, j], baf[seen, j], nearby[seen, j], own
        np.testing.assert_allclose(
            levels[:, j], slow_levels(*columns, means[:, j], wide, 0.02), atol=1e-4
        )


def test_the_likeliest_start_wins():
    data = normalize.scale_arrays(cohort()[0])
    usual = mixtures.learn_prior(fitting._survey(data, slice(0, 60), data.autosomal))
    # One cluster, nearer the usual AB than AA: nobody is heterozygous, or everybody would be.
    b = np.random.default_rng(3).normal(0.36, 0.015, (60, 1)).astype(np.float32)
    cells = mixtures.Cells(1 - b, b, np.array([True]), np.zeros(60, np.uint8))
    assert mixtures.fit_centres(cells, usual).pfb[0] < 0.05


def test_a_probe_that_also_binds_elsewhere_keeps_its_genotypes():
    rng, n, m = np.random.default_rng(4), 48, 1200
    copies = rng.binomial(2, rng.uniform(0.2, 0.8, m), (n, m))
    centres = rng.normal([[0.03], [0.55], [0.98]], [[0.01], [0.06], [0.007]], (3, m))
    # A second site adds allele A at some SNPs, most of whose samples are BB.
    centres[:, ::20] *= rng.uniform(0.65, 0.9, m // 20)
    copies[:, ::60] = rng.binomial(2, 0.85, (n, m // 60))
    b = centres[copies, np.arange(m)] + rng.normal(0, np.where(copies == 1, 0.025, 0.01))
    data = ArrayData.from_arrays(
        markers=pd.DataFrame({"name": range(m), "chrom": "1", "pos": 1 + np.arange(m)}),
        samples=pd.DataFrame({"sample": range(n)}),
        allele_a=1 - b,
        allele_b=b,
    )
    right = np.round(2 * normalize.arrays(data).values("baf")) == copies
    assert right[:, ::60].mean() > 0.97
    assert right.mean() > 0.999


def test_carriers_of_a_deletion_do_not_pass_for_heterozygotes():
    data, copies = cohort(n=100, deleted=0.3)
    carriers, dim = copies.sum(0)[:, LOCUS.start] == 1, [604, 607, 610, 613]
    a, b = data.values("allele_a").copy(), data.values("allele_b").copy()
    # Everyone has allele A alone, and B is all background, which weighs more beside one copy.
    a[:, dim] = (a + b)[:, dim] * np.where(carriers, 0.68, 0.8)[:, None]
    b[:, dim] = a[:, dim] * np.where(carriers, 0.32 / 0.68, 0.2 / 0.8)[:, None]
    result = normalize.arrays(data.assign(allele_a=a, allele_b=b))
    assert result.values("baf")[carriers][:, dim].mean() < 0.3
    assert result.values("pfb")[dim].max() < 0.05


def test_intensity_only_markers_may_shine_in_b():
    data, _ = cohort(n=20)
    a, single = data.values("allele_a"), ~data.values("polymorphic")
    green = data.assign(
        allele_a=np.where(single, 0, a), allele_b=np.where(single, a, data.values("allele_b"))
    )
    expected = normalize.arrays(data).values("lrr")
    np.testing.assert_allclose(normalize.arrays(green).values("lrr"), expected, atol=1e-5)


def test_clusters_of_the_first_format_count_a_alone_at_intensity_only_markers():
    data, _ = cohort(n=20)
    clusters = normalize.fit(data)
    fields = {name: value for name, value in vars(clusters).items() if name != "sums_all"}
    old = normalize.Clusters(**normalize.Clusters._upgraded(fields, 1))
    with_b = data.assign(allele_b=np.nan_to_num(data.values("allele_b"), nan=100))
    lrr = [normalize.arrays(with_b, c).values("lrr") for c in (old, clusters)]
    single = ~data.values("polymorphic") & data.autosomal
    assert np.median((lrr[1] - lrr[0])[:, single]) > 0.05


def test_illumina_intensities_give_the_vendors_ratios(shared):
    vendor = read_cohort(shared, "hapmap77")
    folder, names = (
        shared / "data/cohorts/hapmap77",
        (vendor.values("marker"), vendor.values("sample")),
    )
    x, y = (pd.read_csv(folder / f"{n}.tsv.gz", sep="\t", index_col=0).loc[names].T for n in "xy")
    ours = normalize.arrays(vendor.drop("lrr", "baf").assign(allele_a=x, allele_b=y))
    gaps = {
        n: np.abs(ours.values(n) - vendor.values(n))[:, vendor.autosomal] for n in ("lrr", "baf")
    }
    assert (gaps["baf"] > 0.25).mean() < 0.005
    assert np.nanmedian(gaps["lrr"]) < 0.06
