import numpy as np
from numpy.typing import NDArray

def locate(
    content: NDArray[np.uint8],
    position: int,
    sizes: NDArray[np.int32],
    rows: NDArray[np.int32],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int32],
) -> tuple[int, int]: ...
def gather(
    content: NDArray[np.uint8],
    starts: NDArray[np.int64],
    bounds: NDArray[np.int64],
    out: NDArray[np.uint8],
) -> None: ...
