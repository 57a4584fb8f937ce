"""BED, and tables with a header for chromosome, start and end. Both are 0-based and half-open."""

import re

import pandas as pd

from cnvlib._core.fitted import FilePath
from cnvlib.calls import place_names
from cnvlib.errors import InputError, some
from cnvlib.io._text.fields import CHROM, INTEGER, SAMPLE, TEXT, key, typed
from cnvlib.io._text.header import find_table, has
from cnvlib.io._text.table import Table
from cnvlib.io._text.write import write_line, write_rows, writing
from cnvlib.io.intervals.common import for_writing, intervals_from, sequence_names

_BOUNDS = {
    "chrom": CHROM,
    "start": ("start", "chromstart", "begin", "startpos", "startposition"),
    "end": ("end", "chromend", "stop", "endpos", "endposition"),
}
_NAME = ("name", "id", "region", "locus", "gene", "genename", "symbol")
_FIELDS = (
    "chrom",
    "start",
    "end",
    "name",
    "score",
    "strand",
    "thick_start",
    "thick_end",
    "rgb",
    "n_blocks",
    "block_sizes",
    "block_starts",
)
_COPIES = {"del": 1, "deletion": 1, "loss": 1, "dup": 3, "duplication": 3, "gain": 3}
_MAX_COPIES = 20
EXPECTED = "BED, or a table with the columns chrom, start and end"

is_header = has(*_BOUNDS.values())


def is_row(fields: list[str]) -> bool:
    """Tell whether a line starts with a chromosome and two positions."""
    return len(fields) >= 3 and all(re.fullmatch(r"\d[\d.,e+]*", field) for field in fields[1:3])


def read_regions(path: FilePath, *, species: str | None = None) -> pd.DataFrame:
    """Read intervals from BED, or from a table with a header.

    The result has `chrom`, `start` and `end` (0-based and half-open, as the file's are taken to
    be), `name`, and the file's other columns. The name is the column so headed, or else the fourth,
    or else the interval itself.
    """
    table = find_table(path, EXPECTED, is_header, is_row)
    frame = named(intervals_from(intervals(table), table.path, species), table)
    if "name" not in frame:
        frame["name"] = place_names(frame)
    first = [*_BOUNDS, "name"]
    rest = {n: typed(frame[n], f"{path}, column {n!r}") for n in frame.columns.drop(first)}
    return frame[first].assign(**rest)


def named(frame: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Return `intervals` with a `name`, if a column is so headed or stands where BED's does."""
    others = list(frame.columns[3:])
    found = [name for wanted in _NAME for name in others if key(name) == wanted]
    found += others[:1] if table.find(CHROM) == 0 else []
    return frame.assign(name=frame[found[0]]) if found else frame


def intervals(table: Table) -> pd.DataFrame:
    """Return a table's `chrom`, `start` and `end`, and its other columns as text."""
    if table.header:
        names = [heading.lstrip("#") or "row" for heading in table.header]
        for name, keys in _BOUNDS.items():
            names[table.require(keys, name)] = name
    else:
        names = [*_FIELDS, *(f"column{k}" for k in range(13, table.width + 1))][: table.width]
    if len(set(names)) < len(names):
        raise InputError(f"{table.path}: a column occurs twice among {some(names, 20)}.")
    ordered = [*_BOUNDS, *(name for name in names if name not in _BOUNDS)]
    columns = {n: (names.index(n), INTEGER if n in ("start", "end") else TEXT) for n in ordered}
    return table.read(columns, filled=["chrom"]).to_pandas(use_threads=False)


def parse_calls(table: Table) -> pd.DataFrame:
    """Return calls. Without a header, the sample and the copy number or type follow the end."""
    frame = intervals(table)
    spellings = {"sample": (*SAMPLE, "name", "id"), "n_markers": ("nmarkers", "numsnp", "sites")}
    spellings["copy_number"] = ("copynumber", "cn", "copies", "type", "svtype", "kind", "cnv")
    spellings["confidence"] = ("confidence", "conf")
    spellings["ploidy"] = ("ploidy",)
    if table.header:
        keys = {key(name): name for name in frame}
        found = {
            ours: next((keys[k] for k in ks if k in keys), None) for ours, ks in spellings.items()
        }
        frame = frame.rename(columns={theirs: ours for ours, theirs in found.items() if theirs})
    elif table.width >= 5:
        swapped = frame["name"].str.lower().isin(_COPIES).all()
        names = ["copy_number", "sample"] if swapped else ["sample", "copy_number"]
        frame = frame.iloc[:, :5].set_axis([*_BOUNDS, *names], axis=1)
    if not {"sample", "copy_number"} <= set(frame):
        raise InputError(f"{table.path}: calls need a sample and a copy number after the end.")
    frame["copy_number"] = _copy_numbers(frame["copy_number"], table)
    others = frame.columns.drop([*_BOUNDS, "sample", "copy_number"])
    return frame.assign(**{n: typed(frame[n], f"{table.path}, column {n!r}") for n in others})


def _copy_numbers(column: pd.Series, table: Table) -> pd.Series:
    words = column.str.lower().str.strip("<>")
    copies = words.map(_COPIES).astype(float).fillna(pd.to_numeric(words, errors="coerce"))
    bad = ~copies.isin(range(_MAX_COPIES + 1))
    # In plain BED the fifth column is a score, often 0 throughout.
    if bad.any() or (not table.header and table.width > 5 and not copies.any()):
        raise InputError(
            f"{table.path}, call {bad.argmax() + 1}: expected a copy number, DEL or DUP, found "
            f"{column.iloc[bad.argmax()]!r}, which may be a score. Head the right column 'cn'."
        )
    return copies


def write_bed(calls: pd.DataFrame, path: FilePath, *, prefix: str = "chr") -> None:
    """Write calls as BED: the name is the sample, and the score is the copy number."""
    calls = for_writing(calls).sort_values(["chrom", "start", "end"])
    columns = ["start", "end", "sample", "copy_number"]
    with writing(path) as file:
        write_line(file, ["#chrom", *columns])
        write_rows(file, [sequence_names(calls["chrom"], prefix), *(calls[c] for c in columns)])
