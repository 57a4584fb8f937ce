"""Runs of markers that are called, and those of the Viterbi path."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cnvlib._core.ranges import Integers
from cnvlib._core.tiles import Doubles, Floats, Mask
from cnvlib.hmm import engine


class Runs(NamedTuple):
    """Calls by index; `stop` is exclusive."""

    sample: Integers
    first: Integers
    stop: Integers
    copy_number: Integers
    confidence: Doubles
    log_odds: Doubles

    def where(self, keep: Mask) -> "Runs":
        return Runs._make(column[keep] for column in self)


NO_RUNS = Runs(*np.empty((4, 0), np.intp), *np.empty((2, 0)))


def join(parts: Sequence[Runs]) -> Runs:
    """Return all of `parts` as one."""
    return Runs(*map(np.concatenate, zip(NO_RUNS, *parts, strict=True)))


def likeliest_runs(
    log_emissions: Floats,
    log_transitions: Floats,
    n_samples: int,
    copies: tuple[int, ...],
    ploidy: int,
) -> tuple[Runs, Doubles]:
    """Return the Viterbi runs that are off `ploidy`, and their summed log emissions by state.

    The log odds are those of the run against the normal state, between normal flanks.
    """
    counts, normal = np.array(copies), copies.index(ploidy)
    bounds, sums = engine.viterbi_runs(
        log_emissions, log_transitions, n_samples, counts != ploidy, normal
    )
    sample, first, stop, state = bounds.T
    log_odds = sums[np.arange(len(state)), state] - sums[:, normal] + sums[:, -1]
    return Runs(sample, first, stop, counts[state], log_odds, log_odds), sums[:, :-1]
