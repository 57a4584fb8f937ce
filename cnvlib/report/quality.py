"""The report's section on samples."""

from collections.abc import Iterator

import pandas as pd

from cnvlib import plot
from cnvlib._core import display
from cnvlib._core.data import ArrayData
from cnvlib.plot.samples import METRICS, noise_column
from cnvlib.report.parts import FULL, Formatter, Part, Section, Text, picture, table, yes_or_no

MAX_SAMPLES = 5000

_METRICS: dict[str, tuple[str, str | Formatter]] = {
    "batch": ("Batch", ""),
    "sex": ("Sex", ""),
    "lrr_sd": ("LRR SD", ".3f"),
    "noise": ("Calibrated", ".3f"),
    "waviness": ("Waviness", ".3f"),
    "baf_drift": ("BAF drift", ".4f"),
    "missing": ("Missing", ".1%"),
    "n_calls": ("Calls", ","),
}
_SAMPLE = {"sample": ("Sample", "")}


def section(data: ArrayData, qc: pd.DataFrame) -> Section:
    passed, rows = f"{qc['passed'].sum():,} of {len(qc):,}", qc.rename_axis("sample").reset_index()
    parts = [*_overview(data, qc), *_tables(rows)]
    return Section("Quality", parts, {"Samples passed": passed})


def _overview(data: ArrayData, qc: pd.DataFrame) -> Iterator[Part]:
    noise = noise_column(qc)
    calibrated = f", and {qc['noise'].median():.3f} after calibration" if noise == "noise" else ""
    yield Text(
        f"{qc['passed'].sum():,} of {display.counted(len(qc), 'sample')} passed. "
        f"The median LRR SD is {qc['lrr_sd'].median():.3f}{calibrated}."
    )
    if data.left_out:
        yield Text(f"Left out of the input: {display.tallied(data.left_out)}.", "warning")
    if "n_calls" in qc:
        caption = "Calls that multiply with a sample's noise are likely false."
        yield picture(lambda ax: plot.quality(qc, ax=ax), caption)
    if qc["x_lrr"].notna().any():
        yield picture(lambda ax: plot.sex(qc, ax=ax), "Sex, as inferred from the signal.")
    if "batch" in qc and qc["batch"].nunique() > 1:
        caption = f"{METRICS[noise]}, by batch."
        yield picture(lambda ax: plot.batches(qc, ax=ax), caption, (FULL[0], 4))


def _tables(rows: pd.DataFrame) -> Iterator[Part]:
    failed = rows[~rows["passed"]]
    yield Text("Excluded samples", "heading")
    if failed.empty:
        yield Text("None.")
    else:
        reasons = failed["reason"].str.split("; ").explode().value_counts()
        yield Text(
            f"Reasons: {display.tallied(reasons.to_dict())}. These samples are left out of the "
            "calls and the tests below."
        )
        columns = _SAMPLE | {"reason": ("Why", "")} | _METRICS
        yield table(failed, "Excluded", columns, max_rows=MAX_SAMPLES)

    odd = rows[rows["sex_mismatch"] | rows["karyotype"].notna()]
    if not odd.empty:
        yield Text("Sex to check", "heading")
        yield Text("Calls use the inferred sex. A mismatch may mean that samples were swapped.")
        sexes = {"sex_reported": ("In the sheet", ""), "sex": ("Inferred", "")}
        sexes |= {"karyotype": ("Karyotype", ""), "x_lrr": ("LRR on X", ".2f")}
        caption = "Samples whose sex differs from the sheet, or with unusual sex chromosomes"
        yield table(odd, caption, _SAMPLE | sexes, max_rows=MAX_SAMPLES)

    yield Text("All samples", "heading")
    everyone = rows.sort_values(noise_column(rows), ascending=False, kind="stable")
    columns = _SAMPLE | {"passed": ("Passed", yes_or_no)} | _METRICS
    yield table(everyone, "Samples, the noisiest first", columns, max_rows=MAX_SAMPLES)
