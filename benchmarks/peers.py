"""Running the peers, and writing signal as they read it."""

import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from benchmarks.harness import Options, command, seconds
from cnvlib import ArrayData, hmm, io, simulate


def write_bcf(data: ArrayData, path: Path) -> Path:
    """Write BAF and LRR as a BCF without compression, which bcftools reads fastest."""
    header = ["##fileformat=VCFv4.2", *(f"##contig=<ID={name}>" for name in data.chromosomes)]
    header += [
        f'##FORMAT=<ID={name},Number=1,Type=Float,Description="">' for name in ("BAF", "LRR")
    ]
    sites = {"#CHROM": data.values("chrom"), "POS": data.values("pos"), "ID": data.values("marker")}
    sites |= {"REF": "A", "ALT": "C", "QUAL": ".", "FILTER": ".", "INFO": ".", "FORMAT": "BAF:LRR"}
    table = pa.Table.from_pandas(pd.DataFrame(sites))
    for sample, *signal in zip(*map(data.values, ("sample", "baf", "lrr")), strict=True):
        fields = (pa.array(v, from_pandas=True).cast(pa.string()).fill_null(".") for v in signal)
        table = table.append_column(sample, pc.binary_join_element_wise(*fields, ":"))
    style = arrow_csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with (text := path.with_suffix(".vcf")).open("wb") as file:
        file.write("\n".join([*header, "\t".join(table.column_names), ""]).encode())
        arrow_csv.write_csv(table, file, style)
    command("bcftools", "view", "-Ou", "-o", path, text)
    text.unlink()
    return path


def bcftools_cnv_ns_per_cell(options: Options, data: ArrayData | None = None) -> float | None:
    """Return what ``bcftools cnv`` takes for the first sample of `data`, or a simulated one."""
    if not shutil.which("bcftools"):
        return None
    if data is None:
        data = simulate.cohort(1, options.size(200_000, 2000), rng=0).data
    path = write_bcf(data.isel(samples=slice(0, 1)), options.scratch / "peer.bcf")
    words = "bcftools", "cnv", "-s", data.values("sample")[0], "-o", options.scratch / "cnv", path
    return seconds(lambda: command(*words)) / data.n_markers * 1e9


def penncnv(options: Options, files: list[Path], pfb: Path) -> Path:
    """Run PennCNV on the autosomes of `files`, under its default model; return its calls' file."""
    model, out = options.scratch / "default.hmm", options.scratch / "penncnv.rawcnv"
    io.write_hmm(hmm.PennCNVModel(), model)
    script = options.penncnv / "detect_cnv.pl"
    command("perl", script, "-test", "-conf", "-hmm", model, "-pfb", pfb, "-out", out, *files)
    return out
