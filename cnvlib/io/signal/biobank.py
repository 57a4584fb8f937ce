"""UK Biobank's matrices: numbers alone, with rows as in a ``.bim`` and columns as in a ``.fam``."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
import pyarrow as pa

from cnvlib import genome
from cnvlib._core import tables
from cnvlib.errors import InputError
from cnvlib.io._text.fields import TEXT
from cnvlib.io._text.lines import UnrecognisedError
from cnvlib.io._text.table import Table
from cnvlib.io.signal.blocks import Block

_VALUE = re.compile(r"(?i)-?(\d+([.,]\d*)?(e[-+]?\d+)?|inf(inity)?)|nan?")
# 22431 and 22437 are the Biobank's numbers for the two fields.
_NAMES = {"lrr": r"l2r|lrr|22431", "baf": r"baf|22437"}
_CHROMOSOME = re.compile(r"(?i)(?:chr|(?<![a-z])c)_?(\d+|XY|X|Y|MT)(?![a-z\d])")


def is_row(fields: list[str]) -> bool:
    """Tell whether a line is numbers alone."""
    return all(map(_VALUE.fullmatch, fields[:100]))


@dataclass(frozen=True)
class Matrix:
    """One variable for all samples, on one chromosome or on all."""

    table: Table
    variable: str
    markers: pa.Array
    samples: pa.Array

    @classmethod
    def labelled(
        cls, table: Table, markers: pd.DataFrame | None, samples: pd.DataFrame | None
    ) -> Self:
        """Name a matrix's rows and columns after the user's tables, by their order."""
        path = table.path
        named = [n for n, pattern in _NAMES.items() if re.search(pattern, path.name.lower())]
        if len(named) != 1 or markers is None or samples is None:
            raise UnrecognisedError(
                f"{path}: numbers without a header. To read it as a matrix of UK Biobank's, have "
                "'l2r' or 'baf' in its name, and pass its .bim as markers= and .fam as samples=."
            )
        ids = tables.with_names(samples, "sample", "sample")["sample"]
        if len(ids) != table.width:
            raise InputError(
                f"{path}, line {len(table.preamble) + 1}: there are {table.width:,} columns, but "
                f"{len(ids):,} samples. Pass the .fam that came with the matrix, unchanged."
            )
        names = markers["name"]
        if (match := _CHROMOSOME.search(path.name)) and "chrom" in markers:
            chrom, species = genome.code_chromosomes(markers["chrom"])
            names = names[chrom == genome.name_chromosomes([match[1]], species)[0][0]]
        return cls(
            table, named[0], pa.array(names.to_numpy(), TEXT), pa.array(ids.to_numpy(), TEXT)
        )

    @property
    def path(self) -> Path:
        return self.table.path

    def blocks(self, coordinates: bool) -> Iterator[Block]:
        """Yield runs of rows."""
        count = 0
        for values in self.table.matrices():
            names = self.markers[count : count + values.shape[1]]
            count += values.shape[1]
            if count <= len(self.markers):
                yield Block(pa.table({"name": names}), self.samples, {self.variable: values})
        if count != len(self.markers):
            raise InputError(
                f"{self.path}: there are {count:,} rows, but {len(self.markers):,} markers in the "
                "table. The file is truncated, or the .bim is not its own."
            )
