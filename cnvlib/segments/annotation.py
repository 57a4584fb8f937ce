"""What a call hits: genes, exons, landmarks and known recurrent CNVs."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from cnvlib._core.ranges import Integers
from cnvlib._core.tables import require_columns
from cnvlib._core.tiles import Mask
from cnvlib.calls import directions
from cnvlib.errors import InputError, some
from cnvlib.segments import intervals, landmarks
from cnvlib.segments.coordinates import CHROMOSOMES
from cnvlib.segments.intervals import Line
from cnvlib.segments.tables import common_build, require_share, tidy_intervals

PairTest = Callable[[Integers, Integers, Integers], Mask]
_DIRECTION_COLUMNS = ("kind", "cnv", "type", "svtype")
_DIRECTION_WORDS = dict.fromkeys(("loss", "del", "deletion"), -1)
_DIRECTION_WORDS |= dict.fromkeys(("gain", "dup", "duplication"), 1)


def annotate(
    calls: pd.DataFrame,
    *,
    genes: pd.DataFrame | None = None,
    recurrent: pd.DataFrame | None = None,
    build: str | None = None,
    min_overlap: float = 0.5,
) -> pd.DataFrame:
    """Return calls, or any intervals, with columns that name what they hit, joined by commas.

    `genes` (chrom, start, end, name, and perhaps feature, as from `io.read_genes`) adds `genes` and
    `n_genes`; if it has exons, also `exonic_genes`, those of which an exon is hit.

    `recurrent` (chrom, start, end, name) adds `recurrent`: the known CNVs of which a call covers at
    least `min_overlap`. If a column `kind`, `CNV`, `type` or `svtype` says loss or gain (DEL or
    DUP), the direction must agree too.

    `build`, or the build that any of the tables records, adds `landmarks`: see `masks`.
    """
    require_share(min_overlap=min_overlap)
    given = {"calls": calls, "genes": genes, "recurrent CNVs": recurrent}
    species = getattr(calls, "attrs", {}).get("species")
    tables = {
        what: tidy_intervals(table, what, species)
        for what, table in given.items()
        if table is not None
    }
    known = common_build(given=build, **{w: t.attrs.get("build") for w, t in tables.items()})
    calls = tables["calls"]
    columns: dict[str, object] = {}
    if genes is not None:
        columns |= _genes(calls, _named(tables["genes"], calls, "genes"))
    if recurrent is not None:
        listed = _named(tables["recurrent CNVs"], calls, "recurrent CNVs")
        columns["recurrent"] = _recurrent(calls, listed, min_overlap)
    if known is not None and (known in CHROMOSOMES or not columns):
        masks = landmarks.masks(known)
        for what, table in tables.items():
            landmarks.require_fit(table, known, what)
        line, marked = intervals.on_line(calls, masks)
        columns["landmarks"], _ = _hits(line, marked, masks["name"])
    if not columns:
        raise InputError("There is nothing to annotate with: give genes, recurrent or build.")
    return calls.assign(**columns)


def _named(table: pd.DataFrame, calls: pd.DataFrame, what: str) -> pd.DataFrame:
    require_columns(table, ["name"], what)
    if (blank := table["name"].isna().to_numpy()).any():
        raise InputError(f"The {what}, row {blank.argmax() + 1}: the name is missing.")
    found = table["chrom"].unique()
    accessions = len(found) and not any(chrom.isdecimal() or len(chrom) <= 2 for chrom in found)
    if accessions and len(calls) and not calls["chrom"].isin(found).any():
        raise InputError(
            f"The {what} are on {some(found)}, and the calls on "
            f"{some(calls['chrom'].unique())}. Give the chromosomes the same names."
        )
    return table.assign(name=table["name"].astype(str))


def _genes(calls: pd.DataFrame, genes: pd.DataFrame) -> dict[str, object]:
    line, features = intervals.on_line(calls, genes)
    place, line = intervals.distinct(line)
    # A gene's transcripts and exons become one interval, so that pairs stay few.
    gene = genes.groupby(["chrom", "name"], sort=False).ngroup().to_numpy()
    by_gene = intervals.in_groups(gene, genes["start"].to_numpy(), genes["end"].to_numpy())
    cluster, spans = intervals.union(by_gene)
    member = np.zeros(len(spans.start), np.intp)
    member[cluster] = np.arange(len(genes))
    shift = features.start[member] - by_gene.start[member]
    bodies, names = Line(spans.start + shift, spans.end + shift), genes["name"].take(member)
    text, count = _hits(line, bodies, names)
    columns = {"genes": text.take(place), "n_genes": count[place]}
    exon = genes["feature"].isin(["exon"]).to_numpy() if "feature" in genes else np.zeros(0, bool)
    if exon.any():
        _, exons = intervals.union(by_gene.take(np.flatnonzero(exon)))

        def hits_exon(ours: Integers, theirs: Integers, _: Integers) -> Mask:
            moved = Line(line.start[ours] - shift[theirs], line.end[ours] - shift[theirs])
            return intervals.counts(moved, exons) > 0

        columns["exonic_genes"] = _hits(line, bodies, names, hits_exon)[0].take(place)
    return columns


def _recurrent(calls: pd.DataFrame, listed: pd.DataFrame, least: float) -> ExtensionArray:
    line, known = intervals.on_line(calls, listed)
    theirs_go = np.zeros(len(listed))
    for column in listed:
        if str(column).lower() in _DIRECTION_COLUMNS:
            words = listed[column].astype(str).str.strip().str.lower().map(_DIRECTION_WORDS)
            theirs_go = np.where(words.isna(), theirs_go, words)
    ours_go = directions(calls) if "copy_number" in calls else None

    def matches(ours: Integers, theirs: Integers, shared: Integers) -> Mask:
        enough = shared >= least * known.length[theirs]
        if ours_go is None:
            return enough
        return enough & ((theirs_go[theirs] == 0) | (theirs_go[theirs] == ours_go[ours]))

    return _hits(line, known, listed["name"], matches)[0]


def _hits(
    line: Line, features: Line, names: pd.Series, test: PairTest | None = None
) -> tuple[ExtensionArray, Integers]:
    """Return the names that each interval overlaps, joined in genome order; and how many."""
    order = np.argsort(features.start, kind="stable")
    codes, labels = pd.factorize(names.take(order))
    code = np.empty_like(codes)
    code[order] = codes
    words, n_words = pa.array(labels.tolist(), pa.large_string()), max(len(labels), 1)
    texts, count = [], np.zeros(len(line.start), np.int64)
    for rows, ours, theirs, shared in intervals.overlaps(line, features):
        kept = slice(None) if test is None else test(ours, theirs, shared)
        pairs = np.sort((ours[kept] - rows.start) * n_words + code[theirs[kept]])
        row, word = np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], n_words)
        count[rows] = np.bincount(row, minlength=rows.stop - rows.start)
        lists = pa.LargeListArray.from_arrays(np.r_[0, np.cumsum(count[rows])], words.take(word))
        texts.append(pc.binary_join(lists, pa.scalar(",", pa.large_string())))
    return pa.chunked_array(texts).to_pandas().array, count
