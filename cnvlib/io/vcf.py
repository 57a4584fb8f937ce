"""VCF: signal in from FORMAT ``LRR`` and ``BAF``; calls out as structural variants."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cnvlib import genome
from cnvlib._version import __version__
from cnvlib.data import ArrayData
from cnvlib.errors import InputError
from cnvlib.io._blocks import Block, chosen_variables
from cnvlib.io._calls import for_writing, sequence_names
from cnvlib.io._fields import FLOAT, INTEGER, LABEL, TEXT, first_non_number
from cnvlib.io._finding import find_table
from cnvlib.io._writing import require_plain, write_line, writing
from cnvlib.saving import FilePath
from cnvlib.tiles import Floats

MAGIC = (b"##fileformat=VCF", b"\xef\xbb\xbf##fileformat=VCF")
FAILED = "records that fail FILTER"

_TAGS = {"lrr": "LRR", "baf": "BAF", "allele_a": "NORMX", "allele_b": "NORMY"}
_CHR1_LENGTHS = {"247249719": "hg18", "249250621": "hg19", "248956422": "hg38"}
_SITE = {"chrom": (0, LABEL), "pos": (1, INTEGER), "name": (2, TEXT), "ref": (3, TEXT)}
_SITE |= {"alt": (4, TEXT), "filter": (6, TEXT), "format": (8, LABEL)}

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
_FIXED = ("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT")


@dataclass(frozen=True)
class Vcf:
    """A record for each marker. Records that fail FILTER are left out.

    It is read as the table that it is: htslib is slower by the record, and crashes on a short one.
    """

    path: Path

    def blocks(self, coordinates: bool) -> Iterator[Block]:
        """Yield runs of records, for all samples."""
        table = find_table(self.path, "a line '#CHROM POS ID ...'", _is_header)
        samples = pa.array(table.header[len(_FIXED) :], TEXT)
        tags, build = described(self.path, "\n".join(table.preamble), len(samples))
        require_last_block(self.path)
        if not table.ends_with_line():
            raise InputError(f"{self.path}: truncated at its last record. Copy it again.")
        cells = {str(index): (index, TEXT) for index in range(len(_FIXED), len(table.header))}
        for batch in table.batches(_SITE | cells, filled=["name"]):
            passed = pc.is_in(batch["filter"], pa.array([".", "PASS"]))
            live = batch if pc.all(passed).as_py() else batch.filter(passed)
            markers = live.select(["chrom", "pos"]).append_column("name", _names(live))
            values = self._values(live, tags) if len(live) else {}
            yield Block(markers, samples, values, {FAILED: len(batch) - len(live)}, build)

    def _values(self, batch: pa.Table, tags: dict[str, str]) -> dict[str, Floats]:
        formats = batch["format"].combine_chunks()
        keys = [text.split(":") for text in formats.dictionary.to_pylist()]
        cells = pa.concat_arrays(
            [c for column in batch.columns[len(_SITE) :] for c in column.chunks]
        )
        fields = pc.split_pattern(cells, ":")
        bounds = np.asarray(fields.offsets)
        first, stop = bounds[:-1].reshape(-1, len(batch)), bounds[1:].reshape(-1, len(batch))
        values = {}
        for name, tag in tags.items():
            place = np.array([k.index(tag) if tag in k else -1 for k in keys])[formats.indices]
            # A sample's last fields may be left off.
            absent = (place < 0) | (first + place >= stop)
            text = fields.values.take(pa.array((first + place).ravel(), mask=absent.ravel()))
            try:
                if pc.any(missing := pc.equal(text, ".")).as_py():
                    text = pc.if_else(missing, None, text)
                values[name] = np.asarray(text.cast(FLOAT)).reshape(first.shape)
            except pa.ArrowInvalid as error:
                site = batch.slice(first_non_number(text, FLOAT) % len(batch), 1).to_pylist()[0]
                place_name = f"{self.path}, record at {site['chrom']}:{site['pos']}"
                raise InputError(f"{place_name}: expected one number as {tag}. {error}") from None
        return values


def _is_header(fields: list[str]) -> bool:
    return tuple(fields[:8]) == _FIXED[:8]


def _names(batch: pa.Table) -> pa.ChunkedArray:
    if not pc.any(unnamed := pc.equal(batch["name"], ".")).as_py():
        return batch["name"]
    parts = [batch[name].cast(TEXT) for name in ("chrom", "pos", "ref", "alt")]
    site = pc.binary_join_element_wise(*parts, pa.scalar(":", TEXT), null_handling="replace")
    return pc.if_else(unnamed, site, batch["name"])


def described(path: Path, header: str, n_samples: int) -> tuple[dict[str, str], str | None]:
    """Return the FORMAT tag of each variable to read, and the build, from a header."""
    names = chosen_variables({n for n, tag in _TAGS.items() if f"##FORMAT=<ID={tag}," in header})
    if not names or not n_samples:
        raise InputError(f"{path}: the header declares no sample with the FORMAT field LRR.")
    length = re.search(r"##contig=<ID=(?:chr)?1,.*?length=(\d+)", header)
    return {name: _TAGS[name] for name in names}, _CHR1_LENGTHS.get(length[1]) if length else None


def require_last_block(path: Path) -> None:
    """Refuse a bgzip file that was cut between two blocks, which would pass for whole."""
    with path.open("rb") as file:
        blocked = file.read(14)[12:] == b"BC"
        file.seek(max(path.stat().st_size - 28, 0))
        if blocked and not file.read().endswith(b"\x03" + bytes(9)):
            raise InputError(f"{path}: truncated: it lacks bgzip's last block. Copy it again.")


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
        write_line(file, [*_FIXED, *samples] if len(samples) else _FIXED[:-1])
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
