import matplotlib
import numpy as np
import pytest
from support import rebuilt

import cnvlib
from cnvlib import simulate

matplotlib.use("agg")


@pytest.fixture(scope="session")
def markup():
    """Text that is harmless only while it stays text."""
    return '<b id="x">$\\x$ & "y"</b>'


@pytest.fixture(scope="session")
def study(markup):
    """A small study. A noisy first sample, a batch and a carrier have markup as names."""
    data, truth = simulate.cohort(90, 2000, n_chromosomes=3, odds_ratio=30, batch_size=45, rng=3)
    lrr = data.values("lrr").copy()
    lrr[0] += np.random.default_rng(0).normal(0, 0.5, data.n_markers)
    samples = data.samples.reset_index()
    samples.loc[0, "sample"] = markup
    carrier = truth[truth["sample"] != "S01"].nlargest(1, "n_markers")["sample"].item()
    samples.loc[samples["sample"] == carrier, "sample"] = f"<script>alert(1)</script>{markup}"
    samples["batch"] = samples["batch"].replace("plate1", markup)
    data = rebuilt(data, samples=samples.set_index("sample"), lrr=lrr)
    return cnvlib.analyze(data.leaving_out({"odd markers": 7}), phenotype="case", n_threads=1)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
