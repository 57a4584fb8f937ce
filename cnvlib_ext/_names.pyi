import numpy as np
from numpy.typing import NDArray

def number(
    bounds: NDArray[np.int64],
    letters: NDArray[np.uint8],
    known_bounds: NDArray[np.int64],
    known_letters: NDArray[np.uint8],
    buckets: NDArray[np.int32],
    n_known: int,
    numbers: NDArray[np.int32],
) -> int: ...
