"""Joining the markers of signal files to the user's table, by name."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from cnvlib import genome
from cnvlib.errors import InputError, some
from cnvlib.io.annotations.markers import by_number, count_repeats, with_genome
from cnvlib.io.signal.gather import Cohort


def match_markers(
    cohort: Cohort, table: pd.DataFrame | None, species: str | None, build: str | None
) -> tuple[pd.DataFrame, genome.Genome, Counter[str]]:
    """Return the usable markers in genome order, by number; their genome; what was left out."""
    names, left_out = cohort.markers.array, Counter[str]()
    keep, described = np.ones(len(names), bool), pd.DataFrame(index=pd.RangeIndex(len(names)))
    if table is not None:
        numbers = cohort.markers.find(pa.array(table["name"]))
        keep = np.bincount(numbers, minlength=len(names))[: len(names)] > 0
        if not keep.any():
            raise InputError(
                f"No marker of {cohort.files[0]} ({some(names[:3].to_pylist())}) is in "
                f"{table.attrs['label']} ({some(table['name'], 3)}). Are they of the same chip?"
            )
        left_out["markers absent from the table"] = int((~keep).sum())
        repeats = count_repeats(numbers, table.attrs["lengths"])
        left_out["repeated names"] = int(repeats[: len(names)].sum())
        if "pos" in table:
            declared = {"species": cohort.species} | table.attrs["declared"]
            table, found = with_genome(table, {**table.attrs, "declared": declared}, species, build)
        described = by_number(table, numbers, len(names), [*table.columns.drop("name")])
    if "pos" not in described:
        own, found = _own_coordinates(cohort, species, build)
        described = own.assign(**{str(name): column for name, column in described.items()})
    described["name"] = names.to_pandas()
    reasons = {
        "unplaced markers": (described["chrom"] == genome.UNPLACED) | ~(described["pos"] > 0)
    }
    if "pfb" in described:
        reasons["markers with a negative PFB"] = described["pfb"] < 0
    for reason, mask in reasons.items():
        left_out[reason] = int((keep & mask.to_numpy()).sum())
        keep &= ~mask.to_numpy()
    if not keep.any():
        raise InputError(f"No marker of {cohort.files[0]} has a chromosome and a position.")
    return _ordered(described, np.flatnonzero(keep)), found, left_out


def _own_coordinates(
    cohort: Cohort, species: str | None, build: str | None
) -> tuple[pd.DataFrame, genome.Genome]:
    found = cohort.coordinates()
    if found is None:
        raise InputError(
            f"{cohort.files[0]} lacks the column 'Chr' or 'Position'. Pass markers= a PFB file, "
            "SNP_Map, manifest, .bim or NetAffx annotation."
        )
    if cohort.other_build:
        path, other = cohort.other_build
        raise InputError(
            f"{path} is on {other}, but earlier files are on {cohort.build}. "
            "Pass markers= to place them all on one build."
        )
    found = by_number(found, found["number"].to_numpy(), len(cohort.markers), ["chrom", "pos"])
    found["name"] = cohort.markers.array.to_pandas()
    declared = {"species": cohort.species, "build": cohort.build}
    return with_genome(found, {"label": cohort.files[0], "declared": declared}, species, build)


def _ordered(described: pd.DataFrame, kept: NDArray[np.intp]) -> pd.DataFrame:
    placed = described if len(kept) == len(described) else described.take(kept)
    pos = placed["pos"].to_numpy(np.int64)
    order = genome.order(placed["chrom"].array, pos, pd.Index(placed["name"]))
    return placed if (np.diff(order) > 0).all() else placed.take(order)
