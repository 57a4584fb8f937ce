"""Samples in groups, such as batches or cases and controls, along one axis."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray

from cnvlib._core.tiles import Doubles
from cnvlib.errors import InputError, some
from cnvlib.plot.canvas import literal

_MOST_NUMBERS, _MOST_LABELS = 12, 48
_LETTERS_AN_INCH = 10
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Groups(NamedTuple):
    """Each sample's group, as an index into `labels`."""

    name: str
    codes: NDArray[np.intp]
    labels: list[str]

    @classmethod
    def of(cls, samples: pd.DataFrame, by: str) -> "Groups":
        """Group by a column. Measurements are cut into quartiles, and the missing come last."""
        if by not in samples:
            raise InputError(f"The samples have no {by!r}; they have {some(samples, 40)}.")
        column = samples[by]
        if column.dtype.kind in "fiu" and column.nunique() > _MOST_NUMBERS:
            cuts = pd.qcut(column.where(np.isfinite(column)), 4, duplicates="drop")
            codes = cuts.cat.codes.to_numpy(np.intp)
            labels = [f"{part.left:.3g} to {part.right:.3g}" for part in cuts.cat.categories]
        else:
            codes, found = pd.factorize(column, sort=column.dtype.kind in "fiub")
            labels = [f"{v:g}" if isinstance(v, float) else literal(v) for v in found]
        if (codes < 0).any():
            codes, labels = np.where(codes < 0, len(labels), codes), [*labels, "missing"]
        return cls(literal(by), codes, labels)

    def spread(self) -> Doubles:
        """Return each sample's place in its group's strip, evenly scattered without a seed."""
        return self.codes + 0.7 * (np.arange(len(self.codes)) * _GOLDEN_RATIO % 1 - 0.5)

    def label_x(self, ax: Axes) -> None:
        """Name the strips; of very many, every few."""
        count = len(self.labels)
        step = -(-count // _MOST_LABELS)
        crowded = (
            count * (max(map(len, self.labels)) + 1)
            > _LETTERS_AN_INCH * ax.bbox.width / ax.figure.dpi
        )
        ax.set_xticks(range(0, count, step), self.labels[::step], rotation=90 if crowded else 0)
        ax.tick_params(axis="x", labelsize="x-small" if count > 12 else "medium")
        ax.set(xlim=(-0.6, count - 0.4), xlabel=self.name)
