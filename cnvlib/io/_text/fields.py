"""Column headings and numbers, as people and their programs spell them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cnvlib._core import names, tables
from cnvlib._core.tiles import Floats, Mask
from cnvlib._words import BLANK, YES
from cnvlib.errors import CnvlibWarning, InputError, warn

TEXT, LABEL = names.TEXT, pa.dictionary(pa.int32(), pa.string())
FLOAT, DOUBLE, INTEGER = pa.float32(), pa.float64(), pa.int64()

# pyarrow minds the case. "nan" it parses itself.
MISSING = sorted({spell(word) for word in BLANK - {"nan"} for spell in (str.lower, str.upper)})
MISSING += ["None"]
_MISSING_ANY_CASE = pa.array(sorted(BLANK | {"none", "n. def.", "neun"}), TEXT)
_GROUPED = r"^\d{1,3}([.,' \x{2019}]\d{3})+$"
_RESPELLINGS = {
    "\N{MINUS SIGN}": "-",
    r"^\+": "",
    "∞|unendlich|infinito|infini$": "inf",
    r"^(-?\d{1,3})[,' ](\d{3}\.\d*)$": r"\1\2",
    r"^(-?\d{1,3})[.' ](\d{3},\d*)$": r"\1\2",
    ",": ".",
}

# Each heading, as `key` spells it. An earlier one wins if a table has several.
MARKER = (
    "name",
    "snpname",
    "probesetid",
    "probesetname",
    "probeset",
    "idref",
    "markername",
    "marker",
    "markerid",
    "snpid",
    "probeid",
    "ilmnid",
    "snp",
    "rsid",
    "id",
)
CHROM = ("chr", "chrom", "chromosome", "chrid", "seqnames")
POSITION = (
    "position",
    "pos",
    "physicalposition",
    "chromosomalposition",
    "mapinfo",
    "bp",
    "chromosomestart",
    "start",
)
INTENSITY_ONLY = ("intensityonly",)
SAMPLE = ("sampleid", "sample", "iid", "samplename", "sampleindex")
key = tables.heading_key


def numbers(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """Return numbers from text with padding, decimal commas or grouped thousands.

    It raises `pyarrow.ArrowInvalid` if one is not a number of that `kind`.
    """
    text = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC")))
    text = pc.if_else(pc.is_in(text, _MISSING_ANY_CASE), None, text)
    if kind == INTEGER:
        grouped = pc.match_substring_regex(text, _GROUPED)
        text = pc.if_else(grouped, pc.replace_substring_regex(text, r"\D", ""), text)
    for pattern, replacement in _RESPELLINGS.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text.cast(DOUBLE).cast(kind) if kind == INTEGER else text.cast(kind)


def is_set(flags: pa.Array | pa.ChunkedArray) -> Mask:
    """Tell which cells of a column of flags say yes."""
    words = pc.utf8_lower(pc.utf8_trim_whitespace(flags.cast(TEXT)))
    return np.asarray(pc.is_in(words, pa.array(sorted(YES | {"1", "1.0"}), TEXT)))


def as_rows(columns: list[pa.ChunkedArray]) -> Floats:
    """Return columns as the rows of an array, with NaN where one is null."""
    parts = [part for column in columns for part in column.chunks]
    return np.asarray(pa.concat_arrays(parts)).reshape(len(columns), -1)


def first_non_number(text: pa.Array, kind: pa.DataType) -> int:
    """Return the index of the first value that `numbers` refuses."""
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            numbers(text[low:middle], kind)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low


def typed(column: pd.Series, place: str) -> pd.Series:
    """Return a column as numbers if it holds only numbers that are not zero-padded codes."""
    given = column.dropna().astype(str)
    if given.str.match(r"0\d+$").any():
        return column
    text = pa.array(column.to_numpy(object, na_value=None), TEXT)
    try:
        values = numbers(text, DOUBLE)
    except pa.ArrowInvalid:
        if given.str.fullmatch(r"-?[\d.,]+").mean() >= 0.75:
            odd = text[first_non_number(text, DOUBLE)].as_py()
            message = f"{place}: mostly numbers, but kept as text because of {odd!r}."
            warn(message, CnvlibWarning)
        return column
    commas = given[given.str.contains(",")]
    if len(commas) and commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
        raise InputError(
            f"{place}: the comma in {commas.iloc[0]!r} may mark decimals or thousands. "
            "Write numbers with a decimal point and no grouping."
        )
    return pd.Series(values.to_numpy(zero_copy_only=False), column.index)
