"""The methods of `analyze`. Each is a record of how to fit, decode and test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cnvlib import assoc, blocks, hmm, mosaic, qc
from cnvlib._core.data import ArrayData
from cnvlib.assoc.variables import Named
from cnvlib.errors import InputError, some
from cnvlib.hmm.penncnv import PosteriorOnAccess


class Decoded(NamedTuple):
    """Data with its probabilities and verdicts, and what was found in it."""

    data: ArrayData
    calls: pd.DataFrame
    mosaics: pd.DataFrame | None = None
    loci: pd.DataFrame | None = None


def _decode(data: ArrayData, model: hmm.Model, haplotypes: bool) -> Decoded:
    data, calls = hmm.decode(data, model, haplotypes=haplotypes)
    return Decoded(qc.judge(data), calls)


def _decode_cohort(data: ArrayData, model: Any, haplotypes: bool) -> Decoded:
    data, calls, *_ = _decode(data, model, haplotypes)
    return Decoded(data, *mosaic.resolve(data, calls), model.loci_table(data))


def _decode_penncnv(data: ArrayData, model: Any, haplotypes: bool) -> Decoded:
    if data.n_samples >= blocks.SAMPLE_BLOCK or type(model) is not hmm.PennCNVModel:
        return _decode(data, model, haplotypes)
    data = PosteriorOnAccess(model).attach(model.prepare(data))
    return Decoded(qc.judge(data), hmm.call(data, model))


def _decode_gwcnv(data: ArrayData, model: Any, haplotypes: bool) -> Decoded:
    data = hmm.gwcnv_probabilities(data, model)
    return Decoded(qc.judge(data), hmm.call(data, model))


def _score_test(data: ArrayData, _: pd.DataFrame, phenotype: Named, **options: Any) -> Any:
    return assoc.scan(data, phenotype, **options)


def _gwcnv_test(data: ArrayData, _: pd.DataFrame, phenotype: Named, **options: Any) -> Any:
    options.setdefault("test", "gwcnv")
    return assoc.scan(data, phenotype, **options)


@dataclass(frozen=True)
class Method:
    """How to fit, decode and test. The defaults are the plain recipe, for any model."""

    name: str
    model: type = hmm.Model
    fit: Callable[[ArrayData], hmm.Model] | None = None
    decode: Callable[[ArrayData, hmm.Model, bool], Decoded] = _decode
    test: Callable[..., pd.DataFrame] = _score_test
    scales_to_pool: bool = False
    options_of: Callable[..., pd.DataFrame] = assoc.scan  # what `test` hands its options to

    def test_options(self, **options: Any) -> dict[str, Any]:
        """Return the options for `test`, or refuse one that it lacks, unless that is empty."""
        known = signature(self.options_of).parameters
        given = (name for name, value in options.items() if value is not None and np.size(value))
        if unknown := [name for name in given if name not in known]:
            elsewhere = set(unknown) <= set(signature(assoc.scan).parameters)
            remedy = f"use a method other than {self.name!r}" if elsewhere else "see assoc.scan"
            raise InputError(f"This method's test takes no {some(unknown)}: {remedy}.")
        return {name: value for name, value in options.items() if name in known}


_CUSTOM = Method("custom")
_PENNCNV_CALLS = Method("", hmm.PennCNVModel, lambda data: hmm.PennCNVModel())
# The first is the default, and the first that can use a given model is that model's.
_NAMED = (
    Method("cohort", hmm.CohortModel, hmm.fit, _decode_cohort),
    Method(
        "cnvhac",
        hmm.CNVhacModel,
        lambda data: hmm.CNVhacModel().fit(data),
        scales_to_pool=True,
    ),
    replace(
        _PENNCNV_CALLS,
        name="penncnv",
        decode=_decode_penncnv,
        test=assoc.fisher,
        options_of=assoc.fisher,
    ),
    replace(_PENNCNV_CALLS, name="gwcnv", decode=_decode_gwcnv, test=_gwcnv_test),
)
METHODS = tuple(method.name for method in _NAMED)


def choose(name: str | None, model: hmm.Model | None = None) -> Method:
    """Return the method of this name, which must be able to use `model`; else the model's own."""
    if isinstance(model, hmm.ChipModels):
        model = model.fitted[0]
    able = [m for m in (*_NAMED, _CUSTOM) if (isinstance(model, m.model) if model else m.fit)]
    for method in able:
        if name in (None, method.name):
            return method
    if name not in METHODS:
        remedy = "pass a model of your own as reference=, or " * (not isinstance(name, str))
        raise InputError(f"Unknown method {name!r}; {remedy}choose from {', '.join(METHODS)}.")
    raise InputError(
        f"The reference is a {type(model).__name__}, which method {name!r} cannot use."
    )


def of_study(name: str | None) -> Method:
    """Return the method that a study names."""
    return _CUSTOM if name == _CUSTOM.name else choose(name)
