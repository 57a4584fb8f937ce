"""What the cohort model recovers from simulated signal."""

import numpy as np
import pandas as pd
import pytest
from support import rebuilt

from cnvlib import analyze, calls, evaluate, hmm, simulate
from cnvlib.errors import InputError


def quiet(n_samples, n_markers=3000, **options):
    return simulate.cohort(n_samples, n_markers, rng=3, rare_rate=0, n_common=0, **options).data


def planted(data, copies, first, stop):
    """Return data in which each sample has its `copies` at those markers, and the events."""
    carriers = np.flatnonzero(copies != 2)
    bounds = (np.full(len(carriers), bound) for bound in (first, stop))
    events = calls.from_indices(data, carriers, *bounds, copy_number=copies[carriers])
    return simulate.plant(data, events, rng=0), events


@pytest.mark.parametrize("shift", [-0.35, -0.6])
def test_levels_and_calls_are_recovered(shift):
    data, truth = simulate.cohort(100, 6000, rng=1, rare_rate=4e-4, loss_shift=shift)
    study = analyze(data)
    levels = study.reference.emissions.levels
    assert study.reference.converged
    assert [levels[1], levels[3]] == pytest.approx([shift, -shift * np.log2(1.5)], abs=0.04)
    assert evaluate.matched(study.calls, truth).mean() > 0.93
    assert evaluate.matched(truth.query("n_markers >= 10"), study.calls).mean() > 0.97
    assert study.qc["passed"].all()


def test_the_fit_is_blind_to_phenotype():
    data = simulate.cohort(30, 2000, rng=1, rare_rate=4e-4).data
    flipped = data.assign(case=("sample", 1 - data.values("case")))
    pd.testing.assert_frame_equal(*(hmm.call(d, hmm.fit(d)) for d in (data, flipped)))


@pytest.mark.parametrize("centred", [False, True], ids=["as planted", "on the median"])
@pytest.mark.parametrize("n_samples", [40, 150])
def test_a_deletion_whose_commonest_genotype_is_one_copy(centred, n_samples):
    copies = np.random.default_rng(0).binomial(2, 0.55, n_samples)
    data, _ = planted(quiet(n_samples), copies, 500, 512)
    if centred:
        lrr = data.values("lrr")
        data = data.assign(lrr=lrr - np.median(lrr, axis=0))
    states = analyze(data).data.isel(markers=slice(500, 512)).values("p_state")
    assert np.bincount(copies).argmax() == 1
    assert (states.mean(1).argmax(1) == copies).mean() > 0.97


@pytest.mark.parametrize(("n_samples", "n_carriers"), [(2, 2), (3, 2), (3, 3), (10, 4)])
@pytest.mark.parametrize("copies", [1, 3])
def test_a_cnv_that_relatives_share_survives(n_samples, n_carriers, copies):
    own = np.where(np.arange(n_samples) < n_carriers, copies, 2)
    data, events = planted(quiet(n_samples), own, 500, 540)
    scores = evaluate.precision_recall(analyze(data).calls, events)
    assert list(scores) == [1, 1]


@pytest.mark.parametrize("copies", [1, 3])
def test_a_long_cnv_is_one_call_and_fails_no_one(copies):
    own = np.where(np.arange(20) == 4, copies, 2)
    data, events = planted(quiet(20, 20_000), own, 1000, 3000)
    study = analyze(data)
    assert evaluate.matched(study.calls, events, overlap=0.99).tolist() == [True]
    assert study.qc["passed"].all()


def test_too_few_rounds_are_refused():
    with pytest.raises(InputError, match="at least 2"):
        hmm.fit(quiet(3), max_rounds=1)


@pytest.mark.parametrize(("gap", "n_calls"), [(20_000_000, 1), (150_000_000, 2)])
def test_a_call_spans_a_centromere_but_not_a_chromosome(gap, n_calls):
    plain = simulate.cohort(1, 5000, rng=0, sex_chromosomes=False, rare_rate=0, n_common=0).data
    pos = plain.values("pos") + gap * (np.arange(5000) >= 2500)
    data = rebuilt(plain, markers=plain.markers.assign(pos=pos))
    start, end = pos[[2400, 2600]]
    event = {"sample": ["S1"], "chrom": "1", "start": start, "end": end, "copy_number": 1}
    assert len(analyze(simulate.plant(data, pd.DataFrame(event), rng=0)).calls) == n_calls
