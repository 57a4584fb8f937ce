"""Effects as a reader wants them, in a plot or a table."""

import numpy as np
from numpy.typing import ArrayLike

NAMES = {"binary": "Odds ratio", "survival": "Hazard ratio", "quantitative": "Effect"}
MAX_RATIO = 1000  # with a carrier or two, an interval is all but boundless


def interval(estimate: ArrayLike, trait: str) -> str | None:
    """Return a beta and its bounds as "2.5 (1.2 to 5.1)", or None if one is missing."""
    beta, low, high = np.asarray(estimate, float)
    if np.isnan([beta, low, high]).any():
        return None
    written = number if trait == "quantitative" else _ratio
    return f"{written(beta)} ({written(low)} to {written(high)})"


def number(value: float, digits: int = 3) -> str:
    """Return so many significant digits, with no exponent."""
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def _ratio(log_ratio: float) -> str:
    """Return an odds or hazard ratio. The digits of an extreme one mean nothing."""
    if abs(log_ratio) > np.log(MAX_RATIO):
        return f">{MAX_RATIO:,}" if log_ratio > 0 else f"<{1 / MAX_RATIO}"
    return number(np.exp(log_ratio), 3 if log_ratio > 0 else 2)
