"""Calls and quality on real arrays, against PennCNV's and against what is known of them."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from support import assert_none_missed

from benchmarks import bench_calling, bench_cohorts, bench_judges, real, studies
from benchmarks.harness import Options
from cnvlib import io, qc

METRICS = {
    "LRR_MEAN": "lrr_mean",
    "LRR_MEDIAN": "lrr_median",
    "LRR_SD": "lrr_sd",
    "LRR_XMEDIAN": "x_lrr",
    "BAF_MEDIAN": "baf_median",
    "BAF_SD": "baf_sd",
    "BAF_DRIFT": "baf_drift",
    "BAF_XHET": "x_heterozygosity",
    "WF": "waviness",
}


@pytest.mark.parametrize("cohort", ["trio", "hapmap77", "brge126", "cnp6038"])
def test_known_answers(shared, cohort):
    assert_none_missed(getattr(bench_cohorts, cohort)(shared))


def test_the_referees_scores(shared, tmp_path):
    assert_none_missed(bench_calling.run(Options(tmp_path, shared, quick=True)))


@pytest.mark.parametrize("judge", ["rhd", "small_real_cohorts"])
def test_the_judges_of_real_calls(shared, judge):
    assert_none_missed(getattr(bench_judges, judge)(shared))


@cache
def known(shared):
    figures = {figure.name: figure for figure in bench_judges.known(shared)}
    return figures.pop("Real, SNP 6.0: known calls"), figures


def test_calls_are_known_to_sequencing(shared):
    count, others = known(shared)
    assert_none_missed(others.values())
    assert count.value > others[count.name + bench_judges.PEER].value


@pytest.mark.xfail(strict=True, reason="CNVs within one PCR fragment look like its failure")
def test_enough_known_cnvs_are_called_on_snp6(shared):
    assert_none_missed([known(shared)[0]])


def test_calls_are_steady_when_a_few_samples_are_dropped(shared):
    assert_none_missed(bench_judges.steady(shared, ("Illumina",)))


real_noise = cache(real.noise)


@pytest.mark.parametrize(
    ("design", "cohort", "seed"),
    [
        ("terminal_deletions", "brge126", 2),
        ("terminal_deletions", "hapmap77", 3),
        ("reference_of_deletions", "brge126", 2),
        ("reference_of_duplications", "brge126", 1),
        ("centred_on_deletions", "brge126", 1),
        ("centred_on_deletions", "snp6_hapmap180", 1),
        ("most_men_with_a_duplication", "hapmap77", 1),
        ("scattered_breakpoints", "snp6_hapmap180", 4),
        ("sibship", "snp6_hapmap180", 1),
        ("plates_of_duplications", "snp6_hapmap180", 2),
    ],
)
def test_awkward_studies_in_real_noise(shared, design, cohort, seed):
    planted = getattr(studies, design)(real_noise(shared, cohort), np.random.default_rng(seed))
    assert planted.share_right() >= 0.85


def test_the_trios_metrics_are_penncnvs(shared):
    folder = shared / "data" / "trio"
    rows = [line.split() for line in (folder / "expected/quality.txt").read_text().splitlines()]
    theirs = pd.DataFrame([dict(word.split("=") for word in row[1:]) for row in rows]).astype(float)
    files = [folder / f"{row[0]}.gz" for row in rows]
    ours = qc.table(qc.measure(io.read_signal(files, markers=folder / "example.pfb.gz")))
    # Without a GC model the waves have no sign; their size is near PennCNV's, not equal.
    theirs["WF"] = theirs["WF"].abs()
    for name, column in METRICS.items():
        tolerance = {"BAF_DRIFT": 2e-6, "WF": 1e-3}.get(name, 2e-4)
        assert list(ours[column]) == pytest.approx(list(theirs[name]), abs=tolerance), name
    assert list(ours["sex"]) == ["male", "female", "male"]
