"""From what the user points at to readers of signal files."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from cnvlib._core.fitted import FilePath, as_paths
from cnvlib.errors import InputError, some, warn
from cnvlib.io._formats import Annotations, Reader, Recogniser, expand
from cnvlib.io._text import opening
from cnvlib.io.affymetrix import chp
from cnvlib.io.illumina import scans
from cnvlib.io.signal import text, vcf

# Text comes last, as it alone cannot be told by its first bytes.
FORMATS: list[Recogniser] = [
    scans.recognise,
    vcf.recognise,
    chp.recognise,
    text.recognise,
]

_MAGIC_BYTES = 64
_CEL_MAGIC = (b"[CEL]", b"@\0\0\0")  # versions 3 and 4; a Calvin file passes for a CHP
# What Illumina's scanners write beside the IDAT files.
_SCANNER_FILES = re.compile(
    r"(?i).*\.(sdf|xml|jpg|tiff?|locs|cfg|dmap)|\d{9,}_qc\.txt|Metrics\.txt"
)


def find_readers(
    paths: FilePath | Iterable[FilePath], given: Annotations, ignored: Collection[Path]
) -> tuple[list[Reader], list[Path]]:
    """Return the readers, in the order of the files, and the files of folders without signal.

    `ignored` files are not looked at unless they are named in full.
    """
    upper: list[Path] = []
    nested: list[Path] = []
    named: set[Path] = set()
    for path in as_paths(paths):
        files = _files_below(path) if path.is_dir() else expand(path)
        files = [file for file in files if file == path or file.resolve() not in ignored]
        if path.is_dir():
            upper += [file for file in files if file.parent == path]
            nested += [file for file in files if file.parent != path]
        else:
            upper += files
            named.update(files)
    if twice := [file for file, count in Counter(upper).items() if count > 1]:
        raise InputError(f"{twice[0]} is listed twice.")
    readers = _readers(upper, nested, given)
    if given.clusters and not readers:
        raise InputError(f"clusters= is for IDAT and GTC files; found {some(upper + nested, 3)}.")
    claimed = {path for reader in readers for path in reader.paths}
    others = [file for file in (*upper, *nested) if file not in claimed]
    for file in filter(named.__contains__, others):
        _refuse(file, given)
    names = some(file.name for file in others)
    if not readers:
        among = f" among {names} in {others[0].parent}: expected {text.EXPECTED}" if others else ""
        raise InputError(f"There is no signal file{among or ' to read'}.")
    if others:
        warn(f"Passed over, as they hold no signal like the rest: {names}.")
    order = {file: place for place, file in enumerate((*upper, *nested))}
    return sorted(readers, key=lambda reader: order[reader.paths[0]]), others


def is_signal(path: Path) -> bool:
    """Tell whether a file is, or may be, some reader's input; a folder would not pass it over."""
    try:
        head = opening.head(path, _MAGIC_BYTES)
        recognised = _recognised({path: head}, FORMATS, Annotations())
        return bool(recognised) or head.startswith(_CEL_MAGIC) or text.is_matrix(path)
    except InputError:
        return bool(path.stat().st_size)


def _refuse(path: Path, given: Annotations) -> None:
    """Say why a file that the user named was not taken."""
    if opening.head(path, _MAGIC_BYTES).startswith(vcf.MAGIC):
        raise InputError(f"{path}: the header declares no FORMAT field LRR.")
    if is_signal(path) and not text.is_matrix(path):
        raise InputError(
            f"{path}: cannot be read here. Read IDAT and GTC files apart from other signal, and "
            "CEL files with io.read_cel."
        )
    text.reader_of(path, given)


def _readers(upper: list[Path], nested: list[Path], given: Annotations) -> list[Reader]:
    """Return the readers of a folder's own files, and of more of their formats in its subfolders.

    Unless there is a cluster file, a Final Report is read rather than the scans that it came from.
    """
    heads = {file: opening.head(file, _MAGIC_BYTES) for file in upper}
    formats: Sequence[Recogniser] = [scans.recognise]
    if given.clusters is None:
        found = _recognised(heads, [f for f in FORMATS if f is not scans.recognise], given)
        if found and not nested:
            return [reader for readers in found.values() for reader in readers]
        formats = list(found) or FORMATS
    filled = (file for file in nested if file.stat().st_size)
    heads |= {file: opening.head(file, _MAGIC_BYTES) for file in filled}
    return [reader for found in _recognised(heads, formats, given).values() for reader in found]


def _recognised(
    heads: dict[Path, bytes], formats: Sequence[Recogniser], given: Annotations
) -> dict[Recogniser, list[Reader]]:
    """Return the readers of each format that has any."""
    found = {}
    for recognise in formats:
        if readers := list(recognise(heads, given)):
            found[recognise] = readers
            claimed = {path for reader in readers for path in reader.paths}
            heads = {file: head for file, head in heads.items() if file not in claimed}
    return found


def _files_below(folder: Path) -> list[Path]:
    """Return the files of a folder and its subfolders, but for hidden ones and Zarr stores."""
    files, waiting, seen = [], [folder], {folder.resolve()}
    while waiting:
        for entry in waiting.pop().iterdir():
            if entry.name[0] == "." or _SCANNER_FILES.fullmatch(entry.name):
                continue
            if entry.is_file():
                files.append(entry)
            elif entry.is_dir() and entry.resolve() not in seen:
                seen.add(entry.resolve())  # links may form a loop
                waiting += [] if (entry / "zarr.json").exists() else [entry]
    if not files:
        raise InputError(f"{folder}: the folder has no files.")
    return sorted(files)
