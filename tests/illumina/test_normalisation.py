import numpy as np
import pytest
from scipy import stats

from benchmarks.beadchips import BeadChip
from cnvlib import InputError, normalize


def test_a_known_transform_is_recovered():
    chip = BeadChip({(0, 0): 5000})
    chip.thetas[[0, 2]] = [[0], [1]]
    raw, copies, (truth,) = chip.scan(0)
    (fitted,) = normalize.fit_channels(*raw, chip.norm_ids).to_numpy()
    np.testing.assert_allclose(fitted[:2], truth[:2], atol=15)
    np.testing.assert_allclose(fitted[2:4], truth[2:4], rtol=0.02)
    np.testing.assert_allclose(fitted[4:], truth[4:], atol=0.003)
    x, y = normalize.channels(*raw, chip.norm_ids)
    assert np.median(x[copies == 0]) == pytest.approx(1, abs=0.02)
    assert np.median(y[copies == 2]) == pytest.approx(1, abs=0.02)


def test_small_bins_have_fewer_terms(chip):
    raw = chip.scan(0)[0]
    new, old = (normalize.fit_channels(*raw, chip.norm_ids, gentrain=g) for g in (3, 2))
    assert new.index.tolist() == [0, 4, 5, 100, 200]
    assert (new["angle"] == 0).tolist() == [False, False, True, False, True]
    assert new.loc[5, "offset_x"] == old.loc[200, "offset_x"] == 0
    assert new.loc[200, "offset_x"] == new.loc[200, "offset_y"] > 0
    assert new.loc[200, "scale_x"] == new.loc[200, "scale_y"]


@pytest.mark.parametrize("n", [1, 9, 50, 300, 2500])
@pytest.mark.parametrize("norm_id", [0, 100])
def test_what_cannot_be_fitted_is_missing(n, norm_id):
    blank, ramp = np.zeros(n), np.arange(n)
    hopeless = [(blank, blank), (blank + np.nan, ramp)]
    if norm_id == 0 or n > 200:
        hopeless += [(ramp, blank), (ramp, ramp), (blank + 7, blank + 7)]
    for x, y in hopeless:
        assert normalize.fit_channels(x, y, blank + norm_id).isna().all(axis=None)
        assert np.isnan(normalize.channels(x, y, blank + norm_id)).all()


def test_wrong_arguments_are_refused():
    with pytest.raises(InputError, match="shapes"):
        normalize.channels([1, 2], [1], [0, 0])
    with pytest.raises(InputError, match="each of 1 bins"):
        normalize.channels([1], [1], [0], np.ones((2, 6)))
    with pytest.raises(InputError, match="2 or 3"):
        normalize.fit_channels([1], [1], [0], gentrain=1)


def slow_sweep(along, across, start):
    found, width = set(), along.max() / 12
    for point in np.linspace(start, along.max(), 400):
        loci = np.arange(len(along))
        if len(along) >= 2000:
            cell = np.clip(np.floor(point / width), 0, 11)
            fraction = point / width - cell
            near = np.floor(along / width).clip(0, 11) == cell
            if (fraction < 0.25 and cell > 0) or (fraction > 0.75 and cell < 11):
                near = np.floor(along / width - 0.5).clip(0, 10) == cell - (fraction < 0.25)
            loci = loci[near & (across <= width)]
        if len(loci):
            found.add(loci[np.argmin((along[loci] - point) ** 2 + across[loci] ** 2)])
    return sorted(found)


@pytest.mark.parametrize(("n", "start"), [(1, 0), (300, -40.5), (2500, 0), (2500, -90.25)])
def test_the_sweep_equals_a_full_search(backend, n, start):
    rng = np.random.default_rng(n)
    along = (rng.lognormal(7, 0.8, n) - 90).round() + 200 * (n == 1)
    across, chosen = rng.normal(900, 400, n).round(), np.zeros(n, np.uint8)
    backend("channels").sweep(along, across, start, chosen)
    assert np.flatnonzero(chosen).tolist() == slow_sweep(along, across, start)


def slow_line(x, y, intercept, centred):
    design = np.column_stack([np.full(len(x), float(intercept)), x])
    leverage = np.diag(design @ np.linalg.pinv(design)) if intercept else 0
    root = np.ones(len(x))
    for _ in range(51):
        line = np.linalg.lstsq(design * root[:, None], y * root)[0]
        residuals = (y - design @ line) / np.sqrt(1 - leverage)
        sizes = np.sort(np.abs(residuals - centred * np.median(residuals)))[intercept:]
        root = (1 - (residuals * 0.6745 / (4.685 * np.median(sizes))) ** 2).clip(0)
    return line


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_robust_line_equals_its_slow_twin(backend, intercept, centred):
    x, kernel = np.random.default_rng(1).uniform(0, 9000, 150), backend("channels")
    y = 30 + 0.02 * x + 20 * stats.t.rvs(2, size=150, random_state=1)
    found = kernel.robust_line(x, y, intercept, centred)
    np.testing.assert_allclose(found, slow_line(x, y, intercept, centred), rtol=1e-5, atol=1e-9)
    assert kernel.robust_line(x, 0 * x, intercept, centred) == (0, 0)
    assert np.isnan(kernel.robust_line(x[:1], y[:1], intercept, centred)).all()


def test_ratios_equal_their_definition(backend):
    rng, n = np.random.default_rng(2), 203
    x, y = rng.uniform(-0.1, 2, (2, n)).clip(0).astype(np.float32)
    x[0] = y[0] = 0
    x[1] = np.nan
    thetas = rng.normal([[0.15], [0.5], [0.85]], 0.03, (3, n)).astype(np.float32)
    totals = rng.uniform(1, 1.5, (3, n)).astype(np.float32)
    thetas[:, 2] = totals[:, 2] = np.nan
    lrr, baf = np.empty((2, n), np.float32)
    backend("channels").ratios(x, y, thetas, totals, lrr, baf)
    theta, loci = np.where(x + y > 0, np.arctan2(y, x) * 2 / np.pi, np.nan), np.arange(n)
    first = (theta >= thetas[1]).astype(int)
    share = (theta - thetas[first, loci]) / (thetas[first + 1, loci] - thetas[first, loci])
    expected = (1 - share) * totals[first, loci] + share * totals[first + 1, loci]
    np.testing.assert_allclose(baf, ((first + share) / 2).clip(0, 1), atol=1e-6)
    np.testing.assert_allclose(lrr, np.log2((x + y) / expected), atol=2e-6)
    assert np.isnan(lrr[:3]).all()
