"""`read_calls`: other programs' calls, so that they can be tested and compared."""

from pathlib import Path

import pandas as pd

from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath
from cnvlib.io._text import compression, lines
from cnvlib.io._text.header import find_table
from cnvlib.io.intervals import bed, plink, rawcnv
from cnvlib.io.intervals.common import calls_from

_EXPECTED = f"PennCNV's .rawcnv, PLINK's .cnv, {bed.EXPECTED}"


def read_calls(
    path: FilePath, *, data: ArrayData | None = None, species: str | None = None
) -> pd.DataFrame:
    """Read calls from a ``.rawcnv``, PLINK's ``.cnv`` or BED; the kind is recognised.

    Parameters
    ----------
    path
        In BED, the fourth column is the sample and the fifth the copy number, or DEL (taken as 1)
        or DUP (3). With a header, the columns may stand in any order.
    data
        The signal that the calls came from. Samples then take its names, even where the file names
        them by their signal files, and `ploidy` follows its sexes.
    species
        A key of `cnvlib.genome.SPECIES`; by default that of `data`, or else inferred.

    Returns
    -------
    The columns of `cnvlib.calls.COLUMNS` that the file gives, with `kind` and `ploidy`. Intervals
    are 0-based and half-open. Segments at the expected copy number are left out, with a warning.
    """
    path = Path(path).expanduser()
    if path.is_file() and ".rawcnv" in path.suffixes and compression.is_empty(path):
        frame = rawcnv.frame_of([])
    elif rawcnv.SIGN in compression.head(path).decode(lines.encoding_of(path), "ignore").lower():
        frame = rawcnv.parse(path)
        # PennCNV never writes a number for X.
        species = species or "other"
    else:
        table = find_table(path, _EXPECTED, _is_header, bed.is_row)
        is_plink = plink.is_header(list(table.header))
        frame = plink.parse_calls(table) if is_plink else bed.parse_calls(table)
    return calls_from(frame, path, data, species)


def _is_header(fields: list[str]) -> bool:
    return plink.is_header(fields) or bed.is_header(fields)
