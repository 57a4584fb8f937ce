"""The report's sections on associations, one for each phenotype."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cnvlib import assoc, plot
from cnvlib._core import display
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import evenly
from cnvlib.assoc.rows import facts_by_phenotype
from cnvlib.report.parts import (
    FULL,
    Formatter,
    Part,
    Section,
    Text,
    picture,
    table,
    yes_or_no,
)

MAX_PHENOTYPES, MAX_REGIONS, MAX_PICTURED = 4, 10, 3
_MAX_CANDIDATES = 50_000
_NOMINAL_P = 0.05  # above it, a region is shown only if it is the best
_HEATMAP_ROWS = 40  # of carriers, and of others


def sections(data: ArrayData, hits: pd.DataFrame) -> Iterator[Section]:
    """Yield a section for each of the phenotypes with the smallest p-values."""
    facts = facts_by_phenotype(hits)
    names = list(facts)
    if len(names) > MAX_PHENOTYPES:
        smallest = hits.groupby("phenotype", observed=True)["p"].min().sort_values(kind="stable")
        names = list(smallest.index[:MAX_PHENOTYPES])
        columns = {"phenotype": ("Phenotype", ""), "p": ("Smallest p", ".2g")}
        note = Text(f"The first {MAX_PHENOTYPES} have a section each.")
        yield Section(
            "Phenotypes", [note, table(smallest.reset_index(), "Phenotypes", columns, max_rows=500)]
        )
    for name in names:
        own = hits[hits["phenotype"] == name] if "phenotypes" in hits.attrs else hits
        min_p = own["p"].min()
        headline = {f"Smallest p, {name}": "none" if pd.isna(min_p) else f"{min_p:.2g}"}
        yield Section(f"Association with {name}", list(_parts(data, own, facts[name])), headline)


def _parts(data: ArrayData, hits: pd.DataFrame, facts: dict[str, Any]) -> Iterator[Part]:
    yield Text(_design(facts))
    yield from (Text(warning, "warning") for warning in facts["warnings"])
    if not facts["n_tests"]:
        reasons = hits["reason"].value_counts()
        yield Text(f"Nothing could be tested: {display.tallied(reasons.to_dict())}.")
        return
    caption = "Each marker's p-value. The dashed line is the threshold of significance."
    yield picture(lambda ax: plot.manhattan(hits, ax=ax), caption, FULL)
    caption = (
        "P-values against chance. One CNV's markers form a step, and tests of few carriers lie "
        "below the diagonal."
    )
    yield picture(lambda ax: plot.qq(hits, ax=ax), caption)
    regions = _top_regions(data, hits)
    if regions.empty:
        return
    regions = regions.assign(significant=regions["p"] < facts["threshold"])
    yield Text("Top regions", "heading")
    if not regions["significant"].any():
        yield Text("No region is significant.")
    yield _table(regions, facts["trait"] == "binary")
    for _, region in regions.head(
        np.clip(regions["significant"].sum(), 1, MAX_PICTURED)
    ).iterrows():
        yield from _signal(data, region, facts)


def _design(facts: dict[str, Any]) -> str:
    text = f"{display.counted(facts['n_samples'], 'sample')} were tested"
    if facts["trait"] == "binary":
        text += (
            f": {facts['n_cases']:,} cases and {facts['n_samples'] - facts['n_cases']:,} controls"
        )
    if facts["left_out"]:
        text += f". Left out: {display.tallied(facts['left_out'])}"
    if facts["n_tests"]:
        text += (
            f". The {display.counted(facts['n_tests'], 'test')} count as "
            f"{facts['effective_tests']:,.0f} independent ones, so p below "
            f"{facts['threshold']:.2g} is significant"
        )
    return f"{text}."


def _top_regions(data: ArrayData, hits: pd.DataFrame) -> pd.DataFrame:
    """Return the strongest regions. They are clumped one at a time, so no other is read."""
    left = hits[hits["p"] < 1].nsmallest(_MAX_CANDIDATES, "p")
    found: list[pd.DataFrame] = []
    while len(left) and len(found) < (MAX_REGIONS if left["p"].iloc[0] < _NOMINAL_P else 1):
        found.append(assoc.regions(data, left.head(1), p_below=1))
        region = found[-1].iloc[0]
        inside = (left["chrom"] == region["chrom"]) & left["pos"].between(
            region["start"] + 1, region["end"]
        )
        left = left[~(inside & (left["term"] == region["term"]))]
    return pd.concat(found, ignore_index=True) if found else pd.DataFrame()


def _table(regions: pd.DataFrame, binary: bool) -> Part:
    effects = regions[["beta", "ci_low", "ci_high"]].to_numpy(float)
    effects = np.exp(effects.clip(max=700)) if binary else effects
    columns: dict[str, tuple[str, str | Formatter]] = {
        "place": ("Region", ""),
        "term": ("Term", ""),
        "n_markers": ("Markers", ","),
        "carriers": ("Carriers", ",.1f"),
        "effect": (f"{'Odds ratio' if binary else 'Effect'} (95% CI)", ""),
        "p": ("p", ".2g"),
        "significant": ("Significant", yes_or_no),
        "flags": ("Possible artefacts", ""),
    }
    shown = [None if np.isnan(e[0]) else "{:.3g} ({:.3g} to {:.3g})".format(*e) for e in effects]
    caption = "The strongest regions, each with its lead marker's effect and expected carriers"
    return table(regions.assign(effect=shown), caption, columns, max_rows=MAX_REGIONS)


def _signal(data: ArrayData, region: pd.Series, facts: dict[str, Any]) -> Iterator[Part]:
    place = display.region(region["chrom"], region["start"], region["end"])
    yield Text(f"{place}, {region['term']}: p = {region['p']:.2g}", "heading")
    untested = [name for names in facts["left_out_samples"].values() for name in names]
    tested = data.isel(samples=~data.ds.indexes["sample"].isin(untested))
    phenotype = facts["phenotype"]
    caption = f"The tested samples' signal, by {phenotype}. Real copy numbers form level clusters."
    yield picture(lambda ax: plot.clusters(tested, region, by=phenotype, ax=ax), caption)

    carries = tested.ds.indexes["sample"].isin(region["samples"])
    sides = [evenly(np.flatnonzero(side), _HEATMAP_ROWS) for side in (carries, ~carries)]
    status = np.repeat(["carrier", "other"], list(map(len, sides)))
    shown = (
        tested.isel(samples=np.concatenate(sides)).drop("status").assign(status=("sample", status))
    )
    caption = f"Up to {_HEATMAP_ROWS} carriers and as many others, with flanks. Grey is missing."
    yield picture(lambda ax: plot.heatmap(shown, region, by="status", ax=ax), caption)
