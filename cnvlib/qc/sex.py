"""Sex, sex-chromosome aneuploidy and the pseudoautosomal regions, from the signal.

X and Y stand for Z and W in birds, where the female has one of each.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib import genome
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Doubles, Mask
from cnvlib.qc.metrics import Layout

LEAST_X_MARKERS = 30
LEAST_Y_MARKERS = 5
USUAL_HETEROZYGOSITY = 0.3
TWO_X_HETEROZYGOSITY = 1 / 3  # as a share of the autosomes'; PennCNV's 0.1 on a usual chip
USUAL_X_BOUNDARY = -0.15
USUAL_Y_BOUNDARY = -1.0


def infer(
    metrics: pd.DataFrame, drifted: Mask, where: Layout, species: str
) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
    """Return each sample's sex, or None, and its karyotype where that is "XXY" or "X0"."""
    offset = metrics["lrr_median"].fillna(0)
    x_level, y_level = ((metrics[name] - offset).to_numpy(copy=True) for name in ("x_lrr", "y_lrr"))
    autosomal = metrics["heterozygosity"].fillna(USUAL_HETEROZYGOSITY)
    share = (metrics["x_heterozygosity"] / autosomal.where(autosomal > 0.02)).to_numpy(copy=True)
    if np.diff(where.x).sum() < LEAST_X_MARKERS:
        x_level[:] = share[:] = np.nan
    if np.diff(where.y).sum() < LEAST_Y_MARKERS:
        y_level[:] = np.nan
    share[drifted] = np.nan  # mixed DNA or a failed array makes any X look heterozygous

    mixed_x, plain_x = share > TWO_X_HETEROZYGOSITY, share <= TWO_X_HETEROZYGOSITY
    y_boundary = _boundary(y_level, plain_x, mixed_x, 0.3) or USUAL_Y_BOUNDARY
    has_y, no_y = y_level > y_boundary, y_level <= y_boundary
    if mixed_x.sum() > 2 and has_y[mixed_x].mean() > 0.5:
        has_y = no_y = np.zeros_like(has_y)  # these Y markers respond without a Y
    x_boundary = _boundary(x_level, mixed_x | no_y, plain_x | has_y, 0.15) or USUAL_X_BOUNDARY
    high_x, low_x = x_level > x_boundary, x_level <= x_boundary

    one_each = has_y | (~no_y & (plain_x | (np.isnan(share) & low_x)))
    two_alike = ~one_each & (no_y | mixed_x | high_x)
    kind = genome.SPECIES[species]
    other = "female" if kind.heterogametic == "male" else "male"
    sex = np.select([one_each, two_alike], [kind.heterogametic, other], "").astype(object)
    unusual = [has_y & high_x & (mixed_x | (x_level > x_boundary + 0.15)), no_y & plain_x & low_x]
    names = [2 * kind.shared + kind.limited, kind.shared + "0"]
    karyotype = np.select(unusual, names, "").astype(object)
    sex[sex == ""] = karyotype[karyotype == ""] = None
    return sex, karyotype


def _boundary(level: Doubles, high: Mask, low: Mask, least_gap: float) -> float | None:
    """Return the level between two groups of samples, if both exist and lie apart."""
    upper, lower = (level[group & np.isfinite(level)] for group in (high, low))
    if not len(upper) or not len(lower) or np.median(upper) - np.median(lower) < least_gap:
        return None
    return float(np.median(upper) + max(np.median(lower), np.median(upper) - 2)) / 2


def pseudoautosomal(data: ArrayData, where: Layout, tips: Doubles, males: Mask) -> Mask:
    """Return the markers on X that males have twice.

    A known build decides. Otherwise, of the parts that some build has as pseudoautosomal, those in
    which males are heterozygous do; `tips` is [sample, part, markers seen or heterozygous].
    """
    if data.species == "human" and data.build in genome.PSEUDOAUTOSOMAL_X:
        return genome.in_pseudoautosomal(data.values("chrom"), data.values("pos"), data.build)
    mask = np.zeros(data.n_markers, bool)
    for (start, stop), (seen, heterozygous) in zip(where.x_tips, tips[males].sum(0), strict=True):
        mask[start:stop] = heterozygous > 0.1 * seen
    return mask
