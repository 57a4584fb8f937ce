"""Sex, sex-chromosome aneuploidy and the pseudoautosomal regions, from the signal.

X and Y stand for Z and W in birds, where the female has one of each.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib import blocks, genome
from cnvlib._core.data import ArrayData
from cnvlib._core.robust import MEDIAN_TO_SD, median, row_medians
from cnvlib._core.tiles import Doubles, Floats, Mask, Source, Tile, length
from cnvlib.errors import InputError
from cnvlib.qc.metrics import HETEROZYGOUS, Scope

MIN_X_MARKERS = 30
MIN_Y_MARKERS = 5
USUAL_HETEROZYGOSITY = 0.3
MIN_HETEROZYGOSITY = 0.02  # below it a sample is an inbred line, and its X says nothing
TWO_X_HETEROZYGOSITY = 1 / 3  # as a share of the autosomes'; PennCNV's 0.1 on a usual chip
# Levels are LRR less the autosomes'. A copy of X makes 0.3 to 0.5, but the two sexes may lie at
# -0.45 and 0, or at -0.23 and 0.23, as the vendor's clusters were made.
USUAL_X_BOUNDARY = -0.15
USUAL_Y_BOUNDARY = -1.0
MIN_X_STEP, MIN_Y_STEP = 0.15, 0.3
_MAX_Y_STEP = 2  # without a Y the level is background, which may be arbitrarily low
_MIN_INBRED_LEVEL, _MIN_INBRED_STEP = -0.08, 0.2

# For finding the pseudoautosomal regions.
_MAX_PER_SEX = 64
_MIN_MALES_OFF_HUMAN_ENDS = 5
_HETEROZYGOUS_MALES = 0.1  # the share of males at which a marker counts as heterozygous
_RATE_OUTSIDE, _MIN_RATE_INSIDE = 0.03, 0.2  # of such markers
_MAX_LOG_RATIO, _MIN_LOG_RATIO = 4.0, 12.0  # of one marker's level; of a region


def infer(
    metrics: pd.DataFrame, reported: NDArray[np.object_], drifted: Mask, where: Scope, species: str
) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
    """Return each sample's sex, or None, and its karyotype where that is "XXY" or "X0"."""
    kind = genome.SPECIES[species]
    offset = metrics["lrr_median"].fillna(0)
    x_level, y_level = ((metrics[name] - offset).to_numpy(copy=True) for name in ("x_lrr", "y_lrr"))
    autosomal = metrics["heterozygosity"].fillna(USUAL_HETEROZYGOSITY)
    share = metrics["x_heterozygosity"] / autosomal.where(autosomal > MIN_HETEROZYGOSITY)
    # Mixed DNA or a failed array makes any X look heterozygous.
    share = np.where(drifted, np.nan, share)
    if len(where.x) < MIN_X_MARKERS:
        x_level[:] = share[:] = np.nan
    if np.diff(where.y).sum() < MIN_Y_MARKERS:
        y_level[:] = np.nan

    heterozygous, homozygous = share > TWO_X_HETEROZYGOSITY, share <= TWO_X_HETEROZYGOSITY
    inbred = homozygous & _at_two_copies(x_level, heterozygous, homozygous)
    one_x = homozygous & ~inbred
    y_boundary = _boundary(y_level, one_x if one_x.any() else homozygous, heterozygous, MIN_Y_STEP)
    y_boundary = y_boundary or USUAL_Y_BOUNDARY
    has_y, no_y = y_level > y_boundary, y_level <= y_boundary
    if heterozygous.sum() > 2 and has_y[heterozygous].mean() > 0.5:
        has_y = no_y = np.zeros_like(has_y)  # these Y markers respond without a Y
    if not one_x.any():
        # Nobody shows the level of one copy: these may be males, each sex on its own clusters.
        one_x = inbred & ~no_y & (reported == kind.heterogametic)
    x_boundary = _boundary(x_level, heterozygous | no_y, one_x | has_y, MIN_X_STEP)
    x_boundary = x_boundary or USUAL_X_BOUNDARY
    high_x, low_x = x_level > x_boundary, x_level <= x_boundary

    one_each = has_y | (~no_y & (one_x | (np.isnan(share) & low_x)))
    two_alike = ~one_each & (no_y | heterozygous | inbred | high_x)
    other = "female" if kind.heterogametic == "male" else "male"
    sex = np.select([one_each, two_alike], [kind.heterogametic, other], "").astype(object)
    extra_x = has_y & high_x & (heterozygous | (x_level > x_boundary + MIN_X_STEP))
    names = [2 * kind.shared + kind.limited, kind.shared + "0"]
    karyotype = np.select([extra_x, no_y & homozygous & low_x], names, "").astype(object)
    sex[sex == ""] = karyotype[karyotype == ""] = None
    return sex, karyotype


def _at_two_copies(level: Doubles, heterozygous: Mask, homozygous: Mask) -> Mask:
    """Tell whose X is as bright as the heterozygous ones, and clearly brighter than the males'."""
    two = median(level[heterozygous])
    floor = _MIN_INBRED_LEVEL if np.isnan(two) else two - MIN_X_STEP
    one = median(level[homozygous & (level <= floor)], default=-np.inf)
    return level > np.fmax(max(floor, one + _MIN_INBRED_STEP), (one + two) / 2)


def _boundary(level: Doubles, high: Mask, low: Mask, min_step: float) -> float | None:
    """Return the level between two groups of samples, if both exist and lie apart."""
    upper, lower = median(level[high]), median(level[low])
    return (upper + max(lower, upper - _MAX_Y_STEP)) / 2 if upper - lower >= min_step else None


def refuse_numbered_x(
    data: ArrayData, where: Scope, levels: Doubles, shares: Doubles, reported: NDArray[np.object_]
) -> None:
    """Refuse data in which a numbered chromosome behaves as X does: every male would lose it.

    `levels` and `shares`, of heterozygosity against the autosomes', are [sample, suspect].
    """
    numbered = sum(name.isdecimal() for name in data.chromosomes)
    for k, (name, span) in enumerate(where.suspects.items()):
        single = (levels[:, k] < USUAL_X_BOUNDARY) & ~(shares[:, k] > TWO_X_HETEROZYGOSITY)
        # A patient or two may lack a human chromosome, but only an animal's genome ends with it.
        needed = 1 if data.species != "human" or numbered == int(name) else 3
        females = (reported[single] == "female").sum()
        if (
            span.stop - span.start >= MIN_X_MARKERS
            and (single.sum() >= max(needed, data.n_samples / 10) or _are_males(single, reported))
            and females <= single.sum() / 4
        ):
            options = [f"species={species!r}" for species in genome.species_with_x_as(name)]
            remedy = " or ".join([*options, "markers in which it is named X"])
            raise InputError(
                f"Chromosome {name} has one copy in {single.sum():,} of {data.n_samples:,} "
                f"samples, and there is no X: it looks like an animal's X. "
                f"Read the data with {remedy}."
            )


def _are_males(single: Mask, reported: NDArray[np.object_]) -> bool:
    """Tell whether these are just the few males that a herd's sheet lists."""
    return bool(single.any() and np.array_equal(single, reported == "male"))


def pseudoautosomal(
    data: ArrayData, source: Source, males: Mask, females: Mask, n_threads: int | None
) -> Mask:
    """Return the markers on X that males have twice.

    These are the ones labelled XY, and those of a known build's regions. With no such build, they
    are the ends of X at which males are heterozygous and as bright as females.
    """
    mask = data.values("pseudoautosomal", default=False).copy()
    span = data.chromosomes.get(genome.SPECIES[data.species].shared, slice(0, 0))
    pos, human = data.values("pos")[span], data.species == "human"
    if human and data.build in genome.PSEUDOAUTOSOMAL_X:
        mask[span] |= genome.in_pseudoautosomal(data.values("chrom")[span], pos, data.build)
        return mask
    labelled = mask[span]
    evidence = np.zeros(len(pos))
    if males.any() and (~labelled).sum() >= MIN_X_MARKERS:
        evidence = _evidence_of_two_copies(data, source, span, males, females, n_threads)
    at_ends = genome.maybe_pseudoautosomal(pos, None) & human
    evidence[labelled] = np.where(at_ends[labelled], _MIN_LOG_RATIO, 0)
    if human and males.sum() < _MIN_MALES_OFF_HUMAN_ENDS:
        evidence[~at_ends] = -np.inf  # it may be a man's own duplication
    for side in (slice(None), slice(None, None, -1)):
        sums = np.r_[0, np.cumsum(evidence[side][: len(pos) // 2])]
        if sums.max() >= _MIN_LOG_RATIO:
            labelled[side][: sums.argmax()] = True
    return mask


def y_homologous(data: ArrayData, paired: Mask) -> Mask:
    """Return those of the `paired` markers that lie scattered among the ordinary ones of X.

    Illumina labels some markers of the X-transposed region XY, because their probes also read Y.
    """
    span = data.chromosomes.get(genome.SPECIES[data.species].shared, slice(0, 0))
    scattered = np.zeros(data.n_markers, bool)
    for _, run in genome.spans(paired[span])[1:-1]:
        scattered[span][run] = paired[span][run.start] and (
            data.species == "human" or length(run) < MIN_X_MARKERS
        )
    if data.species == "human":
        scattered[span] &= ~genome.maybe_pseudoautosomal(data.values("pos")[span], data.build)
    return scattered | data.values("y_homologous", default=False)


def _evidence_of_two_copies(
    data: ArrayData, source: Source, span: slice, males: Mask, females: Mask, n_threads: int | None
) -> Doubles:
    """Return, for each marker of X, the log likelihood ratio of two copies in males to one."""
    rows = [np.flatnonzero(group)[:_MAX_PER_SEX] for group in (males, females)]
    offsets = np.nan_to_num(data.values("lrr_median")).astype(np.float32)
    tiles = [Tile(part, span) for part in rows if len(part)]
    (level, share), *others = blocks.run(
        _level_and_heterozygosity, source, tiles, offsets, label="Sex", n_threads=n_threads
    )
    evidence = np.zeros(len(level))
    if others:
        level = level - others[0][0]
    step = median(level)
    if step < -MIN_X_STEP:
        variance = max(MEDIAN_TO_SD * median(np.abs(level - step)), MIN_X_STEP / 3) ** 2
        ratios = ((level - step) ** 2 - level**2) / (2 * variance)
        evidence += np.nan_to_num(ratios).clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)
    informative = data.values("polymorphic")[span] & np.isfinite(share)
    seen = share[informative] >= _HETEROZYGOUS_MALES
    # The middle of X shows the rate outside, which paralogues and noise raise.
    middle = seen[len(seen) // 4 : 3 * len(seen) // 4]
    outside = max(middle.sum() / max(len(middle), 1), _RATE_OUTSIDE)
    inside = np.clip(median(data.values("heterozygosity"), 0), _MIN_RATE_INSIDE, 0.5)
    outside = min(outside, inside)
    evidence[informative] += np.log(np.where(seen, inside / outside, (1 - inside) / (1 - outside)))
    return evidence


def _level_and_heterozygosity(
    source: Source, tile: Tile, offsets: Floats
) -> tuple[Doubles, Doubles]:
    """Return each marker's median LRR, less the samples' own, and its share of heterozygotes."""
    level = row_medians((source.read("lrr", tile) - offsets[tile.samples, None]).T)
    baf = source.read("baf", tile) if "baf" in source else np.full(tile.shape, np.nan)
    seen = np.isfinite(baf).sum(0)
    count = ((baf > HETEROZYGOUS[0]) & (baf < HETEROZYGOUS[1])).sum(0)
    return level, count / np.where(seen, seen, np.nan)
