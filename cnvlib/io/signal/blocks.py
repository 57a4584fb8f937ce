"""What a reader of signal hands over: blocks of values, with the names of their two sides."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from cnvlib._core.tiles import Floats


@dataclass(frozen=True)
class Block:
    """Part of a file. `markers` has `name`, and perhaps `chrom` and `pos`.

    Values are sample x marker; or, in a long table, flat, with one sample and marker for each.
    """

    markers: pa.Table
    samples: pa.Array | pa.ChunkedArray
    values: Mapping[str, Floats]
    left_out: Mapping[str, int] = field(default_factory=dict)
    build: str | None = None


class Layout(Protocol):
    """One file of signal, recognised but not yet read. It is picklable."""

    @property
    def path(self) -> Path: ...

    def blocks(self, coordinates: bool) -> Iterator[Block]:
        """Yield the whole file. Without `coordinates`, chromosome and position may be skipped."""


def chosen_variables(found: set[str]) -> list[str]:
    """Return the variables to read of those `found`: LRR and BAF, or else both intensities."""
    if "lrr" in found:
        return [name for name in ("lrr", "baf") if name in found]
    return ["allele_a", "allele_b"] if {"allele_a", "allele_b"} <= found else []


def stem(path: Path | str) -> str:
    """Return a file's name without its folder, its compression and its last suffix."""
    name = Path(str(path).replace("\\", "/"))
    return Path(name.stem).stem if name.suffix in (".gz", ".bz2", ".xz", ".zst") else name.stem
