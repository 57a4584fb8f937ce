from typing import Any

import numpy as np
from numpy.typing import NDArray

FIELDS: tuple[str, ...]
TESTS: tuple[str, ...]
ESTIMATES: tuple[str, ...]
FAMILIES: tuple[str, ...]

class Tester:
    def __init__(
        self,
        null: Any,
        family: str,
        atoms: NDArray[np.float32],
        dispersion: float,
        min_carriers: float,
    ) -> None: ...
    def complete(self, columns: NDArray[np.float32], out: NDArray[np.float32]) -> None: ...
    def test(
        self,
        columns: NDArray[np.float32],
        out: NDArray[np.float64],
        exact: NDArray[np.float64] | None = None,
    ) -> None: ...
