"""Runs of expected shifts against the dense arrays that they stand for."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from cnvlib.calibrate.shift import Segments, Shift
from cnvlib.errors import InputError

N, M = 7, 40


@pytest.fixture(params=range(5))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def twins(rng):
    """Overlapping runs, some without a copy, as a shift and as an array."""
    first = rng.integers(M, size=20)
    stop = np.minimum(first + rng.integers(1, 25, 20), M)
    amounts = np.float32(rng.choice([-0.45, 0.27, 0.47, np.nan], 20))
    runs, dense = (
        Segments(rng.integers(N, size=20), first, stop, amounts),
        np.zeros((N, M), np.float32),
    )
    for sample, start, end, amount in zip(*runs, strict=True):
        dense[sample, start:end] = amount
    return Shift.of(runs, M), dense


def assert_reads(shift, samples, markers, expected):
    found = shift.read(samples, markers)
    np.testing.assert_array_equal(np.zeros_like(expected) if found is None else found, expected)


@pytest.mark.parametrize("markers", [slice(0, M), slice(11, 12), np.array([0, 5, 6, 30, M - 1])])
def test_any_tile_is_read(twins, markers):
    shift, dense = twins
    samples = np.array([6, 0, -1, 3, 3])
    assert_reads(shift, samples, markers, np.r_[dense, np.zeros((1, M))][samples][:, markers])


def test_some_samples_are_numbered_anew(twins):
    shift, dense = twins
    assert_reads(shift.of_samples(np.array([5, 1, 2])), range(3), slice(0, M), dense[[5, 1, 2]])


def test_other_markers_keep_their_shifts(twins, rng):
    shift, dense = twins
    found = np.flatnonzero(rng.random(M) < 0.7)
    found = np.insert(found, rng.integers(len(found) + 1, size=6), -1)
    assert_reads(
        shift.at(found, N), range(N), np.flatnonzero(found >= 0), dense[:, found[found >= 0]]
    )


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_a_users_array(twins, form):
    dense = twins[1]
    assert_reads(Shift.given(form(dense), (N, M)), range(N), slice(0, M), dense)
    with pytest.raises(InputError, match="samples x markers"):
        Shift.given(form(dense.T), (N, M))
