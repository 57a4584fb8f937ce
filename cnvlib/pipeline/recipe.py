"""`analyze`: the public stages, in order."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar
from zipfile import is_zipfile

from cnvlib import blocks, calibrate, hmm, hybridization, io, mosaic, normalize, qc
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath, Savable
from cnvlib.assoc import design
from cnvlib.assoc.background import survey
from cnvlib.assoc.terms import listed
from cnvlib.calibrate.locus import Pool
from cnvlib.errors import InputError
from cnvlib.pipeline.study import Study
from cnvlib.qc.verdict import COLUMNS

Learned = TypeVar("Learned", bound=Savable)

MODELS = {
    "cohort": hmm.CohortModel,
    "cnvhac": hmm.CNVhacModel,
    "penncnv": hmm.PennCNVModel,
    "gwcnv": hmm.PennCNVModel,
}
METHODS = tuple(MODELS)
_MEASURED = {term for name in COLUMNS if name != "batch" for term in (name, f"C({name})")}


def analyze(
    data: ArrayData,
    *,
    phenotype: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    method: str | None = None,
    reference: hmm.Model | FilePath | None = None,
    pool: Pool = None,
    n_threads: int | None = None,
    memory: float | str | None = None,
    progress: bool | None = None,
    workdir: FilePath | None = None,
    storage_options: dict[str, Any] | None = None,
    client: Any = None,
) -> Study:
    """Take intensities, allele summaries or LRR and BAF to calls, and a phenotype to hits.

    Parameters
    ----------
    phenotype, covariates
        Columns of the sample sheet. For other terms and tests, call `cnvlib.assoc.scan` on the
        study's data.
    method
        ``"cohort"``, the default, learns from the samples at hand. ``"cnvhac"`` is that paper's
        pipeline. ``"penncnv"`` calls with PennCNV's model, and compares carriers by Fisher's test.
        ``"gwcnv"`` has the same calls, with that paper's probabilities and logistic regression.
    reference
        An earlier study's `reference`, the file that it was saved to, any model, or a ``.hmm``
        file of PennCNV. Nothing is refitted, and the method is the model's.
    pool
        For ``"cnvhac"``, the reference arrays; see `cnvlib.calibrate.fit_loci`.
    n_threads, memory, progress, workdir, storage_options, client
        How the work runs, which never changes the result; see `cnvlib.blocks.using`.
    """
    if not isinstance(data, ArrayData):
        raise InputError(
            f"Expected ArrayData, as from io.read_signal; found {type(data).__name__}."
        )
    model = _model(reference)
    method = _method(method, model)
    if pool is not None and method != "cnvhac":
        raise InputError(
            "pool= is for method='cnvhac'. To calibrate on other samples, pass reference=."
        )
    if pool is not None and model and calibrate.LocusScaling in map(type, model.earlier):
        raise InputError("The reference holds its own pool's factors: leave out pool=.")
    if method == "cnvhac" and not data.autosomal.any():
        raise InputError("'cnvhac' scales arrays on autosomes, and there are none: use 'cohort'.")
    phenotypes, covariates = listed(phenotype, "phenotypes"), listed(covariates, "covariates")
    if covariates and (not phenotypes or method == "penncnv"):
        raise InputError("Covariates need a phenotype, and a method other than 'penncnv'.")
    _check_sheet(data, phenotypes, covariates)
    running = {
        "memory": memory,
        "workdir": workdir,
        "storage_options": storage_options,
        "client": client,
    }
    with blocks.using(n_threads=n_threads, progress=progress, **running):
        data, model = _fitted(data.with_model(None), method, model, pool)
        data, calls = hmm.decode(data, model)
        data, mosaics = qc.judge(data), None
        if method == "cohort":
            calls, mosaics = mosaic.resolve(data, calls)
        if method == "gwcnv":
            data = hmm.gwcnv_probabilities(data, data.model)
        calls["passed"] = data.values("passed")[data.sample_indices(calls["sample"])]
        data = data.record("analyze", method=method, refitted=reference is None)
        study = Study(method, data, calls, qc.table(data, calls), data.model, mosaics=mosaics)
        return study if phenotype is None else study.associate(phenotype, covariates=covariates)


def _model(reference: hmm.Model | FilePath | None) -> hmm.Model | None:
    if reference is None or isinstance(reference, hmm.Model):
        return reference
    if not isinstance(reference, str | PathLike):
        raise InputError(
            "reference= takes a model, such as study.reference, or its file; "
            f"found {type(reference).__name__}."
        )
    is_penncnv = ".hmm" in [suffix.lower() for suffix in Path(reference).suffixes]
    is_penncnv &= not is_zipfile(Path(reference).expanduser())
    return io.read_hmm(reference) if is_penncnv else hmm.Model.load(reference)


def _check_sheet(data: ArrayData, phenotypes: list[str], covariates: list[str]) -> None:
    """Refuse before the long work what the test would refuse after it."""
    # What quality control measures is not known yet, and who passes it neither.
    given = [name for name in covariates if name not in _MEASURED]
    background = survey(data.drop("passed"), given, strata=None)
    for name in phenotypes:
        if name not in _MEASURED:
            design.plan(background, name)


def _method(method: str | None, model: hmm.Model | None) -> str:
    fitting = [name for name, kind in MODELS.items() if model is None or isinstance(model, kind)]
    if method is not None and method not in MODELS:
        raise InputError(f"Unknown method {method!r}; choose from {', '.join(METHODS)}.")
    if method not in (None, *fitting):
        raise InputError(
            f"The reference is a {type(model).__name__}, which method {method!r} cannot use."
        )
    return method or fitting[0]


def _fitted(
    data: ArrayData, method: str, model: hmm.Model | None, pool: Pool
) -> tuple[ArrayData, hmm.Model]:
    """Return measured signal and its model. What `model` holds already is not learned again."""
    earlier: dict[type, Any] = {type(step): step for step in (model.earlier if model else ())}

    def learned(kind: type[Learned], fit: Callable[[], Learned]) -> Learned:
        if kind not in earlier:
            earlier[kind] = fit()
        return earlier[kind]

    if "intensity" in data:
        physics = learned(hybridization.HybridizationModel, lambda: hybridization.fit(data))
        data = hybridization.concentrations(data, physics)
        if isinstance(pool, ArrayData) and "intensity" in pool:
            pool = hybridization.concentrations(pool, physics)
    if "allele_a" in data and "lrr" not in data:
        data = normalize.arrays(data, learned(normalize.Clusters, lambda: normalize.fit(data)))
    data = qc.measure(data.uncalibrated())
    if method == "cnvhac":
        data = calibrate.scale_loci(
            data, learned(calibrate.LocusScaling, lambda: calibrate.fit_loci(data, pool=pool))
        )
        model = model or hmm.CNVhacModel().fit(data)
    model = model or (hmm.fit(data) if method == "cohort" else hmm.PennCNVModel())
    return data, replace(model, earlier=tuple(earlier.values()))
