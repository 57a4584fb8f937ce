"""Who is tested, in which strata, and adjusted for what."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib._core.data import ArrayData
from cnvlib._core.display import tallied
from cnvlib._core.tiles import Doubles, Mask
from cnvlib.assoc import null, variables
from cnvlib.assoc.background import Background, survey
from cnvlib.assoc.variables import Trait
from cnvlib.errors import CnvlibWarning, InputError, some
from cnvlib.qc import relatives

# A term's omission scales a test's mean chi-square by 1 + r^2 (the term's own chi-square - 1).
_NEEDED_CHI_SQUARE = 1.0
_NO_PHENOTYPE = "missing phenotype"
_SAMPLES_A_TERM = 10
_MOSTLY_LOST = 0.25


class ConfoundingWarning(CnvlibWarning):
    """The phenotype cannot be told apart from batch or from the samples' quality."""


@dataclass(frozen=True, eq=False)
class Design:
    """One phenotype's null model on the autosomes, and the `facts` to report of it."""

    outcome: Doubles
    stratum: NDArray[np.intp]
    columns: dict[str, Doubles]
    model: null.Fit
    facts: dict[str, Any]

    def at(self, ploidy: NDArray[np.int8], sexed: Mask, by_ploidy: bool) -> null.Fit | None:
        """Return the model for markers of this ploidy, or None if too few samples are left.

        Where the sexes differ, samples that are not `sexed` stay out: their ploidy is a guess.
        """
        rows = np.sort(self.model.rows)
        if (ploidy[rows] == 2).all():
            return self.model
        rows = rows[((ploidy > 0) & sexed)[rows]]
        columns = self.columns | ({"ploidy": ploidy.astype(float)} if by_ploidy else {})
        return _fit_uncertain(self.outcome, self.model.binary, rows, self.stratum, columns)


class _Roll:
    """The samples still in the test, and those that have left, by reason."""

    def __init__(self, n_samples: int) -> None:
        self.used = np.ones(n_samples, bool)
        self.left_out: dict[str, NDArray[np.intp]] = {}

    @property
    def rows(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.used)

    def keep(self, staying: Mask, reason: str) -> None:
        if len(leaving := np.flatnonzero(self.used & ~staying)):
            self.left_out[reason] = leaving
        self.used = self.used & staying

    def keep_rows(self, rows: NDArray[np.intp], reason: str) -> None:
        self.keep(np.bincount(rows, minlength=len(self.used)) > 0, reason)

    @property
    def counts(self) -> dict[str, int]:
        return {reason: len(rows) for reason, rows in self.left_out.items()}

    def facts(self, names: NDArray[np.object_]) -> dict[str, Any]:
        """Return how many left, and who, unless it was for want of the phenotype."""
        named = {reason: names[rows].tolist() for reason, rows in self.left_out.items()}
        named.pop(_NO_PHENOTYPE, None)
        return {"left_out": self.counts, "left_out_samples": named}


def plan(background: Background, name: str, trait: Trait | None = None) -> Design:
    """Choose the samples, strata and covariates for a phenotype, and fit its null model."""
    data, notes = background.data, list[str]()
    outcome, binary = variables.phenotype(data, name, trait)
    roll = _Roll(data.n_samples)
    roll.keep(data.values("passed", default=True), "failed quality control")
    roll.keep(~np.isnan(outcome), _NO_PHENOTYPE)
    for covariate, values in background.covariates.items():
        roll.keep(values.notna().to_numpy(), f"missing {covariate}")
    _require_variation(name, outcome, binary, roll)
    related = _thin_relatives(background, outcome * binary, roll)
    _require_variation(name, outcome, binary, roll)
    columns = variables.encode(background.covariates, roll.used)
    stratum, one_class = _stratify(background, name, outcome, binary, roll, notes)
    model = _fit_uncertain(outcome, binary, roll.rows, stratum, columns)
    if model is None:
        raise InputError(
            f"Nothing of the phenotype {name!r} is left to test: {roll.used.sum():,} samples are "
            f"too few, or the strata and covariates ({some(columns) or 'none'}) predict it without "
            "error. Drop covariates, or pass strata=None."
        )
    roll.keep_rows(model.rows, "phenotype follows from the covariates")
    design = _adjusted(Design(outcome, stratum, columns, model, {}), background, name, notes)
    facts = {
        "warnings": notes,
        "phenotype": name,
        "trait": "binary" if binary else "quantitative",
        "n_samples": len(model.rows),
        "n_cases": int(model.outcome.sum()) if binary else None,
        **roll.facts(data.values("sample")),
        "relatives": related,
        "n_strata": len(model.strata.sizes),
        "one_class_batches": one_class,
        "covariates": list(design.model.covariates),
        "absorbed_covariates": [column for column in columns if column not in model.covariates],
    }
    return replace(design, facts=facts)


def _require_variation(name: str, outcome: Doubles, binary: bool, roll: _Roll) -> None:
    if len(np.unique(outcome[roll.used])) < 2:
        gone = tallied(roll.counts)
        raise InputError(
            f"The phenotype {name!r} has only one {'class' if binary else 'value'} among the "
            f"{roll.used.sum():,} samples to test; it needs two. Left out: {gone or 'none'}."
        )


def _thin_relatives(background: Background, case: Doubles, roll: _Roll) -> list[dict[str, str]]:
    """Keep one of each related pair: of the rarer class if they differ, else the less noisy."""
    if background.pairs is None or background.pairs.empty:
        return []
    data, nuisance = background.data, background.nuisance
    noise = nuisance.get("log noise", np.zeros(data.n_samples))
    rarer = case == (case[roll.used].mean() <= 0.5)
    worth = rarer - pd.Series(noise, data.ds.indexes["sample"]).rank(pct=True) / 2
    spare = relatives.redundant(background.pairs, worth[roll.used])
    roll.keep(~worth.index.isin(spare["sample"]), "duplicate or close relative")
    return spare.to_dict("records")


def _informative(
    outcome: Doubles, binary: bool, rows: NDArray[np.intp], stratum: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Return the rows whose stratum allows a comparison; none if the outcome varies in none."""
    low, high = np.full((2, stratum.max() + 1), [[np.inf], [-np.inf]])
    np.minimum.at(low, stratum[rows], outcome[rows])
    np.maximum.at(high, stratum[rows], outcome[rows])
    varies = high > low
    if not binary and varies.any():
        varies = np.bincount(stratum[rows], minlength=len(varies)) > 1
    return rows[varies[stratum[rows]]]


def _stratify(
    background: Background, name: str, outcome: Doubles, binary: bool, roll: _Roll, notes: list[str]
) -> tuple[NDArray[np.intp], list[str]]:
    """Return each sample's stratum, and the batches that leave the test."""
    single = np.zeros(len(outcome), np.intp)
    if background.batch is None:
        return single, []
    stratum, batches = pd.factorize(background.batch, use_na_sentinel=False)
    before = roll.rows
    rows = _informative(outcome, binary, before, stratum)
    if not len(rows):
        notes.append(
            f"Batch and {name!r} cannot be separated: the phenotype varies within no batch. The "
            "test has no batch term, so any difference between batches looks like an association."
        )
    if not len(rows) or not background.stratify:
        return single, []
    roll.keep_rows(rows, "batch of one class" if binary else "alone in its batch")
    if len(rows) < len(before) / 2:
        notes.append(
            f"Batch and {name!r} can hardly be separated: the phenotype varies within the batches "
            f"of only {len(rows):,} of {len(before):,} samples, and the others are not tested."
        )
    return stratum, [str(batch) for batch in batches[np.setdiff1d(stratum[before], stratum[rows])]]


def _fit_uncertain(
    outcome: Doubles,
    binary: bool,
    rows: NDArray[np.intp],
    stratum: NDArray[np.intp],
    columns: dict[str, Doubles],
) -> null.Fit | None:
    """Fit those of `rows` whose outcome the strata and covariates leave open, if there are any."""
    while len(rows := _informative(outcome, binary, rows, stratum)):
        try:
            model = null.fit(outcome, binary, rows, stratum, columns)
        except null.SeparationError as error:
            rows = np.setdiff1d(rows, error.certain)
        else:
            return model if _leaves_room(model) else None
    return None


def _leaves_room(model: null.Fit) -> bool:
    return model.df_residual > 1 and model.residual.var() > 1e-16 * model.outcome.var()


def _adjusted(design: Design, background: Background, name: str, notes: list[str]) -> Design:
    """Add the ancestry components, and the nuisance terms that go with the phenotype."""
    base = design.model
    needed = {
        term: values
        for term, values in background.nuisance.items()
        if base.chi_square(values) > _NEEDED_CHI_SQUARE
    }
    # Squares come last, since a small study has room for only a few terms.
    ordered = sorted((background.components | needed).items(), key=lambda t: "squared" in t[0])
    wanted = dict(ordered[: base.df_residual // _SAMPLES_A_TERM])
    if not wanted:
        return design
    if (whole := _extended(design, wanted)) is not None:
        design = whole
    else:
        for term, values in wanted.items():
            design = _extended(design, {term: values}) or design
        # Where one sex has no cases, there is nothing amiss.
        if lost := [term for term in wanted if term not in design.columns and term != "sex"]:
            notes.append(
                f"{some(lost)} and {name!r} cannot be separated: one predicts the other without "
                "error. The test is not adjusted for it, so its effects look like associations."
            )
    share = design.model.weight.sum() * design.model.scale / (base.weight.sum() * base.scale)
    if share < _MOSTLY_LOST:
        notes.append(
            f"{some(wanted, 10)} and {name!r} can hardly be separated: the adjusted test keeps "
            f"{share:.0%} of the information on the phenotype."
        )
    return design


def _extended(design: Design, terms: dict[str, Doubles]) -> Design | None:
    columns, base = design.columns | terms, design.model
    with suppress(null.SeparationError):
        model = null.fit(design.outcome, base.binary, np.sort(base.rows), design.stratum, columns)
        if _leaves_room(model):
            return replace(design, columns=columns, model=model)
    return None


def check(
    data: ArrayData,
    phenotypes: Sequence[str],
    covariates: Sequence[str],
    event: str | None = None,
    entry: str | None = None,
) -> None:
    """Refuse, without reading any signal, the columns that a test would refuse."""
    background = survey(data.drop("passed"), covariates, strata=None)
    for name in phenotypes:
        plan(background, name)
