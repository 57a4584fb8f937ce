"""Allele summaries from Affymetrix Power Tools: a column for each array, a row for each allele."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cnvlib._core.tables import INTENSITY_ONLY_PREFIXES
from cnvlib.errors import some
from cnvlib.io._text.fields import FLOAT, MISSING, TEXT, stacked
from cnvlib.io._text.lines import UnrecognisedError
from cnvlib.io._text.table import Table
from cnvlib.io.signal.blocks import Block

PROBESET = ("probesetid",)


@dataclass(frozen=True)
class Summary:
    """Rows ``NAME-A`` and ``NAME-B``; an intensity-only marker has ``NAME`` or only ``NAME-A``."""

    table: Table

    @property
    def path(self) -> Path:
        return self.table.path

    def blocks(self, coordinates: bool) -> Iterator[Block]:
        """Yield the A rows and the B rows of each piece of the file, on a linear scale."""
        table, name = self.table, self.table.require(PROBESET, "probeset_id")
        arrays = [i for i, key in enumerate(table.keys) if key and i != name and self._numeric(i)]
        if not arrays:
            raise UnrecognisedError(f"{self.path}: no column beside 'probeset_id' holds numbers.")
        samples = pa.array([table.header[index] for index in arrays], TEXT)
        columns = {"name": (name, TEXT)} | {str(index): (index, FLOAT) for index in arrays}
        logarithms = None
        for batch in table.batches(columns, filled=["name"]):
            names, values = batch["name"], stacked(batch.columns[1:])
            is_a, is_b = (np.asarray(pc.ends_with(names, suffix)) for suffix in ("-A", "-B"))
            if logarithms is None:
                self._require_summary(names, is_a | is_b)
                logarithms = self._in_logarithms(values)
            values = np.exp2(values) if logarithms else values
            bare = pc.if_else(is_a | is_b, pc.utf8_slice_codeunits(names, 0, -2), names)
            for variable, rows in (("allele_a", ~is_b), ("allele_b", is_b)):
                markers = pa.table({"name": bare.filter(rows)})
                yield Block(markers, samples, {variable: values.compress(rows, axis=1)})

    def _numeric(self, column: int) -> bool:
        """Tell an array from a column of remarks, by its first rows."""
        cells = {row[column] for row in self.table.rows if column < len(row)} - {*MISSING, "NaN"}
        return not cells or any(re.match(r"[-+.]?\d", cell) for cell in cells)

    def _in_logarithms(self, values: np.ndarray) -> bool:
        if stated := re.search(r"quantification-scale=(\w+)", "\n".join(self.table.preamble)):
            return stated[1].lower() == "log2"
        # A scanner's 16 bits end at 16 in log2, and its background alone is above 20 otherwise.
        finite = values[np.isfinite(values)]
        return bool(len(finite) and finite.max() < 20 and finite.mean() > 6)

    def _require_summary(self, names: pa.ChunkedArray, suffixed: np.ndarray) -> None:
        """Refuse APT's tables of calls and confidences, which have the same header."""
        first = names[0].as_py()
        if not suffixed.any() and not first.startswith(INTENSITY_ONLY_PREFIXES):
            raise UnrecognisedError(
                f"{self.path}: expected allele summaries, in rows NAME-A and NAME-B; found "
                f"{some(names[:3].to_pylist())}. Run APT with --summaries."
            )
