"""From a matrix of samples by markers to a row of results for each marker."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from cnvlib._core.tiles import Doubles, Floats, Mask
from cnvlib.assoc import rows as table
from cnvlib.assoc.null import Null
from cnvlib.assoc.rows import Rows
from cnvlib_ext import columns, logistic, score
from cnvlib_ext.memory import zeros

_PANEL_CELLS = 1 << 19  # the columns at work stay in cache
_SCORE = np.dtype([(name, np.float64) for name in score.FIELDS])
_FIT = np.dtype([(name, np.float64) for name in logistic.FIELDS])
_TEST_CODES = np.array([table.TESTS.index(name) for name in score.TESTS])
_ESTIMATE_CODES = np.array([table.ESTIMATES.index(name) for name in score.ESTIMATES])


@dataclass(frozen=True)
class Rules:
    """How columns are tested; `plain` asks for GWCNV's full fit and Wald test."""

    plain: bool
    min_carriers: float
    firth_below: float


@dataclass(frozen=True)
class _Matrix:
    values: Floats
    rows: NDArray[np.intp]
    offsets: Floats

    def panels(self, markers: NDArray[np.intp]) -> Iterator[tuple[slice, Floats]]:
        """Yield ranges of `markers`, each with its columns in the kernels' slots."""
        size = max(_PANEL_CELLS // len(self.rows) // 16, 1) * 16
        buffer = zeros(min(size, len(markers)), len(self.rows))
        for first in range(0, len(markers), size):
            part = markers[first : first + size]
            columns.gather(self.values, self.rows, self.offsets, part, buffer[: len(part)])
            yield slice(first, first + size), buffer[: len(part)]


def assess(values: Floats, offsets: Floats, null: Null, rules: Rules) -> tuple[Rows, Doubles]:
    """Test each column of `values` less each sample's offset.

    Also returns the largest standardised score under each of the null model's permutations.
    """
    matrix = _Matrix(values, null.rows, offsets[null.rows])
    mass = np.empty(values.shape[1], np.float32)
    columns.weigh(values, matrix.rows, matrix.offsets, rules.min_carriers, mass)
    found = table.blank(len(mass), "too few carriers")
    found["carriers"] = mass
    markers = np.flatnonzero((mass >= rules.min_carriers) & (mass > 0))
    if not len(markers):
        return found, np.zeros(len(null.permuted))
    scores, fits, extremes = _run_kernels(matrix, markers, null, rules)
    found["carriers"][markers] = scores["carriers"]
    found["reason"][markers[_varied(scores, rules)]] = table.REASONS.index(
        "explained by covariates"
    )
    testable = _testable(scores, rules)
    markers, tested = markers[testable], _describe(scores[testable], null)
    if not null.binary:
        _least_squares(tested, scores[testable], null, rules)
    elif rules.plain:
        _wald(tested, fits[testable])
    else:
        _score_test(tested, scores[testable])
        promising = np.flatnonzero(tested["p"] < rules.firth_below)
        _refine(tested, promising, _firth(matrix, markers[promising], null))
    found[markers] = tested
    return found, extremes


def _varied(scores: Rows, rules: Rules) -> Mask:
    return (scores["minority"] >= rules.min_carriers) & (scores["minority"] > 0)


def _testable(scores: Rows, rules: Rules) -> Mask:
    return _varied(scores, rules) & (scores["variance"] > 0)


def _fields(records: Rows) -> Doubles:
    return records.view(np.float64).reshape(len(records), -1)


def _run_kernels(
    matrix: _Matrix, markers: NDArray[np.intp], null: Null, rules: Rules
) -> tuple[Rows, Rows, Doubles]:
    scores, fits = np.empty(len(markers), _SCORE), np.empty(len(markers), _FIT)
    extremes = np.zeros(len(null.permuted))
    tester = score.Tester(null, null.ranked, null.binary and not rules.plain, null.dispersion)
    fitter = logistic.Fitter(null, False) if null.binary and rules.plain else None
    for part, panel in matrix.panels(markers):
        tester.test(panel, _fields(scores[part]))
        if fitter:
            fitter.fit(panel, _fields(fits[part]))
        if len(extremes) and (testable := _testable(scores[part], rules)).any():
            chosen = panel[testable]
            centred = np.nan_to_num(chosen - np.nanmean(chosen, 1, keepdims=True), copy=False)
            sd = np.sqrt(scores["variance"][part][testable] * null.scale)
            extremes = np.maximum(extremes, (np.abs(null.permuted @ centred.T) / sd).max(1))
    return scores, fits, extremes


def _describe(scores: Rows, null: Null) -> Rows:
    rows = table.blank(len(scores), None)
    for name in ("carriers", "variance", "neighbour"):
        rows[name] = scores[name]
    rows["score"] = scores["score"] / np.sqrt(scores["variance"] * null.scale)
    if null.binary:
        rows["case_carriers"] = scores["case_carriers"]
        rows["control_carriers"] = np.maximum(scores["carriers"] - scores["case_carriers"], 0)
    return rows


def set_effect(rows: Rows, beta: Doubles, se: Doubles, quantile: float = ndtri(0.975)) -> None:
    """Set the effect, with a symmetric 95% interval."""
    rows["beta"], rows["se"] = beta, se
    rows["ci_low"], rows["ci_high"] = beta - quantile * se, beta + quantile * se


def _least_squares(rows: Rows, scores: Rows, null: Null, rules: Rules) -> None:
    df, variance = null.df_residual - 1, scores["variance"]
    explained = scores["score"] ** 2 / (variance * null.scale * null.df_residual)
    se = np.sqrt(np.maximum(1 - explained, 1e-12) * null.scale * null.df_residual / (df * variance))
    set_effect(rows, scores["score"] / variance, se, stdtrit(df, 0.975))
    ranked = (scores["minority"] < null.least_for_normal) & (not rules.plain)
    explained = np.where(ranked, scores["other_score"] ** 2 / variance, explained)
    rows["p"] = 2 * stdtr(df, -np.sqrt(df * explained / np.maximum(1 - explained, 1e-12)))
    rows["test"] = np.where(ranked, table.TESTS.index("rank"), table.TESTS.index("t"))
    rows["estimate"] = table.ESTIMATES.index("least squares")


def _wald(rows: Rows, fits: Rows) -> None:
    set_effect(rows, fits["beta"], fits["se"])
    rows["p"] = 2 * ndtr(-np.abs(fits["beta"] / fits["se"]))
    failed = np.isnan(fits["beta"])
    rows["test"][~failed] = table.TESTS.index("wald")
    rows["estimate"][~failed] = table.ESTIMATES.index("maximum likelihood")
    rows["reason"][failed] = table.REASONS.index("no finite estimate")


def _score_test(rows: Rows, scores: Rows) -> None:
    for name in ("p", *logistic.FIELDS):
        rows[name] = scores[name]
    rows["test"] = _TEST_CODES[scores["test"].astype(np.intp)]
    rows["estimate"] = _ESTIMATE_CODES[scores["estimate"].astype(np.intp)]


def _firth(matrix: _Matrix, markers: NDArray[np.intp], null: Null) -> Rows:
    fits = np.empty(len(markers), _FIT)
    if len(markers):
        fitter = logistic.Fitter(null, True)
        for part, panel in matrix.panels(markers):
            fitter.fit(panel, _fields(fits[part]))
    return fits


def _refine(rows: Rows, chosen: NDArray[np.intp], fits: Rows) -> None:
    """Put Firth's fits in place of the approximate ones, where they converged."""
    converged = np.isfinite(fits["ci_low"] + fits["ci_high"])
    for name in logistic.FIELDS:
        rows[name][chosen[converged]] = fits[name][converged]
    rows["estimate"][chosen[converged]] = table.ESTIMATES.index("firth")


def joint(loss: Rows, gain: Rows, either: Rows) -> Rows:
    """Return the test of loss and gain together, with the effect of the stronger.

    Each one's own p-value is turned into a normal deviate, so the corrections of its tail carry
    over. Where only one can be tested, or they are the same test, its row stands.
    """
    rows = np.where((gain["p"] < loss["p"]) | np.isnan(loss["p"]), gain, loss)
    v_loss, v_gain = loss["variance"].astype(float), gain["variance"].astype(float)
    r = (either["variance"] - v_loss - v_gain) / (2 * np.sqrt(v_loss * v_gain))
    both = (np.abs(r) < 0.995) & ~np.isnan(loss["p"] + gain["p"])
    a, b = (
        -ndtri(np.maximum(part["p"][both] / 2, table.MIN_P)) * np.sign(part["score"][both])
        for part in (loss, gain)
    )
    r = r[both]
    rows["p"][both] = np.exp(-(a * a + b * b - 2 * r * a * b) / (2 * (1 - r * r)))
    rows["test"][both] = table.TESTS.index("joint")
    rows["score"][both] = np.nan
    rows["neighbour"][both] = np.minimum(loss["neighbour"], gain["neighbour"])[both]
    for name in ("carriers", "case_carriers", "control_carriers"):
        rows[name][both] = (loss[name] + gain[name])[both]
    return rows
