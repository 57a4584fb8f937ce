"""A row for each marker: PennCNV's signal files, Full Data Tables and Axiom's exports."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from cnvlib.errors import InputError, some
from cnvlib.io._text.fields import FLOAT, TEXT, stacked
from cnvlib.io._text.table import Table
from cnvlib.io.signal.blocks import HEADINGS, Block, chosen_variables, marker_columns, stem


def _pattern(name: str) -> str:
    return "|".join(r"[\W_]*".join(heading) for heading in HEADINGS[name])


_HEADING = re.compile(
    r"(?is)(?:(?P<sample>.*?)[._ :])??(?:"
    + "|".join(f"(?P<{name}>{_pattern(name)})" for name in HEADINGS)
    + ")"
)


def parse_heading(heading: str) -> tuple[str, str] | None:
    """Return the sample (empty if there is no prefix) and the variable that a heading names."""
    match = _HEADING.fullmatch(heading) if len(heading) < 1000 else None
    return ((match["sample"] or "").strip(), str(match.lastgroup)) if match else None


@dataclass(frozen=True)
class DataTable:
    """A table with the columns ``ID.Log R Ratio`` and ``ID.B Allele Freq`` for each sample."""

    table: Table

    @property
    def path(self) -> Path:
        return self.table.path

    def blocks(self, coordinates: bool) -> Iterator[Block]:
        """Yield each range of markers, for all the samples that have the same variables."""
        places = self._places()
        described = marker_columns(self.table, coordinates)
        groups: dict[tuple[str, ...], list[str]] = {}
        for sample, found in places.items():
            groups.setdefault(tuple(found), []).append(sample)
        numeric = {str(i): (i, FLOAT) for found in places.values() for i in found.values()}
        for batch in self.table.batches(described | numeric, filled=["name"]):
            by_name = dict(zip(batch.column_names, batch.columns, strict=True))
            for variables, samples in groups.items():
                values = {
                    name: stacked([by_name[str(places[sample][name])] for sample in samples])
                    for name in variables
                }
                yield Block(batch.select(list(described)), pa.array(samples, TEXT), values)

    def _places(self) -> dict[str, dict[str, int]]:
        """Return, for each sample, the column of each variable to read."""
        places: dict[str, dict[str, int]] = {}
        for index, heading in enumerate(self.table.header):
            if parsed := parse_heading(heading):
                sample, name = parsed[0] or stem(self.path), parsed[1]
                if places.setdefault(sample, {}).setdefault(name, index) != index:
                    raise InputError(
                        f"{self.path}: the sample {sample!r} occurs twice, in columns "
                        f"{places[sample][name] + 1} and {index + 1}. Rename or remove one."
                    )
        names = chosen_variables({name for found in places.values() for name in found})
        if not names:
            self.table.require(HEADINGS["lrr"], "Log R Ratio")
        chosen = {s: {n: found[n] for n in names if n in found} for s, found in places.items()}
        if lacking := [s for s, found in chosen.items() if found and names[0] not in found]:
            heading = "Log R Ratio" if names[0] == "lrr" else "X"
            raise InputError(f"{self.path}: there is no column {heading!r} for {some(lacking)}.")
        return {sample: found for sample, found in chosen.items() if found}
