"""What a report is made of: sections of text, tables and pictures."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cnvlib._core import display

Formatter = Callable[[Any], str]

HALF, FULL = (5.8, 3.7), (11.6, 3.5)
_DPI = 130
_MAX_UNFOLDED_ROWS = 25


class Text(NamedTuple):
    """A paragraph; `style` is "text", "heading" or "warning"."""

    text: str
    style: str = "text"


class Picture(NamedTuple):
    """A PNG in base 64."""

    png: str
    caption: str
    wide: bool


class Table(NamedTuple):
    """Formatted cells. `total` counts the rows before a cut; a `folded` table starts shut."""

    caption: str
    headings: list[str]
    numeric: list[bool]
    rows: list[tuple[str, ...]]
    total: int
    folded: bool


Part = Text | Picture | Table


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]
    headlines: Mapping[str, str] = field(default_factory=dict)


def picture(
    draw: Callable[[Any], object],
    caption: str,
    size: tuple[float, float] = HALF,
    *,
    rows: int = 1,
) -> Picture:
    """Return what `draw` puts on new Axes. Pyplot is not involved, so no window opens."""
    figure, file = Figure(size, layout="constrained"), io.BytesIO()
    draw(figure.subplots(rows, sharex=True))
    figure.savefig(file, format="png", dpi=_DPI, metadata={"Software": None})
    return Picture(base64.b64encode(file.getvalue()).decode(), caption, size[0] > HALF[0])


def table(
    frame: pd.DataFrame,
    caption: str,
    columns: Mapping[str, tuple[str, str | Formatter]],
    *,
    max_rows: int,
) -> Table:
    """Return the first rows of those `columns` that are present, each with a heading and format.

    The column "place" is made from `chrom`, `start` and `end`.
    """
    shown = frame.head(max_rows)
    if "place" in columns:
        places = zip(shown["chrom"], shown["start"], shown["end"], strict=True)
        shown = shown.assign(place=[display.region(*place) for place in places])
    present = {name: how for name, how in columns.items() if name in shown}
    cells = [
        ["" if pd.isna(x) else how(x) if callable(how) else format(x, how) for x in shown[name]]
        for name, (_, how) in present.items()
    ]
    return Table(
        caption,
        [heading for heading, _ in present.values()],
        [shown[name].dtype.kind in "fiu" for name in present],
        list(zip(*cells, strict=True)),
        len(frame),
        len(shown) > _MAX_UNFOLDED_ROWS,
    )


def yes_or_no(flag: bool) -> str:
    return "yes" if flag else "no"


def length(bases: float) -> str:
    """Return "850 bp", "12.3 kb" or "1.5 Mb"."""
    power = int(np.clip(np.log10(max(bases, 1) + 0.5) // 3, 0, 2))
    return f"{bases / 1000**power:.{1 if power else 0}f} {('bp', 'kb', 'Mb')[power]}"
