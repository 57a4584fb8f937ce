"""Finding the table in a text file: its separator, its header, and the titles above it.

Every text reader starts here, so all of them accept the same layouts.
"""

import csv
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from cnvlib._core.fitted import FilePath
from cnvlib.errors import InputError, some
from cnvlib.io._text import opening
from cnvlib.io._text.fields import key
from cnvlib.io._text.opening import HEAD_BYTES, UnrecognisedError
from cnvlib.io._text.table import TextTable, dialect

MAX_TITLE_LINES = 200
MAX_COMMENT_LINES = 100_000
MAX_TITLE_BYTES = 1 << 22
MAX_COLUMNS = 2_000_000
_SEPARATORS = "\t,;| "
_SAMPLED_ROWS = 20
_PHRASES = re.compile(r"(?i)log r ratio|b allele freq|snp name|sample (id|name)|probe set id")
_NUMBERED = re.compile(r"(^#\s*)?\[\d+\]")  # as bcftools query heads its columns
Test = Callable[[list[str]], bool]


def split(line: str, separator: str) -> list[str]:
    """Return a line's fields, without quotes or padding."""
    if '"' not in line:
        fields = line.split(None if separator == " " else separator)
    else:
        try:
            fields = next(csv.reader([line.strip("\r\n ")], **dialect(separator)), [])
        except csv.Error:
            return []
    return [field.strip() for field in fields]


def is_section(line: str, name: str) -> bool:
    """Tell whether a line opens a section of an Illumina file, such as ``[Data]``."""
    return line.lstrip('" ').lower().startswith(f"[{name}]")


def has(*groups: Collection[str]) -> Test:
    """Return a test for a header that has a heading from each of `groups`."""
    return lambda fields: all(not {*map(key, fields)}.isdisjoint(group) for group in groups)


def find_table(
    path: FilePath,
    expected: str,
    is_header: Test | None = None,
    is_row: Test | None = None,
    *,
    end: bytes | None = None,
    head_bytes: int = HEAD_BYTES,
) -> TextTable:
    """Return the table that starts at the first line whose fields pass one of the two tests.

    `is_row` recognises a table without a header. `expected` completes "expected ..." in a refusal.
    The encoding is told from the first `head_bytes`.
    """
    path = Path(path).expanduser()
    encoding = opening.encoding_of(path, head_bytes)
    raw = opening.lines(path, encoding)
    decoded = ((len(line), line.decode(errors="replace").lstrip("\ufeff")) for line in raw)
    preamble: list[str] = []
    ahead: list[tuple[int, str]] = []
    offset = titles = 0
    in_settings = False
    while (
        titles < MAX_TITLE_LINES and len(preamble) < MAX_COMMENT_LINES and offset < MAX_TITLE_BYTES
    ):
        while len(ahead) < 2 or (len(ahead) < _SAMPLED_ROWS and ahead[-1][0] < 1 << 14):
            if (following := next(decoded, None)) is None:
                break
            if (
                following[0] > MAX_COLUMNS
                and max(map(following[1].count, _SEPARATORS)) > MAX_COLUMNS
            ):
                raise InputError(f"{path}: a line has over {MAX_COLUMNS:,} fields. Split the file.")
            ahead.append(following)
        if not ahead:
            break
        size, line = ahead.pop(0)
        below = [text for _, text in ahead if text.strip(_SEPARATORS + '"\r\n') and text[0] != "#"]
        in_settings = is_section(line, "header") or (in_settings and not is_section(line, "data"))
        if not in_settings and (found := _recognise(line, below, is_header, is_row)):
            separator, fields, headed = found
            rows = tuple(split(text, separator) for text in [line][headed:] + below)
            place = tuple(preamble), rows, offset + size * headed, len(fields)
            table = TextTable(path, encoding, separator, tuple(fields) * headed, *place, end=end)
            return _aligned(table, below) if headed else _headless(table, size, line)
        preamble.append(line.rstrip("\r\n"))
        offset, titles = offset + size, titles + (line[:1] != "#")
    shown = [line[:150] for line in preamble if line.strip() and line[0] != "#"]
    raise UnrecognisedError(f"{path}: expected {expected}; the file starts {some(shown, 2)}.")


def _recognise(
    line: str, below: list[str], is_header: Test | None, is_row: Test | None
) -> tuple[str, list[str], bool] | None:
    """Return the separator, the fields and whether they are a header, if a table starts here."""
    if line.startswith(("##", "#%")):
        return None
    if _NUMBERED.match(line):
        line = _NUMBERED.sub("", line)
    for separator in _SEPARATORS:
        if separator not in line and separator != " ":
            continue
        joined = _PHRASES.sub(lambda match: match[0].replace(" ", "."), line)
        fields = split(joined if separator == " " else line, separator)
        if not any(fields) or (separator != " " and sum(map(bool, fields)) < 2):
            continue
        if is_header and is_header(fields) and not _is_title(fields, separator, below, is_header):
            return separator, fields, True
        if is_row and line[0] != "#" and "\t" not in "".join(fields) and is_row(fields):
            return separator, fields, False
    return None


def _is_title(fields: list[str], separator: str, below: list[str], is_header: Test) -> bool:
    """A title may hold a heading's words, but the lines below do not bear it out."""
    rows = [split(line, separator) for line in below[:3]]
    if not rows:
        return False
    if separator == " ":
        headed = any(is_header(split(below[0], other)) for other in "\t,;" if other in below[0])
        return headed or len(rows[0]) not in (len(fields), len(fields) + ('"' in below[0]))
    wider = sum(map(bool, rows[0])) > sum(map(bool, fields))
    return max(map(len, rows)) < 2 or (wider and is_header(rows[0]))


def _headless(table: TextTable, size: int, line: str) -> TextTable:
    """Refuse to take a damaged row or an unknown header for a title; skip a byte-order mark."""
    for number, above in enumerate(table.preamble, start=1):
        count = sum(map(bool, split(above, table.separator)))
        alike = count == table.width or (table.separator != " " and count > 2)
        if alike and not above.startswith(("#", "track", "browser")):
            raise UnrecognisedError(
                f"{table.path}, line {number}: {above[:100]!r} is neither a known header nor a row "
                "like those below it. Correct it, or start it with '#'."
            )
    return replace(table, offset=table.offset + 3 * (size == len(line.encode()) + 3))


def _aligned(table: TextTable, below: list[str]) -> TextTable:
    """Allow for separators that end each line, and for the row names that R writes."""
    header = list(table.header)
    while not header[-1]:
        header.pop()
    rows, width = table.rows, len(table.header)
    if rows and all(len(row) == width + 1 for row in rows):
        # Unquoted decimal commas add a field too.
        labelled = table.separator != "," or below[0][0] == '"' or rows[0][0].isdecimal()
        if not any(row[-1] for row in rows):
            width += 1
        elif labelled:
            header, width = ["", *header], width + 1
    return replace(table, header=tuple(header), width=width)
