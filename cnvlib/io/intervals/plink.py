"""PLINK's files: the ``.cnv`` set of version 1.07, and dosages for ``plink2``."""

import io
from contextlib import ExitStack
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa

from cnvlib import blocks, genome
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath
from cnvlib._core.tiles import Source, Tile
from cnvlib.errors import InputError, some
from cnvlib.io._text.fields import DOUBLE, INTEGER, TEXT
from cnvlib.io._text.header import has
from cnvlib.io._text.table import Table
from cnvlib.io._text.write import require_plain, write_line, write_rows, writing
from cnvlib.io.intervals.common import for_writing

_HEADER = ("FID", "IID", "CHR", "BP1", "BP2", "TYPE", "SCORE", "SITES")
# Each term's variable, the allele that it counts, and the factor that brings it within 0 to 2.
_TERMS = {
    "loss": ("p_loss", "DEL", 1),
    "gain": ("p_gain", "DUP", 1),
    "dosage": ("dosage", "CN", 0.5),
}

is_header = has(["iid"], ["bp1"], ["bp2"])


def parse_calls(table: Table) -> pd.DataFrame:
    """Return the calls of a ``.cnv`` file, 0-based."""
    required = {
        "sample": "IID",
        "chrom": "CHR",
        "start": "BP1",
        "end": "BP2",
        "copy_number": "TYPE",
    }
    columns = {
        name: (table.require([heading.lower()], heading), TEXT if k < 2 else INTEGER)
        for k, (name, heading) in enumerate(required.items())
    }
    columns |= table.columns(
        confidence=(["score"], DOUBLE), n_markers=(["sites"], INTEGER), family=(["fid"], TEXT)
    )
    calls = table.read(columns, filled=["sample", "chrom"]).to_pandas(use_threads=False)
    if "family" in calls and (calls.groupby("sample")["family"].nunique() > 1).any():
        calls["sample"] = calls["family"] + "_" + calls["sample"]
    return calls.drop(columns="family", errors="ignore").assign(start=calls["start"] - 1)


def write_plink_cnv(
    calls: pd.DataFrame,
    prefix: FilePath,
    *,
    data: ArrayData | None = None,
    phenotype: str | None = None,
) -> None:
    """Write calls as ``prefix.cnv``, ``prefix.cnv.map`` and ``prefix.fam``, for ``plink --cfile``.

    Pass `data`, so that the ``.fam`` also lists samples without calls, with their sex and
    `phenotype`. PLINK takes every copy number against 2, so it misreads a male's X.
    """
    calls = for_writing(calls).fillna({"confidence": 0, "n_markers": 0})
    if data is None:
        samples = pd.DataFrame(index=calls["sample"].unique())
    else:
        samples = data.samples
        data.sample_indices(calls["sample"])
    fam = _fam(samples, phenotype)
    first, last = calls["start"] + 1, calls["end"]
    sites = pd.DataFrame({"chrom": np.tile(calls["chrom"], 3), "pos": np.r_[first, last, last + 1]})
    sites = sites.drop_duplicates()
    names = "p" + sites["chrom"].astype(str) + "-" + sites["pos"].astype(str)
    order = genome.order(pd.Categorical(sites["chrom"]), sites["pos"].to_numpy(), pd.Index(names))
    with ExitStack() as stack:
        cnv, chart, people = _files(stack, prefix, ".cnv", ".cnv.map", ".fam")
        write_line(cnv, _HEADER)
        place = [fam["family"][calls["sample"]], calls["sample"], calls["chrom"], first, last]
        counts = calls["n_markers"].astype(int)
        write_rows(cnv, [*place, calls["copy_number"], calls["confidence"], counts])
        _write_map(chart, sites["chrom"].iloc[order], names.iloc[order], sites["pos"].iloc[order])
        _write_fam(people, fam)


def write_dosages(
    data: ArrayData,
    prefix: FilePath,
    *,
    term: str = "loss",
    phenotype: str | None = None,
    n_threads: int | None = None,
) -> None:
    """Write ``prefix.dosage.gz``, ``prefix.map`` and ``prefix.fam`` from `hmm.probabilities`.

    The dosage is the probability of a "loss" or a "gain", or for the `term` "dosage" half the mean
    copy number. Read it with ``plink2 --import-dosage prefix.dosage.gz format=1 ref-last --map
    prefix.map --fam prefix.fam``.
    """
    if term not in _TERMS:
        raise InputError(f"term must be one of {some(_TERMS)}, not {term!r}.")
    source, names = data.source(_TERMS[term][0]), data.values("marker")
    require_plain(names, "marker", spaces=False)
    fam = _fam(data.samples, phenotype)
    tiles = blocks.by_markers(slice(0, data.n_samples), slice(0, data.n_markers))
    jobs = [(tile, names[tile.markers]) for tile in tiles]
    with ExitStack() as stack:
        dosages, chart, people = _files(stack, prefix, ".dosage.gz", ".map", ".fam")
        write_line(dosages, ["SNP", "A1", "A2", *fam[["family", "sample"]].to_numpy().ravel()])
        dosages.writelines(
            blocks.run(
                _dosage_lines,
                source,
                jobs,
                term,
                label="Writing",
                n_threads=n_threads,
                checkpoint=False,
            )
        )
        _write_map(chart, data.values("chrom"), names, data.values("pos"))
        _write_fam(people, fam)


def _dosage_lines(source: Source, job: tuple[Tile, np.ndarray], term: str) -> bytes:
    (tile, names), (variable, allele, factor) = job, _TERMS[term]
    values = np.minimum(source.read(variable, tile) * np.float32(factor), 2).round(5)
    text = io.BytesIO()
    write_rows(text, [names, pa.repeat(allele, len(names)), pa.repeat("N", len(names)), values.T])
    return text.getvalue()


def _files(stack: ExitStack, prefix: FilePath, *suffixes: str) -> list[BinaryIO]:
    """Open a set of files, none of which appears unless all are written."""
    return [stack.enter_context(writing(f"{prefix}{suffix}")) for suffix in suffixes]


def _write_map(file: BinaryIO, chrom: object, names: object, pos: np.ndarray | pd.Series) -> None:
    write_rows(file, [chrom, names, np.zeros(len(pos), int), pos])


def _write_fam(file: BinaryIO, fam: pd.DataFrame) -> None:
    # As Arrow spells it, a case is 2: to PLINK 1.07, 2.0 would be a measurement.
    write_rows(file, (pa.array(column) for _, column in fam.items()))


def _fam(samples: pd.DataFrame, phenotype: str | None) -> pd.DataFrame:
    known = samples.reindex(columns=["family", "father", "mother", "sex"]).astype(object)
    ids = samples.index.to_series()
    fam = pd.DataFrame(
        {"family": known["family"].where(known["family"].notna(), ids), "sample": ids}
    )
    for parent in ("father", "mother"):
        fam[parent] = known[parent].where(known[parent].notna(), "0")
    fam = fam.astype(str)
    require_plain(fam.to_numpy().ravel(), "id", spaces=False)
    fam["sex"] = (known["sex"] == "male") + 2 * (known["sex"] == "female")
    fam["phenotype"] = -9 if phenotype is None else _plink_phenotype(samples, phenotype)
    return fam


def _plink_phenotype(samples: pd.DataFrame, name: str) -> pd.Series:
    if name not in samples:
        raise InputError(f"The samples have no column {name!r}; they have {some(samples, 20)}.")
    try:
        values = samples[name].astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The phenotype {name!r} must be 0 and 1, or numbers.") from error
    return (values + 1 if values.dropna().isin([0, 1]).all() else values).fillna(-9)
