from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Column(IntEnum):
    POS = 0
    NAME_END = 1
    CHROM = 2
    REF = 3
    ALT = 4
    INTENSITY_ONLY = 5
    N_COLUMNS = 6

class Fault(IntEnum):
    NO_FAULT = 0
    BAD_RECORD = 1
    BAD_POSITION = 2
    BAD_VALUE = 3

def parse_text(
    lines: memoryview,
    first_tag: bytes,
    second_tag: bytes,
    flag: bytes,
    values: NDArray[np.float32],
    sites: NDArray[np.int64],
    names: NDArray[np.uint8],
    chroms: NDArray[np.uint8],
) -> tuple[int, int, int, int]: ...
def count_binary(records: memoryview) -> int: ...
def parse_binary(
    records: memoryview,
    first_tag: int,
    second_tag: int,
    flag: int,
    values: NDArray[np.float32],
    sites: NDArray[np.int64],
    names: NDArray[np.uint8],
    contigs: list[bytes],
) -> tuple[int, int, int, int]: ...
