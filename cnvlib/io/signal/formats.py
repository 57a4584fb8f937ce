"""From what the user points at to signal files, each with its layout recognised."""

import glob
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd

from cnvlib._core.fitted import FilePath, as_paths
from cnvlib.errors import InputError, LeftOutWarning, some
from cnvlib.io._text import compression
from cnvlib.io._text.fields import CHROM, MARKER, SAMPLE, key
from cnvlib.io._text.header import find_table
from cnvlib.io._text.lines import UnrecognisedError
from cnvlib.io.affymetrix import calvin
from cnvlib.io.affymetrix.chp import Chp
from cnvlib.io.signal import bcf, vcf
from cnvlib.io.signal.blocks import Layout
from cnvlib.io.signal.text import (
    HEADINGS,
    PROBESET,
    DataTable,
    FinalReport,
    Matrix,
    Summary,
    is_row,
    parse_heading,
)

_EXPECTED = "a header with the columns 'Name' (or 'SNP Name') and 'Log R Ratio'"
_PLAIN_HEADINGS = {heading for headings in HEADINGS.values() for heading in headings}


def find_layouts(
    paths: FilePath | Iterable[FilePath],
    ignored: Collection[Path],
    markers: pd.DataFrame | None,
    samples: pd.DataFrame | None,
) -> tuple[list[Layout], list[Path]]:
    """Return the signal files, and the files of folders that were passed over as other kinds."""
    layouts, others = [], []
    for path in as_paths(paths):
        for file in expand(path):
            if file != path and file.resolve() in ignored:
                continue
            try:
                layouts.append(recognise(file, markers, samples))
            except UnrecognisedError:
                if not path.is_dir():
                    raise
                others.append(file)
    names = some(file.name for file in others)
    if not layouts:
        among = f" among {names} in {others[0].parent}: expected {_EXPECTED}" if others else ""
        raise InputError(f"There is no signal file{among or ' to read'}.")
    if others:
        warnings.warn(f"Passed over, as they hold no signal: {names}.", LeftOutWarning, 3)
    return layouts, others


def expand(path: Path) -> list[Path]:
    if path.is_dir():
        found = [file for file in path.iterdir() if file.is_file() and file.name[0] != "."]
    elif path.exists():
        return [path]
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        found = [file for file in found if file.is_file()]
    if not found:
        problem = "the folder has no files" if path.is_dir() else "there is no such file"
        raise InputError(f"{path}: {problem}.")
    return sorted(found)


def recognise(path: Path, markers: pd.DataFrame | None, samples: pd.DataFrame | None) -> Layout:
    """Return a file's layout, which its content decides."""
    start = compression.head(path)
    if start.startswith(vcf.MAGIC):
        return vcf.Vcf(path)
    if start.startswith(bcf.MAGIC):
        return bcf.Bcf(path)
    if start.startswith(calvin.MAGIC):
        return Chp(path)
    table = find_table(path, _EXPECTED, _is_header, is_row)
    if not table.header:
        return Matrix.labelled(table, markers, samples)
    if not any(map(parse_heading, table.header)):
        if table.find(PROBESET) is None:
            table.require(HEADINGS["lrr"], "Log R Ratio")
        return Summary(table)
    if table.find(SAMPLE) is not None and table.find(_PLAIN_HEADINGS) is not None:
        return FinalReport(table)
    return DataTable(table)


def _is_header(fields: list[str]) -> bool:
    if len(fields) < 2 or is_row(fields):
        return False
    found = {parsed[1] for parsed in map(parse_heading, fields) if parsed}
    if found & {"lrr", "baf"}:
        return True
    keys, both = set(map(key, fields)), {"allele_a", "allele_b"} <= found
    if not keys.isdisjoint(PROBESET) and keys.isdisjoint(CHROM):
        return True
    return not keys.isdisjoint(MARKER) and (both or {"snpname", "sampleid"} <= keys)
