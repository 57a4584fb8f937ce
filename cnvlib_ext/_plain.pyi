from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Kind(IntEnum):
    SKIPPED = 0
    SINGLE = 1
    DOUBLE = 2
    INTEGER = 3
    TEXT = 4

def parse(
    lines: bytes,
    separator: int,
    kinds: NDArray[np.intp],
    rows: NDArray[np.intp],
    singles: NDArray[np.float32],
    doubles: NDArray[np.float64],
    integers: NDArray[np.int64],
    bounds: NDArray[np.int64],
    letters: NDArray[np.uint8],
) -> bool: ...
