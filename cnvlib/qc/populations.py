"""Ancestry and families: what a cohort's genotypes say of it, for it and for any part of it."""

from dataclasses import dataclass, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from cnvlib import blocks
from cnvlib._core import chips
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import Savable
from cnvlib._core.tiles import Floats, Index, Mask, compact
from cnvlib.blocks import one_blas_thread
from cnvlib.errors import InputError, some
from cnvlib.qc import relatives, snps

_MIN_SAMPLES = 20
_MAX_FITTED = 8192
_ROUNDS = 4  # of subspace iteration
_SPARE_COMPONENTS = 6
# A component is confirmed if other SNPs vary along it so many times more than by chance, with such
# a t statistic over segments of the genome.
_MIN_GAIN, _MIN_T, _SEGMENTS = 1.25, 4.5, 20
_MAX_COMPONENTS = 10
_MIN_VARIANCE = 0.05  # of a genotype, so that a rare allele does not dominate
_MAX_RELATIONSHIPS = 1 << 25  # cells of all families' matrices: one family may hold 5,792
_HERD_PAIRS = 4  # for each sample; nuclear families have fewer
_CACHED_CELLS = 1 << 16
_CELLS_AT_ONCE = 1 << 22
_MIN_SHARED_SNPS = 2000  # with fewer on all chips, each chip's own SNPs tell more

# Families of one size together: their members [family, member], and their relationship matrices.
Families = list[tuple[NDArray[np.intp], Floats]]


def ancestry(
    data: ArrayData,
    *,
    min_components: int = 0,
    max_components: int = _MAX_COMPONENTS,
    genotypes: xr.DataArray | None = None,
    pairs: pd.DataFrame | None = None,
    rng: np.random.Generator | int | None = 0,
    n_threads: int | None = None,
) -> pd.DataFrame:
    """Return each sample's ancestry components.

    Components count only if one half of the SNPs finds them and the other half confirms them, so
    that linkage and noise make none. One population, under 400 SNPs or under 20 unrelated samples
    give a table without columns. Components are fitted on up to 8,192 unrelated samples that passed
    quality control; all samples are projected on them.

    Parameters
    ----------
    data : ArrayData
        With `baf`.
    min_components : int
        Return so many even if they are not confirmed, as for a plot.
    max_components : int
        The most components to look for.
    genotypes : xarray.DataArray, optional
        The result of `genotypes`, if it is at hand.
    pairs : pandas.DataFrame, optional
        The result of `kinship`, if it is at hand.
    rng : numpy.random.Generator or int
        For the choice of samples and the randomised decomposition.
    n_threads : int, optional
        By default, all that are available.

    Returns
    -------
    pandas.DataFrame
        `pc1` onwards, each with an SD of 1, indexed by sample. If there are any,
        ``attrs["n_confirmed"]`` counts those that are confirmed.
    """
    panel = snps.panel_of(data, genotypes, n_threads)
    calls, index, rng = panel.values, data.ds.indexes["sample"], np.random.default_rng(rng)
    if calls.shape[1] < snps.ENOUGH_SNPS:
        return pd.DataFrame(index=index)
    if pairs is None:
        pairs = relatives.kinship(data, genotypes=panel, n_threads=n_threads)
    passed = data.values("passed", default=True)
    spare = relatives.redundant(pairs, pd.Series(0, index[passed]))["sample"]
    fitted = np.flatnonzero(passed & ~index.isin(spare))
    if len(fitted) < _MIN_SAMPLES:
        return pd.DataFrame(index=index)
    fitted = np.sort(rng.permutation(fitted)[:_MAX_FITTED])
    with one_blas_thread():
        mean, loadings, count = _fit(calls[fitted], min_components, max_components, rng)
    if not loadings.size:
        return pd.DataFrame(index=index)
    rows = blocks.split(slice(0, len(calls)), 512)
    parts = blocks.run(_project, calls, rows, mean, loadings, label="Ancestry", n_threads=n_threads)
    scores = np.concatenate(list(parts)).astype(np.float64)
    columns = [f"pc{k + 1}" for k in range(scores.shape[1])]
    found = pd.DataFrame(scores / scores[fitted].std(0), index, columns)
    found.attrs["n_confirmed"] = count
    return found


def _mean(calls: NDArray[np.int8]) -> Floats:
    counts = snps.count_genotypes(calls)
    return ((counts[1] + 2 * counts[2]) / np.maximum(counts.sum(0), 1)).astype(np.float32)


def _standardised(calls: NDArray[np.int8], mean: Floats) -> Floats:
    values = np.empty(calls.shape, np.float32)
    scale = 1 / np.sqrt(np.maximum(mean * (1 - mean / 2), _MIN_VARIANCE))
    for rows in blocks.split(slice(0, len(calls)), max(_CACHED_CELLS // calls[0].size, 1)):
        own = values[rows]
        own[:] = calls[rows]
        own -= mean
        own *= scale
        own[calls[rows] == snps.MISSING] = 0
    return values


def _project(calls: NDArray[np.int8], rows: Index, mean: Floats, loadings: Floats) -> Floats:
    return _standardised(calls[rows], mean) @ loadings


def _fit(
    calls: NDArray[np.int8], min_count: int, max_count: int, rng: np.random.Generator
) -> tuple[Floats, Floats, int]:
    """Return the SNPs' means, their loadings on each component, and how many are confirmed."""
    mean, half = _mean(calls), -(-calls.shape[1] // 2)
    found = _components(
        _standardised(calls[:, :half], mean[:half]), min(max_count, len(calls) // 10), rng
    )
    confirmed = _confirmed(found, calls[:, half:], mean[half:])
    count = int(np.flatnonzero(confirmed).max(initial=-1)) + 1
    if not (wanted := max(count, min_count)):
        return mean, np.empty((len(mean), 0), np.float32), 0
    values = _standardised(calls, mean)
    return mean, values.T @ _components(values, wanted, rng), count


def _components(values: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return the leading left singular vectors, by randomised subspace iteration."""
    basis = rng.standard_normal((len(values), count + _SPARE_COMPONENTS), np.float32)
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(values @ (values.T @ basis)).Q
    rotation = np.linalg.svd(basis.T @ values, full_matrices=False).U
    return basis @ rotation[:, :count]


def _confirmed(components: Floats, calls: NDArray[np.int8], mean: Floats) -> Mask:
    """Tell along which components other SNPs vary more than they would without structure."""
    gain, squares = np.empty((_SEGMENTS, components.shape[1])), np.zeros(len(calls))
    # Linked SNPs are not independent, but long segments nearly are.
    for out, part in zip(gain, np.array_split(np.arange(len(mean)), _SEGMENTS), strict=True):
        values = _standardised(calls[:, compact(part)], mean[part])
        out[:] = np.square(components.T @ values).mean(1)
        squares += np.einsum("ij,ij->i", values, values)
    expected = np.square(components.T) @ squares / len(mean)
    gain /= np.maximum(expected, 1e-9)
    error = gain.std(0, ddof=1) / np.sqrt(_SEGMENTS)
    return gain.mean(0) > np.maximum(1 + _MIN_T * error, _MIN_GAIN)


@dataclass(frozen=True, eq=False)
class CohortStructure(Savable):
    """The ancestry and kinship of some `samples`, as the whole cohort's genotypes gave them.

    `pairs` are the close relatives, by position. The genomic relationship (VanRaden 2008) of
    samples i and j of one `family` is ``relationships[row_start[i] + rank[j]]``.
    """

    samples: NDArray[np.object_]
    components: Floats
    pairs: NDArray[np.intp]
    relations: NDArray[np.object_]
    family: NDArray[np.intp]
    row_start: NDArray[np.intp]
    rank: NDArray[np.intp]
    relationships: Floats
    n_snps: int
    min_kinship: float | None

    @property
    def ancestry(self) -> pd.DataFrame:
        """The components, as `ancestry` returns them."""
        columns = [f"pc{k + 1}" for k in range(self.components.shape[1])]
        return pd.DataFrame(self.components, pd.Index(self.samples, name="sample"), columns, float)

    @property
    def relatives(self) -> pd.DataFrame:
        """The close relatives: `sample_a`, `sample_b` and `relation`."""
        a, b = self.samples[self.pairs.T]
        return pd.DataFrame({"sample_a": a, "sample_b": b, "relation": self.relations}, dtype=str)

    def of(self, names: pd.Index) -> Self:
        """Return the structure of these samples, in their order."""
        rows = pd.Index(self.samples).get_indexer(names)
        if (rows < 0).any():
            raise InputError(
                f"The cohort that this data is a part of has no sample {some(names[rows < 0])}. "
                "Rename samples before selecting, or start afresh with data.with_whole(None)."
            )
        place = np.full(len(self.samples), -1)
        place[rows] = np.arange(len(rows))
        inside = (place[self.pairs] >= 0).all(1)
        by_sample = ("samples", "components", "family", "row_start", "rank")
        taken: dict[str, Any] = {name: getattr(self, name)[rows] for name in by_sample}
        pairs, relations = place[self.pairs[inside]], self.relations[inside]
        return replace(self, **taken, pairs=pairs, relations=relations)

    def families(self, rows: NDArray[np.intp]) -> Families:
        """Return the families among `rows`, with their members as positions in it."""
        found = []
        for members in _by_size(self.family[rows]):
            start, rank = self.row_start[rows[members]], self.rank[rows[members]]
            found.append((members, self.relationships[start[:, :, None] + rank[:, None, :]]))
        return found

    def with_families(self, families: Families) -> Self:
        """Return the structure with these families, and no others."""
        family, row_start, rank = np.full((3, len(self.samples)), -1)
        done = 0
        for members, matrices in families:
            size = members.shape[1]
            family[members], rank[members] = members[:, :1], np.arange(size)
            row_start[members] = done + size * np.arange(members.size).reshape(members.shape)
            done += matrices.size
        cells = np.concatenate([np.empty(0, np.float32), *(own.ravel() for _, own in families)])
        return replace(self, family=family, row_start=row_start, rank=rank, relationships=cells)


_KNOWN: WeakKeyDictionary[ArrayData, CohortStructure] = WeakKeyDictionary()


def cohort_structure(
    data: ArrayData, *, related: bool = True, n_threads: int | None = None
) -> CohortStructure:
    """Return the samples' ancestry and kinship in the cohort that `data` is, or is a part of.

    Without `related`, relatives are not searched for.
    """
    whole = data if data.whole is None else data.whole
    if isinstance(whole, ArrayData) and not related:
        whole = _survey(whole, False, n_threads)
    elif isinstance(whole, ArrayData):
        if whole not in _KNOWN:
            _KNOWN[whole] = _survey(whole, True, n_threads)
        whole = _KNOWN[whole]
    return whole.of(data.ds.indexes["sample"])


def detached(data: ArrayData) -> ArrayData:
    """Return data that can be saved without its whole, and with nothing of any other sample."""
    if data.whole is None or getattr(data.whole, "n_markers", None) == data.n_markers:
        return data.with_whole(None)
    own = cohort_structure(data)
    return data.with_whole(own.with_families(own.families(np.arange(data.n_samples))))


def _survey(data: ArrayData, related: bool, n_threads: int | None) -> CohortStructure:
    panel = snps.genotypes(data, n_threads=n_threads)
    parts = [(data, panel)]
    if panel.shape[1] < _MIN_SHARED_SNPS and len(chips.names(data)) > 1:
        parts = [
            (own, snps.genotypes(own, n_threads=n_threads)) for own in chips.split(data).values()
        ]
    index, limit = data.ds.indexes["sample"], _MAX_RELATIONSHIPS // len(parts)
    tables, components, families = [], [], []
    for part, own in parts:
        searched = own if related else own[:, :0]
        tables.append(relatives.kinship(part, genotypes=searched, n_threads=n_threads))
        components.append(ancestry(part, genotypes=own, pairs=tables[-1], n_threads=n_threads))
        if related:
            labels = _family_labels(part, tables[-1], components[-1].shape[1], limit)
            rows = index.get_indexer(part.ds.indexes["sample"])
            families += [(rows[m], k) for m, k in _relationships(own.values, _by_size(labels))]
    facts = tables[0].attrs
    if related and len(parts) > 1:  # the shared SNPs may still show who is on two chips
        tables.append(relatives.kinship(data, genotypes=panel, n_threads=n_threads))
    pairs = pd.concat(tables).drop_duplicates(["sample_a", "sample_b"])
    alone = np.full(len(index), -1)
    return CohortStructure(
        index.to_numpy(object),
        np.hstack([own.reindex(index, fill_value=0).to_numpy(np.float32) for own in components]),
        _positions(index, pairs),
        pairs["relation"].to_numpy(object),
        *(alone, alone, alone, np.empty(0, np.float32)),
        facts["n_snps"],
        facts["least_kinship"],
    ).with_families(families)


def _positions(index: pd.Index, pairs: pd.DataFrame) -> NDArray[np.intp]:
    return np.column_stack([index.get_indexer(pairs[side]) for side in ("sample_a", "sample_b")])


def _family_labels(
    data: ArrayData, pairs: pd.DataFrame, n_components: int, max_cells: int
) -> NDArray[np.intp]:
    """Return each sample's family. A herd is one, since its distant relatives add up.

    Where the SNPs are too few to show its half sibs, it has a component for every sire.
    """
    n, ends = data.n_samples, _positions(data.ds.indexes["sample"], pairs)
    sound = data.values("passed", default=True)[ends].all(1)
    is_herd = sound.sum() > _HERD_PAIRS * n or n_components == _MAX_COMPONENTS
    if is_herd and n * n <= max_cells:
        return np.zeros(n, np.intp)
    limit = max_cells // max(len(np.unique(ends)), 1)
    return relatives.families(ends[sound], pairs["kinship"].to_numpy()[sound], n, limit)


def _by_size(labels: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Return [family, member] for each size from 2. A negative label is no family."""
    _, family, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    size = np.where(labels < 0, 1, sizes[family])
    order = np.lexsort((labels, size))
    return [order[size[order] == k].reshape(-1, k) for k in np.unique(size[size > 1])]


def _relationships(calls: NDArray[np.int8], groups: list[NDArray[np.intp]]) -> Families:
    if not groups:
        return []
    mean, families = _mean(calls[:: -(-len(calls) // _MAX_FITTED)]), []
    for members in groups:
        matrices = np.empty((*members.shape, members.shape[1]), np.float32)
        at_once = max(_CELLS_AT_ONCE // (members.shape[1] * calls.shape[1]), 1)
        for part in blocks.split(slice(0, len(members)), at_once):
            values = _standardised(calls[members[part]], mean)
            with one_blas_thread():
                matrices[part] = values @ values.mT / calls.shape[1]
        families.append((members, matrices))
    return families
