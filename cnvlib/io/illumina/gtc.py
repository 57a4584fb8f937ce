"""GTC files: one array's raw intensities in the manifest's order, and what the vendor derived."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.fitted import FilePath
from cnvlib._core.tiles import Floats
from cnvlib.io.illumina.fields import FieldCursor

MAGIC = b"gtc"
VERSIONS = (3, 4, 5)

_LOCI = 1  # its offset is the value itself
_TEXTS = {"sample": 10, "manifest": 101, "scan_date": 200, "barcode": 1016}
_TRANSFORMS, _RAW_X, _RAW_Y, _CALL_COUNTS, _BAF, _LRR = 400, 1000, 1001, 1011, 1012, 1013
_TRANSFORM = np.dtype([("version", "<i4"), ("terms", "<f4", 6), ("reserved", "<f4", 6)])


@dataclass(frozen=True, eq=False)
class Gtc:
    """One array. Text that the file lacks is empty.

    Attributes
    ----------
    x, y
        Raw intensities of the alleles A and B, in the manifest's order.
    transforms
        A row for each normalisation ID, rising: offset x and y, scale x and y, shear and angle.
    lrr, baf
        The vendor's values; None in version 3.
    sample, manifest, scan_date, barcode
        As the vendor's software wrote them.
    """

    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    transforms: Floats
    lrr: Floats | None
    baf: Floats | None
    sample: str
    manifest: str
    scan_date: str
    barcode: str


def read_gtc(path: FilePath) -> Gtc:
    """Read one GTC file as it is. It has no marker names: for those, use `read_signal`.

    Parameters
    ----------
    path
        A GTC of version 3, 4 or 5, which may be compressed.

    Returns
    -------
    Gtc
        With the raw `x` and `y`, the `transforms`, `lrr` and `baf` (None in version 3), and the
        texts `sample`, `manifest`, `scan_date` and `barcode`.
    """
    cursor = FieldCursor.after(MAGIC, path, "a GTC file")
    version = cursor.version("B", VERSIONS, "GTC")
    contents = cursor.contents("<u4")

    def column(code: int, dtype: str) -> NDArray:
        values = cursor.at(contents, code).counted(dtype, f"field {code}")
        if len(values) != contents.setdefault(_LOCI, len(values)):
            cursor.refuse(f"field {code} has {len(values):,} of {contents[_LOCI]:,} loci")
        return values

    # The last field of version 3; those of later versions are read below.
    cursor.at(contents, _CALL_COUNTS).numbers("f3i", "the counts of calls")
    texts = {
        name: cursor.at(contents, code).text(f"the {name}").strip() if code in contents else ""
        for name, code in _TEXTS.items()
    }
    return Gtc(
        x=column(_RAW_X, "<u2"),
        y=column(_RAW_Y, "<u2"),
        transforms=cursor.at(contents, _TRANSFORMS).counted(_TRANSFORM, "transforms")["terms"],
        lrr=column(_LRR, "<f4") if version > 3 else None,
        baf=column(_BAF, "<f4") if version > 3 else None,
        **texts,
    )
