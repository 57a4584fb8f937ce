"""Probes, and the targets that they meet."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Index
from cnvlib.errors import InputError

BASES = "ACGT"
MAX_LENGTH = 100

CODES = np.full(256, -1, np.int8)
CODES[list(BASES.encode())] = CODES[list(BASES.lower().encode())] = range(4)


class Probes(NamedTuple):
    """Sequences as rows of ASCII padded with NUL, and where their targets differ."""

    letters: NDArray[np.uint8]
    snp_index: NDArray[np.int8]
    base_a: NDArray[np.uint8]
    base_b: NDArray[np.uint8]
    matched_base: NDArray[np.uint8]

    @classmethod
    def perfect(cls, sequences: ArrayLike) -> "Probes":
        """Return probes that each match their one target."""
        letters = as_letters(sequences)
        filled = letters != 0
        bad = (filled & (CODES[letters] < 0)).any(1) | ~filled[:, 1]
        if bad.any():
            found = letters[bad.argmax()].tobytes().rstrip(b"\0").decode()
            raise InputError(
                f"Sequence {bad.argmax() + 1:,}: expected two or more of A, C, G and T, "
                f"found {found!r}."
            )
        none = np.zeros(len(letters), np.uint8)
        return cls(letters, np.full(len(letters), -1, np.int8), none, none, none)

    @classmethod
    def of(cls, data: ArrayData) -> "Probes":
        """Return the probes of a chip's design."""
        rest = (np.ascontiguousarray(data.values(name)) for name in cls._fields[1:])
        return cls(as_letters(data.values("sequence")), *rest)

    def take(self, index: Index) -> "Probes":
        return Probes._make(column[index] for column in self)

    def wanted(self, target: int) -> NDArray[np.uint8]:
        """Return the sequences that would match target A (0) or B (1) perfectly."""
        letters = self.letters.copy()
        rows = np.flatnonzero(self.matched_base)
        letters[rows, (letters[rows] != 0).sum(1) // 2] = self.matched_base[rows]
        rows = np.flatnonzero(self.snp_index >= 0)
        letters[rows, self.snp_index[rows]] = (self.base_a, self.base_b)[target][rows]
        return letters


def as_letters(sequences: ArrayLike) -> NDArray[np.uint8]:
    """Return text as rows of ASCII, at least two wide."""
    given = np.atleast_1d(sequences if hasattr(sequences, "dtype") else np.array(sequences, object))
    if given.ndim != 1:
        raise InputError(f"Expected a list of sequences, found an array of shape {given.shape}.")
    width = given.itemsize if given.dtype.kind == "S" else max(map(len, map(str, given)), default=2)
    if width > MAX_LENGTH:
        raise InputError(f"A sequence has {width:,} bases; probes may have up to {MAX_LENGTH}.")
    try:
        text = np.ascontiguousarray(given, f"S{max(width, 2)}")
    except UnicodeEncodeError as error:
        raise InputError(f"Expected A, C, G and T, found {error.object!r}.") from error
    return text.view(np.uint8).reshape(len(text), text.itemsize)


def probeset_starts(data: ArrayData) -> NDArray[np.intp]:
    """Return where each marker's probes start, and where the last one's end."""
    owner = data.values("probe_marker")
    if (owner[1:] < owner[:-1]).any():
        raise InputError(
            "Probes must be in the order of their markers, as io.read_design puts them."
        )
    return np.r_[0, np.bincount(owner, minlength=data.n_markers).cumsum()]
