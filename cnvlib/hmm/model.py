"""What a copy-number model gives the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import Savable
from cnvlib._core.tiles import Floats, Mask, Tile, length, range_at
from cnvlib.errors import InputError
from cnvlib.hmm.engine import batch_size
from cnvlib.hmm.segmenting import Runs, likeliest_runs

# From a tile's rows of one ploidy to their packed log emissions, valid until the next.
Emitter = Callable[[NDArray[np.intp], int], Floats]


class Chain(ABC):
    """A model bound to one data set, as a task receives it: picklable, and without labels."""

    def __init__(self, data: ArrayData, copies: tuple[int, ...]) -> None:
        self.copies = copies
        self.pos = data.values("pos")
        self.stretches = data.stretches

    @abstractmethod
    def emitter(self, tile: Tile) -> Emitter:
        """Read a tile in one stretch, and return the function that gives its emissions."""

    @abstractmethod
    def transitions(self, markers: slice, ploidy: int) -> Floats:
        """Return [marker, from, to] along one stretch."""

    def linked(self, markers: slice) -> Mask:
        """Return which markers of a stretch may share a CNV with the one before."""
        return np.ones(length(markers), bool)

    def runs(
        self, log_emissions: Floats, log_transitions: Floats, n_samples: int, ploidy: int
    ) -> Runs:
        """Return the calls in packed emissions: by default, the runs of the Viterbi path."""
        return likeliest_runs(log_emissions, log_transitions, n_samples, self.copies, ploidy)[0]

    def batches(self, tile: Tile) -> Iterator[tuple[NDArray[np.intp], int]]:
        """Yield rows of a tile in one stretch, with the ploidy that they share, if it is not 0."""
        ploidy = range_at(self.stretches, tile.markers)[1][tile.samples]
        size = batch_size(tile.shape[1])
        for copies in (2, 1):
            rows = np.flatnonzero(ploidy == copies)
            for start in range(0, len(rows), size):
                yield rows[start : start + size], copies


@dataclass(frozen=True, eq=False)
class Model(Savable, ABC):
    """A copy-number HMM. `copies` holds each state's copy number.

    In a study's reference, `earlier` holds what the stages before the HMM learned.
    """

    earlier: tuple[Savable, ...] = field(default=(), kw_only=True, repr=False)

    copies: ClassVar[tuple[int, ...]]
    min_markers: ClassVar[int] = 3
    calls_from_posterior: ClassVar[bool] = False

    def prepare(self, data: ArrayData, *, n_threads: int | None = None) -> ArrayData:
        """Return data with all that `bind` reads. It carries this model, or its refit.

        What a model learns of a sample is kept in variables, so that any part of the result can be
        bound with no further work.
        """
        return data.with_model(self)

    @abstractmethod
    def bind(self, data: ArrayData) -> Chain:
        """Return the chain for prepared data, or for a selection from it."""


def model_of(data: ArrayData) -> Model:
    """Return the model that `data` carries, or refuse it."""
    if not isinstance(data, ArrayData) or data.model is None:
        raise InputError("The data carries no model: use study.data, or hmm.probabilities first.")
    return data.model
