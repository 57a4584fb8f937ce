import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]

def emissions(
    raw_cn: _Floats,
    markers: _Floats,
    samples: _Floats,
    means: _Floats,
    spreads: _Floats,
    max_z: float,
    out: _Floats,
) -> None: ...
