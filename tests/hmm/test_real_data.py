"""Calls and quality on real arrays, against PennCNV's and against what is known of them."""

import pandas as pd
import pytest
from support import assert_none_missed

from benchmarks import bench_calling, bench_cohorts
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
