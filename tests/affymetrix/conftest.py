import shutil
import subprocess

import pytest

from cnvlib.io.affymetrix.cel import read_cel
from cnvlib.io.affymetrix.design import read_design
from cnvlib.simulate.probes import scans


@pytest.fixture(scope="session")
def scanned(tmp_path_factory):
    return scans(tmp_path_factory.mktemp("scans"), 24, 5000, rng=1, rare_rate=5e-4)


@pytest.fixture(scope="session")
def design(scanned):
    return read_design(scanned.probe_tabs, markers=scanned.annotations)


@pytest.fixture(scope="session")
def intensities(scanned, design):
    return read_cel(scanned.cels, design=design, samples=scanned.samples)


@pytest.fixture(scope="session")
def affxparser():
    """Run R code with Bioconductor's affxparser loaded; the other arguments are its `args`."""

    def run(code, *args):
        script = f"library(affxparser); args <- commandArgs(TRUE); {code}"
        return subprocess.run(["Rscript", "-e", script, *map(str, args)], capture_output=True)

    if not shutil.which("Rscript") or run("").returncode:
        pytest.skip("affxparser is absent")
    return run
