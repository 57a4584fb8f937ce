"""Where calls are often artefacts: centromeres, telomeres, and the immune loci."""

from collections.abc import Iterable

import pandas as pd

from cnvlib import genome
from cnvlib._core.data import ArrayData
from cnvlib.errors import InputError, some
from cnvlib.segments import tables
from cnvlib.segments.coordinates import CHROMOSOMES, LOCI

KINDS = ("centromere", "telomere", "immunoglobulin", "HLA")


def masks(build: str, kinds: str | Iterable[str] = KINDS, *, margin: int = 500_000) -> pd.DataFrame:
    """Return the built-in regions of hg18, hg19 or hg38: `chrom`, `start`, `end`, `name`, `kind`.

    `kinds` are among "centromere", "telomere", "immunoglobulin" (IGH, IGK, IGL and the T-cell
    receptor locus TRA, which blood cells rearrange) and "HLA". A telomere is the last `margin`
    bases of an arm, and a centromere reaches as far into each arm.
    """
    name = genome.name_build(build)
    if name not in CHROMOSOMES:
        raise InputError(
            f"Regions are built in for {some(CHROMOSOMES)}, not for {build!r}. "
            "Name one of these builds, or give a table of your own."
        )
    wanted = [kind.lower() for kind in ([kinds] if isinstance(kinds, str) else kinds)]
    if unknown := [kind for kind in wanted if kind not in map(str.lower, KINDS)]:
        raise InputError(f"Unknown kind of region {some(unknown)}; choose from {some(KINDS)}.")
    rows = []
    for chrom, (length, start, end) in CHROMOSOMES[name].items():
        rows += [
            (chrom, 0, margin, "telomere", "telomere"),
            (chrom, max(start - margin, 0), min(end + margin, length), "centromere", "centromere"),
            (chrom, max(length - margin, 0), length, "telomere", "telomere"),
        ]
    for locus, bounds in LOCI[name].items():
        rows.append((*bounds, locus, "HLA" if locus == "HLA" else "immunoglobulin"))
    rows.sort(key=lambda row: (genome.chromosome_key(row[0]), row[1]))
    kept = [row for row in rows if row[4].lower() in wanted and row[2] > row[1]]
    frame = pd.DataFrame(kept, columns=["chrom", "start", "end", "name", "kind"])
    frame.attrs["build"] = name
    return frame


def require_fit(table: pd.DataFrame, build: str | None, what: str) -> None:
    """Refuse a tidy table that reaches past the end of a chromosome of a built-in build."""
    for chrom, end in table.groupby("chrom")["end"].max().items():
        length, *_ = CHROMOSOMES.get(build or "", {}).get(str(chrom), (end,))
        if end > length:
            raise InputError(
                f"The {what} reach {chrom}:{end:,}, but in {build} that chromosome ends at "
                f"{length:,}. Are they of another build?"
            )


def on_genome_of(data: ArrayData, intervals: pd.DataFrame, what: str) -> pd.DataFrame:
    """Return a tidy table, or refuse one that is of another build than `data`."""
    table = tables.tidy_intervals(intervals, what, data.species).reset_index(drop=True)
    build = tables.common_build(data=data.build, **{what: intervals.attrs.get("build")})
    require_fit(table, build, what)
    return table
