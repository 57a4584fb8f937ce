"""Robust ridge regression of many columns on one design."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cnvlib._core.tiles import Floats, Mask, floats
from cnvlib_ext import regression as kernel

MOST_LEVERAGE = 0.9
NOISE_PRIOR_COUNT = 8  # rows that a column's prior noise is worth; real markers differ that much


def scratch(n_rows: int) -> Floats:
    """Return working space for a kernel that reads panels of columns."""
    return np.empty((n_rows, kernel.PANEL_WIDTH), np.float32)


@dataclass(frozen=True, eq=False)
class Design:
    """Each row's terms, its group (or -1) and the scale of its noise, and each term's 1 / variance.

    The groups' terms follow the others.
    """

    terms: Floats
    group: NDArray[np.intp]
    scale: Floats
    penalty: Floats

    @cached_property
    def _solved(self) -> tuple[Floats, Floats]:
        members = self.group[:, None] == np.arange(len(self.penalty) - self.terms.shape[1])
        weighted = np.c_[self.terms, members].astype(np.float64) / self.scale[:, None]
        inverse = np.linalg.inv(weighted.T @ weighted + np.diag(self.penalty))
        return floats(inverse), floats(
            (weighted @ inverse * weighted).sum(1).clip(0, MOST_LEVERAGE)
        )

    @property
    def leverage(self) -> Floats:
        """The share of each row's fitted value that is its own."""
        return self._solved[1]

    def of_rows(self, rows: Mask) -> "Design":
        """Return the design of some rows alone."""
        return Design(self.terms[rows], self.group[rows], self.scale[rows], self.penalty)

    def fit(
        self, values: Floats, *, steps: int = 4, usual_noise: float = 1
    ) -> tuple[Floats, Floats]:
        """Return coefficients [term, column], and each column's noise in units of the rows' scales.

        The noise is that of a row's residual from the fit without it.
        """
        coefficients = np.empty((len(self.penalty), values.shape[1]), np.float32)
        noise = np.full(values.shape[1], usual_noise, np.float32)
        weights = floats(np.c_[1 / self.scale, (1 - self.leverage) ** -2])
        kernel.regress(
            values, floats(self.terms), self.group, weights, self._solved[0], floats(self.penalty),
            NOISE_PRIOR_COUNT, steps, scratch(len(values)), coefficients, noise,
        )  # fmt: skip
        return coefficients, noise

    def held_out_residuals(self, values: Floats) -> tuple[Floats, Floats]:
        """Return each row's residuals from the fit to the others, and each column's noise."""
        coefficients, noise = self.fit(values)
        held_out = HeldOut(self.leverage, self.scale, noise)
        return subtract(values, self.terms, coefficients, self.group, held_out), noise


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What undoes the rows' own part in a fit: their leverage and scale, and the columns' noise."""

    leverage: Floats
    scale: Floats
    noise: Floats


def subtract(
    values: Floats,
    terms: ArrayLike,
    coefficients: Floats,
    group: NDArray[np.intp] | None = None,
    held_out: HeldOut | None = None,
    out: Floats | None = None,
) -> Floats:
    """Return ``values - terms @ coefficients``, less each row's group's coefficients too."""
    n, m = values.shape
    held_out = held_out or HeldOut(floats(np.zeros(n)), floats(np.ones(n)), floats(np.ones(m)))
    own = floats(np.c_[held_out.leverage / (1 - held_out.leverage), held_out.scale])
    out = np.empty((n, m), np.float32) if out is None else out
    group = np.full(n, -1) if group is None else group
    if coefficients.strides[1] != coefficients.itemsize:
        coefficients = floats(coefficients)
    kernel.subtract(values, floats(terms), group, coefficients, own, floats(held_out.noise), out)
    return out
