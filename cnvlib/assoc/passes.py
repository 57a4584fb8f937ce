"""A test's options, and its passes over the data: from null models to the table of results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Doubles, Floats
from cnvlib.assoc import design, null, rows, statistics, variables
from cnvlib.assoc.background import survey
from cnvlib.assoc.null import Null
from cnvlib.assoc.rows import Rows
from cnvlib.assoc.statistics import Rules
from cnvlib.assoc.terms import JOINT, PARTS_OF_JOINT, Term, listed
from cnvlib.assoc.variables import Trait
from cnvlib.blocks import one_blas_thread
from cnvlib.errors import InputError, some

MAX_PERMUTED_CELLS = 1 << 28

Ploidy = NDArray[np.int8]


@dataclass(frozen=True)
class Options:
    """The options that `scan`, `sets` and `burden` share; `scan` explains them."""

    covariates: str | Sequence[str] | None = None
    test: str = "score"
    trait: Trait | None = None
    strata: str | None = "batch"
    adjust: bool = True
    relatives: bool = True
    min_carriers: float = 2
    firth_below: float = 1e-3
    permutations: int = 0
    rng: np.random.Generator | int | None = 0
    n_threads: int | None = None

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        """Return the options that a user passed by keyword."""
        known = [field.name for field in fields(cls)]
        if unknown := options.keys() - set(known):
            raise InputError(f"Unknown option {some(unknown)}; choose from {some(known, 20)}.")
        return cls(**options)

    def __post_init__(self) -> None:
        if self.test not in ("score", "gwcnv"):
            raise InputError(f"Unknown test {self.test!r}; choose 'score' or 'gwcnv'.")
        if self.trait not in (None, "binary", "quantitative"):
            raise InputError(f"Unknown trait {self.trait!r}; choose 'binary' or 'quantitative'.")
        if not isinstance(self.permutations, int | np.integer):
            raise InputError(f"permutations must be a whole number, not {self.permutations!r}.")
        for name in ("min_carriers", "firth_below", "permutations"):
            if not getattr(self, name) >= 0:
                raise InputError(f"{name} must be 0 or more, not {getattr(self, name)}.")

    @property
    def rules(self) -> Rules:
        return Rules(self.test == "gwcnv", self.min_carriers, self.firth_below)


class Models:
    """The null models of some phenotypes."""

    def __init__(self, data: ArrayData, phenotype: str | Sequence[str], options: Options) -> None:
        self.names, self.several = listed(phenotype, "phenotypes"), not isinstance(phenotype, str)
        covariates = listed(options.covariates, "covariates")
        if not self.names:
            raise InputError("There is no phenotype to test: name a column of the samples.")
        if both := set(self.names) & set(covariates):
            raise InputError(f"{some(both)} is both a phenotype and a covariate.")
        if options.permutations * data.n_samples > MAX_PERMUTED_CELLS:
            raise InputError(
                f"{data.n_samples:,} samples allow at most "
                f"{MAX_PERMUTED_CELLS // data.n_samples:,} permutations."
            )
        for name in self.names:  # refuse now, not after the search for relatives
            variables.phenotype(data, name, options.trait)
        self.options, self.rng = options, np.random.default_rng(options.rng)
        self.full = not options.rules.plain
        self.sexed = pd.notna(data.values("sex", default=None))
        self.background = survey(
            data,
            covariates,
            strata=options.strata,
            stratify=self.full,
            adjust=self.full and options.adjust,
            unrelated=self.full and options.relatives,
            n_threads=options.n_threads,
        )

    @property
    def common_facts(self) -> dict[str, Any]:
        """What holds for all the phenotypes."""
        pairs = self.background.pairs
        return {"test": self.options.test, "kinship": None if pairs is None else dict(pairs.attrs)}

    def fit(
        self, name: str, ploidies: Sequence[Ploidy]
    ) -> tuple[list[null.Null | None], dict[str, Any]]:
        """Return a phenotype's null model under each ploidy, or None, and its facts."""
        with one_blas_thread():
            planned = design.plan(self.background, name, self.options.trait)
            fits = [planned.at(ploidy, self.sexed, self.full) for ploidy in ploidies]
            nulls = [
                None if fit is None else null.lay_out(fit, self.options.permutations, self.rng)
                for fit in fits
            ]
        return nulls, planned.facts


def by_ploidy(data: ArrayData) -> tuple[list[Ploidy], list[tuple[slice, int]]]:
    """Return the distinct ploidies, and ranges of markers, each with the number of its own."""
    distinct: dict[bytes, int] = {}
    ploidies: list[Ploidy] = []
    ranges: list[tuple[slice, int]] = []
    for span, ploidy in data.stretches:
        if (kind := distinct.setdefault(ploidy.tobytes(), len(distinct))) == len(ploidies):
            ploidies.append(ploidy)
        start = ranges.pop()[0].start if ranges and ranges[-1][1] == kind else span.start
        ranges.append((slice(start, span.stop), kind))
    return ploidies, ranges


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
                if (own := nulls[kind]) is not None:
                    found[name][k], largest = statistics.assess(values, offsets, own, self.rules)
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
