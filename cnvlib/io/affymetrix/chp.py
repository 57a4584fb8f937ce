"""Affymetrix's copy-number results, CYCHP and CNCHP: the log2 ratios of one array."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from cnvlib.errors import InputError, some
from cnvlib.io._formats import Annotations, Block, stem
from cnvlib.io._text.fields import LABEL, TEXT
from cnvlib.io.affymetrix.calvin import MAGIC, read_calvin

_GROUPS = ("ProbeSets", "MultiData")
_CODES = {24: "X", 25: "Y", 26: "MT", 255: "0"}


@dataclass(frozen=True)
class Chp:
    """A Calvin file with a data set ``CopyNumber``."""

    path: Path

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.path,)

    def blocks(self, coordinates: bool) -> Iterator[Block]:
        """Yield the file as one block."""
        file = read_calvin(self.path)
        group = next((name for name in _GROUPS if "CopyNumber" in file.groups.get(name, {})), None)
        if group is None:
            raise InputError(
                f"{self.path}: not a CYCHP or CNCHP file; it holds {some(file.groups)}. "
                "For CEL files, use io.read_cel."
            )
        table = file.table(group, "CopyNumber")
        kinds = {"ProbeSetName": "O", "Chromosome": "iu", "Position": "iu", "Log2Ratio": "f"}
        names, codes, pos, lrr = columns = [table[name] for name in kinds]
        for name, column in zip(kinds, columns, strict=True):
            if column.dtype.kind not in kinds[name]:
                raise InputError(f"{table.place}: {name!r} is {column.dtype}. The file is corrupt.")
        found, inverse = np.unique(codes, return_inverse=True)
        labels = pa.array([_CODES.get(code, str(code)) for code in found.tolist()], pa.string())
        markers = {
            "name": pa.array(names, TEXT),
            "chrom": labels.take(inverse).cast(LABEL),
            "pos": pos.astype(np.int64),
        }
        build = file.header.parameters.get("affymetrix-algorithm-param-genome-version")
        sample = pa.array([stem(self.path)], TEXT)
        yield Block(pa.table(markers), sample, {"lrr": lrr[None]}, build=str(build or "") or None)


def recognise(files: Mapping[Path, bytes], _: Annotations) -> list[Chp]:
    """Return a reader for each file of this format."""
    return [Chp(path) for path, head in files.items() if head.startswith(MAGIC)]
