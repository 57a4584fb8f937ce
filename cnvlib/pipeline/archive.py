"""A whole study in one folder, with no pickle.

The signal is kept once. For a variable that a `Step` made, the step is written, and attached again
on loading; any other variable is written densely.
"""

import dataclasses
import hashlib
import json
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd

from cnvlib import _store, hmm
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath, Savable, from_bytes, to_bytes
from cnvlib._core.steps import Derivation
from cnvlib._core.tiles import Tile
from cnvlib._store import Folder, files
from cnvlib._store.folder import StorageOptions
from cnvlib._store.sparse import InMemory, Spilled
from cnvlib._version import __version__
from cnvlib.blocks.storing import refuse_own_source, write_sharing
from cnvlib.calibrate.applying import first_format_variables
from cnvlib.errors import InputError, some
from cnvlib.hmm.posterior import Posterior

FORMAT_VERSION = 2
_MANIFEST, _DATA, _STEPS, _SPARSE = "study.json", "data.zarr", "steps.npz", "sparse"


def save(study: Any, path: FilePath, storage_options: StorageOptions = None) -> None:
    """Write a `Study` to a folder, whole or not at all. Only a saved study is ever replaced."""
    target = Folder.at(path, storage_options)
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


def read(path: FilePath, storage_options: StorageOptions = None) -> dict[str, Any]:
    """Return the fields of a study that `save` wrote."""
    folder = _store.published(Folder.at(path, storage_options))
    if (manifest := read_manifest(folder)) is None:
        found = "it is unfinished, or something else" if folder.names() else "no such folder"
        raise InputError(f"{folder} is not a study from Study.save: {found}.")
    if manifest["format"] > FORMAT_VERSION:
        raise InputError(f"{folder} was saved by cnvlib {manifest['cnvlib']}; upgrade to open it.")
    fields = {name: _load_field(folder, entry) for name, entry in manifest["fields"].items()}
    load_data = _load_first_format_data if manifest["format"] == 1 else _load_data
    return fields | {"data": load_data(folder, manifest["data"])}


def load(path: FilePath) -> Any:
    from cnvlib.pipeline.study import Study

    return Study(**read(path))


def is_study(path: FilePath) -> bool:
    """Return whether there is a saved study at `path`."""
    return read_manifest(_store.published(Folder.at(path))) is not None


def is_own(name: str) -> bool:
    """Return whether `save` may write a file or folder of this name in a study's folder."""
    return name in (_MANIFEST, _DATA, _STEPS, _SPARSE, "reference.npz") or name.endswith(".arrow")


def check_target(path: FilePath, storage_options: StorageOptions = None) -> None:
    """Refuse, before any long work, a path that `save` would refuse."""
    if (target := Folder.at(path, storage_options)).names():
        refuse_unless_study(target)


def read_manifest(folder: Folder) -> dict[str, Any] | None:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        manifest = json.loads(folder.read(_MANIFEST))
        if isinstance(manifest, dict) and {"format", "cnvlib"} <= manifest.keys():
            return manifest
    return None


def refuse_unless_study(folder: Folder) -> None:
    if (manifest := read_manifest(folder)) is None:
        raise InputError(f"{folder} is not empty, and is not a saved study. Choose another path.")
    ours = {
        _MANIFEST,
        _DATA,
        _STEPS,
        _SPARSE,
        *(e.get("file") for e in manifest["fields"].values()),
    }
    if foreign := sorted(set(folder.names()) - ours - _store.CLUTTER):
        raise InputError(f"{folder} holds {some(foreign)} besides a study. Move that out first.")


def _damaged(folder: Folder, file: str) -> InputError:
    return InputError(f"{folder}/{file} is missing or damaged. Was the study copied whole?")


def _save_file(folder: Folder, file: str, content: bytes) -> dict[str, Any]:
    folder.write(file, content)
    return {"file": file, "sha256": hashlib.sha256(content).hexdigest()}


def _read_file(folder: Folder, entry: dict[str, Any]) -> bytes:
    content = folder.read(entry["file"]) if folder.has(entry["file"]) else b""
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        raise _damaged(folder, entry["file"])
    return content


def _save_field(folder: Folder, name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, pd.DataFrame):
        return _save_file(folder, f"{name}.arrow", files.table_to_bytes(value))
    if isinstance(value, Savable):
        return _save_file(folder, f"{name}.npz", to_bytes(value))
    return {"value": value}


def _load_field(folder: Folder, entry: dict[str, Any]) -> Any:
    if "value" in entry:
        return entry["value"]
    if entry["file"].endswith(".arrow"):
        return files.table_from_bytes(_read_file(folder, entry))
    return from_bytes(_read_file(folder, entry), f"{folder}/{entry['file']}")


def _save_data(folder: Folder, data: ArrayData) -> dict[str, Any]:
    derivations = Derivation.all_in(data)
    derived = [name for derivation in derivations for name in derivation.names]
    write_sharing(data.drop(*derived).with_model(None), folder / _DATA)
    # In one file, the model and the steps share their arrays.
    content = to_bytes((data.model, derivations), partial(_save_block, folder))
    return _save_file(folder, _STEPS, content)


def _load_data(folder: Folder, entry: dict[str, Any]) -> ArrayData:
    content, fetch = _read_file(folder, entry), partial(_load_block, folder)
    model, derivations = from_bytes(content, f"{folder}/{_STEPS}", fetch=fetch)
    data = _store.open(folder / _DATA)
    for derivation in derivations:
        data = derivation.apply(data)
    return data.with_model(model)


def _save_block(folder: Folder, block: Any) -> list[Any] | None:
    if not isinstance(block, InMemory | Spilled):
        return None
    if isinstance(block, Spilled) and not block.is_intact():
        raise _damaged(block.folder, block.name)
    copy = Spilled.write(folder, block.columns(0, block.shape[1]))
    return [copy.digest, *map(int, copy.shape), copy.dtype]


def _load_block(folder: Folder, place: list[Any]) -> Spilled:
    digest, height, width, dtype = place
    if not (block := Spilled(folder, digest, (height, width), dtype)).is_intact():
        raise _damaged(folder, block.name)
    return block


def _load_first_format_data(folder: Folder, recipe: dict[str, Any]) -> ArrayData:
    """Format 1 named one of three stages for each derived variable, which is run again."""
    data = _store.open(folder / _DATA)
    for stage, names in recipe["derived"].items():
        if stage == "calibration":
            saved = from_bytes(folder.read(f"{_DATA}/model.npz"), str(folder), plain=True)
            made = first_format_variables(data, data.model.calibration, saved["calibration"])
        elif stage == "posterior":
            made = _first_format_posterior(folder, recipe["posterior"], data).attach(data)
        else:
            made = hmm.gwcnv_probabilities(data, data.model)
        data = data.assign(**{name: made.ds.variables[name] for name in names})
    return data


def _first_format_posterior(folder: Folder, saved: dict[str, Any], data: ArrayData) -> Posterior:
    copies, tiles, kept = tuple(saved["copies"]), [], []
    for top, left, height, width, digest in saved["blocks"]:
        tiles.append(Tile(slice(top, top + height), slice(left, left + width)))
        kept.append(_load_block(folder, [digest, height * len(copies), width, "<f4"]))
    return Posterior(copies, data.stretches, tuple(tiles), tuple(kept))
