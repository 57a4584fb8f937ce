"""Medians, moments and quantiles against NumPy."""

import numpy as np
import pytest

from cnvlib._core.robust import row_quantiles

RANGES = np.array([[0, 1], [1, 3], [3, 18], [5, 22], [7, 71], [0, 2500]], np.intp)
BOUNDS = [(-np.inf, np.inf), (-2, 2), (0.25, 0.75)]


@pytest.fixture(scope="module")
def values():
    rng = np.random.default_rng(0)
    rows = rng.normal(0, 1, (8, 2600)).astype(np.float32)
    rows[1], rows[2], rows[3] = np.nan, 0.5, np.round(rows[3] * 4) / 4
    rows[4, ::3] = np.nan
    rows[5, ::5], rows[5, 1::7] = -np.inf, np.inf
    rows[6], rows[7] = rng.standard_cauchy(2600) ** 3, np.sort(rows[7])
    rows.flags.writeable = False
    return rows[:, 50:2550]


def by_range(values, low, high, summary):
    parts = [[row[start:stop].astype(float) for start, stop in RANGES] for row in values]
    return np.array([[summary(x, x[(low < x) & (x < high)]) for x in row] for row in parts])


@pytest.mark.parametrize("bounds", BOUNDS)
def test_medians(backend, values, bounds):
    out = np.empty((len(values), len(RANGES)))
    backend("summaries").medians(values, RANGES, *bounds, out)
    expected = by_range(values, *bounds, lambda _, x: np.median(x) if len(x) else np.nan)
    np.testing.assert_allclose(out, expected, rtol=1e-6)


@pytest.mark.parametrize("bounds", BOUNDS)
def test_moments(backend, values, bounds):
    out = np.zeros((len(values), len(RANGES), 4))
    backend("summaries").moments(values, RANGES, *bounds, out)
    expected = by_range(
        values, *bounds, lambda every, x: [(~np.isnan(every)).sum(), len(x), x.sum(), x @ x]
    )
    np.testing.assert_allclose(out, expected, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("span", [(-1, 3), (4, 4), (0, 2501)])
def test_a_range_must_lie_in_the_rows(backend, values, span):
    with pytest.raises(ValueError, match="outside the rows"):
        backend("summaries").medians(values, np.array([span], np.intp), 0, 1, np.empty((8, 1)))


def test_quantiles_equal_numpy():
    values = np.random.default_rng(0).random((11, 30), np.float32)
    values[values < 0.3] = np.nan
    expected = np.nanquantile(values, [0, 0.25, 0.5, 1], axis=0)
    np.testing.assert_allclose(row_quantiles(values.T, (0, 0.25, 0.5, 1)), expected, rtol=1e-6)
