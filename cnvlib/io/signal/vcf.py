"""Signal in VCF, from FORMAT ``LRR`` and ``BAF``."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cnvlib._core.tiles import Floats
from cnvlib.errors import InputError
from cnvlib.io._text.fields import FLOAT, INTEGER, LABEL, TEXT, first_non_number
from cnvlib.io._text.header import find_table
from cnvlib.io.signal.blocks import Annotations, Block, chosen_variables

MAGIC = (b"##fileformat=VCF", b"\xef\xbb\xbf##fileformat=VCF")
FAILED = "records that fail FILTER"

_TAGS = {"lrr": "LRR", "baf": "BAF", "allele_a": "NORMX", "allele_b": "NORMY"}
_CHR1_LENGTHS = {"247249719": "hg18", "249250621": "hg19", "248956422": "hg38"}
_SITE = {"chrom": (0, LABEL), "pos": (1, INTEGER), "name": (2, TEXT), "ref": (3, TEXT)}
_SITE |= {"alt": (4, TEXT), "filter": (6, TEXT), "format": (8, LABEL)}

FIXED = ("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT")


@dataclass(frozen=True)
class Vcf:
    """A record for each marker. Records that fail FILTER are left out.

    It is read as the table that it is: htslib is slower by the record, and crashes on a short one.
    """

    path: Path

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    def blocks(self, coordinates: bool) -> Iterator[Block]:
        """Yield runs of records, for all samples."""
        table = find_table(self.path, "a line '#CHROM POS ID ...'", _is_header)
        samples = pa.array(table.header[len(FIXED) :], TEXT)
        tags, build = described(self.path, "\n".join(table.preamble), len(samples))
        require_last_block(self.path)
        if not table.ends_with_line():
            raise InputError(f"{self.path}: truncated at its last record. Copy it again.")
        cells = {str(index): (index, TEXT) for index in range(len(FIXED), len(table.header))}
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
    return tuple(fields[:8]) == FIXED[:8]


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


def recognise(files: Mapping[Path, bytes], _: Annotations) -> list[Vcf]:
    """Return a reader for each file of this format."""
    return [Vcf(path) for path, head in files.items() if head.startswith(MAGIC)]
