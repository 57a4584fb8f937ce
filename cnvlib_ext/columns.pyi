import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]

def weigh(
    tile: _Floats, rows: NDArray[np.intp], offsets: _Floats, enough: float, mass: _Floats
) -> None: ...
def gather(
    tile: _Floats, rows: NDArray[np.intp], offsets: _Floats, markers: NDArray[np.intp], out: _Floats
) -> None: ...
