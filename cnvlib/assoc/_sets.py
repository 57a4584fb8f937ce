"""Tests of sets of markers: regions and genes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib import blocks, genome
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Floats, Source, compact, positions
from cnvlib.assoc import passes, rows
from cnvlib.assoc.passes import Models, Options, Ploidy, by_ploidy
from cnvlib.assoc.terms import JOINT, Term, listed, resolve, source_of
from cnvlib.calls import marker_ranges, place_names
from cnvlib.errors import InputError, some
from cnvlib.segments import landmarks

_BATCH_CELLS = 1 << 20


def sets(
    data: ArrayData,
    intervals: pd.DataFrame,
    phenotype: str | Sequence[str],
    *,
    terms: str | Sequence[str] = ("loss", "gain"),
    **options: Any,
) -> pd.DataFrame:
    """Test whether a CNV anywhere in a region or gene goes with the phenotype.

    A sample's value is its highest probability at any of the set's markers, so rare CNVs with
    different breakpoints count together. `intervals` has `chrom`, `start`, `end` and perhaps
    `name`, as a BED file does; rows of one name and chromosome, such as exons, form one set.

    Returns the table that `scan` does, in genome order, with `set`, `chrom`, `start`, `end` and
    `n_markers` in place of the marker. The options are those of `scan`; the terms "dosage" and
    "joint" do not apply.
    """
    names, settings = listed(terms, "terms"), Options.of(options)
    if unfit := {"dosage", JOINT} & set(names):
        raise InputError(f"A set has no term {some(unfit)}; use 'loss', 'gain' or 'any'.")
    parts = resolve(data, names)
    labels, members = _members(data, intervals)
    ploidies, ranges = by_ploidy(data)
    batches, source = list(_batches(members, ranges, data.n_samples)), source_of(data, parts)

    def one_pass(plan: passes.Plan) -> Iterator[passes.Part]:
        return blocks.run(_task, source, batches, plan, label="Sets", n_threads=settings.n_threads)

    return passes.run(Models(data, phenotype, settings), labels, names, parts, ploidies, one_pass)


def _members(
    data: ArrayData, intervals: pd.DataFrame
) -> tuple[pd.DataFrame, list[NDArray[np.intp]]]:
    """Return the sets in genome order, and each one's markers."""
    table = landmarks.on_genome_of(data, intervals, "intervals")
    place = place_names(table)
    name = table["name"].astype(str).where(table["name"].notna()) if "name" in table else place
    table = table.assign(set=name.mask(name.isna() | name.isin(["", "."]), place))
    first, stop = marker_ranges(data, table)
    if not (stop > first).any():
        raise InputError(
            f"No marker lies in any of the {len(table):,} intervals, which are on "
            f"{some(table['chrom'].unique())}. The markers are on {some(data.chromosomes)}; are "
            "the builds the same?"
        )
    grouped = table.groupby(["set", "chrom"], sort=False)
    labels = grouped.agg(start=("start", "min"), end=("end", "max")).reset_index()
    keys = zip(map(genome.chromosome_key, labels["chrom"]), labels["start"], strict=True)
    labels = labels.iloc[sorted(range(len(labels)), key=list(keys).__getitem__)]
    members = [
        np.unique(np.concatenate([np.arange(first[k], stop[k]) for k in grouped.indices[key]]))
        for key in zip(labels["set"], labels["chrom"], strict=True)
    ]
    return labels.assign(n_markers=[len(own) for own in members]), members


@dataclass(frozen=True, eq=False)
class _Batch:
    """Neighbouring sets of one ploidy."""

    kind: int
    members: list[NDArray[np.intp]]


def _batches(
    members: list[NDArray[np.intp]], ranges: list[tuple[slice, int]], n_samples: int
) -> Iterator[_Batch]:
    size = max(_BATCH_CELLS // n_samples, 1)
    starts = np.maximum.accumulate([own[0] if len(own) else 0 for own in members])
    kinds = [ranges[k][1] for k in np.searchsorted([s.stop for s, _ in ranges], starts, "right")]
    for kind, run in groupby(zip(kinds, members, strict=True), key=lambda pair: pair[0]):
        together = [own for _, own in run]
        yield from (_Batch(kind, together[k : k + size]) for k in range(0, len(together), size))


def _task(source: Source, batch: _Batch, plan: passes.Plan) -> passes.Part:
    ploidy = plan.ploidies[batch.kind]
    found, extremes = plan.assess(lambda term: _highest(source, term, batch, ploidy), batch.kind)
    found["reason"][:, [not len(own) for own in batch.members]] = rows.REASONS.index("no markers")
    return found, extremes


def _highest(source: Source, term: Term, batch: _Batch, ploidy: Ploidy) -> Floats:
    """Return each sample's highest value in each set."""
    highest = np.zeros((len(batch.members), len(ploidy)), np.float32)
    needed = compact(np.unique(np.concatenate(batch.members)))
    for tile in blocks.by_markers(slice(0, len(ploidy)), needed):
        values, markers = term.read(source, tile, ploidy), positions(tile.markers)
        for out, own in zip(highest, batch.members, strict=True):
            if len(own) and own[0] <= markers[-1] and own[-1] >= markers[0]:
                here = compact(
                    np.searchsorted(markers, own[(own >= markers[0]) & (own <= markers[-1])])
                )
                np.fmax(out, np.fmax.reduce(values[:, here], axis=1, initial=0), out=out)
    return np.ascontiguousarray(highest.T)
