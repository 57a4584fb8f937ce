"""Fitted genotype clusters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.fitted import Savable
from cnvlib._core.tiles import Floats


@dataclass(frozen=True, eq=False)
class Clusters(Savable):
    """Where two copies of each genotype lie, on arrays scaled to a median of 2.

    `centres` (the contrast B / (A + B); NaN if not polymorphic) and `levels` (log2 of A + B) have
    the rows AA, AB and BB, and a column for each of `markers`. `n_samples` arrays taught them.
    `typical_level`, the median autosomal level of AB, lets data with only some markers be scaled.
    """

    markers: NDArray[np.object_]
    centres: Floats
    levels: Floats
    pfb: Floats
    n_samples: int
    typical_level: float

    def __repr__(self) -> str:
        return f"Clusters: {len(self.markers):,} markers, from {self.n_samples:,} arrays"
