"""LRR and BAF, computed on access from the alleles and the clusters."""

from dataclasses import dataclass

import numpy as np

from cnvlib._core import tiles
from cnvlib._core.chips import each_chip
from cnvlib._core.data import ArrayData
from cnvlib._core.references import aligned
from cnvlib._core.tiles import Floats, Source, Tile
from cnvlib.errors import InputError
from cnvlib.normalize.fitting import Clusters, fit
from cnvlib.normalize.mixtures import AB
from cnvlib.normalize.scaling import ALLELES, autosomal_median, scale_arrays, with_both_alleles
from cnvlib_ext import genotypes

# Concentrations have no background, so their plain logarithm would be half as noisy again as the
# LRR for which limits and state means are published. This share puts one copy near -0.5.
RESTORED_BACKGROUND = 0.3


@each_chip
def arrays(
    data: ArrayData, clusters: Clusters | None = None, *, n_threads: int | None = None
) -> ArrayData:
    """Return data with `lrr`, `baf` and `pfb`, from its `allele_a` and `allele_b`.

    Arrays are scaled (`scale_arrays`) and compared with genotype clusters. Whatever a sample's sex,
    LRR is against two copies, and on Y against one, as vendors have it.

    Parameters
    ----------
    data
        Concentrations, APT's summaries or Illumina's X and Y. Data that has `lrr` comes back
        unchanged: drop it to derive it afresh.
    clusters
        From `fit`. By default they are learned from `data`.
    n_threads
        How many threads to use.

    Returns
    -------
    ArrayData
        With `lrr` and `baf`, which are computed on access, `pfb` and `array_scale`.

    Examples
    --------
    >>> from cnvlib import normalize, simulate
    >>> data = simulate.cohort(12, 2000, rng=0).data
    >>> total, baf = 2 ** data.values("lrr"), data.values("baf")
    >>> data = data.drop("lrr", "baf").assign(allele_a=total * (1 - baf), allele_b=total * baf)
    >>> normalize.arrays(data)["lrr"].shape
    (12, 2000)
    """
    if "lrr" in data:
        return data
    if "allele_a" not in data:
        raise InputError(
            "The data has neither 'lrr' nor 'allele_a'. They come from io.read_signal, or for CEL "
            "files from hybridization.concentrations."
        )
    scaled = scale_arrays(data, n_threads=n_threads)
    clusters = clusters or fit(scaled, n_threads=n_threads)
    centres, levels, pfb = aligned(
        clusters.markers, data.values("marker"), clusters.centres, clusters.levels, clusters.pfb
    )
    # The kernel scales as it reads, which saves two copies of every tile.
    scale = np.ones(data.n_samples) if scaled is data else scaled.values("array_scale")
    # The median of some markers is not that of the whole chip, on which the clusters lie.
    scale = scale * 2 ** (autosomal_median(data, levels[AB]) - clusters.typical_level)
    source = with_both_alleles(data).source(*ALLELES)
    baseline = RESTORED_BACKGROUND if "probeset_status" in data else 0
    ratios = _Ratios(source, scale.astype(np.float32), centres, levels, baseline, clusters.sums_all)
    given = data.values("pfb", default=np.nan)
    return scaled.assign(
        lrr=tiles.derived(ratios.lrr, data.shape),
        baf=tiles.derived(ratios.baf, data.shape),
        pfb=np.where(np.isnan(given), pfb, given),
    ).record("normalize.arrays", reference_arrays=clusters.n_samples)


@dataclass(frozen=True, eq=False)
class _Ratios:
    source: Source
    scale: Floats
    centres: Floats
    levels: Floats
    baseline: float
    sums_all: bool

    def lrr(self, tile: Tile) -> Floats:
        a, b = (self.source.read(name, tile) for name in ALLELES)
        centres, levels = _columns(self.centres, tile), _columns(self.levels, tile)
        if not self.sums_all:
            b = np.where(np.isnan(centres[AB]), np.float32(np.nan), b)
        out = np.empty(tile.shape, np.float32)
        genotypes.log_ratios(a, b, self.scale[tile.samples], centres, levels, self.baseline, out)
        return out

    def baf(self, tile: Tile) -> Floats:
        a, b = (self.source.read(name, tile) for name in ALLELES)
        out = np.empty(tile.shape, np.float32)
        genotypes.frequencies(a, b, _columns(self.centres, tile), out)
        return out


def _columns(rows: Floats, tile: Tile) -> Floats:
    return np.ascontiguousarray(rows[:, tile.markers])
