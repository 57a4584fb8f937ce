"""BCF, the binary form of VCF, by way of htslib."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from cnvlib.errors import InputError
from cnvlib.io._text.fields import INTEGER, LABEL, TEXT
from cnvlib.io.signal import vcf
from cnvlib.io.signal.blocks import Annotations, Block

MAGIC = b"BCF\x02"

_BLOCK_CELLS = 1 << 21
_BLOCK_RECORDS = 1 << 14


@dataclass(frozen=True)
class Bcf:
    """A record for each marker. Records that fail FILTER are left out."""

    path: Path

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    def blocks(self, coordinates: bool) -> Iterator[Block]:
        """Yield runs of records, for all samples."""
        file, header, samples = self._open()
        tags, build = vcf.described(self.path, header, len(samples))
        records = self._records(file, list(tags.values()))
        size = min(_BLOCK_RECORDS, _BLOCK_CELLS // len(samples) + 1)
        while run := list(islice(records, size)):
            live = [record for record in run if record]
            columns = list(zip(*live, strict=True)) or [()] * (3 + len(tags))
            sides = zip(("name", "chrom", "pos"), columns, (TEXT, LABEL, INTEGER), strict=False)
            markers = pa.table({name: pa.array(column, kind) for name, column, kind in sides})
            values = {n: np.hstack(c) for n, c in zip(tags, columns[3:], strict=True) if live}
            yield Block(markers, samples, values, {vcf.FAILED: len(run) - len(live)}, build)

    def _open(self) -> tuple[Any, str, pa.Array]:
        try:
            from cyvcf2 import VCF
        except ImportError as error:
            raise InputError(f"{self.path}: reading BCF needs cnvlib-arrays[vcf].") from error
        vcf.require_last_block(self.path)
        try:
            file = VCF(str(self.path.resolve()), lazy=True)
            return file, file.raw_header, pa.array(file.samples, TEXT)
        except Exception as error:  # cyvcf2 raises the bare class
            raise InputError(f"{self.path}: the header is corrupt ({error}).") from error

    def _records(self, file: Any, tags: list[str]) -> Iterator[tuple[Any, ...] | None]:
        """Yield each record's name, chromosome, position and values; None if it fails FILTER."""
        absent, count = np.full((len(file.samples), 1), np.nan, np.float32), 0
        try:
            for record in file:
                site = record.CHROM, record.POS
                name = (
                    record.ID or f"{site[0]}:{site[1]}:{record.REF}:{','.join(record.ALT) or '.'}"
                )
                values = [absent if a is None else a for a in map(record.format, tags)]
                if any(a.shape != absent.shape or a.dtype != np.float32 for a in values):
                    raise ValueError("expected one Float for each sample")
                yield None if record.FILTER else (name, *site, *values)
                count += 1
        except Exception as error:  # cyvcf2 raises the bare class
            raise InputError(
                f"{self.path}, record {count + 1:,}: truncated or corrupt ({error})."
            ) from error


def recognise(files: Mapping[Path, bytes], _: Annotations) -> list[Bcf]:
    """Return a reader for each file of this format."""
    return [Bcf(path) for path, head in files.items() if head.startswith(MAGIC)]
