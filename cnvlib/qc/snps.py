"""Genotypes from BAF, at a panel of SNPs for ancestry and kinship."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from cnvlib import blocks
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Source, Tile, compact, evenly

MISSING = -1
ENOUGH_SNPS = 400

_PANEL_SNPS = 8192
_MIN_PANEL_SNPS = 3072
_PANEL_CELLS = 1 << 28
_WINDOWS, _WINDOW_MARKERS = 128, 2048
_HOMOZYGOUS_WITHIN = 0.15
_HETEROZYGOUS_WITHIN = 0.2
_MIN_CALL_RATE = 0.9
_MIN_FREQUENCY = 0.05


def genotypes(
    data: ArrayData, *, max_snps: int | None = None, n_threads: int | None = None
) -> xr.DataArray:
    """Call genotypes from BAF at evenly spread autosomal SNPs.

    Returns an int8 array, sample by marker, of B alleles: 0, 1, 2, or -1 where BAF lies between
    the clusters. Of `max_snps` candidates (8,192; fewer above 32,768 samples), those are kept that
    have a call in 90% of samples and a minor allele frequency of 5%. Data without BAF gives none.
    """
    name = "baf_input" if "baf_input" in data else "baf"
    if max_snps is None:
        max_snps = int(np.clip(_PANEL_CELLS // data.n_samples, _MIN_PANEL_SNPS, _PANEL_SNPS))
    panel = _candidates(data, max_snps) if name in data else np.empty(0, np.intp)
    calls = np.empty((data.n_samples, len(panel)), np.int8)
    counts = np.zeros((3, len(panel)), np.int64)
    if len(panel):
        tiles = blocks.by_samples(slice(0, data.n_samples), compact(panel))
        parts = blocks.run(
            _call, data.source(name), tiles, name, label="Genotypes", n_threads=n_threads
        )
        for tile, part in zip(tiles, parts, strict=True):
            calls[tile.samples] = part
            counts += [(part == alleles).sum(0) for alleles in range(3)]
    called = counts.sum(0)
    minor = counts[1] + 2 * np.minimum(counts[0], counts[2])
    good = (called >= _MIN_CALL_RATE * data.n_samples) & (minor >= _MIN_FREQUENCY * 2 * called)
    # A marker at which nearly everyone looks heterozygous does not tell its alleles apart.
    good &= counts[1] <= 0.6 * called + 2 * np.sqrt(called)
    coords = data.ds[["chrom", "pos"]].isel(marker=panel[good]).coords
    return xr.DataArray(
        calls if good.all() else calls.compress(good, axis=1),
        dims=("sample", "marker"),
        coords={"sample": data.ds.indexes["sample"], **coords},
        name="genotype",
    )


def _candidates(data: ArrayData, limit: int) -> NDArray[np.intp]:
    """Return evenly spread autosomal SNPs: common ones, if enough are known to be."""
    usable = data.autosomal & data.values("polymorphic")
    common = usable & (np.abs(data.values("pfb", default=np.nan) - 0.5) < 0.35)
    found = np.flatnonzero(common if common.sum() >= limit else usable)
    # A store decodes whole chunks, so on a dense chip the SNPs come from some windows only.
    window = found // _WINDOW_MARKERS
    nearby = found[np.isin(window, evenly(np.unique(window), _WINDOWS))]
    return evenly(nearby if len(nearby) >= limit else found, limit)


def _call(source: Source, tile: Tile, name: str) -> NDArray[np.int8]:
    baf = source.read(name, tile)
    calls = np.full(baf.shape, MISSING, np.int8)
    calls += baf < _HOMOZYGOUS_WITHIN
    calls += (np.abs(baf - 0.5) < _HETEROZYGOUS_WITHIN) * np.int8(2)
    calls += (np.abs(baf - 1) < _HOMOZYGOUS_WITHIN) * np.int8(3)
    return calls
