"""Speed of the association tests.

One thread, 3,021 samples, 10 covariates and a null phenotype. Every sample has a probability above
0 at every marker, and 1% to 30% are carriers, so nothing is skipped as sparse. ``plink2 --glm``
gets the same values as dosages in its own format; ``cc-residualize`` runs in single precision.
cnvlib's time is that of the whole call, from the null model to the table. The last figure scans a
simulated study's sparse posteriors, with the search for relatives and ancestry.
"""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Figure, Options, command, in_new_process, seconds
from cnvlib import ArrayData, assoc, hmm, simulate

N_SAMPLES = 3021
COVARIATES = [f"covariate{k}" for k in range(10)]


def dense_study(n_markers: int) -> ArrayData:
    rng = np.random.default_rng(0)
    values = rng.random((N_SAMPLES, n_markers), np.float32)
    carrier = values < np.geomspace(0.01, 0.3, n_markers, dtype=np.float32)
    values *= np.float32(0.02)
    np.subtract(1, values, out=values, where=carrier)
    samples = pd.DataFrame(rng.normal(size=(N_SAMPLES, 10)).round(4), columns=COVARIATES)
    samples["case"] = (rng.logistic(size=N_SAMPLES) < 0.7 + 0.3 * samples[COVARIATES[0]]) * 1
    names = [f"m{j}" for j in range(n_markers)]
    return ArrayData.from_arrays(
        markers=pd.DataFrame({"name": names, "chrom": "1", "pos": np.arange(n_markers) + 1}),
        samples=samples.assign(sample=[f"s{i}" for i in range(N_SAMPLES)]),
        p_loss=values,
    )


def plink_arguments(data: ArrayData, covariates: list[str], folder: Path) -> list[object]:
    """Write `p_loss` as plink2's dosages; return its command, up to the modifiers of ``--glm``."""
    sheet = data.samples[["case", *covariates]].rename_axis("#IID")
    sheet.assign(case=sheet["case"] + 1, SEX=0).to_csv(folder / "in.psam", sep="\t")
    # Three decimals, written as bytes: formatting each number would take longer than all the rest.
    words = np.array([f" {k / 1000:.3f}" for k in range(1001)], "S6")
    with (folder / "in.txt").open("wb") as file:
        for name, column in zip(data.values("marker"), data.values("p_loss").T, strict=True):
            file.write(
                f"{name} A C".encode() + words[np.rint(column * 1000).astype(int)].tobytes() + b"\n"
            )
    stem, common = folder / "study", ("plink2", "--threads", 1, "--memory", 2000)
    dosages = "--import-dosage", folder / "in.txt", "noheader", "format=1", "ref-last"
    command(*common, *dosages, "--psam", folder / "in.psam", "--make-pgen", "--out", stem)
    names = "--pheno-name", "case", "--covar", folder / "in.psam", "--covar-name", *covariates
    return [
        *common,
        "--pfile",
        stem,
        "--pheno",
        folder / "in.psam",
        "--no-psam-pheno",
        *names,
        "--out",
        stem,
        "--glm",
        "hide-covar",
        "omit-ref",
    ]


def scan_seconds(n_markers: int, test: str, n_threads: int) -> float:
    data = dense_study(n_markers)
    options = {"covariates": COVARIATES, "terms": "loss", "test": test, "n_threads": n_threads}
    return seconds(lambda: assoc.scan(data, "case", **options))


def sparse_seconds(n_markers: int) -> float:
    data = simulate.cohort(N_SAMPLES, n_markers, rng=0).data
    data = hmm.probabilities(data, hmm.PennCNVModel())
    assoc.scan(data.isel(markers=slice(0, 16)), "case", covariates="age")  # imports
    start = time.perf_counter()
    assoc.scan(data, "case", covariates="age", n_threads=1)
    return time.perf_counter() - start


def run(options: Options) -> Iterator[Figure]:
    n_markers, each = options.size(32_768, 256), {}
    for test, name in (("gwcnv", "Full logistic fit"), ("score", "Default test")):
        one, peak = in_new_process(scan_seconds, n_markers, test, 1)
        two, _ = in_new_process(scan_seconds, n_markers, test, 2)
        each[test] = 1e6 * one / n_markers
        yield Figure(name, each[test], "µs a marker")
        yield Figure(f"{name}, peak memory with the input", peak, "GB")
        yield Figure(f"{name}, two threads against one", one / two, "times", at_least=1.7)
    if shutil.which("plink2"):
        arguments = plink_arguments(dense_study(n_markers), COVARIATES, options.scratch)
        glm, residualized = (
            1e6 * seconds(lambda extra=extra: command(*arguments, *extra), 2) / n_markers
            for extra in ([], ["cc-residualize", "single-prec-cc"])
        )
        yield Figure("plink2 --glm", glm, "µs a marker")
        yield Figure("plink2 --glm cc-residualize", residualized, "µs a marker")
        yield Figure("Full logistic fit against plink2", glm / each["gwcnv"], "times", at_least=2)
        yield Figure("Default test against plink2", glm / each["score"], "times", at_least=20)
        ratio = residualized / each["score"]
        yield Figure("Default test against cc-residualize", ratio, "times", at_least=7)
    n_markers = options.size(30_000, 1000)
    taken, _ = in_new_process(sparse_seconds, n_markers)
    yield Figure(f"Default scan of {n_markers:,} markers' posteriors, loss and gain", taken, "s")
