"""Real cohorts, with nothing planted.

``brge126`` is scored on chr21 outside the referee's mask of known CNVs, failed samples included.
In ``hapmap77`` the sheet's sex is withheld, and copy numbers at one locus are compared with
HapMap 3's; calling nothing scores 58. In ``cnp6038`` the marker ``exm1778926`` is withheld, and its
BAF gives the copy number of RHD. The trio is PennCNV's example.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import chi2

import cnvlib
from benchmarks import referee
from benchmarks.harness import Figure, Options
from benchmarks.real import read_cohort, read_trio
from cnvlib import evaluate, io


def run(options: Options) -> Iterator[Figure]:
    if options.shared is not None:
        for cohort in (trio, hapmap77, brge126, cnp6038):
            yield from cohort(options.shared)


def trio(shared: Path) -> Iterator[Figure]:
    data = read_trio(shared)
    theirs = io.read_calls(shared / "data" / "trio" / "expected" / "single.rawcnv", data=data)
    ours = cnvlib.analyze(data, method="penncnv").calls.query("chrom != 'X'")
    both = ours.merge(theirs, "outer", ["sample", "chrom", "start", "end", "copy_number"])
    error = (both["confidence_x"] - both["confidence_y"]).abs()
    yield Figure(
        "Trio, method 'penncnv': calls that only one of the two has", error.isna().sum(), at_most=0
    )
    yield Figure(
        "Trio, method 'penncnv': largest difference in confidence", error.max(), at_most=0.05
    )
    sure = theirs[theirs["copy_number"] < 2]
    kept = evaluate.matched(sure, cnvlib.analyze(data).calls).sum()
    yield Figure("Trio: PennCNV's 10 losses that the default keeps", kept, at_least=10)


def hapmap77(shared: Path) -> Iterator[Figure]:
    data = read_cohort(shared, "hapmap77")
    study = cnvlib.analyze(data.drop("sex"))
    yield Figure(
        "hapmap77: sexes right", (study.qc["sex"] == data.samples["sex"]).sum(), at_least=77
    )
    truth = pd.read_csv(shared / "data" / "cohorts" / "hapmap77" / "truth.tsv", sep="\t")
    calls = study.calls.query(
        f"chrom == '22' and end > {truth['start'][0]} and start < {truth['end'][0]}"
    )
    called = calls.sort_values("n_markers").groupby("sample")["copy_number"].last()
    right = (truth["sample"].map(called).fillna(2) == truth["cn"]).sum()
    yield Figure("hapmap77: copy numbers right, of 69", right, at_least=68)
    pairs = data.samples.reset_index().query("sample < duplicate")
    pairs = pairs.rename(columns={"sample": "sample_a", "duplicate": "sample_b"})
    for name, found in (
        ("", study.calls),
        (", PennCNV's model", cnvlib.analyze(data, method="penncnv").calls),
    ):
        share = evaluate.duplicate_concordance(found, pairs)
        yield Figure(f"hapmap77: concordance of duplicates{name} ({len(found)} calls)", share)


def brge126(shared: Path) -> Iterator[Figure]:
    study = cnvlib.analyze(read_cohort(shared, "brge126"))
    calls = referee.unmasked(shared, study.data, study.calls.query("chrom == '21'"))
    yield Figure("brge126: calls a sample", len(calls) / len(study.qc), at_most=0.5)
    for flag, expected in (("sex_mismatch", {4, 88}), ("mixed", {89, 98})):
        flagged = set(study.qc.index[study.qc[flag]])
        wrong = len(flagged ^ {f"SAMPLE_{number}" for number in expected})
        yield Figure(
            f"brge126: samples whose ``{flag}`` differs from the two known", wrong, at_most=0
        )


def cnp6038(shared: Path) -> Iterator[Figure]:
    data = read_cohort(shared, "cnp6038")
    study = cnvlib.analyze(data.isel(markers=data.values("marker") != "exm1778926"))
    copies = study.data.sel(region="1:25.59M-25.66M").values("p_state").mean(1).argmax(1)
    frequency, counts = 1 - copies.mean() / 2, np.bincount(copies, minlength=3)[:3]
    expected = len(copies) * np.array(
        [frequency**2, 2 * frequency * (1 - frequency), (1 - frequency) ** 2]
    )
    yield Figure("cnp6038: frequency of the RHD deletion", frequency, at_least=0.37, at_most=0.41)
    p = chi2.sf(((counts - expected) ** 2 / expected).sum(), 1)
    yield Figure("cnp6038: its Hardy-Weinberg p-value", p, at_least=0.01)
    baf = data["baf"].sel(marker="exm1778926").values
    agreement = (copies == np.select([baf > 0.8, baf < 0.24], [0, 2], 1)).mean()
    yield Figure("cnp6038: samples that agree with the withheld BAF", agreement, at_least=0.95)
    gains = study.calls.query("chrom == '10' and kind == 'gain'")["sample"].nunique()
    yield Figure(
        "cnp6038: samples with a gain at chr10:135.35 Mb", gains, at_least=240, at_most=290
    )
