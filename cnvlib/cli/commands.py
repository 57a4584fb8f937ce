"""What each shell command asks of the library. Each returns the account that is printed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from cnvlib import _store, io
from cnvlib._core.data import ArrayData
from cnvlib._core.display import printable
from cnvlib.cli import demo as demonstration
from cnvlib.errors import InputError
from cnvlib.pipeline import archive
from cnvlib.pipeline.recipe import analyze
from cnvlib.pipeline.study import Study

Names = list[str] | None


def demo(
    *, n_samples: int, n_markers: int, seed: int, output: str | None, report: str | None
) -> str:
    _check_outputs(files=[report], folders=[output])
    study, account = demonstration.run(n_samples, n_markers, rng=seed)
    page = partial(study.report, title="Demo: a simulated cohort")
    return account + _write((output, study.save), (report, page))


def import_(*, output: str, append: bool, **reading: Any) -> str:
    data = _read(**reading, to_store=None if append else output)
    if append or reading["probes"]:
        io.write_zarr(data, output, append=append)
    return f"{io.open_zarr(output)}\nWrote {printable(output)}"


def call(
    *,
    output: str,
    method: str | None,
    reference: str | None,
    phenotype: Names,
    covariates: Names,
    calls: str | None,
    qc: str | None,
    report: str | None,
    **reading: Any,
) -> str:
    inputs = [*reading["inputs"], *(reading["markers"] or ()), reading["samples"], reference]
    _check_outputs(files=[calls, qc, report], folders=[output], inputs=inputs)
    if covariates and not phenotype:
        raise InputError("--covariates needs --phenotype.")
    data = _read(**reading)
    data.require(*phenotype or ())
    saved = Study.load(reference).reference if reference and _is_study(reference) else None
    study = analyze(data, method=method, reference=saved or reference)
    if phenotype:
        try:
            study = study.associate(_one_or_many(phenotype), covariates=covariates)
        except InputError as error:
            study.save(output)
            raise InputError(
                f"{error} The calls are saved in {output}, for 'cnvlib assoc'."
            ) from error
    return repr(study) + _write(
        (output, study.save),
        (calls, partial(_write_calls, study)),
        (qc, partial(io.write_table, study.qc)),
        (report, study.report),
    )


def assoc(
    *,
    study: str,
    output: str,
    phenotype: list[str],
    covariates: Names,
    samples: str | None,
    save: str | None,
    report: str | None,
) -> str:
    _check_outputs(files=[output, report], folders=[save], inputs=[study, samples])
    tested = Study.load(study).associate(
        _one_or_many(phenotype), covariates=covariates, samples=samples
    )
    table = partial(io.write_table, tested.associations)
    return repr(tested) + _write((output, table), (save, tested.save), (report, tested.report))


def plot(*, study: str, kind: str, output: str, **given: Any) -> str:
    import matplotlib.pyplot as plt

    from cnvlib import plot as draw

    found, used = Study.load(study), set()

    def option(name: str, *, needed: bool = True) -> Any:
        if needed and given[name] is None:
            raise InputError(f"The plot {kind!r} needs --{name}.")
        used.add(name)
        return given[name]

    def hits() -> Any:
        if found.associations is None:
            raise InputError(f"{study} has no associations. Add them: cnvlib assoc ... --save NEW")
        return found.associations

    data, calls, optional = found.data, found.calls, partial(option, needed=False)
    plots: dict[str, Callable[[], Any]] = {
        "signal": lambda: draw.family(data, option("sample"), option("region"), calls=calls),
        "genome": lambda: draw.genome(data, option("sample"), calls=calls),
        "heatmap": lambda: draw.heatmap(data, option("region"), by=optional("by")),
        "clusters": lambda: draw.clusters(data, option("region"), by=optional("by")),
        "frequency": lambda: draw.frequency(data, calls[calls["passed"]]),
        "sizes": lambda: draw.sizes(calls[calls["passed"]]),
        "quality": lambda: draw.quality(found.qc),
        "batches": lambda: draw.batches(data.samples, by=optional("by") or "batch"),
        "sex": lambda: draw.sex(found.qc),
        "manhattan": lambda: draw.manhattan(hits(), phenotype=optional("phenotype")),
        "qq": lambda: draw.qq(hits(), phenotype=optional("phenotype")),
    }
    if kind not in plots:
        raise InputError(f"Unknown plot {kind!r}; choose from {', '.join(plots)}.")
    plt.switch_backend("agg")
    drawn = plots[kind]()
    if unused := [name for name in given if given[name] is not None and name not in used]:
        raise InputError(f"The plot {kind!r} takes no --{unused[0]}.")
    return _write((output, partial(draw.save, drawn))).lstrip()


def report(*, study: str, output: str, title: str | None) -> str:
    return _write((output, partial(Study.load(study).report, title=title))).lstrip()


BY_NAME: dict[str, Callable[..., str]] = {
    command.__name__.rstrip("_"): command for command in (demo, import_, call, assoc, plot, report)
}


def _one_or_many(names: list[str]) -> Any:
    return names[0] if len(names) == 1 else names


def _is_study(path: str) -> bool:
    return archive.read_manifest(_store.Folder.at(path)) is not None


def _read(inputs: list[str], *, to_store: str | None = None, **given: Any) -> ArrayData:
    """Open a store, CEL files or signal files."""
    options = {name: value for name, value in given.items() if value is not None}
    if _is_study(inputs[0]):
        raise InputError(f"{inputs[0]} is a study. To call other samples by it, give --reference.")
    if len(inputs) == 1 and not to_store and _store.exists(_store.Folder.at(inputs[0])):
        if options:
            raise InputError(
                f"{inputs[0]} is a store, to which --{next(iter(options))} does not apply. Give it "
                "to 'cnvlib import'; 'cnvlib assoc' also takes --samples."
            )
        return io.open_zarr(inputs[0])
    if not {"probes", "cdf"} & options.keys():
        return io.read_signal(inputs, store=to_store, **options)
    if not {"probes", "markers"} <= options.keys():
        raise InputError("CEL files need both --probes and --markers.")
    probes, sheet = options.pop("probes"), options.pop("samples", None)
    return io.read_cel(inputs, design=io.read_design(probes, **options), samples=sheet)


def _write_calls(study: Study, path: str) -> None:
    kinds = {suffix.lower() for suffix in Path(path).suffixes}
    if ".rawcnv" in kinds:
        io.write_rawcnv(study.calls, path, data=study.data)
    elif ".vcf" in kinds:
        io.write_vcf(study.calls, path, data=study.data)
    else:
        (io.write_bed if ".bed" in kinds else io.write_table)(study.calls, path)


def _check_outputs(
    *, files: list[str | None], folders: list[str | None], inputs: list[str | None] | None = None
) -> None:
    """Refuse, before any long work, outputs that cannot be written or would replace an input."""
    taken = {Path(path).expanduser().resolve() for path in inputs or () if path}
    for path in filter(None, [*files, *folders]):
        if (target := Path(path).expanduser().resolve()) in taken:
            raise InputError(f"Cannot write {path}: it is an input, or another output.")
        taken.add(target)
        if "://" not in path and not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {target.parent}.")
        if target.exists() and target.is_dir() != (path in folders):
            raise InputError(
                f"Cannot write {path}: it is a {'folder' if path in files else 'file'}."
            )
        if target.is_dir() and any(target.iterdir()):
            archive.refuse_unless_study(_store.Folder.at(path))


def _write(*outputs: tuple[str | None, Callable[[Any], None]]) -> str:
    """Write the outputs that have a path, and return a line for each."""
    lines = ""
    for path, write in outputs:
        if path:
            write(path)
            lines += f"\nWrote {printable(path)}"
    return lines
