"""A region's copy number in every sample, from the signal."""

import numpy as np
import pandas as pd

from cnvlib.calls import marker_ranges, ploidy_at
from cnvlib.data import ArrayData
from cnvlib.errors import InputError
from cnvlib.segments import evidence
from cnvlib.segments.cohort import region_names
from cnvlib.segments.tables import as_regions, common_build
from cnvlib.tiles import Doubles

MAX_ROWS = 50_000_000
_PRIOR_STEP = 0.01  # the prior odds of each further copy away from the ploidy
_PRIOR_SAMPLES = 4
_ROUNDS = 20


def genotype(
    data: ArrayData, regions: pd.DataFrame | str, *, n_threads: int | None = None
) -> pd.DataFrame:
    """Return every sample's copy number in each region, whether or not it has a call there.

    `data` must carry a model, as ``study.data`` does. A region is taken to have one copy number
    throughout, whose prior is its frequency among the other samples of that ploidy.

    There is a row for each `region` and `sample`, with `n_markers`, `ploidy`, the likeliest
    `copy_number`, its `probability`, and the mean copy number `dosage`. The last three are missing
    where there is no signal.
    """
    n_copies = evidence.highest_copies(data) + 1
    regions = as_regions(regions, data.species)
    common_build(data=data.build, regions=regions.attrs.get("build"))
    if len(regions) * data.n_samples > MAX_ROWS:
        raise InputError(
            f"{len(regions):,} regions by {data.n_samples:,} samples is over {MAX_ROWS:,} rows. "
            "Genotype fewer regions at a time."
        )
    first, stop = marker_ranges(data, regions)
    if len(regions) and (first == stop).all():
        raise InputError("No marker lies in the regions. Are they of another build or species?")
    region, sample = np.divmod(np.arange(len(regions) * data.n_samples), data.n_samples)
    likelihood = np.exp(
        evidence.log_likelihoods(data, sample, first[region], stop[region], n_threads)
    )
    starts = [data.chromosomes.get(chrom, slice(1, 1)).stop - 1 for chrom in regions["chrom"]]
    ploidy = ploidy_at(data, sample, np.minimum(first, starts).astype(np.intp)[region])
    seen = (likelihood < 1).any(1)
    posterior = np.full_like(likelihood, np.nan)
    for rows in (
        pd.Series(0, np.flatnonzero(seen)).groupby((3 * region + ploidy)[seen]).groups.values()
    ):
        posterior[rows] = _posterior(likelihood[rows], ploidy[rows[0]])
    return pd.DataFrame(
        {
            "region": region_names(regions).array.take(region),
            "sample": pd.array(data.values("sample"), dtype=str).take(sample),
            "n_markers": (stop - first)[region],
            "ploidy": pd.Series(ploidy, dtype="Int64").where((stop > first)[region]),
            "copy_number": pd.Series(posterior.argmax(1), dtype="Int64").where(seen),
            "probability": posterior.max(1),
            "dosage": posterior @ np.arange(n_copies),
        }
    )


def _posterior(likelihood: Doubles, ploidy: int) -> Doubles:
    usual = _PRIOR_STEP ** np.abs(np.arange(likelihood.shape[1]) - int(ploidy))
    posterior = np.zeros_like(likelihood)
    for _ in range(_ROUNDS):
        others = np.maximum(posterior.sum(0) - posterior, 0)
        posterior = likelihood * (others + _PRIOR_SAMPLES * usual)
        posterior /= posterior.sum(1, keepdims=True)
    return posterior
