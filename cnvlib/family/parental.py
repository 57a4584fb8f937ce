"""On whose chromosome a de novo CNV lies, from the alleles that the child has left or gained."""

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.tiles import Doubles, Floats, Mask, Source, Tile

_HOMOZYGOUS_SD, _HETEROZYGOUS_SD = 0.04, 0.06
_OUTLIERS = 0.02
_B_SHARE = np.array([0, 0.5, 1])  # of each genotype


def paternal_log_odds(source: Source, event: NDArray[np.intp], polymorphic: Mask) -> float:
    """Return the evidence of BAF for the father's chromosome against the mother's.

    `event` is the child, father, mother, first marker, stop, and the child's copies: 1 or 3.
    """
    *members, first, stop, copies = event
    rows, place = np.unique(members, return_inverse=True)
    baf = source.read("baf", Tile(rows, slice(first, stop)))[place]
    baf = baf[:, polymorphic[first:stop] & (baf <= 1).all(0)]
    child, father, mother = (_likelihood(b, n) for b, n in zip(baf, (copies, 2, 2), strict=True))
    return _support(child, father, mother) - _support(child, mother, father)


def _likelihood(baf: Floats, copies: int) -> Doubles:
    """Return [marker, B alleles]."""
    means = np.arange(copies + 1) / copies
    sd = np.where(means % 1 == 0, _HOMOZYGOUS_SD, _HETEROZYGOUS_SD)
    return np.exp(-(((baf[:, None] - means) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi)) + _OUTLIERS


def _support(child: Doubles, changed: Doubles, other: Doubles) -> float:
    """Return the log likelihood that the chromosome of the parent `changed` has the CNV."""
    one = np.c_[1 - _B_SHARE, _B_SHARE]
    intact = other @ one
    if child.shape[1] == 2:
        return float(np.log(changed.sum(1) * (child * intact).sum(1)).sum())
    given = child[:, :3] * intact[:, :1] + child[:, 1:] * intact[:, 1:]
    # The extra copy repeats the homologue that was passed on, or comes from the other one.
    same, both = (given[:, ::2] * (changed @ one)).sum(1), (given * changed).sum(1)
    return float(np.logaddexp(np.log(same).sum(), np.log(both).sum()))
