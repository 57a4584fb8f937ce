"""A row for each sample and marker: GenomeStudio's Final Report, with or without its header."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from cnvlib.io._text.fields import FLOAT, SAMPLE, TEXT, stacked
from cnvlib.io._text.table import Table
from cnvlib.io.signal.blocks import HEADINGS, Block, chosen_variables, marker_columns, stem


@dataclass(frozen=True)
class FinalReport:
    """A long table. Without a column of samples it holds one, named after the file."""

    table: Table

    @property
    def path(self) -> Path:
        return self.table.path

    def blocks(self, coordinates: bool) -> Iterator[Block]:
        """Yield the rows as they come."""
        found = self.table.columns(**{name: (keys, FLOAT) for name, keys in HEADINGS.items()})
        names = chosen_variables(set(found))
        if not names:
            self.table.require(HEADINGS["lrr"], "Log R Ratio")
        described = marker_columns(self.table, coordinates)
        sample = self.table.columns(sample=(SAMPLE, TEXT))
        columns = described | sample | {name: found[name] for name in names}
        for batch in self.table.batches(columns, filled=["name", *sample]):
            values = {name: stacked([batch[name]]) for name in names}
            if sample:
                flat = {name: array[0] for name, array in values.items()}
                yield Block(batch.select(list(described)), batch["sample"], flat)
            else:
                yield Block(batch.select(list(described)), pa.array([stem(self.path)]), values)
