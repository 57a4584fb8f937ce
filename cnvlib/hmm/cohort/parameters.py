"""The cohort model's emissions and rates, and their values before any sample is seen."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.fitted import Savable
from cnvlib._core.references import carried
from cnvlib._core.tiles import Floats, floats
from cnvlib.calibrate.model import USUAL_LOSS

COPIES = (0, 1, 2, 3, 4)
CHANGED = np.array([0, 1, 3, 4])  # the states off two copies; `entry` has a row for each
USUAL_LEVELS = (-2.8, USUAL_LOSS, 0.0, 0.27, 0.47)
USUAL_SPREADS = (1.2, 0.13, 0.0, 0.07, 0.1)  # the SD that a state adds to a marker's noise
USUAL_THIRD = 0.155
USUAL_ENTRY = (1e-6, 3e-5, 2e-5, 1e-6)  # for each sample and marker
USUAL_EXIT = 0.08
BAF_OUTLIERS = 0.03  # density
LEAST_RESPONSE = 0.55  # away from clear clusters, a state nearer to normal would only fit noise


@dataclass(frozen=True, eq=False)
class Emissions(Savable):
    """How each state looks.

    Attributes
    ----------
    levels, spreads
        Each state's mean LRR, and the SD that it adds to the noise, over all markers.
    means, variances
        The same, as [state, marker]; `variances` holds squares.
    baf_outliers
        The density of BAFs that fit no band. It is huge where BAF does not follow copy number.
    inflation
        A factor on the noise's variance, where neighbouring markers share their noise.
    freedom, width
        The degrees of freedom of LRR's Student's t, and its scale over the noise's SD.
    third
        How far three copies move a heterozygous BAF.
    """

    levels: tuple[float, ...]
    spreads: tuple[float, ...]
    means: Floats
    variances: Floats
    baf_outliers: Floats
    inflation: Floats
    freedom: int = 7
    width: float = 0.95
    third: float = USUAL_THIRD

    @classmethod
    def everywhere(
        cls,
        n_markers: int,
        levels: tuple[float, ...] = USUAL_LEVELS,
        spreads: tuple[float, ...] = USUAL_SPREADS,
    ) -> Self:
        """Return emissions that are the same at every marker."""
        means, sds = (
            floats(by_state)[:, None].repeat(n_markers, 1) for by_state in (levels, spreads)
        )
        return cls(
            levels,
            spreads,
            means,
            sds**2,
            *floats([BAF_OUTLIERS, 1.0])[:, None].repeat(n_markers, 1),
        )

    def at(self, positions: NDArray[np.intp]) -> Self:
        """Return the emissions of those markers; -1 is a new one."""
        blank = self.everywhere(len(positions), self.levels, self.spreads)
        tables = ("means", "variances", "baf_outliers", "inflation")
        moved: dict[str, Any] = {
            name: carried(getattr(self, name), getattr(blank, name), positions) for name in tables
        }
        return replace(self, **moved)


@dataclass(frozen=True, eq=False)
class Rates(Savable):
    """The prior on where CNVs start and end.

    Attributes
    ----------
    floor
        The chance at any marker of starting a loss of two copies or one, or a gain of one or two.
    entry
        What each marker adds to that, as [change, marker].
    exit
        The chance that a loss, or a gain, has ended before a marker.
    """

    floor: tuple[float, ...]
    entry: Floats
    exit: Floats

    @classmethod
    def everywhere(cls, n_markers: int, floor: tuple[float, ...] = USUAL_ENTRY) -> Self:
        """Return rates that are the same at every marker."""
        return cls(
            floor,
            np.zeros((4, n_markers), np.float32),
            np.full((2, n_markers), USUAL_EXIT, np.float32),
        )

    def at(self, positions: NDArray[np.intp]) -> Self:
        """Return the rates of those markers; -1 is a new one."""
        blank = self.everywhere(len(positions))
        return replace(
            self,
            entry=carried(self.entry, blank.entry, positions),
            exit=carried(self.exit, blank.exit, positions),
        )
