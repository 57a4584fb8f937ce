"""Outside tables for `segments.annotate`: cytobands, and the frequencies of known CNVs."""

import pandas as pd

from cnvlib._core.fitted import FilePath
from cnvlib.errors import InputError
from cnvlib.io._text.fields import key
from cnvlib.io._text.header import find_table
from cnvlib.io.intervals import bed
from cnvlib.io.tables import restored
from cnvlib.segments.frequency import FREQUENCY_COLUMNS, tidy_frequencies
from cnvlib.segments.tables import DIRECTION_COLUMNS

_DGV = {"observedlosses": "loss_frequency", "observedgains": "gain_frequency"}
_OTHER_COLUMNS = ("samplesize", "filter", *_DGV, *_DGV.values())
_USED = {key(name) for name in (*FREQUENCY_COLUMNS, *DIRECTION_COLUMNS, *_OTHER_COLUMNS)}


def read_bands(
    path: FilePath, *, species: str | None = None, build: str | None = None
) -> pd.DataFrame:
    """Read cytobands, as in UCSC's ``cytoBand.txt``.

    Parameters
    ----------
    path : str or path
        The chromosome, start, end, band and perhaps stain, with or without a header.
    species, build : str, optional
        As in `read_regions`.

    Returns
    -------
    DataFrame
        `chrom`, `start`, `end`, `name` and `stain`. Sequences without bands are left out.
    """
    table = find_table(path, "cytobands, as in UCSC's cytoBand.txt", bed.is_header, bed.is_row)
    frame = bed.named(bed.placed(bed.intervals(table), table, species, build), table)
    if "name" not in frame:
        raise InputError(f"{table.path}: bands need names, in the fourth column.")
    stain = next((name for name in frame if key(name) in ("stain", "giestain", "score")), None)
    bands = frame[["chrom", "start", "end", "name"]].assign(stain=frame[stain] if stain else "")
    return bands[bands["name"] != ""].reset_index(drop=True)


def read_frequencies(
    path: FilePath,
    *,
    species: str | None = None,
    build: str | None = None,
    min_samples: int = 100,
) -> pd.DataFrame:
    """Read the frequencies of known CNVs: gnomAD's BED, DGV's table, or one of your own.

    Parameters
    ----------
    path : str or path
        A table with a header. Beside the interval it has `frequency` or `AF`, and perhaps a
        direction such as `svtype`; or `loss_frequency` and `gain_frequency`, as
        `cnvlib.segments.regions` has; or DGV's counts of losses and gains.
    species, build : str, optional
        As in `read_regions`.
    min_samples : int
        DGV's studies of fewer samples are left out: one carrier in a study of one would be 100%.

    Returns
    -------
    DataFrame
        `chrom`, `start`, `end`, `kind` ("loss" or "gain") and `frequency`. That is the file's own:
        of alleles in gnomAD, and of carriers in DGV. ``attrs["left_out"]`` counts the rows that
        are not used, such as inversions and those that failed gnomAD's filters.
    """
    table = find_table(path, "a table with chrom, start, end and a frequency", bed.is_header)
    frame = bed.placed(bed.intervals(table, only=_USED), table, species, build)
    by_key = {key(name): name for name in frame}
    unused = {"without a base": frame["end"] == frame["start"]}
    if "filter" in by_key:
        unused["filtered"] = ~frame[by_key["filter"]].isin(["PASS", ".", ""])
    # gnomAD lists a frequency for each copy number of a multiallelic CNV.
    for name in (by_key[k] for k in FREQUENCY_COLUMNS if k in by_key):
        frame[name] = frame[name].mask(frame[name].str.contains(r",.*[,.]|\..*,"), "")
    frame = restored(frame, table)
    if by_key.keys() >= {"samplesize", *_DGV}:
        size = pd.to_numeric(frame[by_key["samplesize"]], errors="coerce")
        unused["from small studies"] = ~(size >= min_samples)
        for count, share in _DGV.items():
            carriers = pd.to_numeric(frame[by_key[count]], errors="coerce").fillna(0)
            frame[share] = (carriers / size).clip(upper=1)
    reason = pd.DataFrame(unused)
    found = tidy_frequencies(frame[~reason.any(axis=1)], f"frequencies of {table.path}")
    counts = reason[reason.any(axis=1)].idxmax(axis=1).value_counts().to_dict()
    found.attrs["left_out"] = {why: n for why, n in (counts | found.attrs["left_out"]).items() if n}
    return found
