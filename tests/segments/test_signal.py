import numpy as np
import pandas as pd
import pytest
from support import by_tile_only, process_pool

from cnvlib import InputError, analyze, hmm, segments, simulate
from cnvlib.segments import evidence


@pytest.fixture(scope="module")
def study():
    data, truth = simulate.cohort(60, 6000, rng=1, rare_rate=4e-4, n_common=0)
    pos = data.values("pos")
    locus = pd.DataFrame({"chrom": ["1"], "start": pos[99], "end": pos[104]})
    events = locus.merge(data.samples.reset_index()[:20][["sample"]], "cross").assign(copy_number=1)
    data = simulate.plant(data, events, rng=2)
    return *hmm.decode(data, hmm.PennCNVModel(), n_threads=1), truth, locus


def test_likelihoods_are_sums_of_emissions_however_they_are_batched(study, monkeypatch):
    monkeypatch.setattr(evidence, "_SLAB", 500)
    monkeypatch.setattr(evidence, "_TILE_CELLS", 100)
    data, rng = study[0], np.random.default_rng(0)
    sample, first = rng.integers(-1, 60, 80), rng.integers(5900, size=80)
    stop = first + rng.integers(0, 100, 80)
    emitted = hmm.log_emissions(data)[..., [0, 1, 2, 4, 5]].astype(float)
    sums = np.array([emitted[s, a:z].sum(0) * (s >= 0) for s, a, z in np.c_[sample, first, stop]])
    found = evidence.log_likelihoods(data, sample, first, stop, 2)
    np.testing.assert_allclose(found, sums - sums.max(1, keepdims=True), atol=1e-3)


def test_genotype_finds_carriers_that_have_no_call(study):
    data, calls, _, locus = study
    truth = np.where(np.arange(60) < 20, 1, 2)
    by_signal = segments.genotype(data, locus)["copy_number"].to_numpy()
    by_calls = segments.copy_numbers(calls, locus, data).iloc[:, 0].to_numpy()
    assert (by_signal != truth).sum() <= 2 < (by_calls != truth).sum()


def test_genotype_follows_ploidy_and_is_missing_without_signal():
    data = analyze(simulate.cohort(30, 3000, rng=1, rare_rate=0, n_common=0).data).data
    regions = pd.DataFrame({"chrom": ["X", "Y", "9"], "start": 0, "end": 4_000_000})
    x, y, empty = segments.genotype(data, regions)["copy_number"].to_numpy(float).reshape(3, -1)
    male = data.values("sex") == "male"
    np.testing.assert_array_equal(x, np.where(male, 1, 2))
    np.testing.assert_array_equal(y, np.where(male, 1, np.nan))
    assert np.isnan(empty).all()
    with pytest.raises(InputError, match="No marker"):
        segments.genotype(data, "chr9")
    with pytest.raises(InputError, match="no model"):
        segments.genotype(data.with_model(None), regions)


def test_breakpoint_intervals_hold_the_true_ends(study):
    data, calls, truth, _ = study
    pairs = segments.breakpoints(data, calls).merge(truth, on=["sample", "chrom", "kind"])
    pairs = pairs.query("start_x < end_y and start_y < end_x")
    assert len(pairs) > 50
    for end in ("start", "end"):
        low, high = pairs[f"{end}_min"], pairs[f"{end}_max"]
        assert pairs[f"{end}_y"].between(low, high).mean() >= 0.9
        assert (high - low).median() < 15_000


def test_signal_is_read_by_tile_in_any_process(study):
    data, calls, _, locus = study
    tiled = by_tile_only(data.drop("p_state"))
    with process_pool():
        elsewhere = segments.breakpoints(tiled, calls), segments.genotype(tiled, locus)
    pd.testing.assert_frame_equal(elsewhere[0], segments.breakpoints(data, calls))
    pd.testing.assert_frame_equal(elsewhere[1], segments.genotype(data, locus))


def test_calls_without_markers_have_no_bounds(study):
    data, calls, *_ = study
    assert segments.breakpoints(data, calls[:2].assign(chrom="9"))["end_max"].isna().all()
    assert segments.breakpoints(data, calls[:0]).empty
