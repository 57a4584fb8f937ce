import pytest

from benchmarks.beadchips import BeadChip


@pytest.fixture(scope="session")
def chip():
    """A bin of every size and assay type; pool 60 in green wraps round to the ID of pool 4."""
    return BeadChip({(0, 0): 2400, (4, 0): 400, (60, 2): 100, (5, 0): 100, (0, 1): 250, (0, 2): 80})
