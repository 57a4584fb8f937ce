"""Writing files whole or not at all, and saving fitted objects without pickle."""

import dataclasses
import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from cnvlib._version import __version__
from cnvlib.errors import InputError

FilePath = str | os.PathLike[str]
FORMAT_VERSION = 1

# The modules that define savable classes, so that a file loads before they are imported.
_DEFINING_MODULES = ("cnvlib.hybridization", "cnvlib.normalize", "cnvlib.calibrate", "cnvlib.hmm")


def as_paths(paths: FilePath | Iterable[FilePath]) -> list[Path]:
    """Return one path, or several, as a list."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [Path(path).expanduser() for path in given]


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path with the same suffixes, which becomes `path` if the block succeeds."""
    target = Path(path).expanduser()
    if target.is_dir() or not target.parent.is_dir():
        problem = "it is a folder" if target.is_dir() else f"there is no folder {target.parent}"
        raise InputError(f"Cannot write {target}: {problem}.")
    target = target.resolve()
    partial = target.with_name(f".partial-{secrets.token_hex(4)}-{target.name}")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


class Savable:
    """A frozen dataclass of numbers, text, arrays, tuples and other savables.

    The file is a NumPy ``.npz`` archive: a JSON ``header`` and one entry for each array. Class and
    field names are part of the format.
    """

    _classes: ClassVar[dict[str, type["Savable"]]] = {}

    def __init_subclass__(cls) -> None:
        Savable._classes[cls.__name__] = cls

    def save(self, path: FilePath) -> None:
        """Write this object to `path`, whole or not at all."""
        arrays: dict[str, Any] = {}
        header = {"format": FORMAT_VERSION, "cnvlib": __version__, "value": _encode(self, arrays)}
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, header=json.dumps(header), **arrays)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read an object that `save` wrote."""
        try:
            with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as archive:
                header = json.loads(str(archive["header"]))
                known = header["format"] <= FORMAT_VERSION
                value = _decode(header["value"], archive) if known else None
        except (
            OSError,
            EOFError,
            KeyError,
            TypeError,
            ValueError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise InputError(f"{path}: not a whole file from save(): {error}") from error
        if not known:
            raise InputError(f"{path}: saved by cnvlib {header['cnvlib']}; upgrade to open it.")
        if not isinstance(value, cls):
            raise InputError(f"{path}: holds a {type(value).__name__}, not a {cls.__name__}.")
        return value


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, Savable) and dataclasses.is_dataclass(value):
        fields = {
            f.name: _encode(getattr(value, f.name), arrays) for f in dataclasses.fields(value)
        }
        return {"class": type(value).__name__, "fields": fields}
    if isinstance(value, np.ndarray):
        name, is_text = f"array{len(arrays)}", value.dtype == object
        arrays[name] = (
            np.frombuffer(json.dumps(value.tolist()).encode(), np.uint8) if is_text else value
        )
        return {"text" if is_text else "array": name}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, archive: Any) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, archive) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return archive[value["array"]]
    if "text" in value:
        return np.array(json.loads(archive[value["text"]].tobytes()), dtype=object)
    for module in _DEFINING_MODULES:
        if value["class"] not in Savable._classes:
            import_module(module)
    fields = {name: _decode(item, archive) for name, item in value["fields"].items()}
    return Savable._classes[value["class"]](**fields)
