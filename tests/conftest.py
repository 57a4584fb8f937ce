import os
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import settings

import cnvlib_ext

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"
BACKENDS = [cnvlib_ext.BACKEND] if "CNVLIB_BACKEND" in os.environ else cnvlib_ext.BACKENDS


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("../shared is absent")
    return SHARED


@pytest.fixture(params=BACKENDS)
def backend(request):
    """Run the test once for each instruction set; `backend("engine")` is that build of a kernel."""
    return lambda kernel: import_module(f"cnvlib_ext.{request.param}.{kernel}")
