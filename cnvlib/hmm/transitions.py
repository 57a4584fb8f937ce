"""Transitions that depend on the distance between markers."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cnvlib.tiles import Floats

TYPICAL_GAP = 5000
MOST_LEAVING = 0.999


def gaps(pos: NDArray[np.integer]) -> Floats:
    """Return each marker's distance from the one before, at least 1."""
    return np.maximum(np.diff(pos, prepend=pos[:1]), 1).astype(np.float32)


def by_distance(
    pos: NDArray[np.integer], rates: ArrayLike, reach: ArrayLike, initial: ArrayLike
) -> Floats:
    """Return transitions [marker, from, to] along one chromosome.

    `rates` [from, to] holds the chances of changing state over 5 kb; its diagonal is ignored. Over
    d bases they are multiplied by ``(1 - exp(-d / reach)) / (1 - exp(-5000 / reach))``, with one
    `reach` or one for each state left.
    """
    changes = np.array(rates, np.float32)
    np.fill_diagonal(changes, 0)
    reaches = np.broadcast_to(np.asarray(reach, np.float32), len(changes))[:, None]
    factor = np.expm1(-gaps(pos) / reaches) / np.expm1(-TYPICAL_GAP / reaches)
    return _completed(changes[:, :, None] * factor[:, None], initial)


def _completed(changes: Floats, initial: ArrayLike) -> Floats:
    """Return transitions [marker, from, to] from `changes` [from, to, marker], which is used up.

    Its diagonal must be 0. Rows that reach 1 are scaled back, and staying takes the rest.
    """
    changes[changes > 1] = MOST_LEAVING
    leaving = changes.sum(1)
    for state, row in enumerate(leaving):
        crowded = np.flatnonzero(row >= 1)
        changes[state][:, crowded] *= MOST_LEAVING / row[crowded]
        row[crowded] = MOST_LEAVING
        changes[state, state] = 1 - row
    changes[:, :, 0] = initial
    return np.ascontiguousarray(changes.transpose(2, 0, 1))
