"""Measuring samples, and deciding which pass."""

import numpy as np
import pandas as pd

from cnvlib import blocks, genome
from cnvlib._core.chips import each_chip
from cnvlib._core.concat import without_xy
from cnvlib._core.data import ArrayData
from cnvlib.errors import InputError
from cnvlib.qc import metrics, sex

MAX_NOISE = 0.30
MAX_WAVINESS = 0.05
MAX_MISSING = 0.2
MIN_LRR_SD = 1e-3  # no array is this quiet: the values are a filler
# Mixing real arrays up to 0.15 cost no planted call and added none; and weak arrays, whose
# background also pulls BAF towards the population's, read as high without being mixed.
MAX_CONTAMINATION = 0.16
_MIN_COHORT = 5  # for its median to mean anything
# Mixed DNA drifts far beyond PennCNV's limit of 0.01, which plain noise also passes.
MIXED_DRIFT = 0.04
MIXED_DRIFT_RATIO = 4  # times the cohort's median
MIXED_SD_RATIO = 2
MIXED_MAX_LRR_SD = 0.4  # a failed array drifts too, but its LRR is noisy as well

COLUMNS = (
    *("passed", "reason", "sex", "sex_reported", "sex_mismatch", "karyotype", "mixed"),
    *("lrr_sd", "noise", "waviness", "residual_waviness", "lrr_mean", "lrr_median", "missing"),
    *("baf_median", "baf_sd", "baf_drift", "heterozygosity", "x_heterozygosity", "x_lrr", "y_lrr"),
    *("contamination", "batch"),
)


@each_chip
def measure(data: ArrayData, *, n_threads: int | None = None) -> ArrayData:
    """Measure each sample's quality, infer its sex, and give a first verdict.

    The metrics are PennCNV's, on the input signal. Mixed DNA, missing values and lack of signal
    fail a sample here; noise is judged after calibration, by `judge`. A sample that the sheet marks
    as not `passed` stays so.

    Parameters
    ----------
    data
        With `lrr`, and `baf` if there is any.
    n_threads
        The most threads to use; by default, one for each core.

    Returns
    -------
    ArrayData
        With the columns of `table` by sample, and `pseudoautosomal` by marker. The sheet's sex is
        kept as `sex_reported`, and stands as `sex` where the signal cannot tell.

    References
    ----------
    Jun G. et al. (2012). Detecting and estimating contamination of human DNA samples in sequencing
    and array-based genotype data. American Journal of Human Genetics 91, 839-848.

    Examples
    --------
    >>> from cnvlib import qc, simulate
    >>> data = qc.measure(simulate.cohort(6, 2000, rng=0).data)
    >>> bool(qc.table(data)["passed"].all())
    True
    """
    data = without_xy(data)
    source = data.uncalibrated().source("lrr", optional=["baf"])
    where = metrics.scope(data, source, n_threads)
    tiles = blocks.by_samples(slice(0, data.n_samples), slice(0, data.n_markers))
    parts = list(
        blocks.run(metrics.measure_tile, source, tiles, where, label="Quality", n_threads=n_threads)
    )
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    split, flat_baf = columns.pop("split"), columns.pop("flat_baf")
    if (swapped := columns.pop("swapped")).all():
        raise InputError(
            "The LRR lies in bands from 0 to 1, and the BAF does not: the two are swapped, or the "
            "BAF was read as LRR."
        )
    levels, shares = columns.pop("suspect_lrr"), columns.pop("suspect_heterozygosity")
    reported = (
        data.values("sex_reported") if "sex_reported" in data else data.values("sex", default=None)
    )
    shares = shares / np.fmax(columns["heterozygosity"], sex.MIN_HETEROZYGOSITY)[:, None]
    sex.refuse_numbered_x(data, where, levels, shares, reported)

    # A BAF that is constant in every sample is a placeholder, and no fault of any one.
    flat = (columns["lrr_sd"] < MIN_LRR_SD) | (flat_baf & ~flat_baf.all())
    for name in ("x_lrr", "y_lrr", "x_heterozygosity"):
        columns[name][flat] = np.nan
    found = pd.DataFrame(columns)
    drifted = _drifted(found, split) & (data.autosomal.sum() >= metrics.MIN_AUTOSOMAL_MARKERS)
    mixed = drifted | (columns["contamination"] > MAX_CONTAMINATION)
    mixed &= columns["lrr_sd"] <= MIXED_MAX_LRR_SD
    inferred, karyotype = sex.infer(found, reported, drifted, where, data.species)
    sexes = np.where(pd.isna(inferred), reported, inferred)
    per_sample = columns | {
        "mixed": mixed,
        "sex": sexes,
        "sex_reported": reported,
        "sex_mismatch": pd.notna(reported) & (sexes != reported),
        "karyotype": karyotype,
    }
    data = data.assign(**{str(name): ("sample", values) for name, values in per_sample.items()})

    usual = pd.notna(sexes) & pd.isna(karyotype) & ~(drifted | mixed | flat)
    single = sexes == genome.SPECIES[data.species].heterogametic
    paired = sex.pseudoautosomal(data, source, usual & single, usual & ~single, n_threads)
    if (scattered := sex.y_homologous(data, paired)).any():
        data, paired = data.assign(y_homologous=scattered), paired & ~scattered
    faults = {
        "mixed DNA": mixed,
        "scattered BAF": drifted & ~mixed,
        "missing values": columns["missing"] > MAX_MISSING,
        "no signal": flat,
        "LRR and BAF swapped": swapped,
    }
    # An earlier analysis's verdict on noise must not keep a sample out of this one's fit.
    faults |= dict.fromkeys(("noisy", "wavy"), np.zeros(data.n_samples, bool))
    return _failing(data.assign(pseudoautosomal=paired), faults).record("qc.measure")


def measured(data: ArrayData, n_threads: int | None = None) -> ArrayData:
    """Return data that has been through `measure`, once."""
    return data if "lrr_median" in data else measure(data, n_threads=n_threads)


def _drifted(found: pd.DataFrame, split: np.ndarray) -> np.ndarray:
    """Return the samples whose BAF lies off the three bands far more than the cohort's does."""
    drift, sd = found["baf_drift"], found["baf_sd"]
    usual_drift, usual_sd = (
        (drift.median(), sd.median()) if drift.count() >= _MIN_COHORT else (0, 0)
    )
    # An even mixture puts a band where drift is counted; one of a quarter falls either side of it.
    uneven = split & (sd > MIXED_SD_RATIO * usual_sd) & (found["lrr_sd"] <= MIXED_MAX_LRR_SD)
    return np.asarray((drift > max(MIXED_DRIFT, MIXED_DRIFT_RATIO * usual_drift)) | uneven)


@each_chip
def judge(
    data: ArrayData, *, max_noise: float = MAX_NOISE, max_waviness: float = MAX_WAVINESS
) -> ArrayData:
    """Fail the noisy and the wavy samples too.

    After calibration the limits apply to what is left of the signal, less its CNVs, so no one
    fails for waves that are removed or for being a carrier. Otherwise they apply to the input.

    Parameters
    ----------
    data
        After `measure`, such as a study's data. An earlier verdict on noise and waves is replaced.
    max_noise
        The limit of `noise`, or of `lrr_sd` without calibration.
    max_waviness
        The limit of `residual_waviness`, or of `waviness` without calibration.

    Returns
    -------
    ArrayData
        With `passed` and `reason` updated.
    """
    calibrated = "residual_waviness" in data
    noise = data.values("noise" if calibrated else "lrr_sd")
    waves = data.values("residual_waviness" if calibrated else "waviness")
    if not calibrated and data.autosomal.sum() < metrics.MIN_AUTOSOMAL_MARKERS:
        return data  # on a few loci, the SD of the input is that of the sample's CNVs
    faults = {"noisy": noise > max_noise, "wavy": np.abs(waves) > max_waviness}
    return _failing(data, faults).record("qc.judge", max_noise=max_noise, max_waviness=max_waviness)


def _failing(data: ArrayData, faults: dict[str, np.ndarray]) -> ArrayData:
    """Return data in which `reason` names just these of `faults`, beside any other that it had."""
    if "reason" in data:
        reasons = [
            [r for r in str(text).split("; ") if r not in ("", *faults)]
            for text in data.values("reason")
        ]
    else:
        reasons = [
            [] if ok else ["excluded in the sheet"] for ok in data.values("passed", default=True)
        ]
    reason = np.array(
        [
            "; ".join(own + [name for name in faults if faults[name][i]])
            for i, own in enumerate(reasons)
        ],
        dtype=object,
    )
    return data.assign(reason=("sample", reason), passed=reason == "")


def table(data: ArrayData, calls: pd.DataFrame | None = None) -> pd.DataFrame:
    """Tabulate the metrics and verdicts by sample.

    Parameters
    ----------
    data
        After `measure`.
    calls
        Calls to count by sample.

    Returns
    -------
    pandas.DataFrame
        Indexed by sample. The verdict: `passed`, `reason`, `mixed`. Sex: `sex`, `sex_reported`,
        `sex_mismatch`, `karyotype`, `x_heterozygosity`, `x_lrr`, `y_lrr`. The input: `lrr_sd`,
        `lrr_mean`, `lrr_median`, `waviness`, `missing`, `baf_median`, `baf_sd`, `baf_drift`,
        `heterozygosity`, `contamination`. After calibration, `noise` and `residual_waviness`; if
        known, `batch`; with `calls`, `n_calls`, `n_losses` and `n_gains`.
    """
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
