"""A whole study in one folder, with no pickle.

The signal is kept once, and posteriors sparsely. A variable that follows from those and the model
is not written, but attached again on loading; any other is written densely.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd

from cnvlib import _store, blocks, calibrate, hmm
from cnvlib._core import tiles
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath, Savable
from cnvlib._store import Folder, files
from cnvlib._version import __version__
from cnvlib.blocks.fingerprint import alike
from cnvlib.blocks.sinks import Spilled
from cnvlib.blocks.storing import refuse_own_source, write_sharing
from cnvlib.errors import InputError, some
from cnvlib.hmm import posterior
from cnvlib.pipeline.study import Study

FORMAT_VERSION = 1
_MANIFEST, _DATA, _SPARSE = "study.json", "data.zarr", "sparse"
_VALUES = "<f4"


def save(study: Study, path: FilePath) -> None:
    """Write `study` to a folder, whole or not at all. Only a saved study is ever replaced."""
    target = Folder.at(path)
    refuse_own_source(study.data, target)
    with _store.publishing(target, partial(refuse_unless_study, target)) as folder:
        names = [field.name for field in dataclasses.fields(study) if field.name != "data"]
        manifest = {
            "format": FORMAT_VERSION,
            "cnvlib": __version__,
            "fields": {name: _save_field(folder, name, getattr(study, name)) for name in names},
            "data": _save_data(folder, study.data),
        }
        folder.write(_MANIFEST, json.dumps(manifest).encode())


def load(path: FilePath) -> Study:
    """Open a study that `save` wrote."""
    folder = _store.published(Folder.at(path))
    if (manifest := read_manifest(folder)) is None:
        found = "it is unfinished, or something else" if folder.names() else "no such folder"
        raise InputError(f"{folder} is not a study from Study.save: {found}.")
    if manifest["format"] > FORMAT_VERSION:
        raise InputError(f"{folder} was saved by cnvlib {manifest['cnvlib']}; upgrade to open it.")
    fields = {name: _load_field(folder, entry) for name, entry in manifest["fields"].items()}
    return Study(data=_load_data(folder, manifest["data"]), **fields)


def read_manifest(folder: Folder) -> dict[str, Any] | None:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        manifest = json.loads(folder.read(_MANIFEST))
        if isinstance(manifest, dict) and {"format", "cnvlib"} <= manifest.keys():
            return manifest
    return None


def refuse_unless_study(folder: Folder) -> None:
    if (manifest := read_manifest(folder)) is None:
        raise InputError(f"{folder} is not empty, and is not a saved study. Choose another path.")
    ours = {_MANIFEST, _DATA, _SPARSE, *(e.get("file") for e in manifest["fields"].values())}
    if foreign := sorted(set(folder.names()) - ours - _store.CLUTTER):
        raise InputError(f"{folder} holds {some(foreign)} besides a study. Move that out first.")


def _damaged(folder: Folder, file: str) -> InputError:
    return InputError(f"{folder}/{file} is missing or damaged. Was the study copied whole?")


def _save_field(folder: Folder, name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, pd.DataFrame):
        file, content = f"{name}.arrow", files.table_to_bytes(value)
    elif isinstance(value, Savable):
        file, content = f"{name}.npz", files.savable_to_bytes(value)
    else:
        return {"value": value}
    folder.write(file, content)
    return {"file": file, "sha256": hashlib.sha256(content).hexdigest()}


def _load_field(folder: Folder, entry: dict[str, Any]) -> Any:
    if "value" in entry:
        return entry["value"]
    file = entry["file"]
    content = folder.read(file) if folder.has(file) else b""
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        raise _damaged(folder, file)
    return (files.table_from_bytes if file.endswith(".arrow") else files.savable_from_bytes)(
        content
    )


def _save_data(folder: Folder, data: ArrayData) -> dict[str, Any]:
    """Write `data`, and return what says how to attach the variables that were left out."""
    kept = _posterior_of(data)
    derived: dict[str, list[str]] = {}
    for step, attach in _steps(kept).items():
        if names := _reproduced(data, attach):
            derived[step] = names
    left_out = [name for names in derived.values() for name in names]
    write_sharing(data.drop(*left_out), folder / _DATA)
    sparse = _save_posterior(folder, kept) if kept and "posterior" in derived else None
    return {"derived": derived, "posterior": sparse}


def _load_data(folder: Folder, recipe: dict[str, Any]) -> ArrayData:
    data = _store.open(folder / _DATA)
    kept = recipe["posterior"] and _load_posterior(folder, recipe["posterior"], data)
    for step, attach in _steps(kept).items():
        if names := recipe["derived"].get(step):
            attached = attach(data).ds.variables
            data = data.assign(**{name: attached[name] for name in names})
    return data


def _steps(kept: posterior.Posterior | None) -> dict[str, Callable[[ArrayData], ArrayData]]:
    """Return the ways to attach lazy variables, in order.

    Each returns the data unchanged where it does not apply.
    """
    return {
        "calibration": _with_calibration,
        "posterior": partial(_with_posterior, kept),
        "gwcnv": _with_gwcnv,
    }


def _with_calibration(data: ArrayData) -> ArrayData:
    if not isinstance(data.model, hmm.CohortModel) or "lrr_input" not in data:
        return data
    return calibrate.apply(data, data.model.calibration)


def _with_posterior(kept: posterior.Posterior | None, data: ArrayData) -> ArrayData:
    if kept is None:
        return data
    kept = dataclasses.replace(kept, stretches=data.stretches)
    return posterior.attach(data, kept.copies, kept.read)


def _with_gwcnv(data: ArrayData) -> ArrayData:
    if not isinstance(data.model, hmm.PennCNVModel) or not {"lrr_median", "pfb"} <= set(data.ds):
        return data
    return hmm.gwcnv_probabilities(data, data.model)


def _reproduced(data: ArrayData, attach: Callable[[ArrayData], ArrayData]) -> list[str]:
    """Return the variables that `attach` builds anew, exactly as they are in `data`."""
    try:
        before, after = data.ds.variables, attach(data).ds.variables
    except InputError:  # the data lacks something that the step needs
        return []
    names = [
        name
        for name in _store.tiled_names(data)
        if name in after and tiles.computed_by(after[name]) is not tiles.computed_by(before[name])
    ]
    pairs = [(tiles.computed_by(before[n]), tiles.computed_by(after[n])) for n in names]
    return [name for name, same in zip(names, alike(pairs), strict=True) if same]


def _posterior_of(data: ArrayData) -> posterior.Posterior | None:
    for name in _store.tiled_names(data):
        compute = tiles.computed_by(data.ds.variables[name])
        owner = getattr(getattr(compute, "func", None), "__self__", None)
        if isinstance(owner, posterior.Posterior):
            return owner
    return None


def _save_posterior(folder: Folder, kept: posterior.Posterior) -> dict[str, Any]:
    copies = blocks.run(_copy_block, folder, kept.blocks, label="Saving", checkpoint=False)
    entries = [
        [*(int(tiles.positions(side)[0]) for side in tile), *map(int, tile.shape), block.digest]
        for tile, block in zip(kept.tiles, copies, strict=True)
    ]
    return {"copies": kept.copies, "blocks": entries}


def _copy_block(folder: Folder, block: blocks.Block) -> Spilled:
    if isinstance(block, Spilled) and not block.is_intact():
        raise _damaged(block.folder, block.name)
    return Spilled.write(folder, block.columns(0, block.shape[1]).astype(_VALUES))


def _load_posterior(folder: Folder, saved: dict[str, Any], data: ArrayData) -> posterior.Posterior:
    copies, places, kept = tuple(saved["copies"]), [], []
    for top, left, height, width, digest in saved["blocks"]:
        places.append(tiles.Tile(slice(top, top + height), slice(left, left + width)))
        kept.append(Spilled(folder, digest, (height * len(copies), width), _VALUES))
        if not kept[-1].is_intact():
            raise _damaged(folder, kept[-1].name)
    return posterior.Posterior(copies, data.stretches, tuple(places), tuple(kept))
