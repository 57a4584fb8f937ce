"""Arrays that suit the vector kernels."""

import numpy as np
from numpy.typing import NDArray

_LINE = 16  # floats in a cache line


def zeros(n_rows: int, n_columns: int) -> NDArray[np.float32]:
    """Return zeros that start on a cache line: a vector across two loads half as fast."""
    spare = np.zeros(n_rows * n_columns + _LINE, np.float32)
    first = -spare.ctypes.data // spare.itemsize % _LINE
    return spare[first : first + n_rows * n_columns].reshape(n_rows, n_columns)
