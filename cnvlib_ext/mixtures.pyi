from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

def fit(
    score: Floats,
    variance: Floats,
    baf: Floats,
    window: NDArray[np.intp],
    steps: Floats,
    deviations: Floats,
    spreads: Floats,
    prior: Mapping[str, float],
    max_steps: int,
    means: Floats,
    shares: Floats,
    scale: Floats,
    memberships: Floats,
    evidence: NDArray[np.float64],
) -> None: ...
def baf_by_sample(
    baf: Floats,
    inverse_scale: Floats,
    markers: Floats,
    window: NDArray[np.intp],
    gain: Floats,
    outliers: float,
    out: Floats,
) -> None: ...
def baf_by_cluster(
    baf: Floats,
    inverse_scale: Floats,
    markers: Floats,
    window: NDArray[np.intp],
    gain: Floats,
    outliers: float,
    memberships: Floats,
    heterozygosities: Floats,
    out: Floats,
) -> None: ...
