"""A region's copy number in every sample, from the signal."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Doubles
from cnvlib.calls import marker_ranges, ploidy_at
from cnvlib.errors import InputError
from cnvlib.segments import evidence
from cnvlib.segments.cohort import region_names
from cnvlib.segments.tables import as_regions, common_build

MAX_ROWS = 50_000_000
_PRIOR_STEP = 0.01  # the prior odds of each further copy away from the ploidy
_PRIOR_SAMPLES = 4
_ROUNDS = 20
_SETTLED = 1e-4  # samples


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
    support = evidence.log_likelihoods(data, sample, first[region], stop[region], n_threads)
    likelihood = np.exp(support.T, order="C").reshape(n_copies, len(regions), data.n_samples)
    starts = [data.chromosomes.get(chrom, slice(1, 1)).stop - 1 for chrom in regions["chrom"]]
    ploidy = ploidy_at(data, sample, np.minimum(first, starts).astype(np.intp)[region])
    seen = (likelihood < 1).any(0).ravel()
    posterior = _by_ploidy(likelihood, np.where(seen, ploidy, -1)).reshape(n_copies, -1)
    return pd.DataFrame(
        {
            "region": region_names(regions).array.take(region),
            "sample": pd.array(data.values("sample"), dtype=str).take(sample),
            "n_markers": (stop - first)[region],
            "ploidy": pd.Series(ploidy, dtype="Int64").where((stop > first)[region]),
            "copy_number": pd.Series(posterior.argmax(0), dtype="Int64").where(seen),
            "probability": posterior.max(0),
            "dosage": np.arange(n_copies) @ posterior,
        }
    )


def _by_ploidy(likelihood: Doubles, ploidy: NDArray[np.int8]) -> Doubles:
    """Return posteriors, each ploidy with priors of its own; NaN where it is -1."""
    posterior = np.full_like(likelihood, np.nan)
    for copies in range(3):
        members = (ploidy == copies).reshape(likelihood.shape[1:])
        held = np.flatnonzero(members.any(1))
        found = _posterior(likelihood[:, held] * members[held], copies)
        posterior[:, held] = np.where(members[held], found, posterior[:, held])
    return posterior


def _posterior(likelihood: Doubles, ploidy: int) -> Doubles:
    """Return [copies, region, sample]; a sample whose likelihoods are all 0 does not count."""
    usual = _PRIOR_SAMPLES * _PRIOR_STEP ** np.abs(np.arange(len(likelihood)) - ploidy)
    posterior, moving = np.zeros_like(likelihood), np.arange(likelihood.shape[1])
    for _ in range(_ROUNDS):
        before = posterior[:, moving]
        counts = before.sum(2, keepdims=True)
        after = likelihood[:, moving] * (np.maximum(counts - before, 0) + usual[:, None, None])
        after /= np.maximum(after.sum(0), np.finfo(float).tiny)
        posterior[:, moving] = after
        moving = moving[(np.abs(after.sum(2) - counts[..., 0]) > _SETTLED).any(0)]
    return posterior
