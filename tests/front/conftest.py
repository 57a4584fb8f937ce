import matplotlib
import numpy as np
import pandas as pd
import pytest
from browser import chromium
from matplotlib.figure import Figure
from support import rebuilt

import cnvlib
from cnvlib import io, simulate

matplotlib.use("agg")

SYNDROMIC = {"chrom": "16", "start": 29_600_000, "end": 30_250_000, "copy_number": 1}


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


@pytest.fixture(scope="session")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def no_pictures(monkeypatch):
    """Skip the rendering of pictures, which is most of a report's work."""
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture(scope="session")
def cohort_files(tmp_path_factory):
    """The files that the manual's page on the shell speaks of: two chips, a trio and genes.

    Five cases have the deletion of 16p11.2. The child has it de novo, and a mosaic loss.
    """
    folder = tmp_path_factory.mktemp("files")
    data = simulate.cohort(103, 5000, n_chromosomes=3, odds_ratio=30, rare_rate=1e-4, rng=4).data
    markers = data.markers
    markers.loc[markers["chrom"] == "3", ["chrom", "pos"]] = markers.assign(
        chrom="16", pos=markers["pos"] + 26_000_000
    )
    data = rebuilt(data, markers=markers, build="hg19")
    cohort = data.isel(samples=slice(0, 100))
    cases = cohort.samples.index[cohort.values("case") == 1][[0, 1, 2, -2, -1]]
    cohort = simulate.plant(cohort, pd.DataFrame({"sample": cases} | SYNDROMIC), rng=1)
    chips = {
        "gsa": cohort.isel(samples=slice(0, 50)),
        "omni": cohort.isel(samples=slice(50, 100), markers=np.arange(data.n_markers) % 3 > 0),
        "trio": _trio(data),
    }
    for name, chip in chips.items():
        (folder / name).mkdir()
        io.write_signal(chip, folder / name)
        io.write_pfb(chip, folder / f"{name}.pfb")
        chip.samples.to_csv(folder / f"{name}.csv")
    with (folder / "genes.bed").open("w") as file:
        for number, (chrom, pos) in enumerate(data.markers[["chrom", "pos"]].to_numpy()[::15]):
            exons = [3, "900,1500,2000", "0,9000,22000"]
            fields = [chrom, pos, pos + 24_000, f"GENE{number}", 0, "+", pos, pos, 0, *exons]
            print(*fields, sep="\t", file=file)
    return folder


def _trio(data):
    sexes = data.values("sex")
    chosen = [
        -1,
        np.flatnonzero(sexes[:-1] == "male")[-1],
        np.flatnonzero(sexes[:-1] == "female")[-1],
    ]
    trio, pedigree, _ = simulate.trios(data.isel(samples=chosen), sizes=[20], rng=2)
    roles = dict(zip(pedigree.iloc[0], ["child", "dad", "mum"], strict=True))
    samples = trio.samples[["sex"]].rename(index=roles)
    samples.loc["child", ["father", "mother"]] = "dad", "mum"
    trio = rebuilt(trio, samples=samples, build="hg19")
    trio = simulate.plant(trio, pd.DataFrame([{"sample": "child"} | SYNDROMIC]), rng=1)
    mosaic = {"sample": "child", "chrom": "2", "start": 4_000_000, "end": 7_000_000}
    return simulate.plant_mosaics(
        trio, pd.DataFrame([mosaic | {"kind": "loss", "fraction": 0.4}]), rng=1
    )


@pytest.fixture(scope="session")
def two_chips(cohort_files):
    """The study of those files, made in Python."""
    chips = {chip: _read(cohort_files, chip, chip) for chip in ("gsa", "omni")}
    data = cnvlib.ArrayData.concat(chips, markers="all")
    return cnvlib.analyze(data, phenotype="case", covariates=["age"], n_threads=1)


@pytest.fixture(scope="session")
def trio(cohort_files, two_chips):
    """The trio of those files, called against the cohort."""
    data = _read(cohort_files, "trio", "gsa")
    return cnvlib.analyze(data, reference=two_chips.reference, n_threads=1)


def _read(folder, name, chip):
    tables = {"markers": folder / f"{chip}.pfb", "samples": folder / f"{name}.csv"}
    return io.read_signal(folder / name, build="hg19", **tables)
