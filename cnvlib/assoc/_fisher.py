"""Fisher's exact test on called carriers, with which GWCNV's paper compares itself."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaln

from cnvlib._core.data import ArrayData
from cnvlib._core.ranges import depth
from cnvlib._core.tiles import Doubles
from cnvlib.assoc import design, rows
from cnvlib.assoc.background import survey
from cnvlib.assoc.passes import by_ploidy
from cnvlib.assoc.rows import Rows
from cnvlib.assoc.statistics import set_effect
from cnvlib.assoc.terms import listed
from cnvlib.assoc.variables import Trait
from cnvlib.calls import directions, ploidy_at
from cnvlib.errors import InputError, some
from cnvlib.segments import intervals, tables

Counts = NDArray[np.int64]


def fisher(
    data: ArrayData,
    calls: pd.DataFrame,
    phenotype: str | Sequence[str],
    *,
    terms: str | Sequence[str] = ("loss", "gain"),
    trait: Trait | None = None,
) -> pd.DataFrame:
    """Compare the cases and controls that have a call at each marker, by Fisher's exact test.

    Returns the table that `scan` does. `terms` are of "loss", "gain", "any" and copy numbers such
    as "cn0". `beta` is the log odds ratio with a half added to each cell, which is Firth's. The
    test is two-sided, and adjusts for nothing. `phenotype` and `trait` are as for `scan`.
    """
    names, phenotypes = listed(terms, "terms"), listed(phenotype, "phenotypes")
    if not names or not phenotypes:
        raise InputError("Fisher's test needs a phenotype and a term.")
    placed, background = place(data, calls), survey(data)
    chosen = [placed[select(placed, name)] for name in names]
    labels, results, facts = rows.marker_labels(data), [], []
    for name in phenotypes:
        planned = design.plan(background, name, trait)
        if not planned.model.binary:
            raise InputError(
                f"Fisher's test compares cases and controls, but {name!r} is a measurement. Use "
                "assoc.scan, or a method other than 'penncnv'."
            )
        found = np.stack([_test(data, part, planned) for part in chosen], axis=1)
        results.append(rows.tabulate(labels, names, found))
        facts.append(planned.facts)
    return rows.with_facts(
        results, facts, not isinstance(phenotype, str), {"test": "fisher"}, stacklevel=3
    )


def place(data: ArrayData, calls: pd.DataFrame) -> pd.DataFrame:
    """Return calls with their sample's `row`, markers `first` to `stop`, and `direction`."""
    calls, row, first, stop = tables.locate(data, calls)
    if "ploidy" not in calls and "sex" in data:
        expected = ploidy_at(data, row, first.clip(max=data.n_markers - 1))
        calls = calls.assign(ploidy=np.where(stop > first, expected, np.nan))
    return calls.assign(row=row, first=first, stop=stop, direction=directions(calls))


def select(placed: pd.DataFrame, term: str) -> pd.Series:
    """Tell which of the placed calls count for a term."""
    signs = {"loss": [-1], "gain": [1], "any": [-1, 1]}
    if term in signs:
        return placed["direction"].isin(signs[term])
    if not (term.startswith("cn") and term[2:].isdecimal()):
        raise InputError(
            f"Calls have no term {term!r}; choose from {some(signs)} or a copy number such "
            "as 'cn0'."
        )
    return (placed["copy_number"] == int(term[2:])) & (placed["direction"] != 0)


def _test(data: ArrayData, calls: pd.DataFrame, planned: design.Design) -> Rows:
    found = rows.blank(data.n_markers, "too few samples")
    sexed = pd.notna(data.values("sex", default=None))
    ploidies, ranges = by_ploidy(data)
    for kind, ploidy in enumerate(ploidies):
        if (model := planned.at(ploidy, sexed, by_ploidy=False)) is None:
            continue
        groups = [model.rows[model.outcome == status] for status in (1, 0)]
        cases, controls = (_carriers(calls[calls["row"].isin(g)], data.n_markers) for g in groups)
        here = np.concatenate([np.arange(s.start, s.stop) for s, own in ranges if own == kind])
        found[here] = _tables(cases[here], controls[here], len(groups[0]), len(groups[1]))
    return found


def _carriers(calls: pd.DataFrame, n_markers: int) -> Counts:
    """Return the number of samples with a call at each marker."""
    calls = calls[calls["stop"] > calls["first"]]
    line = intervals.in_groups(*(calls[c].to_numpy(np.int64) for c in ("row", "first", "stop")))
    _, merged = intervals.union(line)
    return depth(merged.start % intervals.STRIDE, merged.end % intervals.STRIDE, n_markers)


def _tables(cases: Counts, controls: Counts, n_cases: int, n_controls: int) -> Rows:
    found = rows.blank(len(cases), "too few carriers")
    total = cases + controls
    found["carriers"], found["case_carriers"], found["control_carriers"] = total, cases, controls
    # Equal counts side by side are taken for the same carriers, and so for one test.
    found["neighbour"] = (np.diff(cases, prepend=-1) == 0) & (np.diff(controls, prepend=-1) == 0)
    varied = np.flatnonzero((total > 0) & (total < n_cases + n_controls))
    tested, a, b = found[varied], cases[varied], controls[varied]
    for carriers, here in pd.Series(a).groupby(total[varied]).indices.items():
        least = max(carriers - n_controls, 0)
        counts = np.arange(least, min(carriers, n_cases) + 1)
        ways = log_choose(n_cases, counts) + log_choose(n_controls, carriers - counts)
        tested["p"][here] = as_unlikely(ways)[a[here] - least]
    cells = np.stack([a, n_controls - b, b, n_cases - a]) + 0.5
    set_effect(tested, np.log(cells[:2].prod(0) / cells[2:].prod(0)), np.sqrt((1 / cells).sum(0)))
    tested["test"], tested["estimate"] = rows.TESTS.index("fisher"), rows.ESTIMATES.index("firth")
    tested["reason"] = -1
    found[varied] = tested
    return found


def log_choose(n: int, k: Counts) -> Doubles:
    """Return the logarithm of the binomial coefficient."""
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def as_unlikely(log_weights: Doubles) -> Doubles:
    """Return each outcome's exact p-value: the chance of one that is no more likely."""
    rising = np.sort(log_weights)
    chance = np.exp(rising - rising[-1]).cumsum()
    return chance[np.searchsorted(rising, log_weights + 1e-7, "right") - 1] / chance[-1]
