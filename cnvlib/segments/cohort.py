"""The regions in which a cohort's calls recur, and each sample's copies of them."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd

from cnvlib import genome
from cnvlib._core.data import ArrayData
from cnvlib._core.ranges import Integers
from cnvlib._core.tables import tidy_samples
from cnvlib.calls import directions, place_names
from cnvlib.errors import InputError, some
from cnvlib.segments import intervals
from cnvlib.segments.intervals import STRIDE
from cnvlib.segments.tables import as_regions, common_build, require_share, tidy_calls

Samples: TypeAlias = ArrayData | pd.DataFrame | Iterable[str]
MAX_CELLS = 2**30
MIN_RECIPROCAL = 0.1  # below it, the search around each region grows without bound


def regions(calls: pd.DataFrame, samples: Samples, *, min_overlap: float = 0.5) -> pd.DataFrame:
    """Return the regions in which calls recur, in genome order. Each call counts in one.

    A region is the commonest interval among calls not yet counted, and takes those with which its
    reciprocal overlap is at least `min_overlap`. So a long call never joins the loci under it, and
    regions may nest. With ``min_overlap=0`` regions are instead the unions of overlapping calls.

    `samples` is the whole cohort, with those that have no call: data, a table of samples, or names.
    The columns are `chrom`, `start`, `end`, `name`, `kind` ("loss", "gain", "both" or "neutral"),
    the carriers `n_loss`, `n_gain` and `n_carriers`, and their share of the cohort as
    `loss_frequency`, `gain_frequency` and `frequency`.
    """
    require_share(min_overlap=min_overlap)
    if 0 < min_overlap < MIN_RECIPROCAL:
        raise InputError(f"min_overlap must be 0, or from {MIN_RECIPROCAL} to 1.")
    calls, sheet, sample = _with_samples(calls, samples)
    chroms = pd.Index(sorted(calls["chrom"].unique(), key=genome.chromosome_key), dtype=str)
    bounds = calls["start"].to_numpy(), calls["end"].to_numpy()
    line = intervals.in_groups(chroms.get_indexer(calls["chrom"]), *bounds)
    region, spans = (
        intervals.reciprocal(line, min_overlap) if min_overlap else intervals.union(line)
    )
    found = pd.DataFrame(
        {
            "chrom": chroms[spans.start // STRIDE],
            "start": spans.start % STRIDE,
            "end": spans.end % STRIDE,
        }
    )
    pairs, direction = region * len(sheet) + sample, directions(calls)
    losses, gains, carriers = (
        np.bincount(pd.unique(chosen) // len(sheet), minlength=len(found))
        for chosen in (pairs[direction < 0], pairs[direction > 0], pairs)
    )
    kinds = pd.array(["neutral", "loss", "gain", "both"], dtype=str)
    found = found.assign(
        name=region_names(found),
        kind=kinds.take((losses > 0) + 2 * (gains > 0)),
        n_loss=losses,
        n_gain=gains,
        n_carriers=carriers,
        loss_frequency=losses / len(sheet),
        gain_frequency=gains / len(sheet),
        frequency=carriers / len(sheet),
    )
    found.attrs = calls.attrs
    return found


def copy_numbers(
    calls: pd.DataFrame, regions: pd.DataFrame | str, samples: Samples, *, min_overlap: float = 0.5
) -> pd.DataFrame:
    """Return each sample's (row's) copies of each region (column), according to the calls.

    The call that covers most of a region decides, if it covers at least `min_overlap` of it. Other
    samples have their ploidy, which on a sex chromosome is missing unless `samples` gives the sex.
    `genotype` asks the signal instead.
    """
    require_share(min_overlap=min_overlap)
    calls, sheet, sample = _with_samples(calls, samples)
    species = calls.attrs.get("species", "human")
    regions = as_regions(regions, species)
    build = common_build(calls=calls.attrs.get("build"), regions=regions.attrs.get("build"))
    if len(sheet) * len(regions) > MAX_CELLS:
        raise InputError(
            f"{len(sheet):,} samples by {len(regions):,} regions is over {MAX_CELLS:,} cells. "
            "Choose fewer regions, such as those above some frequency."
        )
    matrix = _ploidies(regions, sheet, species, build)
    spans, line = intervals.on_line(regions, calls)
    copies = calls["copy_number"].to_numpy()
    for _, region, call, shared in intervals.overlaps(spans, line):
        best = np.flatnonzero(shared >= min_overlap * spans.length[region])
        best = best[np.argsort(-shared[best], kind="stable")]
        best = best[~pd.Index(region[best] * len(sheet) + sample[call[best]]).duplicated()]
        matrix[sample[call[best]], region[best]] = copies[call[best]]
    names = pd.Index(region_names(regions), name="region")
    return pd.DataFrame(matrix, index=sheet.index, columns=names, copy=False)


def region_names(regions: pd.DataFrame) -> pd.Series:
    """Return the regions' own names, or else their 1-based coordinates."""
    if "name" in regions and regions["name"].notna().all():
        return regions["name"]
    return place_names(regions)


def _with_samples(
    calls: pd.DataFrame, samples: Samples
) -> tuple[pd.DataFrame, pd.DataFrame, Integers]:
    """Return tidy calls, the table of samples, and each call's row in it."""
    if isinstance(samples, ArrayData):
        calls, sheet = tidy_calls(calls, samples.species), samples.samples
        build = common_build(calls=calls.attrs.get("build"), data=samples.build)
        calls.attrs |= {"build": build, "species": samples.species}
    elif isinstance(samples, Iterable) and not isinstance(samples, str):
        named = samples if isinstance(samples, pd.DataFrame) else {"sample": list(samples)}
        calls, sheet = tidy_calls(calls), tidy_samples(pd.DataFrame(named))
    else:
        raise InputError(f"samples must be data, a table or a list of names, not {samples!r}.")
    codes, names = pd.factorize(calls["sample"])
    rows = sheet.index.get_indexer(names)
    if (rows < 0).any():
        raise InputError(
            f"The calls of {some(names[rows < 0])} belong to none of the samples. "
            "Add these samples, or leave their calls out."
        )
    return calls, sheet, rows[codes].astype(np.int64)


def _ploidies(
    regions: pd.DataFrame, sheet: pd.DataFrame, species: str, build: str | None
) -> np.ndarray:
    sex = genome.name_sexes(sheet["sex"] if "sex" in sheet else np.full(len(sheet), None))
    chrom, middle = regions["chrom"].to_numpy(object), (regions["start"] + regions["end"]) // 2
    if build in genome.PSEUDOAUTOSOMAL_X:
        paired = genome.in_pseudoautosomal(chrom, middle, build)
        chrom = np.where(paired, genome.PSEUDOAUTOSOMAL, chrom)
    codes, names = pd.factorize(chrom)
    table = np.empty((len(sheet), len(names)), np.float32)
    kind = genome.SPECIES[species]
    for column, name in zip(table.T, names, strict=True):
        column[:] = genome.ploidy(name, sex, species)
        if name in (kind.shared, kind.limited):
            column[pd.isna(sex)] = np.nan
    return table[:, codes]
