import numpy as np
from numpy.typing import NDArray

def around_seeds(
    start: NDArray[np.int64],
    end: NDArray[np.int64],
    priority: NDArray[np.int64],
    min_overlap: float,
    seed: NDArray[np.int64],
) -> None: ...
