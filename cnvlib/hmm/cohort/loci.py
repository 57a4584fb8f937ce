"""From candidate windows to recurrent loci, artefacts, and each sample's expected shift."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from cnvlib import blocks
from cnvlib._core import robust
from cnvlib._core.ranges import Integers, expand
from cnvlib._core.tiles import Doubles, Floats, Mask, Tile, compact, floats, length, positions
from cnvlib.calibrate import constants as const
from cnvlib.calibrate import layout
from cnvlib.calibrate.applying import Calibrator
from cnvlib.calibrate.model import LEVEL
from cnvlib.calibrate.shift import Segments, Shift
from cnvlib.hmm.cohort import numbering
from cnvlib.hmm.cohort.candidates import Group, Windows
from cnvlib.hmm.cohort.chain import CohortChain
from cnvlib.hmm.cohort.clusters import BafColumns, Clustering, locus_steps
from cnvlib.hmm.cohort.mimics import by_linkage, mixing, one_fragment
from cnvlib.hmm.cohort.parameters import N_STATES, Loci
from cnvlib_ext import mixtures as kernel

FLANK = 4  # markers by which a window may grow on each side
WIDTHS = (12, 24, 72)  # markers of a window that are read, with its flanks
BATCH_CELLS = 1 << 20
MIN_SHIFT = 0.02  # of LRR; less is not worth keeping for the calibration
_SURE = 100  # log odds; where all samples are alike, the numbering holds all of the doubt
PARTIAL = (0.2, 0.8)  # a long CNV that covers such a share of a window is another one


class Findings(NamedTuple):
    """What the fit of each window gave, before the priors that the whole chip sets.

    Attributes
    ----------
    loci
        Each window as if it were surely a CNV.
    evidence, full_evidence
        The log Bayes factor of the clusters against noise, without their clearest sample and with.
    one_fragment, linkage, artefact
        The log Bayes factors against a CNV of one probe or fragment that fails, of a haplotype
        with dim probes, and of a shift that a group of samples shares.
    bright
        Whether the smaller clusters lie above the largest.
    vagueness, by_plate
        From 0 to 1, how far the clusters run into each other, and how far they are plates.
    plate_shift
        The largest shift in LRR that a plate has, beside the clusters.
    level
        LRR at the normal copies.
    inflation
        The variance of a window's mean over that of independent markers: within the clusters,
        robustly without them, and in all.
    shifts
        Each sample's expected shift. Its `first` is the window's number.
    """

    loci: Loci
    long: Mask
    evidence: Doubles
    full_evidence: Doubles
    one_fragment: Doubles
    linkage: Doubles
    artefact: Doubles
    bright: Mask
    vagueness: Doubles
    by_plate: Doubles
    plate_shift: Floats
    level: Doubles
    inflation: Doubles
    shifts: Segments

    @classmethod
    def joined(cls, parts: list["Findings"]) -> "Findings":
        starts = np.cumsum([0, *(len(part.long) for part in parts[:-1])])
        shifts = [
            p.shifts._replace(first=p.shifts.first + k) for p, k in zip(parts, starts, strict=True)
        ]
        columns = (np.concatenate(column) for column in zip(*(p[1:-1] for p in parts), strict=True))
        return cls(Loci.joined(*(part.loci for part in parts)), *columns, Segments.joined(*shifts))


@dataclass(frozen=True, eq=False)
class _Cohort:
    """What the fit of any window needs. `island` numbers the markers that may share a CNV."""

    chain: CohortChain
    calibrator: Calibrator
    group: Group
    long_cnvs: Shift
    island: Integers
    usual_level: float
    marker_variance: float
    wave_variance: float
    heterozygosities: Doubles


def examine(
    chain: CohortChain, calibrator: Calibrator, group: Group, windows: Windows, long_cnvs: Shift
) -> Findings:
    """Fit each of a group's windows."""
    markers = np.concatenate([positions(span) for span in group.spans])
    levels = chain.terms.coefficients[LEVEL] + chain.normal_level(
        slice(0, len(chain.pos)), group.kind, group.ploidy
    )
    usual = 0 if group.kind == layout.DIPLOID else robust.median(levels[markers])
    grid = numbering.HETEROZYGOSITIES
    nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, chain.terms.heterozygosity[markers])
    shares = np.bincount(nearest, minlength=len(grid)) / len(markers)
    shares += const.UNEVEN_HETEROZYGOSITY * (shares[-2:].sum() + 0.01)
    cohort = _Cohort(
        chain, calibrator, group, long_cnvs, (~chain.all_linked()).cumsum(), usual,
        *_level_variances(levels[markers] - usual, length(group.samples)), shares / shares.sum(),
    )  # fmt: skip
    windows = windows.where(np.argsort(windows.first, kind="stable"))
    kind = np.searchsorted(WIDTHS[:-1], windows.stop - windows.first + 2 * FLANK)
    batches = [
        (windows.where(part), width)
        for k, width in enumerate(WIDTHS)
        if len(own := np.flatnonzero(kind == k))
        for part in np.array_split(
            own, min(len(own), -(-len(own) * width * length(group.samples) // BATCH_CELLS))
        )
    ]
    return Findings.joined(list(blocks.run(_examine_batch, cohort, batches, label="Loci")))


def _level_variances(levels: Floats, n_samples: int) -> tuple[float, float]:
    """Return the variance of markers' levels that is each one's own, and that which neighbours share.

    Few samples or markers cannot show it, and a cohort that was centred on itself has none left.
    """
    run = const.LONG_CNV
    if len(levels) < 50 * run:
        return const.MARKER_SD**2, const.DEVIATIONS[1] ** 2
    own = (robust.MEDIAN_TO_SD * robust.median(np.abs(np.diff(levels)))) ** 2 / 2
    means = levels[: len(levels) // run * run].reshape(-1, run).mean(1)
    shared = (robust.MEDIAN_TO_SD * robust.median(np.abs(means))) ** 2 - own / run
    unseen = 2 / (n_samples + 2)
    return own + unseen * const.MARKER_SD**2, max(shared, 0) + unseen * const.DEVIATIONS[
        1
    ] ** 2 + 1e-4


def _frames(windows: Windows, width: int, island: Integers) -> tuple[Integers, Mask, Mask]:
    """Return the markers to read as [window, width], which of them are of use, and the window's own.

    Of a long window they are those near its ends, and an even pick of the rest.
    """
    column, size = np.arange(width), (windows.stop - windows.first + 2 * FLANK)[:, None]
    edge = min(3 * FLANK, width // 4)
    spare = (size - width).clip(0)
    skipped = (column - edge + 1).clip(0, width - 2 * edge + 1) * spare // (width - 2 * edge + 1)
    marker = windows.first[:, None] - FLANK + column + skipped
    inside = (windows.first[:, None] <= marker) & (marker < windows.stop[:, None])
    valid = (marker >= 0) & (marker < len(island)) & (column < size)
    marker = marker.clip(0, len(island) - 1)
    valid &= (island[windows.first, None] <= island[marker]) & (
        island[marker] <= island[windows.stop - 1, None]
    )
    return np.where(valid, marker, windows.first[:, None]), valid, inside


def _read(cohort: _Cohort, windows: Windows, width: int) -> tuple[Clustering, Integers]:
    chain, group = cohort.chain, cohort.group
    marker, valid, inside = _frames(windows, width, cohort.island)
    needed, column = np.unique(marker, return_inverse=True)
    tile, terms = Tile(group.samples, compact(needed)), chain.terms
    lrr, baf = chain.with_baf(cohort.calibrator.with_marker_effects(tile), tile)
    lrr = lrr - floats(cohort.usual_level + chain.offset[group.kind][group.samples, None])
    lrr, baf = floats(lrr.clip(const.EMPTY_LRR, 2).T)[column], floats(baf.T)
    if group.ploidy == 1:
        baf[:] = np.nan
    absent = np.isnan(lrr)
    if (own := cohort.long_cnvs.read(positions(group.samples), tile.markers)) is not None:
        changed = (own.T != 0)[column]
        stands_for = floats(np.gradient(marker, axis=1).clip(1, None) * inside)[:, None]
        stands_for = np.minimum(
            stands_for, 1 + (windows.stop - windows.first)[:, None, None] / (width / 2)
        )
        covered = stands_for @ floats(changed) / stands_for.sum(2, keepdims=True)
        partial = (PARTIAL[0] < covered) & (covered < PARTIAL[1])
        absent |= np.where(windows.long[:, None, None], partial, changed)
    lrr[absent] = 0
    share = terms.heterozygosity[needed]
    columns = BafColumns(
        baf,
        floats(1 / chain.baf_noise[group.samples]),
        floats(np.c_[terms.baf_sd[:, needed].T, share, 1 - share]),
        column,
        chain.gain_bands,
    )
    # A CNV that is plain in each sample has shown its ends, to within a few markers.
    settled = (
        windows.long[:, None]
        & (windows.first[:, None] + FLANK <= marker)
        & (marker < windows.stop[:, None] - FLANK)
    )
    batch = cohort.calibrator.batch[group.samples]
    return Clustering(
        lrr, floats(~absent), columns, valid, inside, settled, terms.noise[marker] ** 2,
        floats(chain.noise[group.kind][group.samples] ** -2),
        floats(batch[:, None] == np.unique(batch[batch >= 0])),
        chain.emissions.steps(group.ploidy), group.ploidy,
    ), marker  # fmt: skip


def _examine_batch(cohort: _Cohort, batch: tuple[Windows, int]) -> Findings:
    fit, marker = _read(cohort, *batch)
    fit.run()
    chain, ploidy, mixture = cohort.chain, cohort.group.ploidy, fit.mixture
    clusters = _clusters(cohort, fit, marker)
    reading = numbering.read(clusters, fit.chip_steps, ploidy, cohort.heterozygosities)
    states = np.arange(N_STATES)
    memberships = floats(states[:, None] == reading.copies[:, None]) @ mixture.memberships
    counts = memberships.sum(2)
    # A few strays among carriers do not show where a locus ends, nor how its markers respond.
    strays = np.where(counts.argmax(1) == ploidy, 0, const.COMMON_SHARE * counts.sum(1))
    alike = (counts.sum(1) - counts.max(1) < np.maximum(strays, 0.5)) & (
        counts[:, ploidy] < 1.5
    ) | (counts.sum(1) - counts.max(1) < 0.5)
    fit.forget(alike)
    first = np.where(fit.inside, marker, len(chain.pos)).min(1)
    stop = np.where(fit.inside, marker, 0).max(1) + 1
    steps, tables = _state_tables(cohort, fit, memberships, reading)

    # Those with a part of a long window were not fitted, and do not carry it.
    everyone = counts.copy()
    everyone[:, ploidy] += np.isnan(fit.score).sum(1) * batch[0].long
    loci = Loci(
        first, stop, np.full(len(first), ploidy), everyone, _prior(everyone, ploidy),
        np.ones(len(first), np.float32), floats(reading.numbering),
        reading.paralogues > 0, *(_along_loci(*table, marker, fit.inside, first, stop) for table in tables),
    )  # fmt: skip
    evidence = mixture.evidence - fit.null.evidence + reading.support
    evidence[alike & (counts.argmax(1) != ploidy)] = _SURE
    carriers = (counts.sum(1) - counts[:, ploidy]).clip(1)
    clearest = -np.log(np.where(np.isnan(fit.score), 1, memberships[:, ploidy]).min(1).clip(1e-37))
    without = evidence - np.minimum(clearest, evidence.clip(0) * np.minimum(1.5 / carriers, 1))
    # Nor is it a locus if as many would have some CNV here by chance.
    chance = counts.sum(1) * sum(chain.rates.entry) * const.CHANCE_MARKERS + 1e-9
    without = np.minimum(
        without, xlogy(carriers, carriers / chance).clip(0) - (carriers - chance).clip(0)
    )
    standard = np.nan_to_num(fit.score / np.sqrt(fit.score_variance))
    return Findings(
        loci,
        batch[0].long,
        without,
        evidence,
        np.where(
            batch[0].long,
            -np.inf,
            one_fragment(fit, chain.pos[marker], chain.fragment_length, alike),
        )
        - reading.support.clip(0),
        np.where(batch[0].long | alike, -np.inf, by_linkage(fit, memberships)),
        reading.artefact,
        (clusters.counts * np.sign(states - clusters.counts.argmax(1)[:, None])).sum(1) > 0,
        *mixing(fit),
        np.abs(fit.plate_offsets).max(1),
        reading.level,
        np.c_[mixture.scale, fit.null.scale, standard.var(1)] * fit.independent[:, None],
        _shifts(cohort.group, memberships, steps, reading.paralogues == 0),
    )


def _clusters(cohort: _Cohort, fit: Clustering, marker: Integers) -> numbering.Clusters:
    """Return what `numbering.read` needs."""
    memberships, weights = fit.mixture.memberships, fit.weights
    counts = memberships.sum(2, dtype=float)
    precision = np.nan_to_num(1 / (fit.score_variance * fit.mixture.scale[:, None]))
    sums = memberships @ floats(np.stack([precision, precision * np.nan_to_num(fit.score)], 2))
    total = sums[..., 0] + 1e-9
    pos = cohort.chain.pos[marker]
    transposed = ((const.X_TRANSPOSED[0] < pos) & (pos < const.X_TRANSPOSED[1])).all(1)
    arguments = fit.baf.of(fit.inside)
    grid = numbering.HETEROZYGOSITIES
    baf = np.empty((len(arguments[0]), len(grid), N_STATES, N_STATES), np.float32)
    kernel.baf_by_cluster(*arguments, memberships, grid, baf)
    return numbering.Clusters(
        counts,
        sums[..., 1] / total + (weights * fit.level).sum(1, keepdims=True),
        1 / total,
        cohort.marker_variance * (weights**2).sum(1) + cohort.wave_variance,
        fit.inside.sum(1),
        mixing(fit)[0],
        (cohort.group.ploidy == 1) & transposed,
        baf,
        arguments[3],
    )


def _prior(counts: Floats, ploidy: int) -> Floats:
    """Return each changed state's chance in a further sample.

    One carrier is left out of each direction, so that no sample raises its own prior.
    """
    prior, total = np.zeros_like(counts), counts.sum(1, keepdims=True).clip(1)
    for side in (slice(0, ploidy), slice(ploidy + 1, None)):
        carriers = counts[:, side].sum(1, keepdims=True)
        prior[:, side] = counts[:, side] * (1 - 1 / carriers.clip(1)) / total
    if (
        ploidy == 2
    ):  # two carriers of an allele may have a child with two, and that child's parents one
        prior[:, ::4] = np.maximum(prior[:, ::4], prior[:, 1::2] ** 2 / 4 * (1 - prior[:, 1::2]))
        prior[:, 1::2] = np.maximum(prior[:, 1::2], prior[:, ::4] * const.STRAYS)
    return prior


def _state_tables(
    cohort: _Cohort, fit: Clustering, memberships: Floats, reading: numbering.Reading
) -> tuple[Floats, list[tuple[Floats, Floats]]]:
    """Return each state's step; and its step and added variance at each marker, and at others."""
    emissions, ploidy = cohort.chain.emissions, cohort.group.ploidy
    kinds = range(len(const.PARALOGUES))
    steps = floats([locus_steps(fit.chip_steps, ploidy, k) for k in kinds])[reading.paralogues]
    steps *= floats(reading.strength[:, None])
    plain = reading.paralogues == 0
    steps[plain, 0] = const.EMPTY_LRR

    weights = (memberships * fit.sample_weights).swapaxes(1, 2)
    precision = fit.seen @ weights + 1e-6
    means = fit.lrr @ weights / precision
    noise = fit.variance[..., None] / precision
    expected = fit.likely_response[..., None] * steps[:, None]
    between = (const.STATE_DEVIATION * steps[:, None]) ** 2
    between[plain, :, 0] = const.DEVIATIONS[0] ** 2
    expected[plain, :, 0] = const.EMPTY_LRR
    trust = 1 / (noise + between)
    prior = 1 / cohort.marker_variance
    level = ((means - expected) * trust).sum(2) + prior * reading.level[:, None]
    level /= trust.sum(2) + prior
    own = expected + (means - level[..., None] - expected) * between * trust

    counts = memberships.sum(2)[:, None]
    sample_variance = counts / precision
    within = (
        fit.squares @ weights / precision - means**2 - fit.variance[..., None] * sample_variance
    ).clip(0)
    usual = np.tile(emissions.variances(ploidy), (len(steps), 1))
    usual[~plain, 0] = usual[~plain, ploidy - 1 or 2]
    usual = usual * np.minimum(reading.strength[:, None], 1) ** 2
    known = 1 - fit.slope_variance / (fit.slope_variance + const.RESPONSE_SD**2)
    spread = usual[:, None] * (1 - 0.7 * known[..., None])
    others = (counts - 1).clip(0)
    variances = (others * within + const.NOISE_PRIOR_SAMPLES * spread) / (
        others + const.NOISE_PRIOR_SAMPLES
    )
    variances[..., ploidy] = 1 / (trust.sum(2) + prior) * (counts[..., ploidy] < counts.sum(2) / 2)
    # Without a copy LRR scatters far below where it was clipped.
    empty = plain[:, None] & (own[..., 0] < const.EMPTY_CLUSTER)
    own[empty, 0], variances[empty, 0] = fit.chip_steps[0], emissions.variances(ploidy)[0]
    steps[plain, 0], usual[plain, 0] = fit.chip_steps[0], emissions.variances(ploidy)[0]
    return steps, [(own, steps), (variances, usual)]


def _along_loci(
    fitted: Floats, others: Floats, marker: Integers, inside: Mask, first: Integers, stop: Integers
) -> Floats:
    """Return a table for every marker of the loci, from that of the markers that were read."""
    table, size = others[expand(first, stop)[1]], stop - first
    table[(marker + (size.cumsum() - size - first)[:, None])[inside]] = fitted[inside]
    return floats(table)


def _shifts(group: Group, memberships: Floats, steps: Floats, plain: Mask) -> Segments:
    """Return each sample's expected shift at each window, whose number stands for its markers."""
    empty = plain[:, None] & (memberships[:, 0] > 0.5)
    with_copy = np.where(plain[:, None] & (np.arange(N_STATES) == 0), np.float32(0), steps)
    amount = (with_copy[:, None] @ memberships)[:, 0]
    window, row = np.nonzero((np.abs(amount) > MIN_SHIFT) | empty)
    amount[empty] = np.nan
    return Segments(positions(group.samples)[row], window, window, amount[window, row])
