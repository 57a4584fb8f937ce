"""From posteriors to the runs of markers that are called."""

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.ranges import Integers
from cnvlib._core.tiles import Floats, Mask
from cnvlib.hmm import engine
from cnvlib.hmm.segmenting import Runs, join

LEAST_IN_RUN = 0.02  # a marker under this probability ends a run
# Two sure runs are one if their gap is a small share of the longer, and not far above the same
# share of the shorter.
BRIDGED_SHARE = 0.1
BRIDGED_MARKERS = 10
# Log odds, for each marker under three: artefacts that short are commoner than CNVs.
SHORT_PENALTY = 3
# A call spans a gap such as a centromere with so many markers on both sides, and no longer a gap.
SPANNING_MARKERS, SPANNING_BASES = 30, 35_000_000


def probable_runs(
    cells: engine.Excursions,
    copies: tuple[int, ...],
    ploidy: int,
    linked: Mask,
    pos: Integers,
) -> Runs:
    """Return runs of raised probability of no copy, of another loss, and of a gain.

    A run's probability is the highest of its markers'. It covers those with half of that or more.
    `linked` says which markers are near enough to the one before to share a short CNV with it.
    """
    counts, p = np.array(copies), cells.probabilities
    island, found = (~linked).cumsum(), []
    for direction in (counts < ploidy, counts > ploidy):
        changed = p @ direction.astype(np.float32)
        kept = np.flatnonzero(changed > LEAST_IN_RUN)
        if len(kept):
            near = engine.Excursions._make(column[kept] for column in cells)
            found.append(_runs_towards(near, counts, direction, island, pos))
    return join(found)


def _begins(sample: Integers, marker: NDArray[np.int32], island: Integers) -> Mask:
    """Tell which cells do not go on from the one before."""
    return np.r_[True, (np.diff(sample) != 0) | (np.diff(marker + island[marker]) != 1)]


def _runs_towards(
    cells: engine.Excursions,
    counts: Integers,
    direction: Mask,
    island: Integers,
    pos: Integers,
) -> Runs:
    sample, marker, p = cells
    changed = p @ direction.astype(np.float32)
    begins = _begins(sample, marker, island)
    core = changed >= np.maximum.reduceat(changed, np.flatnonzero(begins))[begins.cumsum() - 1] / 2
    sample, marker, p, changed = sample[core], marker[core], p[core], changed[core]

    empty = (p[:, counts == 0].sum(1) > changed / 2) & direction[0]
    starts = np.flatnonzero(_begins(sample, marker, island) | np.diff(empty, prepend=empty[0]))
    bridged = _bridged(starts, marker, changed, empty, island, pos)
    starts = starts[np.r_[True, ~(bridged & (sample[starts[1:]] == sample[starts[1:] - 1]))]]

    # The rest is summed, not taken from 1, so that odds stay exact near certainty.
    unchanged = np.maximum(p @ (~direction).astype(np.float32), 1e-37)
    log_odds = np.maximum.reduceat(np.log(changed) - np.log(unchanged), starts).astype(np.float64)
    copy_number = counts[(np.add.reduceat(p, starts) * direction).argmax(1)]
    stop = marker[np.r_[starts[1:], len(marker)] - 1].astype(np.intp) + 1
    log_odds -= SHORT_PENALTY * (3 - (stop - marker[starts])).clip(0)
    return Runs(
        sample[starts], marker[starts].astype(np.intp), stop, copy_number, log_odds, log_odds
    )


def _bridged(
    starts: Integers,
    marker: NDArray[np.int32],
    changed: Floats,
    empty: Mask,
    island: Integers,
    pos: Integers,
) -> Mask:
    """Tell which runs after the first are one CNV with the run before, in the same sample."""
    lengths = np.diff(starts, append=len(marker))
    later = starts[1:]
    gap = marker[later] - marker[later - 1] - 1
    shorter, longer = np.minimum(lengths[1:], lengths[:-1]), np.maximum(lengths[1:], lengths[:-1])
    sure = np.maximum.reduceat(changed, starts) > 0.9
    alike = (empty[later] == empty[later - 1]) | ((gap == 0) & (shorter < 3))
    close = (gap == 0) | (
        (gap <= BRIDGED_SHARE * longer)
        & (gap <= BRIDGED_MARKERS + BRIDGED_SHARE * shorter)
        & sure[1:]
        & sure[:-1]
    )
    bases = pos[marker[later]] - pos[marker[later - 1]]
    spanning = (shorter >= SPANNING_MARKERS) & (bases <= SPANNING_BASES)
    close &= (island[marker[later]] == island[marker[later - 1]]) | spanning
    return alike & close
