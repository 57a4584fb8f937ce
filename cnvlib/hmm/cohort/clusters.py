"""At one common locus: the clusters of samples, and the copy number of each."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.tiles import Doubles

MOST_CLUSTERS = 4
LEAST_SEPARATION = 2.8  # between neighbouring clusters, in SDs
EM_STEPS = 25
FITTED_VALUES = 400
LEAST_SD = 0.01
SEARCH_COST = 4  # on top of Schwarz's criterion: the window is the likeliest of many
LEAST_IN_CLUSTER = 3.5
STRAYS = 2e-3  # the share of samples in a cluster that Hardy-Weinberg forbids
# Copies of the sequence elsewhere in the genome, and how likely each number is.
PARALOGUES = {0: 0.75, 1: 0.125, 2: 0.125}
DELETION_ODDS = 3  # common deletions outnumber common duplications
MOST_GENOTYPES = 200  # Hardy-Weinberg counts for no more samples than this: real ones stray


class Mixture(NamedTuple):
    """Normal clusters with one SD, by rising mean."""

    shares: Doubles
    means: Doubles
    sd: float

    def membership(self, values: Doubles) -> tuple[Doubles, float]:
        """Return [value, cluster] probabilities, and the mean log likelihood."""
        scores = np.log(self.shares / self.sd) - ((values[:, None] - self.means) / self.sd) ** 2 / 2
        # An outlier joins its nearest cluster, but cannot pay for one of its own.
        top = scores.max(1, keepdims=True)
        weights = np.exp(scores - top)
        total = weights.sum(1, keepdims=True)
        return weights / total, float(np.maximum(top + np.log(total), -8 - np.log(self.sd)).mean())


def find(values: Doubles) -> Mixture | None:
    """Return the best mixture of two or more clear clusters, if there is one."""
    n = len(values)
    ordered = np.sort(values)[np.linspace(0, n - 1, min(n, FITTED_VALUES)).round().astype(np.intp)]
    best, least_cost = None, np.inf
    for k in range(1, MOST_CLUSTERS + 1):
        mixture = _fitted(ordered, k)
        cost = -2 * len(ordered) * mixture.membership(ordered)[1] + k * (
            2 * np.log(len(ordered)) + SEARCH_COST
        )
        if cost < least_cost and _plausible(mixture, len(ordered)):
            best, least_cost = mixture, cost
    return best if best is not None and len(best.means) > 1 else None


def _plausible(mixture: Mixture, n: int) -> bool:
    shares = mixture.shares
    # Heterozygotes lie between two homozygotes, and cannot be far fewer: those are stragglers.
    filled = (shares[1:-1] > np.sqrt(shares[:-2] * shares[2:]) / 2).all()
    apart = (np.diff(mixture.means) > LEAST_SEPARATION * mixture.sd).all()
    return bool(filled and apart and shares.min() * n >= LEAST_IN_CLUSTER)


def _fitted(ordered: Doubles, k: int) -> Mixture:
    low, high = np.quantile(ordered, [0.02, 0.98])
    mixture = Mixture(
        np.full(k, 1 / k), np.linspace(low, high, k), max((high - low) / (3 * k), LEAST_SD)
    )
    for _ in range(EM_STEPS if k > 1 else 1):
        weights = mixture.membership(ordered)[0]
        counts = weights.sum(0) + 1e-6
        means = ordered @ weights / counts
        squares = np.minimum(
            (ordered[:, None] - means) ** 2, 16 * mixture.sd**2 if k > 1 else np.inf
        )
        settled = np.abs(means - mixture.means).max() < 0.005 * mixture.sd
        mixture = Mixture(
            counts / counts.sum(),
            means,
            max(np.sqrt((weights * squares).sum() / len(ordered)), LEAST_SD),
        )
        if settled:
            break
    return mixture


def lowest_copy_number(counts: Doubles, levels: Doubles, heterozygosity: Doubles) -> int:
    """Return the copy number of the first cluster; each next one has one more.

    The evidence is the clusters' Hardy-Weinberg proportions, steps in LRR that shrink as copies
    rise, and absent heterozygotes at one copy. Where the vendor put LRR 0 says nothing.
    """
    options = range(MOST_CLUSTERS + 2 - len(counts))
    scores = [
        _population_score(np.arange(len(counts)) + first, counts)
        + np.logaddexp.reduce(
            [
                np.log(chance)
                + _signal_score(
                    np.arange(len(counts)) + first + extra, levels, heterozygosity, extra
                )
                for extra, chance in PARALOGUES.items()
            ]
        )
        for first in options
    ]
    return int(np.argmax(scores))


def _population_score(copies: NDArray[np.intp], counts: Doubles) -> float:
    """Return the log chance of the counts, over frequencies of lost and doubled haplotypes."""
    grid = np.r_[0, np.geomspace(0.01, 0.95, 40)]
    lost, gained = (side.ravel() for side in np.meshgrid(grid, grid))
    usual = 1 - lost - gained
    lost, gained, usual = lost[usual > 0], gained[usual > 0], usual[usual > 0]
    genotypes = np.stack(
        [lost**2, 2 * lost * usual, usual**2 + 2 * lost * gained, 2 * gained * usual, gained**2]
    )
    counted = counts * min(MOST_GENOTYPES / counts.sum(), 1)
    # The reference genome mostly has the commoner haplotype, and few loci have both changes.
    prior = (
        3 * np.log(usual) - np.log(DELETION_ODDS) * (gained > 0) - 6 * ((lost > 0) & (gained > 0))
    )
    return float(np.logaddexp.reduce(counted @ np.log(genotypes[copies] + STRAYS) + prior))


def _signal_score(
    copies: NDArray[np.intp], levels: Doubles, heterozygosity: Doubles, paralogues: int
) -> float:
    """Return the log chance of the clusters' signal, if the probes see `copies`."""
    from_none = copies[:-1] == 0
    expected = np.where(from_none, 1.8, 0.45 * np.log2(copies[1:] / copies[:-1].clip(1)))
    # The steps share the locus's response; the one from no copy depends on the background too.
    covariance = 0.45**2 + np.diag(np.where(from_none, 0.6, 0.15) ** 2)
    off = np.log(np.diff(levels).clip(0.01) / expected)
    score = -(off @ np.linalg.solve(covariance, off) + np.linalg.slogdet(covariance)[1]) / 2
    seen = np.nan_to_num(heterozygosity)
    most = seen[copies > 0].max()
    if most > 0.08 and not paralogues:
        score -= 4 * (
            (seen[copies == 1] > 0.35 * most).sum() + (seen[copies > 1] < 0.15 * most).sum()
        )
    if most > 0.08 and paralogues:
        score -= 2  # it explains any BAF, so it predicts none
    return float(score)
