"""The report's section on calls."""

from collections.abc import Iterator

import pandas as pd

from cnvlib import plot, segments
from cnvlib._core import display
from cnvlib._core.data import ArrayData
from cnvlib.plot.tracks import track_names
from cnvlib.report import parts
from cnvlib.report.parts import FULL, HALF, Formatter, Part, Picture, Section, Text, picture, table

MAX_CALLS, MAX_REGIONS, MAX_PICTURES = 1000, 15, 4

_CALLS: dict[str, tuple[str, str | Formatter]] = {
    "sample": ("Sample", ""),
    "place": ("Region", ""),
    "length": ("Length", parts.length),
    "kind": ("Kind", ""),
    "copy_number": ("Copies", ""),
    "fraction": ("Share of cells", ".0%"),
    "n_markers": ("Markers", ","),
    "confidence": ("Confidence", ".1f"),
}
_REGIONS: dict[str, tuple[str, str | Formatter]] = {
    "place": ("Region", ""),
    "length": ("Length", parts.length),
    "n_loss": ("With a loss", ","),
    "n_gain": ("With a gain", ","),
    "frequency": ("Carriers", ".1%"),
}


def section(
    data: ArrayData, qc: pd.DataFrame, calls: pd.DataFrame, mosaics: pd.DataFrame | None
) -> Section:
    passed = qc.index[qc["passed"]]
    kept = _with_length(calls[calls["sample"].isin(passed)])
    found = [_counts(kept, len(passed), len(calls) - len(kept))]
    if not kept.empty:
        found += _parts(data, kept, passed)
    if mosaics is not None and not mosaics.empty:
        found += [
            Text("Mosaic events", "heading"),
            Text("Only some of the cells carry these, so they are not among the calls."),
            table(_with_length(mosaics), "Mosaics", _CALLS, max_rows=MAX_CALLS),
        ]
    return Section("Calls", found, {"Calls": f"{len(kept):,}"})


def _picture(data: ArrayData, call: pd.Series, caption: str) -> Picture:
    """Return a call's signal, at half the page's width."""
    rows = len(track_names(data))
    size = (HALF[0], 1.2 * rows + 1.1)
    return picture(lambda axes: plot.call(data, call, axes=axes), caption, size, rows=rows)


def _with_length(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(length=table["end"] - table["start"])


def _counts(calls: pd.DataFrame, n_samples: int, n_hidden: int) -> Part:
    text = f"{display.counted(len(calls), 'call')} in the samples that passed"
    if len(calls):
        copies = calls["copy_number"].value_counts().sort_index()
        tally = {display.counted(k, "copy", "copies"): n for k, n in copies.items()}
        text += (
            f", {len(calls) / n_samples:.2g} a sample: {display.tallied(tally)}. "
            f"Their median length is {parts.length(calls['length'].median())}"
        )
    hidden = f" Excluded samples have {n_hidden:,} more, which are not shown." if n_hidden else ""
    return Text(f"{text}.{hidden}")


def _parts(data: ArrayData, calls: pd.DataFrame, passed: pd.Index) -> Iterator[Part]:
    caption = "Calls along the genome: gains upwards, losses downwards."
    yield picture(lambda ax: plot.frequency(data, calls, ax=ax), caption, FULL)
    yield picture(lambda ax: plot.sizes(calls, ax=ax), "The lengths of calls.")

    regions = segments.regions(calls, passed)
    regions = regions[regions["n_carriers"] > 1]
    if not regions.empty:
        regions = _with_length(regions).sort_values("n_carriers", ascending=False, kind="stable")
        caption, good = "The commonest CNV, by each sample's copies.", data.sel(samples=passed)
        yield picture(lambda ax: plot.clusters(good, regions.iloc[0], ax=ax), caption)
        yield Text("Recurrent CNVs", "heading")
        yield table(regions, "Regions, the commonest first", _REGIONS, max_rows=MAX_REGIONS)

    yield Text("The largest calls", "heading")
    largest = calls.sort_values("n_markers", ascending=False, kind="stable")
    for call in _at_different_loci(largest):
        place = display.region(call["chrom"], call["start"], call["end"])
        yield _picture(data, call, f"{call['sample']}: a {call['kind']} at {place}.")
    caption = "Calls, by their number of markers"
    yield table(largest, caption, _CALLS, max_rows=MAX_CALLS)


def _at_different_loci(calls: pd.DataFrame) -> Iterator[pd.Series]:
    """Yield the first few calls that overlap none yielded before."""
    for _ in range(MAX_PICTURES):
        if calls.empty:
            return
        call = calls.iloc[0]
        yield call
        apart = (calls["end"] <= call["start"]) | (calls["start"] >= call["end"])
        calls = calls[apart | (calls["chrom"] != call["chrom"])]
