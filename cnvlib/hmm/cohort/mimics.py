"""The signs that a window's clusters are no CNV: noise, plates, one fragment, or a haplotype."""

import numpy as np
from scipy.special import betaln

from cnvlib._core.ranges import Integers
from cnvlib._core.robust import without_nan
from cnvlib._core.tiles import Doubles, Floats, Mask, floats
from cnvlib.calibrate import constants as const
from cnvlib.hmm.cohort.clusters import Clustering
from cnvlib.hmm.cohort.numbering import log_sum


def mixing(fit: Clustering) -> tuple[Doubles, Doubles]:
    """Return how far the clusters run into each other, and how far they are plates."""
    memberships = fit.mixture.memberships
    counts = memberships.sum(2)
    unusual = (memberships.sum(1) - memberships[np.arange(len(counts)), counts.argmax(1)]).clip(0)
    n_unusual = unusual.sum(1, dtype=float) + 1e-6
    # The share of the unusual samples' plate mates that are unusual too, beyond chance.
    mates = unusual @ fit.plates @ fit.plates.T - unusual
    alike = (unusual * mates / (fit.plates @ fit.plates.sum(0) - 1).clip(1)).sum(1) / n_unusual
    chance = n_unusual / (counts.sum(1) + 1)
    return 1 - (unusual**2).sum(1) / n_unusual, ((alike - chance) / (1 - chance)).clip(0, 1)


def one_fragment(fit: Clustering, pos: Integers, fragment_length: int, alike: Mask) -> Doubles:
    """Return the log Bayes factor that only one probe or fragment tells the clusters apart."""
    evidence = fit.marker_evidence * fit.inside
    apart = pos[:, None] - pos[:, :, None]
    together = (apart >= 0) & (apart <= fragment_length)
    alone = np.where(fit.inside, (together * evidence[:, None]).sum(2), -np.inf).max(1)
    confined = ((together | ~fit.inside[:, None]).all(2) & fit.inside).any(1)
    single = ((apart == 0) | ~fit.inside[:, None]).all(2, keepdims=True)[..., 0].any(1)
    return np.select(
        [single, confined, alike],
        [np.inf, -np.log(const.CONFINED), -np.inf],
        np.logaddexp(
            (alone - evidence.sum(1)).clip(max=-np.log(const.UNRESPONSIVE)), _each_alone(fit)
        ),
    )


def _each_alone(fit: Clustering) -> Doubles:
    """Return the log Bayes factor that in each carrier one marker fails, not always the same."""
    odds = np.full(len(fit.lrr), -np.inf)
    few = np.flatnonzero(fit.inside.sum(1) <= const.CORRELATED_RUN)
    memberships, precision = fit.mixture.memberships[few], floats(fit.inside / fit.variance)[few]
    usual = memberships.sum(2).argmax(1)
    carrying = 1 - memberships[np.arange(len(few)), usual]
    row, sample = np.nonzero(carrying > 0.5)
    window, precision = few[row], precision[row]
    off = (fit.lrr[window, :, sample] - fit.level[window]) * fit.seen[window, :, sample]
    weights = precision * fit.response[window]
    together = (off * weights).sum(1) ** 2 / (weights * fit.response[window]).sum(1)
    alone = (off**2 * precision).max(1, initial=0)
    ratio = ((alone - together) * fit.sample_weights[sample] / 2).clip(max=-np.log(const.DIM))
    odds[few] = np.bincount(row, ratio - np.log(fit.inside.sum(1))[window], len(few))
    return odds + np.log(const.LOCUS_RATES[1])


def by_linkage(fit: Clustering, memberships: Floats) -> Doubles:
    """Return the log Bayes factor that the losses are homozygotes of a haplotype with dim probes.

    The markers between such probes do not respond, and no sample lacks both copies. And those
    samples all have one allele, whereas the copy that a deletion leaves has any.
    """
    unresponsive = (1 - 2 * const.UNRESPONSIVE) * np.exp(-fit.marker_evidence)
    gaps = (np.log1p(unresponsive) - np.log(2 - 2 * const.UNRESPONSIVE)).clip(0) * fit.inside

    baf = np.round(2 * fit.baf.baf[fit.baf.column].clip(0, 1)) / 2
    groups = floats(memberships[:, 1:3] > const.PLAIN).swapaxes(1, 2)
    b, a = (floats(without_nan(share)) @ groups for share in (baf, 1 - baf))
    pfb = (b[..., 1] + 0.5) / (a[..., 1] + b[..., 1] + 1)

    def log_chance(weight: float) -> Doubles:
        for_b, for_a = weight * pfb, weight * (1 - pfb)
        return betaln(for_b + b[..., 0], for_a + a[..., 0]) - betaln(for_b, for_a)

    alleles = log_chance(const.LINKED_ALLELES) - log_chance(const.ALLELE_SAMPLES)
    # Linked markers tell the same of it, but any one can refute it.
    agreed = log_sum(np.where(fit.inside, alleles.clip(0), -np.inf)) - np.log(fit.inside.sum(1))
    alleles = agreed + (alleles.clip(max=0) * fit.inside).sum(1)

    counts = memberships.sum(2)
    expected = counts[:, 1] ** 2 / (4 * counts.sum(1).clip(1))
    random = sum(const.POPULATIONS)
    none_empty = -np.log(random * np.exp(-expected) + 1 - random) + counts[:, 0] * np.log(
        const.DEAD_SHARE
    )
    odds = gaps.sum(1) + alleles + none_empty
    return np.where((counts[:, 1] > counts[:, 3:].sum(1)) & (fit.ploidy == 2), odds, -np.inf)
