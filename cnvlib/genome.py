"""Chromosomes, genome builds, sex and ploidy."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cnvlib._words import NOBODY
from cnvlib.errors import InputError, some

UNPLACED = "0"
PSEUDOAUTOSOMAL = "XY"
MITOCHONDRIAL = "MT"
MAX_POSITION = 2**40
_MT_LENGTH = 20_000
_NON_AUTOSOMES = ("X", "Z", PSEUDOAUTOSOMAL, "Y", "W", MITOCHONDRIAL)
_ALIASES = {"M": MITOCHONDRIAL} | dict.fromkeys(("PAR", "PAR1", "PAR2"), PSEUDOAUTOSOMAL)
_ALIASES |= dict.fromkeys(("", "NA", "NAN", "---", ".", "-9", "UN", "UNKNOWN"), UNPLACED)

# PAR1 and PAR2 on X, 1-based and inclusive, from the Genome Reference Consortium's assemblies.
PSEUDOAUTOSOMAL_X = {
    "hg18": ((1, 2_709_520), (154_584_238, 154_913_754)),
    "hg19": ((60_001, 2_699_520), (154_931_044, 155_260_560)),
    "hg38": ((10_001, 2_781_479), (155_701_383, 156_030_895)),
}
_ALWAYS_PSEUDOAUTOSOMAL = ((60_001, 2_699_520),)
_BUILDS = {"hg18": "ncbi36 b36 36", "hg19": "grch37 b37 37", "hg38": "grch38 b38 38"}

_SEXES = dict.fromkeys(("m", "male", "man", "1"), "male")
_SEXES |= dict.fromkeys(("f", "female", "woman", "2"), "female")
_NO_SEX = NOBODY | {"u", "undetermined"}


@dataclass(frozen=True)
class Species:
    """A chromosome set. Numbers just past `n_autosomes` are PLINK's codes for X, Y, XY and MT."""

    n_autosomes: int | None
    shared: str = "X"
    limited: str = "Y"
    heterogametic: str = "male"


SPECIES = {
    "human": Species(22),
    "cattle": Species(29),
    "dog": Species(38),
    "goat": Species(29),
    "horse": Species(31),
    "mouse": Species(19),
    "pig": Species(18),
    "sheep": Species(26),
    "bird": Species(None, "Z", "W", "female"),
    "other": Species(None),
}


def _tidy(label: object) -> str:
    text = "" if pd.isna(label) else str(label).strip()
    bare = re.sub(r"(?i)^chr_?", "", text)
    if re.fullmatch(r"\d+(\.0*)?", bare):
        return str(int(float(bare)))
    upper = bare.upper()
    return _ALIASES.get(upper, upper if upper in _NON_AUTOSOMES else bare)


def _infer_species(labels: Collection[str], longer_26: bool) -> str:
    if "Z" in labels or "W" in labels:
        return "bird"
    highest = max((int(label) for label in labels if label.isdecimal()), default=0)
    # People's 23 and 24 are codes for X and Y, so they cannot stand beside those letters.
    doubled = any(code in labels and name in labels for code, name in (("23", "X"), ("24", "Y")))
    return "other" if highest > 26 or doubled or longer_26 else "human"


def code_chromosomes(
    labels: ArrayLike, species: str | None = None, pos: ArrayLike | None = None
) -> tuple[pd.Categorical, str]:
    """Return what `name_chromosomes` does, as categories in genome order."""
    given = pd.Categorical(labels)
    slots = given.codes.astype(np.intp) + 1  # 0 for a missing label
    present = np.bincount(slots, minlength=len(given.categories) + 1) > 0
    names = [_tidy(label) for label in (None, *given.categories)]
    if species is None:
        longer_26 = pos is not None and any(
            (np.asarray(pos)[slots == slot] > _MT_LENGTH).any()
            for slot, name in enumerate(names)
            if name == "26"
        )
        species = _infer_species(set(compress(names, present)), longer_26)
    species = species.lower()
    if species not in SPECIES:
        raise InputError(f"Unknown species {species!r}; choose from {', '.join(SPECIES)}.")
    if n := SPECIES[species].n_autosomes:
        coded = {str(n + k): name for k, name in enumerate(("X", "Y", "XY", "MT"), start=1)}
        names = [coded.get(name, name) for name in names]
    ordered = sorted(set(compress(names, present)), key=chromosome_key)
    rank = {name: k for k, name in enumerate(ordered)}
    codes = np.array([rank.get(name, -1) for name in names], np.int32)[slots]
    return pd.Categorical.from_codes(codes, ordered, validate=False), species


def name_chromosomes(
    labels: ArrayLike, species: str | None = None, pos: ArrayLike | None = None
) -> tuple[NDArray[np.str_], str]:
    """Return `labels` in our spelling ("1", "X", "XY", "MT"; "0" if unplaced), and the species.

    Without `species`, a key of `SPECIES`, it is inferred from the labels and their positions.
    """
    coded, species = code_chromosomes(labels, species, pos)
    return np.array(coded.categories, dtype=str).take(coded.codes), species


def name_build(build: str | None) -> str | None:
    """Return the UCSC name of a human build; any other name stays as it is."""
    if build is None:
        return None
    bare = str(build).lower().partition(".")[0]
    return next((name for name, other in _BUILDS.items() if bare in (name, *other.split())), build)


def chromosome_key(name: str) -> tuple[int, int, str]:
    """Sort numbered chromosomes first, then named ones, then the sex chromosomes and MT."""
    if name in _NON_AUTOSOMES:
        return 2, _NON_AUTOSOMES.index(name), name
    return (0, int(name), name) if name.isdecimal() else (1, 0, name)


def spans(chrom: NDArray[np.str_]) -> list[tuple[str, slice]]:
    """Return each run of one chromosome in `chrom`, with its name."""
    edges = [0, *(np.flatnonzero(chrom[1:] != chrom[:-1]) + 1).tolist(), len(chrom)]
    return [(str(chrom[a]), slice(a, z)) for a, z in pairwise(edges) if z > a]


def order(
    chrom: NDArray[np.str_] | pd.Categorical, pos: NDArray[np.integer], names: pd.Index
) -> NDArray[np.intp]:
    """Return the indices that put markers in genome order; at one position, names decide."""
    key = _ranks(chrom) * MAX_POSITION + pos
    indices = np.arange(len(key)) if (key[1:] >= key[:-1]).all() else np.argsort(key)
    key = key[indices]
    same = key[1:] == key[:-1]
    tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    if len(tied):
        by_name = np.lexsort((np.array(names[indices[tied]], dtype=str), key[tied]))
        indices[tied] = indices[tied][by_name]
    return indices


def _ranks(chrom: NDArray[np.str_] | pd.Categorical) -> NDArray[np.int64]:
    """Return the place of each marker's chromosome, naming each only once or once a run."""
    if isinstance(chrom, pd.Categorical):
        found, codes = np.array(chrom.categories, dtype=str), chrom.codes
    else:
        starts = np.ones(len(chrom), bool)
        starts[1:] = chrom[1:] != chrom[:-1]
        found, inverse = np.unique(chrom[starts], return_inverse=True)
        codes = np.repeat(inverse, np.diff(np.flatnonzero(starts), append=len(chrom)))
    by_key = sorted(range(len(found)), key=lambda k: chromosome_key(str(found[k])))
    return np.argsort(by_key).astype(np.int64)[codes]


def is_autosome(chrom: str) -> bool:
    """Tell whether a chromosome is an autosome."""
    return chrom not in _NON_AUTOSOMES and chrom != UNPLACED


def in_pseudoautosomal(chrom: ArrayLike, pos: ArrayLike, build: str | None) -> NDArray[np.bool_]:
    """Tell which places on a human X are pseudoautosomal; with no build, in every build."""
    regions = PSEUDOAUTOSOMAL_X.get(build or "", _ALWAYS_PSEUDOAUTOSOMAL)
    pos = np.asarray(pos)
    inside = np.logical_or.reduce([(first <= pos) & (pos <= last) for first, last in regions])
    inside[inside] = np.asarray(chrom)[inside] == "X"
    return inside


def name_sexes(values: ArrayLike) -> NDArray[np.object_]:
    """Return "male", "female" or None for F and M, words, or PLINK's codes."""
    codes, found = pd.factorize(pd.Series(values))
    words = [str(value).strip().lower().removesuffix(".0") for value in found]
    if unknown := [word for word in words if word not in _SEXES and word not in _NO_SEX]:
        raise InputError(
            f"Cannot read {some(unknown)} as a sex. Use M and F, male and female, or 1 and 2."
        )
    if "0" in words and "1" in words and "2" not in words:
        raise InputError(
            "Sex is coded 0 and 1, which may mean female and male, or PLINK's unknown and male. "
            "Use M and F, and leave unknown ones empty."
        )
    return np.array([*(_SEXES.get(word) for word in words), None], dtype=object)[codes]


def ploidy(chrom: str, sex: NDArray[np.object_], species: str = "human") -> NDArray[np.int8]:
    """Return each sample's expected copies of `chrom`; 0 where it is absent or not called (MT)."""
    kind = SPECIES[species]
    one_each = sex == kind.heterogametic
    if chrom == kind.shared:
        return np.where(one_each, 1, 2).astype(np.int8)
    if chrom == kind.limited:
        return one_each.astype(np.int8)
    return np.full(len(sex), 0 if chrom in (MITOCHONDRIAL, UNPLACED) else 2, np.int8)


def parse_region(text: str, species: str = "human") -> tuple[str, int, int]:
    """Return chrom, start and end (0-based, half-open) of 1-based "chr3:3.9M-4.1M", or of "3"."""
    number = r"(\d+(?:\.\d+)?)([kmg]?)(?:bp?)?"
    bare = re.sub(r"[,\s]", "", text)
    match = re.fullmatch(rf"(?i)([^:]+)(?::{number}(?:-{number})?)?", bare)
    if match is None:
        raise InputError(f"Cannot read the region {text!r}; write it like 'chr3:3.9M-4.1M'.")
    chrom = str(name_chromosomes([match[1]], species)[0][0])
    if match[2] is None:
        return chrom, 0, MAX_POSITION
    bounds = [(match[2], match[3]), (match[4] or match[2], match[5] if match[4] else match[3])]
    first, last = (round(float(n) * 1000 ** " kmg".index(u.lower() or " ")) for n, u in bounds)
    if last < first:
        raise InputError(f"The region {text!r} ends before it starts.")
    return chrom, max(first - 1, 0), last
