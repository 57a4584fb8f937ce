"""Transitions that depend on the distance between markers, or on nothing."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cnvlib._core.tiles import Floats, floats

TYPICAL_GAP = 5000
MAX_LEAVING = 0.999


def gaps(pos: NDArray[np.integer]) -> Floats:
    """Return each marker's distance from the one before, at least 1."""
    return np.maximum(np.diff(pos, prepend=pos[:1]), 1).astype(np.float32)


def steady(rates: Floats, n_steps: int) -> Floats:
    """Return transitions with these `rates` off the diagonal at every step, from state 0."""
    moves = rates * ~np.eye(len(rates), dtype=bool)
    np.fill_diagonal(moves, 1 - moves.sum(1))
    transitions = np.tile(moves, (n_steps, 1, 1))
    transitions[0] = moves[0]
    return transitions


def by_distance(
    pos: NDArray[np.integer], rates: ArrayLike, scale: ArrayLike, initial: ArrayLike
) -> Floats:
    """Return transitions [marker, from, to] along one chromosome.

    `rates` [from, to] holds the chances of changing state over 5 kb; its diagonal is ignored. Over
    d bases they are multiplied by ``(1 - exp(-d / scale)) / (1 - exp(-5000 / scale))``, with one
    `scale` or one for each state left.
    """
    changes = np.array(rates, np.float32)
    np.fill_diagonal(changes, 0)
    n, leaving = len(changes), changes.sum(1)
    scales, own = np.unique(np.broadcast_to(floats(scale), n), return_inverse=True)
    factors = np.ones((len(scales) + 1, len(pos)), np.float32)
    factors[:-1] = np.expm1(gaps(pos) / -scales[:, None]) / np.expm1(-TYPICAL_GAP / scales[:, None])
    # Each entry is linear in the factors, so that one product of matrices writes them all.
    slopes = np.zeros((len(factors), n, n), np.float32)
    slopes[own, np.arange(n)], slopes[-1] = changes - np.diag(leaving), np.eye(n)
    moves = (factors.T @ slopes.reshape(len(slopes), -1)).reshape(-1, n, n)
    for state in range(n):
        if len(crowded := np.flatnonzero(factors[own[state]] * leaving[state] >= 1)):
            moves[crowded, state] = _scaled_back(moves[crowded, state], state)
    moves[0] = initial
    return moves


def _scaled_back(rows: Floats, state: int) -> Floats:
    """Return transitions from `state` in which leaving, which had reached 1, is less."""
    rows[:, state] = 0
    rows[rows > 1] = MAX_LEAVING
    leaving = rows.sum(1)
    rows *= np.where(leaving >= 1, MAX_LEAVING / leaving, 1)[:, None]
    rows[:, state] = 1 - rows.sum(1)
    return rows
