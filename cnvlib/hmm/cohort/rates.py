"""Learning where CNVs start and end.

A sample's own posterior must not raise its own prior, or a false call confirms itself. Each marker
therefore drops its largest contribution: exact for that sample, and cautious for all others.
"""

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.tiles import Floats, Mask
from cnvlib.hmm.cohort.expectation import Cells
from cnvlib.hmm.cohort.parameters import CHANGED, USUAL_ENTRY, USUAL_EXIT, Rates

FLOOR_PRIOR_EVENTS = 1  # chips differ widely in how many CNVs they show
ENTRY_PRIOR_SAMPLES = 4
EXIT_PRIOR_CARRIERS = 3
CHANCE_STARTS = 0.3  # doubtful starts that add up to less than this are not yet a recurrence


class _Counts:
    """Sums by marker, with the largest term of each."""

    def __init__(self, kinds: int, n_markers: int) -> None:
        self.total, self.largest = np.zeros((2, kinds, n_markers), np.float32)

    def add(self, marker: NDArray[np.intp], amounts: Floats) -> None:
        cell, kind = np.nonzero(amounts > 0.005)
        where, amount = kind * self.total.shape[1] + marker[cell], amounts[cell, kind]
        np.add.at(self.total.reshape(-1), where, amount)
        np.maximum.at(self.largest.reshape(-1), where, amount)

    @property
    def others(self) -> Floats:
        return self.total - self.largest


class RateCounts:
    """Expected numbers of carriers, and of CNVs that start and end, at each marker.

    `linked` says which markers are near enough to the one before to share a CNV with it.
    """

    def __init__(self, linked: Mask) -> None:
        self.linked = np.r_[linked, False]
        self.entries, self.exits = _Counts(4, len(linked)), _Counts(2, len(linked) + 1)
        self.carriers = _Counts(2, len(linked) + 1)

    def add(self, cells: Cells) -> None:
        """Count cells. A rise in probability from one marker to the next is a start."""
        by_change = cells.p[:, CHANGED]
        haploid = cells.ploidy == 1
        p = cells.p[haploid]
        by_change[haploid] = np.c_[np.zeros(len(p)), p[:, 0], p[:, 2], p[:, 3:].sum(1)]
        by_direction = by_change[:, ::2] + by_change[:, 1::2]
        follows = (cells.follows & self.linked[cells.marker])[:, None]
        rise = by_direction - np.roll(by_direction, 1, axis=0) * follows
        fall = by_direction - np.roll(by_direction * follows, -1, axis=0)
        self.entries.add(
            cells.marker, by_change * (rise / np.maximum(by_direction, 1e-9)).repeat(2, axis=1)
        )
        self.exits.add(cells.marker + 1, fall)
        self.carriers.add(cells.marker + 1, by_direction)

    def rates(self, samples_at: Floats) -> Rates:
        """Return the rates, given how many samples were counted at each marker."""
        usual = np.array(USUAL_ENTRY)
        prior_cells = FLOOR_PRIOR_EVENTS / usual.sum()
        # What the markers dropped is the rate of events that no one else shares.
        unshared = self.entries.largest.sum(1, dtype=np.float64)
        floor = (unshared + usual * prior_cells) / (samples_at.sum(dtype=np.float64) + prior_cells)
        # Only those who are not in a CNV already can start one.
        free = (samples_at - self.carriers.total[:, :-1].sum(0) * self.linked[:-1]).clip(0)
        entry = (self.entries.others - CHANCE_STARTS).clip(0) / (free + ENTRY_PRIOR_SAMPLES)
        exits = (self.exits.others + EXIT_PRIOR_CARRIERS * USUAL_EXIT) / (
            self.carriers.others + EXIT_PRIOR_CARRIERS
        )
        return Rates(
            tuple(floor.tolist()), entry.astype(np.float32), exits[:, :-1].clip(1e-4, 0.999)
        )
