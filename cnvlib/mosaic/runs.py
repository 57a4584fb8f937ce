"""Chains that seldom leave state 0, and the runs in their paths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.tiles import Floats


def switching(n_steps: int, n_states: int, rate: float) -> Floats:
    """Return transitions that leave or enter state 0 at `rate`, and pass between others rarer."""
    matrix = np.full((n_states, n_states), rate**2, np.float32)
    matrix[0] = matrix[:, 0] = rate
    np.fill_diagonal(matrix, 0)
    np.fill_diagonal(matrix, 1 - matrix.sum(1))
    transitions = np.tile(matrix, (n_steps, 1, 1))
    transitions[0] = matrix[0]
    return transitions


def runs(paths: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Return the row, first step and stop of each run of one state other than 0."""
    padded = np.pad(paths, ((0, 0), (1, 1)))
    row, step = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), paths.shape[1] + 1)
    entered = np.flatnonzero(padded[row, step + 1])
    return row[entered], step[entered], step[entered + 1]
