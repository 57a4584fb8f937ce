"""Duplicates and close relatives, by the KING-robust estimator (Manichaikul et al. 2010)."""

import heapq
from collections import defaultdict

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy.special import ndtri

from cnvlib import blocks
from cnvlib._core.data import ArrayData
from cnvlib._core.robust import MEDIAN_TO_SD
from cnvlib._core.tiles import Doubles
from cnvlib.errors import InputError
from cnvlib.qc import snps
from cnvlib_ext import relatedness

MAX_SAMPLES = 500_000
MAX_PAIRS = 5_000_000

# Each degree's lower bound lies halfway, on a log scale, to the next degree.
_DUPLICATE, _FIRST_DEGREE, _SECOND_DEGREE = 2**-1.5, 2**-2.5, 2**-3.5
_SECOND_DEGREE_SAMPLES = 20_000
_SECOND_DEGREE_CHROMOSOMES = 10
_PARENT_IBS0 = 0.007
_SD_AT_ONE_SNP = 0.9
_SCREEN_SDS = 3.0
_FALSE_PAIRS = 0.001
_BLOCK = 128  # samples whose first stage stays in cache


def kinship(
    data: ArrayData, *, genotypes: xr.DataArray | None = None, n_threads: int | None = None
) -> pd.DataFrame:
    """Return the pairs of samples that are duplicates or close relatives.

    Columns: `sample_a`, `sample_b`, `kinship` (0.5 for duplicates, 0.25 in the first degree),
    `ibs0` (the share of SNPs with opposite homozygotes) and `relation`: "duplicate",
    "parent-child", "siblings" or "second degree". The estimate needs no allele frequencies, so
    mixed ancestry makes no relatives.

    ``attrs["least_kinship"]`` is the least kinship that was looked for. It rises until chance
    cannot reach it, and is None under 400 SNPs (``attrs["n_snps"]``), where nothing is reported.
    The second degree needs SNPs on ten chromosomes, and at most 20,000 samples. Memory grows with
    the samples and time with their square; more than 500,000 are refused.

    `genotypes` is the result of `genotypes`, if it is at hand.
    """
    if data.n_samples > MAX_SAMPLES:
        raise InputError(
            f"Kinship is limited to {MAX_SAMPLES:,} samples, not {data.n_samples:,}. Remove "
            "relatives beforehand, and pass relatives=False to the association test."
        )
    panel = snps.genotypes(data, n_threads=n_threads) if genotypes is None else genotypes
    calls, least = panel.values, None
    pairs, estimates = np.empty((0, 2), np.int32), np.empty((2, 0))
    if calls.shape[1] >= snps.ENOUGH_SNPS and len(calls) > 1:
        least = _least_kinship(calls, len(np.unique(panel["chrom"])))
        pairs, estimates = _search(_pack(calls), least, n_threads)
    phi, ibs0 = estimates
    relation = np.select(
        [phi > _DUPLICATE, (phi > _FIRST_DEGREE) & (ibs0 < _PARENT_IBS0), phi > _FIRST_DEGREE],
        ["duplicate", "parent-child", "siblings"],
        "second degree",
    )
    names = data.values("sample")
    found = pd.DataFrame(
        {
            "sample_a": pd.Series(names[pairs[:, 0]], dtype=str),
            "sample_b": pd.Series(names[pairs[:, 1]], dtype=str),
            "kinship": phi,
            "ibs0": ibs0,
            "relation": pd.Series(relation, dtype=str),
        }
    )
    found.attrs = {"n_snps": calls.shape[1], "least_kinship": least}
    return found


def redundant(pairs: pd.DataFrame, worth: pd.Series) -> pd.DataFrame:
    """Choose samples to leave out, so that no two of `worth`'s index are a pair of `kinship`.

    Those with the fewest relatives stay, and among equals those of most `worth`. Returns `sample`,
    the `relative` that stays in its place, and their `relation`.
    """
    inside = pairs[pairs["sample_a"].isin(worth.index) & pairs["sample_b"].isin(worth.index)]
    links: dict[str, dict[str, str]] = defaultdict(dict)
    for a, b, relation in zip(
        *(inside[c] for c in ("sample_a", "sample_b", "relation")), strict=True
    ):
        links[a][b] = links[b][a] = relation
    merit = worth[list(links)].to_dict()
    queue = [(len(others), -merit[name], name) for name, others in links.items()]
    heapq.heapify(queue)
    rows = []
    while queue:
        kept = heapq.heappop(queue)[2]
        for name, relation in links.pop(kept, {}).items():
            rows.append((name, kept, relation))
            for other in links.pop(name).keys() & links.keys():
                del links[other][name]
                heapq.heappush(queue, (len(links[other]), -merit[other], other))
    return pd.DataFrame(rows, columns=["sample", "relative", "relation"], dtype=str)


def _pack(calls: NDArray[np.int8]) -> NDArray[np.uint64]:
    """Return [sample, stage, bits]. SNPs are dealt out in turn, so each stage spans the genome."""
    n_stages = -(-calls.shape[1] // relatedness.STAGE_SNPS)
    packed = np.zeros((len(calls), n_stages, 3, relatedness.STAGE_SNPS // 8), np.uint8)
    for stage in range(n_stages):
        part = np.ascontiguousarray(calls[:, stage::n_stages])
        for plane, marked in enumerate((part == 1, part & 1 == 0, part == 2)):
            packed[:, stage, plane, : -(-part.shape[1] // 8)] = np.packbits(marked, axis=1)
    return packed.reshape(len(calls), n_stages, -1).view(np.uint64)


def _estimate(bits: NDArray[np.uint64], pairs: NDArray[np.int32]) -> Doubles:
    """Return each pair's kinship, share of opposite homozygotes, and SNPs called in both."""
    counts = np.empty((len(pairs), 5), np.int32)
    relatedness.compare(bits, pairs, counts)
    called, het_a, het_b, opposite, distance = counts.T
    fewest = np.minimum(het_a, het_b)
    phi = np.where(fewest > 0, 0.5 - distance / np.maximum(4 * fewest, 1), 0)
    return np.stack([phi, opposite / np.maximum(called, 1), called])


def _least_kinship(calls: NDArray[np.int8], n_chromosomes: int) -> float:
    """Return a kinship that no unrelated pair reaches by chance.

    The two halves of the genome differ by chance alone, whatever the linkage and the ancestry.
    """
    n_samples, n_snps = calls.shape
    some = calls[:: -(-n_samples // 64)]
    pairs = np.column_stack(np.triu_indices(len(some), 1)).astype(np.int32, order="C")
    first, second = (_estimate(_pack(half), pairs)[0] for half in np.array_split(some, 2, axis=1))
    closer = first + second >= np.median(first + second)
    seen = MEDIAN_TO_SD * np.median(np.abs(first - second)[closer]) / 2 if len(some) >= 10 else 0
    chance = -ndtri(_FALSE_PAIRS / (n_samples * (n_samples - 1) / 2))
    distant = n_chromosomes >= _SECOND_DEGREE_CHROMOSOMES and n_samples <= _SECOND_DEGREE_SAMPLES
    sd = max(seen, _SD_AT_ONE_SNP / np.sqrt(n_snps))
    return float(max(_SECOND_DEGREE if distant else _FIRST_DEGREE, chance * sd))


def _search(
    bits: NDArray[np.uint64], least: float, n_threads: int | None
) -> tuple[NDArray[np.int32], Doubles]:
    """Return the pairs above `least`. A pair is given up as soon as it is out of reach."""
    n_samples, n_stages, width = bits.shape
    hets = np.bitwise_count(bits[:, :, : width // 3]).sum(2).cumsum(1)
    stages = np.arange(1, n_stages + 1)
    doubt = _SD_AT_ONE_SNP * np.sqrt((1 / stages - 1 / n_stages) / relatedness.STAGE_SNPS)
    allowed = (4 * hets * (0.5 - least + _SCREEN_SDS * doubt)).astype(np.float32)
    rows = blocks.split(slice(0, n_samples), _BLOCK)
    found, total = [], 0
    for part in blocks.run(
        _related, bits, rows, allowed, least, label="Kinship", n_threads=n_threads
    ):
        found.append(part)
        if (total := total + len(part[0])) > MAX_PAIRS:
            raise InputError(
                f"Over {MAX_PAIRS:,} pairs of samples are close relatives, as in inbred lines. "
                "Pass relatives=False to the association test."
            )
    return np.concatenate([f[0] for f in found]), np.concatenate([f[1] for f in found], axis=1)


def _related(
    bits: NDArray[np.uint64], rows: slice, allowed: NDArray[np.float32], least: float
) -> tuple[NDArray[np.int32], Doubles]:
    near = np.zeros((rows.stop, rows.stop - rows.start), bool)
    relatedness.screen(bits, allowed, rows.start, near.view(np.uint8))
    earlier, column = np.divmod(np.flatnonzero(near), near.shape[1])
    pairs = np.column_stack([earlier, rows.start + column]).astype(np.int32, order="C")
    phi, ibs0, called = _estimate(bits, pairs)
    # A pair with few calls in common is less certain than the threshold assumes.
    most = np.bitwise_count(bits[:64, :, : 2 * bits.shape[2] // 3]).sum((1, 2)).max()
    related = (phi > least) & (called >= 0.7 * most)
    return pairs[related], np.stack([phi, ibs0])[:, related]
