import numpy as np
from numpy.typing import NDArray

def summarize(
    baf: NDArray[np.float32],
    lrr: NDArray[np.float32],
    polymorphic: NDArray[np.uint8],
    width: int,
    lrr_limit: float,
    counts: NDArray[np.uint8],
    means: NDArray[np.float32],
) -> None: ...
def sum_leans(
    baf: NDArray[np.float32],
    phase: NDArray[np.int8],
    width: int,
    centre: float,
    limit: float,
    sums: NDArray[np.float32],
    counts: NDArray[np.float32],
) -> None: ...
