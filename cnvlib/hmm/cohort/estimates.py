"""What the HMM and the calibration take from a fitted window: priors, means and shifts."""

import numpy as np

from cnvlib._core.ranges import Integers, expand
from cnvlib._core.tiles import Floats, Index, Mask, floats, positions
from cnvlib.calibrate import constants as const
from cnvlib.calibrate.shift import Segments
from cnvlib.hmm.cohort.clusters import Clustering, locus_steps
from cnvlib.hmm.cohort.numbering import Reading
from cnvlib.hmm.cohort.parameters import N_STATES, CohortEmissions

MIN_SHIFT = 0.02  # of LRR; less is not worth keeping for the calibration


def further_prior(counts: Floats, ploidy: int) -> Floats:
    """Return each changed state's chance in a further sample.

    One carrier is left out of each direction, so that no sample raises its own prior.
    """
    prior, total = np.zeros_like(counts), counts.sum(1, keepdims=True).clip(1)
    for side in (slice(0, ploidy), slice(ploidy + 1, None)):
        carriers = counts[:, side].sum(1, keepdims=True)
        prior[:, side] = counts[:, side] * (1 - 1 / carriers.clip(1)) / total
    # Two carriers may have a child with two such alleles, and that child's parents have one.
    if ploidy == 2:
        prior[:, ::4] = np.maximum(prior[:, ::4], prior[:, 1::2] ** 2 / 4 * (1 - prior[:, 1::2]))
        prior[:, 1::2] = np.maximum(prior[:, 1::2], prior[:, ::4] * const.STRAYS)
    return prior


def state_tables(
    fit: Clustering,
    memberships: Floats,
    reading: Reading,
    emissions: CohortEmissions,
    marker_variance: float,
) -> tuple[Floats, list[tuple[Floats, Floats]]]:
    """Return each state's step; and its step and added variance at each marker, and at others."""
    ploidy, kinds = fit.ploidy, range(len(const.PARALOGUES))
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
    prior = 1 / marker_variance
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


def along_loci(
    fitted: Floats, others: Floats, marker: Integers, inside: Mask, first: Integers, stop: Integers
) -> Floats:
    """Return a table for every marker of the loci, from that of the markers that were read."""
    table, size = others[expand(first, stop)[1]], stop - first
    table[(marker + (size.cumsum() - size - first)[:, None])[inside]] = fitted[inside]
    return floats(table)


def expected_shifts(samples: Index, memberships: Floats, steps: Floats, plain: Mask) -> Segments:
    """Return each sample's expected shift at each window, whose number stands for its markers."""
    empty = plain[:, None] & (memberships[:, 0] > 0.5)
    with_copy = np.where(plain[:, None] & (np.arange(N_STATES) == 0), np.float32(0), steps)
    amount = (with_copy[:, None] @ memberships)[:, 0]
    window, row = np.nonzero((np.abs(amount) > MIN_SHIFT) | empty)
    amount[empty] = np.nan
    return Segments(positions(samples)[row], window, window, amount[window, row])
