import numpy as np
from numpy.typing import NDArray

MISSING: int
MEAN_SPACING: int
FLANK: int
MAX_DEPTH: int
PADDING_BYTES: int

def sweep(
    cells: NDArray[np.uint8], place: NDArray[np.int32], backward: bool, is_first: bool
) -> None: ...
def sort_from(bits: NDArray[np.uint8], order: NDArray[np.int32], start: int, stop: int) -> None: ...
def longest_matches(
    leftward: NDArray[np.uint8],
    left_order: NDArray[np.int32],
    left_start: int,
    rightward: NDArray[np.uint8],
    right_order: NDArray[np.int32],
    right_start: int,
    depth: int,
    neighbour: NDArray[np.int32],
    left: NDArray[np.int16],
    right: NDArray[np.int16],
) -> None: ...
