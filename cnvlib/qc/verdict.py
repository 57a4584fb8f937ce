"""Measuring samples, and deciding which pass."""

import numpy as np
import pandas as pd

from cnvlib import blocks
from cnvlib._core.data import ArrayData
from cnvlib.qc import metrics, sex

MAX_NOISE = 0.30
MAX_WAVINESS = 0.05
MAX_MISSING = 0.2
# Mixed DNA drifts far beyond PennCNV's limit of 0.01, which plain noise also passes.
MIXED_DRIFT = 0.04
MIXED_DRIFT_RATIO = 4  # times the cohort's median
MIXED_SD_RATIO = 2
MIXED_MAX_LRR_SD = 0.4  # a failed array drifts too, but its LRR is noisy as well

COLUMNS = (
    *("passed", "reason", "sex", "sex_reported", "sex_mismatch", "karyotype", "mixed"),
    *("lrr_sd", "noise", "waviness", "residual_waviness", "lrr_mean", "lrr_median", "missing"),
    *("baf_median", "baf_sd", "baf_drift", "heterozygosity", "x_heterozygosity", "x_lrr", "y_lrr"),
    "batch",
)


def measure(data: ArrayData, *, n_threads: int | None = None) -> ArrayData:
    """Return data with each sample's quality metrics, its inferred `sex`, and a first verdict.

    The metrics are PennCNV's, on the input signal. The sheet's sex is kept as `sex_reported`, and
    stands where the signal cannot tell. Only drifted BAF and missing values fail a sample here:
    noise is judged after calibration, by `judge`. A sample that the sheet marks as not `passed`
    stays so.
    """
    where = metrics.layout(data)
    source = data.uncalibrated().source("lrr", optional=["baf"])
    tiles = blocks.by_samples(slice(0, data.n_samples), slice(0, data.n_markers))
    parts = list(
        blocks.run(metrics.measure_tile, source, tiles, where, label="Quality", n_threads=n_threads)
    )
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    tips, split = columns.pop("x_tips"), columns.pop("split")
    found = pd.DataFrame(columns)
    drifted = _drifted(found, split) & (data.autosomal.sum() >= metrics.LEAST_GENOME)
    found["mixed"] = drifted & (found["lrr_sd"] <= MIXED_MAX_LRR_SD)

    inferred, karyotype = sex.infer(found, drifted, where, data.species)
    reported = (
        data.values("sex_reported") if "sex_reported" in data else data.values("sex", default=None)
    )
    sexes = np.where(pd.isna(inferred), reported, inferred)
    males = (sexes == "male") & ~drifted & pd.isna(karyotype)
    per_sample = {name: column.to_numpy() for name, column in found.items()} | {
        "sex": sexes,
        "sex_reported": reported,
        "sex_mismatch": pd.notna(reported) & (sexes != reported),
        "karyotype": karyotype,
    }
    data = data.assign(
        **{str(name): ("sample", values) for name, values in per_sample.items()},
        pseudoautosomal=sex.pseudoautosomal(data, where, tips, males)
        | data.values("pseudoautosomal", default=False),
    )
    mixed = found["mixed"].to_numpy()
    faults = {
        "mixed DNA": mixed,
        "scattered BAF": drifted & ~mixed,
        "missing values": found["missing"].to_numpy() > MAX_MISSING,
    }
    # An earlier analysis's verdict on noise must not keep a sample out of this one's fit.
    faults |= dict.fromkeys(("noisy", "wavy"), np.zeros(data.n_samples, bool))
    return _failing(data, faults).record("qc.measure")


def measured(data: ArrayData, n_threads: int | None = None) -> ArrayData:
    """Return data that has been through `measure`, once."""
    return data if "lrr_median" in data else measure(data, n_threads=n_threads)


def _drifted(found: pd.DataFrame, split: np.ndarray) -> np.ndarray:
    """Return the samples whose BAF lies off the three bands far more than the cohort's does."""
    drift, sd = found["baf_drift"], found["baf_sd"]
    usual_drift, usual_sd = (drift.median(), sd.median()) if drift.count() >= 5 else (0, 0)
    # An even mixture puts a band where drift is counted; one of a quarter falls either side of it.
    uneven = split & (sd > MIXED_SD_RATIO * usual_sd) & (found["lrr_sd"] <= MIXED_MAX_LRR_SD)
    return np.asarray((drift > max(MIXED_DRIFT, MIXED_DRIFT_RATIO * usual_drift)) | uneven)


def judge(
    data: ArrayData, *, max_noise: float = MAX_NOISE, max_waviness: float = MAX_WAVINESS
) -> ArrayData:
    """Return data in which noisy and wavy samples have failed too.

    After calibration the limits apply to what is left of the signal, less its CNVs, so no one
    fails for waves that are removed or for being a carrier. Otherwise they apply to the input.
    """
    calibrated = "residual_waviness" in data
    noise = data.values("noise" if calibrated else "lrr_sd")
    waves = data.values("residual_waviness" if calibrated else "waviness")
    if not calibrated and data.autosomal.sum() < metrics.LEAST_GENOME:
        return data  # on a few loci, the SD of the input is that of the sample's CNVs
    faults = {"noisy": noise > max_noise, "wavy": np.abs(waves) > max_waviness}
    return _failing(data, faults).record("qc.judge", max_noise=max_noise, max_waviness=max_waviness)


def _failing(data: ArrayData, faults: dict[str, np.ndarray]) -> ArrayData:
    """Return data in which `reason` names just these of `faults`, beside any other that it had."""
    if "reason" in data:
        earlier = [
            [r for r in str(text).split("; ") if r not in ("", *faults)]
            for text in data.values("reason")
        ]
    else:
        earlier = [
            [] if ok else ["excluded in the sheet"] for ok in data.values("passed", default=True)
        ]
    reason = np.array(
        [
            "; ".join(own + [name for name in faults if faults[name][i]])
            for i, own in enumerate(earlier)
        ],
        dtype=object,
    )
    return data.assign(reason=("sample", reason), passed=reason == "")


def table(data: ArrayData, calls: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return the metrics and verdicts by sample; with `calls`, also each sample's counts."""
    data.require("lrr_sd")
    samples = data.samples
    found = samples[[name for name in COLUMNS if name in samples]]
    if calls is None:
        return found
    rows, kind = found.index.get_indexer(calls["sample"]), np.asarray(calls["kind"])
    kinds = {"n_calls": True, "n_losses": kind == "loss", "n_gains": kind == "gain"}
    return found.assign(
        **{
            name: np.bincount(rows[chosen & (rows >= 0)], minlength=len(found))
            for name, chosen in kinds.items()
        }
    )
