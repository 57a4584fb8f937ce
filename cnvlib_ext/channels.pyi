import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]
_Doubles = NDArray[np.float64]

def look_up(
    addresses: NDArray[np.int32],
    means: NDArray[np.uint16],
    beads: NDArray[np.uint8],
    min_beads: int,
    wanted: NDArray[np.int32],
    places: NDArray[np.int32],
    out: _Floats,
) -> int: ...
def sweep(along: _Doubles, across: _Doubles, start: float, chosen: NDArray[np.uint8]) -> None: ...
def robust_line(
    x: _Doubles, y: _Doubles, intercept: bool, centred: bool
) -> tuple[float, float]: ...
def transform(
    x: _Floats,
    y: _Floats,
    offset_x: float,
    offset_y: float,
    scale_x: float,
    scale_y: float,
    shear: float,
    angle: float,
    out_x: _Floats,
    out_y: _Floats,
) -> None: ...
def ratios(
    x: _Floats, y: _Floats, thetas: _Floats, totals: _Floats, lrr: _Floats, baf: _Floats
) -> None: ...
