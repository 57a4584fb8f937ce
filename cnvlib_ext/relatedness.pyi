import numpy as np
from numpy.typing import NDArray

STAGE_SNPS: int

def screen(
    bits: NDArray[np.uint64],
    allowed: NDArray[np.float32],
    order: NDArray[np.int32],
    first: int,
    near: NDArray[np.uint8],
) -> None: ...
def compare(
    bits: NDArray[np.uint64], pairs: NDArray[np.int32], counts: NDArray[np.int32]
) -> None: ...
