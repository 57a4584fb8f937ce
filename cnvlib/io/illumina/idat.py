"""IDAT files: one colour channel of one array, by bead address."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.fitted import FilePath
from cnvlib.errors import InputError
from cnvlib.io.illumina.fields import FieldCursor

MAGIC = b"IDAT"

_ENCRYPTED, _PLAIN = 1, 3  # versions
_COUNT, _MID_BLOCK, _RUNS = 1000, 200, 300
_COLUMNS = {"address": (102, "<i4"), "mean": (104, "<u2"), "sd": (103, "<u2"), "beads": (107, "u1")}
_BARCODE, _CHIP_FORMAT, _POSITION, _SAMPLE = 402, 403, 404, 406
_TEXTS = (*range(401, 410), 510)
_RUN_ENTRIES = ("time", "step", "parameters", "program", "version")


@dataclass(frozen=True, eq=False)
class Idat:
    """One channel of one array. Text that the file lacks is empty.

    Attributes
    ----------
    address, mean, sd, beads
        For each bead type: its address, its beads' mean intensity and SD, and their number.
    barcode, position, chip_format
        Which BeadChip, which of its arrays, and its kind.
    sample, scan_date
        As the scanner wrote them.
    """

    address: NDArray[np.int32]
    mean: NDArray[np.uint16]
    sd: NDArray[np.uint16]
    beads: NDArray[np.uint8]
    barcode: str
    position: str
    chip_format: str
    sample: str
    scan_date: str


def read_idat(path: FilePath) -> Idat:
    """Read one IDAT file as it is. For LRR and BAF, pass pairs of them to `read_signal`.

    Parameters
    ----------
    path
        An IDAT of version 3, which may be compressed.

    Returns
    -------
    Idat
        With the arrays `address`, `mean`, `sd` and `beads`, and the texts `barcode`, `position`,
        `chip_format`, `sample` and `scan_date`.
    """
    cursor = FieldCursor.after(MAGIC, path, "an IDAT file")
    if cursor.version("i", (_ENCRYPTED, _PLAIN), "IDAT") == _ENCRYPTED:
        raise InputError(
            f"{path}: this is an encrypted IDAT, as gene-expression BeadChips have. It holds no "
            "SNP intensities that cnvlib can read."
        )
    cursor.skip(4, "the header")
    contents = cursor.contents("<i8")
    for code in contents:  # so that a file that is cut in a field of no use is noticed too
        cursor.at(contents, code).skip(1, f"field {code}")
    if _MID_BLOCK in contents:
        cursor.at(contents, _MID_BLOCK).counted("<i4", f"field {_MID_BLOCK}")
    count = cursor.at(contents, _COUNT).loci()
    columns = {
        name: cursor.at(contents, code).array(dtype, count, f"each bead type's {name}")
        for name, (code, dtype) in _COLUMNS.items()
    }
    texts = {c: cursor.at(contents, c).text(f"field {c}").strip() for c in _TEXTS if c in contents}
    return Idat(
        **columns,
        barcode=texts.get(_BARCODE, ""),
        position=texts.get(_POSITION, ""),
        chip_format=texts.get(_CHIP_FORMAT, ""),
        sample=texts.get(_SAMPLE, ""),
        scan_date=_scan_date(cursor.at(contents, _RUNS)) if _RUNS in contents else "",
    )


def _scan_date(cursor: FieldCursor) -> str:
    """Return the time of the last scan in the array's log."""
    runs = [
        {entry: cursor.text(f"a run's {entry}") for entry in _RUN_ENTRIES}
        for _ in range(cursor.count("runs"))
    ]
    return next((run["time"].strip() for run in reversed(runs) if run["step"] == "Scan"), "")
