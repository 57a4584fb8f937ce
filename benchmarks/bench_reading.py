"""Reading text.

Each layout is read by cnvlib, from the path to an ``ArrayData``, and by ``pyarrow.csv.read_csv``
with its defaults, which only parses. Both use one thread, on simulated files in the page cache.

A VCF and a BCF are also set beside ``bcftools query``, which prints the same fields to the null
device. Both are bgzipped, and have a genotype too.
"""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv

from benchmarks.harness import Figure, Options, command, seconds
from cnvlib import io

_REPORT_HEADER = (
    "[Header]\n[Data]\nSample ID\tSNP Name\tChr\tPosition\tAllele1 - Top\tAllele2 - Top\tX\tY\t"
    "B Allele Freq\tLog R Ratio\n"
)
_VCF_HEADER = (
    "##fileformat=VCFv4.2\n"
    + "".join(f"##contig=<ID={number}>\n" for number in range(1, 23))
    + "".join(
        f'##FORMAT=<ID={tag},Number=1,Type={kind},Description="">\n'
        for tag, kind in (("GT", "String"), ("BAF", "Float"), ("LRR", "Float"))
    )
    + "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t"
)


def run(options: Options) -> Iterator[Figure]:
    folder, rng = options.scratch / "reading", np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    sites, n_samples = random_sites(options.size(200_000, 2_000), rng), options.size(16, 3)
    for name, paths, tables, shape in _layouts(folder, sites, n_samples, rng):
        ours = seconds(partial(io.read_signal, paths, n_threads=1, **tables), 2)
        bare = seconds(partial(_parse, paths, *shape), 2)
        yield Figure(f"{name}: speed against the bare parser", bare / ours, "times", at_least=0.5)
        yield Figure(f"{name}: a sample and marker", 1e9 * ours / n_samples / len(sites), "ns")
        for path in paths:
            path.unlink()
    pfb = folder / "chip.pfb"
    ours, bare = seconds(partial(io.read_markers, pfb)), seconds(partial(_parse, [pfb], "\t", 0))
    yield Figure("PFB: speed against the bare parser", bare / ours, "times", at_least=0.5)
    for count in (1, n_samples):
        yield from _against_bcftools(folder, sites, count, rng)


def random_sites(count: int, rng: np.random.Generator) -> pd.DataFrame:
    names = [f"rs{number}" for number in rng.choice(10**8, count, replace=False)]
    chrom, pos = rng.integers(1, 23, count), rng.integers(1, 10**8, count)
    return pd.DataFrame({"Name": names, "Chr": chrom, "Position": pos})


def _text(columns: list[Any], separator: str = "\t") -> bytes:
    length = max(len(column) for column in columns if not isinstance(column, str))
    arrays = [pa.repeat(c, length) if isinstance(c, str) else pa.array(c) for c in columns]
    sink, table = pa.BufferOutputStream(), pa.table(arrays, list(map(str, range(len(arrays)))))
    style = arrow_csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
    arrow_csv.write_csv(table, sink, style)
    return sink.getvalue().to_pybytes()


def _save(path: Path, header: list[str], columns: list[Any], separator: str = "\t") -> Path:
    first = (separator.join(header) + "\n") * bool(header)
    path.write_bytes(first.encode() + _text(columns, separator))
    return path


def write_report(path: Path, sites: pd.DataFrame, n_samples: int, rng: np.random.Generator) -> Path:
    x, y, baf, lrr = rng.random((4, len(sites))).round(4)
    rows = _text(["@", *(sites[name] for name in sites), "A", "G", x, y, baf, lrr])
    with path.open("wb") as file:
        file.write(_REPORT_HEADER.encode())
        file.writelines(rows.replace(b"@", b"201094560_R%03d" % k) for k in range(n_samples))
    return path


def _layouts(
    folder: Path, sites: pd.DataFrame, n_samples: int, rng: np.random.Generator
) -> Iterator[tuple[str, list[Path], dict[str, Any], tuple[str, int]]]:
    """Yield each layout's name, files and tables, and its separator and lines above the header."""
    ids, shape = [f"s{k}" for k in range(n_samples)], (n_samples, len(sites))
    lrr, baf = rng.normal(0, 0.2, shape).round(4), rng.random(shape).round(4)
    header, place = list(sites), [sites[name] for name in sites]
    pfb = {"markers": _save(folder / "chip.pfb", [*header, "PFB"], [*place, baf[0]])}
    headings = [[f"{s}.{v}" for v in ("GType", "Log R Ratio", "B Allele Freq")] for s in ids]
    cells = [["AB", *pair] for pair in zip(lrr, baf, strict=True)]
    files = [
        _save(folder / f"{s}.txt", header + h, place + c)
        for s, h, c in zip(ids, headings, cells, strict=True)
    ]
    yield "PennCNV files", files, pfb, ("\t", 0)
    table = _save(folder / "full.txt", [*header, *chain(*headings)], [*place, *chain(*cells)])
    yield "Full Data Table", [table], pfb, ("\t", 0)
    yield (
        "Final Report",
        [write_report(folder / "report.txt", sites, n_samples, rng)],
        {},
        ("\t", 2),
    )
    by_marker = [
        np.tile(ids, len(sites)),
        *(column.repeat(n_samples) for column in place),
        "A",
        "G",
    ]
    signal = [values.T.ravel() for values in (baf, baf, baf, lrr)]
    report = _save(folder / "long.txt", [_REPORT_HEADER.rstrip()], by_marker + signal)
    yield "Final Report, grouped by marker", [report], {}, ("\t", 2)
    rows = np.char.add(np.repeat(sites["Name"].to_numpy(str), 2), ["-A", "-B"] * len(sites))
    amounts = rng.uniform(300, 3000, (n_samples, len(rows))).round(5)
    yield (
        "APT summary",
        [_save(folder / "apt.txt", ["probeset_id", *ids], [rows, *amounts])],
        pfb,
        ("\t", 0),
    )
    matrix = _save(folder / "l2r.txt", [], list(lrr), " ")
    yield "UK Biobank matrix", [matrix], pfb | {"samples": pd.DataFrame({"sample": ids})}, (" ", 0)
    yield "VCF", [_vcf(folder, sites, n_samples, rng)], {}, ("\t", _VCF_HEADER.count("\n"))


def _vcf(folder: Path, sites: pd.DataFrame, n_samples: int, rng: np.random.Generator) -> Path:
    name, chrom, pos = (column for _, column in sites.sort_values(["Chr", "Position"]).items())
    baf, lrr = rng.random(len(sites)).round(4), rng.normal(0, 0.2, len(sites)).round(4)
    calls = pa.array(_text(["0/1", baf, lrr], ":").decode().split())
    fixed = [chrom, pos, name, "A", "G", ".", "PASS", ".", "GT:BAF:LRR"]
    header = _VCF_HEADER + "\t".join(f"s{k}" for k in range(n_samples))
    return _save(folder / "signal.vcf", [header], fixed + [calls] * n_samples)


def _against_bcftools(
    folder: Path, sites: pd.DataFrame, n_samples: int, rng: np.random.Generator
) -> Iterator[Figure]:
    if not shutil.which("bcftools"):
        return
    plain, fields = _vcf(folder, sites, n_samples, rng), r"%ID\t%CHROM\t%POS[\t%LRR\t%BAF]\n"
    for kind, form, path in (("VCF", "-Oz1", "packed.vcf.gz"), ("BCF", "-Ob1", "packed.bcf")):
        command("bcftools", "view", form, "-o", folder / path, plain)
        query = "bcftools", "query", "-f", fields, "-o", os.devnull, folder / path
        peer = seconds(partial(command, *query), 2)
        ours = seconds(partial(io.read_signal, folder / path, n_threads=1), 2)
        name = f"{kind} of {n_samples}: speed against bcftools query"
        yield Figure(name, peer / ours, "times", at_least=1)


def _parse(paths: list[Path], separator: str, skip: int) -> None:
    for path in paths:
        reading = arrow_csv.ReadOptions(use_threads=False, skip_rows=skip)
        arrow_csv.read_csv(path, reading, arrow_csv.ParseOptions(delimiter=separator))
