import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

def emissions(
    lrr: Floats,
    baf: Floats,
    rows: NDArray[np.intp],
    pfb: Floats,
    samples: Floats,
    curves: Floats,
    uniform: Floats,
    out: Floats,
) -> None: ...
def marker_probabilities(
    lrr: Floats,
    baf: Floats,
    rows: NDArray[np.intp],
    pfb: Floats,
    samples: Floats,
    curves: Floats,
    uniform: Floats,
    inflow: Floats,
    weights: Floats,
    out: Floats,
) -> None: ...
