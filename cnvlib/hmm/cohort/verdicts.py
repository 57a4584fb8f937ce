"""Which windows are loci. How common loci and their mimics are is learned from the whole chip."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit, softmax

from cnvlib._core.ranges import Integers, expand
from cnvlib._core.tiles import Doubles, Mask, floats, length, positions
from cnvlib.calibrate import constants as const
from cnvlib.calibrate.shift import Segments
from cnvlib.hmm.cohort.candidates import Group
from cnvlib.hmm.cohort.loci import Findings
from cnvlib.hmm.cohort.parameters import CohortEmissions, Loci

_SURE = 700  # log odds that an exponential can still take


class Priors(NamedTuple):
    """The rates, for each marker, of loci, of dim and bright fragments, and of shared noise."""

    loci: float
    dim: float
    bright: float
    noise: float

    @classmethod
    def of(cls, found: Findings, group: Group, failing: Mask) -> Self:
        """Estimate them by empirical Bayes. `failing` is [direction, marker], from the scan."""
        usual, weight = np.array(const.LOCUS_RATES), const.LOCUS_PRIOR_MARKERS
        n_markers, rates = sum(map(length, group.spans)), cls(*const.LOCUS_RATES)
        marker = expand(found.loci.first, found.loci.stop)[0]
        alone = failing.copy()
        alone[:, marker] = False
        singles = sum(alone[:, span].sum(1) for span in group.spans)
        for _ in range(4):
            detection, (cnv, fragment, _) = rates.detection(found.evidence), rates.causes(found)
            failed = np.bincount(found.bright, detection * fragment, 2) + singles
            noisy = (1 - detection * (cnv + fragment)) @ (
                found.inflation[:, 1] > chance_inflation(group)
            )
            counts = np.r_[detection @ cnv, failed, noisy]
            rates = cls(*((counts + usual * weight) / (n_markers + weight)).clip(max=0.5))
        return rates

    def detection(self, evidence: Doubles) -> Doubles:
        """Return the probability that clusters of this `evidence` are there."""
        return expit(evidence + logit(self.loci))

    def causes(self, found: Findings) -> Doubles:
        """Return the probabilities that clusters are a CNV, one fragment, or another artefact."""
        clear, plates = const.ARTEFACT_ODDS
        # With one copy, any SNP whose alleles differ in brightness gives clear clusters.
        by_genotype = (found.loci.ploidy == 1) & ~found.long
        vague = np.maximum((found.vagueness / const.VAGUE).clip(max=1) ** 2, by_genotype)
        size = (found.loci.stop - found.loci.first - 2).clip(0, len(const.NOISE_BY_SIZE) - 1)
        noise = self.noise / self.loci * np.take(const.NOISE_BY_SIZE, size)
        shared = clear + noise * vague + plates * found.by_plate**2
        fragment = found.one_fragment + np.log(
            np.where(found.bright, max(self.bright, self.dim / 3), self.dim) / self.loci
        )
        linked = found.linkage + np.log(const.DIM_HAPLOTYPES * np.take(const.NOISE_BY_SIZE, size))
        artefact = np.logaddexp(found.artefact + np.log(shared), linked)
        odds = np.stack([0 * shared, fragment, artefact])
        return softmax(
            odds.clip(-_SURE, _SURE) + np.outer([0, 1, 0], np.isposinf(fragment)) * _SURE, 0
        )


def chance_inflation(group: Group) -> float:
    """Return the inflation that a window shows merely for having been picked by its variance."""
    return 1 + 4 / np.sqrt(length(group.samples))


@dataclass(frozen=True)
class Verdicts:
    """Each window as a locus, with its doubt.

    One `is_locus` if it may be a recurrent CNV, and is `held` out of the calibration if it is
    that or one sample's CNV. Of the rest, some are a better window `repeated`, some one `fragment`
    that fails, some a shift of whole `plates`, and some another `artefact`.
    """

    found: Findings
    group: Group
    loci: Loci
    is_locus: Mask
    held: Mask
    repeated: Mask
    fragment: Mask
    plates: Mask
    artefact: Mask

    @classmethod
    def of(cls, found: Findings, group: Group, priors: Priors) -> Self:
        detection, (cnv, fragment, artefact) = (
            priors.detection(found.evidence),
            priors.causes(found),
        )
        loci = replace(
            found.loci,
            detection=floats(detection),
            numbering=floats(found.loci.numbering * cnv[:, None]),
        )
        carriers = np.delete(loci.counts, group.ploidy, axis=1).sum(1)
        repeated = ~_distinct(found) & (carriers > 0.5)
        distinct = ~repeated & (carriers > 0.5)
        is_locus = distinct & (loci.probability > const.MIN_LOCUS_PROBABILITY) & (carriers > 1.5)
        # BAF has no say in duplicated sequence, even for a sample's own CNV.
        is_locus &= ~loci.duplicated | (loci.probability > const.MIN_DUPLICATED_PROBABILITY)
        held = is_locus | (distinct & (priors.detection(found.full_evidence) * cnv > 0.5))
        # To move the level under most samples would give them calls that the locus has not earned.
        moving = (np.abs(found.level) > const.MIN_CNV_SHIFT) & (2 * carriers > loci.counts.sum(1))
        held &= ~moving | (loci.probability > 0.5)
        plates = (found.plate_shift > const.MIN_PLATE_SHIFT) & (loci.probability < 0.5)
        is_locus, held = is_locus & ~plates, held & ~plates
        shifted = ~held & (detection * artefact > 0.5)
        plates |= shifted & (found.by_plate > 0.5)
        failing = ~held & (detection * fragment > 0.5)
        return cls(found, group, loci, is_locus, held, repeated, failing, plates, shifted & ~plates)

    @property
    def shifts(self) -> Segments:
        """Each sample's expected shift at the windows that are held."""
        window = self.found.shifts.first
        own = self.found.shifts._replace(first=self.loci.first[window], stop=self.loci.stop[window])
        return own.where(self.held[window])

    def refuted(self, plain: Segments) -> Mask:
        """Return which of the samples' own CNVs the fit of a window knows better.

        That is every short one inside a short window, and all inside a long one that is no CNV.
        Where LRR was centred on a common CNV, it is also those that lie at the normal level.
        """
        spans = self.loci.first, self.loci.stop
        run, window = overlapping(plain.first, plain.stop, *spans, 0.5, mutual=False)
        short = (plain.stop - plain.first)[run] <= const.LONG_CNV
        amount = plain.amount[run]
        normal = np.abs(amount - self.found.level[window]) < np.abs(amount) / 2
        refuted = np.where(
            self.found.long[window], normal | ~(self.held | self.repeated)[window], short
        )
        refuted &= np.isin(plain.sample[run], positions(self.group.samples))
        return np.isin(np.arange(len(plain.first)), run[refuted])

    def note_noise(self, emissions: CohortEmissions) -> None:
        """Give the markers of each window the failures and the shared noise that it showed."""
        loci = self.loci
        marker, window = expand(loci.first, loci.stop)
        short = loci.stop - loci.first <= const.LONG_CNV
        within, robust, overall = self.found.inflation.T
        # Only so much of what a long window shares is shared by the markers of a call in doubt.
        within = 1 + (np.minimum(within, robust) - 1) * np.minimum(
            const.LONG_CNV / (loci.stop - loci.first), 1
        )
        noise = short & ~self.held & ~self.fragment & ~self.plates
        inflation = np.select([self.artefact, noise | self.is_locus], [overall, within], 1)
        emissions.inflation[marker] = 1
        np.maximum.at(emissions.inflation, marker, inflation[window] / chance_inflation(self.group))
        unusual = 1 - loci.counts.max(1) / loci.counts.sum(1).clip(1)
        direction = self.found.bright.astype(np.intp)
        np.maximum.at(
            emissions.failures, (direction[window], marker), (unusual * self.fragment)[window]
        )
        emissions.failures[:, marker[self.is_locus[window]]] = 0


def overlapping(
    first: Integers,
    stop: Integers,
    other_first: Integers,
    other_stop: Integers,
    share: float,
    *,
    mutual: bool = True,
) -> tuple[Integers, Integers]:
    """Return the pairs of one range of each set that overlap by `share` of both, or the first."""
    order = np.argsort(first, kind="stable")
    longest = ((other_stop - other_first) / share).astype(np.intp)
    at, other = expand(
        *(np.searchsorted(first[order], end) for end in (other_first - longest, other_stop))
    )
    one = order[at]
    common = np.minimum(stop[one], other_stop[other]) - np.maximum(first[one], other_first[other])
    sizes = np.maximum((stop - first)[one], (other_stop - other_first)[other] * mutual)
    return one[common >= share * sizes], other[common >= share * sizes]


def _distinct(found: Findings) -> Mask:
    """Return which windows are not a better one over again: inside it, and with its carriers."""
    loci, shifts = (
        found.loci,
        found.shifts.where(~(np.abs(found.shifts.amount) < const.MIN_BAF_SHIFT)),
    )
    shape = len(loci), shifts.sample.max(initial=0) + 1
    carriers = csr_array((np.ones(len(shifts.first)), (shifts.first, shifts.sample)), shape)
    rank = np.argsort(np.lexsort((loci.stop - loci.first, found.full_evidence)))
    one, other = overlapping(loci.first, loci.stop, loci.first, loci.stop, 0.5, mutual=False)
    one, other = (side[rank[one] < rank[other]] for side in (one, other))
    shared = (carriers[one] * carriers[other]).sum(1) if len(one) else 0
    # Weak carriers of a long CNV are seen in pieces, and leave vague clusters in the rest of it.
    shadow = found.long[other] & (found.bright[one] == found.bright[other])
    shadow &= found.vagueness[one] > const.VAGUE
    return ~np.isin(np.arange(len(loci)), one[shadow | (2 * shared >= carriers.sum(1)[one])])
