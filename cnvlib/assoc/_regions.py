"""From markers to findings: neighbours with the same carriers become one region."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib import genome
from cnvlib._core.data import ArrayData
from cnvlib._core.tables import require_columns
from cnvlib._core.tiles import Doubles, Mask, Source, Tile, range_at
from cnvlib.assoc import artefacts, variables
from cnvlib.assoc.rows import facts_by_phenotype
from cnvlib.assoc.terms import JOINT, Term, resolve, source_of
from cnvlib.errors import InputError, some
from cnvlib.segments import intervals, landmarks, tables

_WINDOW = 32
_LONGEST_GAP = 2  # markers
_FROM_LEAD = ["beta", "se", "ci_low", "ci_high", "p", "p_bonferroni", "q", "test"]
_FROM_LEAD += ["carriers", "case_carriers", "control_carriers"]
_COLUMNS = ["chrom", "start", "end", "term", "marker", "pos", "n_markers", *_FROM_LEAD]


def regions(
    data: ArrayData,
    hits: pd.DataFrame,
    *,
    p_below: float = 1e-4,
    min_r2: float = 0.5,
    masks: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Clump the rows of a `scan` that have `p` below `p_below` into regions, the strongest first.

    A region is the run of markers around its lead `marker` whose values correlate with the lead's
    by at least `min_r2`. It has the lead's results, `chrom`, `start`, `end` and `n_markers`;
    `samples`, the tested samples that are more likely carriers than not; and `flags`, the likely
    artefacts, joined by commas: "one plate", "noisy carriers", "single marker", "masked", "poorly
    separated" and "Hardy-Weinberg".

    `data` is what was scanned. `masks` (chrom, start, end) defaults to `segments.masks` of the
    data's build, if it has them; a region is masked if they cover half of it.
    """
    require_columns(hits, ["marker", "term", *_FROM_LEAD], "associations")
    tables.require_share(p_below=p_below, min_r2=min_r2)
    facts, several = facts_by_phenotype(hits), "phenotypes" in hits.attrs
    strong = hits[hits["p"] < p_below].sort_values("p", kind="stable")
    strong.attrs = {}
    if not several:
        strong = strong.assign(phenotype=hits.attrs["phenotype"])
    found = [
        region
        for (name, term), own in strong.groupby(["phenotype", "term"], observed=True)
        for region in _clump(data, own, _Column.of(data, term, facts[name]), min_r2)
    ]
    columns = ["phenotype"] * several + _COLUMNS + ["samples", "flags"]
    table = pd.DataFrame(found, columns=columns).sort_values("p", kind="stable", ignore_index=True)
    masked = _masked(data, table, masks)
    flags = [
        ", ".join(own + ["masked"] * hit) for own, hit in zip(table["flags"], masked, strict=True)
    ]
    return table.assign(flags=pd.Series(flags, dtype=str))


@dataclass(frozen=True, eq=False)
class _Column:
    """Reads a term for the samples that were tested."""

    name: str
    term: Term
    source: Source
    tested: Mask
    controls: Mask

    @classmethod
    def of(cls, data: ArrayData, name: str, facts: dict[str, Any]) -> "_Column":
        name = "any" if name == JOINT else name
        terms = resolve(data, [name])
        outcome, binary = variables.phenotype(data, facts["phenotype"], facts["trait"])
        tested = np.ones(data.n_samples, bool)
        for samples in facts["left_out_samples"].values():
            tested[data.sample_indices(samples)] = False
        tested &= ~np.isnan(outcome)
        controls = tested & (outcome == 0) if binary else tested
        return cls(name, terms[name], source_of(data, terms), tested, controls)

    def read(self, markers: slice, ploidy: NDArray[np.int8]) -> Doubles:
        values = self.term.read(self.source, Tile(slice(0, len(ploidy)), markers), ploidy)
        return np.nan_to_num(values - self.term.offsets(ploidy)[:, None])[self.tested].astype(float)


def _clump(
    data: ArrayData, strong: pd.DataFrame, column: _Column, min_r2: float
) -> Iterator[dict[str, Any]]:
    leads = data.ds.indexes["marker"].get_indexer(strong["marker"].astype(object))
    if (leads < 0).any():
        raise InputError(f"The data has no marker {some(strong['marker'][leads < 0])}.")
    taken, pos = np.zeros(data.n_markers, bool), data.values("pos")
    for lead, row in zip(leads.tolist(), strong.to_dict("records"), strict=True):
        if taken[lead]:
            continue
        span, ploidy = range_at(data.stretches, slice(lead, lead + 1))
        values = column.read(slice(lead, lead + 1), ploidy)[:, 0]
        first, last = (
            _last_alike(column, ploidy, values, range(lead, end, step), min_r2)
            for end, step in ((span.start - 1, -1), (span.stop, 1))
        )
        taken[first : last + 1] = True
        flags = ["single marker"] * (first == last)
        flags += artefacts.of_carriers(data, column.tested, values)
        if genome.is_autosome(str(row["chrom"])) and artefacts.out_of_equilibrium(
            data, lead, column.controls
        ):
            flags.append("Hardy-Weinberg")
        yield row | {
            "start": pos[first] - 1,
            "end": pos[last],
            "n_markers": last + 1 - first,
            "samples": data.values("sample")[column.tested][np.abs(values) > 0.5].tolist(),
            "flags": flags,
        }


def _last_alike(
    column: _Column, ploidy: NDArray[np.int8], lead: Doubles, path: range, min_r2: float
) -> int:
    """Return the last marker along `path` that goes with the lead, which is the path's first."""
    lead, reached = lead - lead.mean(), 0
    for start in range(1, len(path), _WINDOW):
        window = path[start : start + _WINDOW]
        values = column.read(slice(min(window), max(window) + 1), ploidy)[:, :: path.step]
        values = values - values.mean(0)
        bound = np.sqrt(min_r2 * (lead @ lead) * np.square(values).sum(0))
        for step, is_alike in enumerate(lead @ values > bound * (1 - 1e-9), start):
            if is_alike:
                reached = step
            elif step - reached > _LONGEST_GAP:
                return path[reached]
    return path[reached]


def _masked(data: ArrayData, table: pd.DataFrame, masks: pd.DataFrame | None) -> list[bool]:
    if masks is None and data.species == "human" and data.build in landmarks.CHROMOSOMES:
        masks = landmarks.masks(data.build)
    if masks is None or table.empty:
        return [False] * len(table)
    masks = landmarks.on_genome_of(data, masks, "masks")
    return (intervals.covered(*intervals.on_line(table, masks)) >= 0.5).tolist()
