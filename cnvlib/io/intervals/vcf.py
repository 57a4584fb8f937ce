"""Writing calls as VCF: structural variants."""

from itertools import groupby
from typing import Any

import pandas as pd

from cnvlib import genome
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath
from cnvlib._version import __version__
from cnvlib.io._text.write import require_plain, write_line, writing
from cnvlib.io.intervals.common import for_writing, sequence_names
from cnvlib.io.signal.vcf import FIXED

_DEFINITIONS = """\
##ALT=<ID=DEL,Description="Fewer copies than the sample's ploidy">
##ALT=<ID=DUP,Description="More copies than the sample's ploidy">
##INFO=<ID=END,Number=1,Type=Integer,Description="Position of the last marker">
##INFO=<ID=SVTYPE,Number=1,Type=String,Description="Type of structural variant">
##INFO=<ID=SVLEN,Number=.,Type=Integer,Description="Difference in length between ALT and REF">
##INFO=<ID=IMPRECISE,Number=0,Type=Flag,Description="The bounds are those of the markers">
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype; 0/0 without a call of these bounds">
##FORMAT=<ID=CN,Number=1,Type=Integer,Description="Copy number">
##FORMAT=<ID=NM,Number=1,Type=Integer,Description="Markers in the call">
##FORMAT=<ID=CONF,Number=1,Type=Float,Description="Confidence of the call">
"""


def write_vcf(
    calls: pd.DataFrame, path: FilePath, *, data: ArrayData | None = None, prefix: str = ""
) -> None:
    """Write calls as VCF 4.2: a ``<DEL>`` or ``<DUP>`` record for each distinct interval.

    Carriers have ``GT``, ``CN``, ``NM`` (markers) and ``CONF``. With `data`, every one of its
    samples has a column, and the header names the build. `prefix` may be "chr".
    """
    calls = for_writing(calls)
    samples = pd.Index(calls["sample"].unique() if data is None else data.values("sample"))
    require_plain(samples, "sample")
    column = (
        samples.get_indexer(calls["sample"])
        if data is None
        else data.sample_indices(calls["sample"])
    )
    calls = calls.assign(column=column, contig=sequence_names(calls["chrom"], prefix))
    contigs = sorted(set(calls["contig"]), key=lambda c: genome.chromosome_key(c[len(prefix) :]))
    calls["rank"] = pd.Index(contigs).get_indexer(calls["contig"])
    header = ["##fileformat=VCFv4.2", f"##source=cnvlib {__version__}"]
    if data is not None and data.build:
        require_plain([data.build], "build")
        header.append(f"##reference={data.build}")
    header += [f"##contig=<ID={contig}>" for contig in contigs]
    ordered = calls.sort_values(["rank", "start", "end", "kind"]).itertuples()
    with writing(path) as file:
        file.write(("\n".join(header) + "\n" + _DEFINITIONS).encode())
        write_line(file, [*FIXED, *samples] if len(samples) else FIXED[:-1])
        for _, carriers in groupby(ordered, lambda c: (c.rank, c.start, c.end, c.kind)):
            write_line(file, _record(list(carriers), len(samples)))


def _record(carriers: list[Any], n_samples: int) -> list[object]:
    call, cells = carriers[0], ["0/0"] * n_samples
    for carrier in carriers:
        change = abs(carrier.copy_number - carrier.ploidy)
        both = "1/1" if carrier.copy_number == 0 else "./1"
        genotype = "1" if carrier.ploidy == 1 else "0/1" if change == 1 else both
        numbers = (carrier.copy_number, carrier.n_markers, carrier.confidence)
        cells[carrier.column] = ":".join(
            [genotype, *("." if pd.isna(n) else f"{n:g}" for n in numbers)]
        )
    kind, sign = ("DEL", -1) if call.kind == "loss" else ("DUP", 1)
    info = f"IMPRECISE;SVTYPE={kind};END={call.end};SVLEN={sign * (call.end - call.start)}"
    # POS is the base before the event.
    site = [call.contig, max(call.start, 1), ".", "N", f"<{kind}>", ".", "PASS", info]
    return [*site, "GT:CN:NM:CONF", *cells]
