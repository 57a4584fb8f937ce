"""PennCNV's ``.hmm`` files: the constants of its six-state model."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from cnvlib._core.fitted import FilePath
from cnvlib.errors import InputError, some
from cnvlib.hmm import PennCNVModel
from cnvlib.io._text.opening import encoding_of, lines
from cnvlib.io._text.write import writing

N_STATES = 6
# In the file's order, with the count of numbers in each.
_SECTIONS = {
    "M": 1, "N": 1, "A": N_STATES**2, "B": N_STATES**2, "pi": N_STATES,
    "B1_mean": N_STATES, "B1_sd": N_STATES, "B1_uf": 1,
    "B2_mean": 5, "B2_sd": 5, "B2_uf": 1,
    "B3_mean": N_STATES, "B3_sd": N_STATES, "B3_uf": 1,
}  # fmt: skip
_FIELDS = tuple(name for name in _SECTIONS if name not in ("M", "N", "B"))
_SPELLINGS = {name.lower(): name for name in _SECTIONS}
_HEADING = re.compile(r"\s*([A-Za-z]\w*)\s*[:=]")


def read_hmm(path: FilePath) -> PennCNVModel:
    """Read one of PennCNV's ``.hmm`` files.

    Parameters
    ----------
    path
        The file. Without the `B3` sections, intensity-only markers get the LRR of SNPs, `B1`.

    Returns
    -------
    cnvlib.hmm.PennCNVModel
        Its constants, but for the matrix `B`, which plays no part in calling.
    """
    path = Path(path).expanduser()
    found = _sections(path)
    if not any(name.startswith("B3") for name in found):
        found |= {"B3" + name[2:]: found[name] for name in found if name.startswith("B1")}
    if missing := [name for name in _FIELDS if name not in found]:
        raise InputError(f"{path}: lacks {some(missing, 11)}. Is it a whole .hmm file of PennCNV?")
    if found.get("N", [N_STATES]) != [N_STATES]:
        raise InputError(f"{path}: N must be {N_STATES}, the number of PennCNV's states.")
    values: dict[str, Any] = {}
    for name in _FIELDS:
        numbers, count = found[name], _SECTIONS[name]
        if len(numbers) != count:
            raise InputError(f"{path}: {name} must hold {count} numbers; found {len(numbers)}.")
        values[name] = numbers[0] if count == 1 else tuple(numbers)
    values["A"] = tuple(map(tuple, np.reshape(values["A"], (N_STATES, N_STATES)).tolist()))
    try:
        return PennCNVModel(**values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _sections(path: Path) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    name = None
    for number, raw in enumerate(lines(path, encoding_of(path)), 1):
        line, place = raw.decode().lstrip("\ufeff").partition("#")[0], f"{path}, line {number}"
        if heading := _HEADING.match(line):
            name, line = _SPELLINGS.get(heading[1].lower()), line[heading.end() :]
            if name is None or name in found:
                problem = "occurs twice" if name else "is no section of a .hmm file"
                raise InputError(f"{place}: {heading[1]!r} {problem}.")
            found[name] = []
        for word in line.split():
            if name is None:
                raise InputError(
                    f"{place}: expected 'M=6', found {word[:40]!r}. Is it a .hmm file?"
                )
            try:
                found[name].append(float(word))
            except ValueError:
                raise InputError(
                    f"{place}: expected a number in {name}, found {word[:40]!r}."
                ) from None
    return found


def write_hmm(model: PennCNVModel, path: FilePath) -> None:
    """Write a model as a ``.hmm`` file, for PennCNV's ``-hmm`` and for `read_hmm`.

    Parameters
    ----------
    model
        The constants to write.
    path
        The file, which is replaced.
    """
    if not isinstance(model, PennCNVModel):
        raise InputError(
            f"A .hmm file holds a PennCNVModel, not a {type(model).__name__}; use model.save."
        )
    # PennCNV expects the matrix B, though it does not use it.
    sections = {"B": np.full((N_STATES, N_STATES), 1 / N_STATES)}
    sections |= {name: np.atleast_2d(getattr(model, name)).astype(float) for name in _FIELDS}
    with writing(path) as file:
        file.write(f"M={N_STATES}\nN={N_STATES}\n".encode())
        for name in filter(sections.__contains__, _SECTIONS):
            rows = (" ".join(map(_spelled, row)) for row in sections[name])
            file.write("\n".join([f"{name}:", *rows, ""]).encode())


def _spelled(number: float) -> str:
    return np.format_float_positional(number, trim="0")
