"""Passes over the data: from null models and terms to the table of results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cnvlib._core.tiles import Doubles, Floats
from cnvlib.assoc import rows, statistics
from cnvlib.assoc.models import Models, Ploidy
from cnvlib.assoc.rows import Rows
from cnvlib.assoc.slots import Null
from cnvlib.assoc.terms import JOINT, PARTS_OF_JOINT, Term

# Rows [phenotype, column, term], and the largest scores [phenotype, permutation].
Part = tuple[Rows, Doubles]

_SAMPLES_A_PASS = 1 << 19  # summed over phenotypes: it bounds the null models' memory


@dataclass(frozen=True, eq=False)
class Plan:
    """What to test in one pass. `nulls` has a model for each phenotype and ploidy."""

    names: Sequence[str]
    terms: dict[str, Term]
    ploidies: Sequence[Ploidy]
    nulls: Sequence[Sequence[Null | None]]
    rules: statistics.Rules
    permutations: int

    def assess(self, read: Callable[[Term], Floats], kind: int) -> Part:
        """Test the columns that `read` gives for each term; all have ploidy number `kind`."""
        found = {}
        extremes = np.zeros((len(self.nulls), self.permutations))
        for name, term in self.terms.items():
            values, offsets = read(term), term.offsets(self.ploidies[kind])
            found[name] = rows.blank((len(self.nulls), values.shape[1]), "too few samples")
            for k, nulls in enumerate(self.nulls):
                if (null := nulls[kind]) is not None:
                    found[name][k], largest = statistics.assess(values, offsets, null, self.rules)
                    if name != "any" or name in self.names:
                        extremes[k] = np.maximum(extremes[k], largest)
            del values  # one dense tile at a time
        if JOINT in self.names:
            found[JOINT] = statistics.joint(*(found[name] for name in PARTS_OF_JOINT))
        return np.stack([found[name] for name in self.names], axis=2), extremes


def run(
    models: Models,
    labels: pd.DataFrame,
    names: Sequence[str],
    terms: dict[str, Term],
    ploidies: Sequence[Ploidy],
    one_pass: Callable[[Plan], Iterable[Part]],
) -> pd.DataFrame:
    """Return the table of all phenotypes; `one_pass` yields the parts of `labels`, in order."""
    options, tables, facts = models.options, [], []
    size = max(_SAMPLES_A_PASS // (len(ploidies[0]) * (1 + options.permutations // 16)), 1)
    for first in range(0, len(models.names), size):
        fitted = [models.fit(name, ploidies) for name in models.names[first : first + size]]
        nulls = [own for own, _ in fitted]
        found = rows.blank((len(nulls), len(labels), len(names)), None)
        extremes, done = np.zeros((len(nulls), options.permutations)), 0
        plan = Plan(names, terms, ploidies, nulls, options.rules, options.permutations)
        for part, largest in one_pass(plan):
            found[:, done : done + part.shape[1]] = part
            done += part.shape[1]
            extremes = np.maximum(extremes, largest)
        tables += [rows.tabulate(labels, names, *own) for own in zip(found, extremes, strict=True)]
        facts += [own for _, own in fitted]
    return rows.with_facts(tables, facts, models.several, models.common_facts, stacklevel=4)
