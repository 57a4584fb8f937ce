import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]

def fit_centres(
    contrast: _Floats,
    haploid: NDArray[np.uint8],
    starts: _Floats,
    mean: _Floats,
    precision: _Floats,
    prior_df: float,
    variance: _Floats,
    out: _Floats,
) -> None: ...
def fit_levels(
    level: _Floats,
    baf: _Floats,
    nearby: _Floats,
    haploid: NDArray[np.uint8],
    mean: _Floats,
    precision: _Floats,
    variance: float,
    out: _Floats,
) -> None: ...
def frequencies(a: _Floats, b: _Floats, centres: _Floats, out: _Floats) -> None: ...
def log_ratios(
    a: _Floats,
    b: _Floats,
    scale: _Floats,
    centres: _Floats,
    levels: _Floats,
    baseline: float,
    out: _Floats,
) -> None: ...
