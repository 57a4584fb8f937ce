"""A fitted calibration."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import Savable
from cnvlib._core.references import carried, positions_in
from cnvlib._core.tiles import Floats
from cnvlib.qc.sex import USUAL_HETEROZYGOSITY

USUAL_LOSS = -0.45  # LRR at one copy, before any is seen
USUAL_HOMOZYGOUS_SD = 0.5  # relative to a sample's heterozygous SD


@dataclass(frozen=True, eq=False)
class MarkerTerms(Savable):
    """What is learned of each marker, along the last axis.

    Attributes
    ----------
    coefficients
        The two-copy level, 1, the centred GC content, each component, then each batch.
    haploid
        LRR at one copy, on the sex chromosomes.
    noise
        SD of LRR, relative to a sample's.
    baf_centres, baf_sd
        The three genotypes' BAF; the heterozygous and homozygous SD, relative to a sample's.
    heterozygosity
        The share of heterozygotes among samples with two copies.
    genotype_lines
        The slope of LRR on BAF, and the mean BAF. The HMM allows for it; `noise` is without it.
    """

    coefficients: Floats
    haploid: Floats
    noise: Floats
    baf_centres: Floats
    baf_sd: Floats
    heterozygosity: Floats
    genotype_lines: Floats

    @classmethod
    def blank(cls, n_markers: int, n_coefficients: int, haploid: float = USUAL_LOSS) -> Self:
        """Return the terms of markers that no sample has been seen at."""

        def filled(*values: float) -> Floats:
            return np.repeat(np.array(values, np.float32)[:, None], n_markers, axis=1)

        coefficients = np.zeros((n_coefficients, n_markers), np.float32)
        coefficients[1] = 1
        return cls(
            coefficients, filled(haploid)[0], filled(1)[0], filled(0, 0.5, 1),
            filled(1, USUAL_HOMOZYGOUS_SD), filled(USUAL_HETEROZYGOSITY)[0], filled(0, 0.5),
        )  # fmt: skip


@dataclass(frozen=True, eq=False)
class Members(Savable):
    """The samples of the fit, known by a hash of their signal, and their own part in it.

    That part is taken out again when they are calibrated, so they fare as later samples do.
    `leverage` and `ploidy` are by kind of chromosome: diploid, X, Y. The last three fields are the
    CNV shift that the fit left out, as a compressed sparse row matrix.
    """

    fingerprint: NDArray[np.int64]
    loadings: Floats
    scale: Floats
    leverage: Floats
    ploidy: NDArray[np.int8]
    shift_starts: NDArray[np.integer]
    shift_markers: NDArray[np.integer]
    shift_values: Floats

    def shift(self, n_markers: int) -> csr_array:
        parts = self.shift_values, self.shift_markers, self.shift_starts
        return csr_array(parts, shape=(len(self.scale), n_markers))


@dataclass(frozen=True, eq=False)
class Calibration(Savable):
    """What `fit` learned of a cohort's markers, and `apply` removes from any sample.

    `loss` is LRR at one copy: it sets the scale of `raw_cn`.
    """

    markers: NDArray[np.object_]
    anchors: NDArray[np.intp]
    batches: NDArray[np.object_]
    terms: MarkerTerms
    members: Members
    loss: float = USUAL_LOSS

    @property
    def n_components(self) -> int:
        """The number of components that the cohort shares."""
        return len(self.terms.coefficients) - len(self.batches) - 3

    def on(self, data: ArrayData) -> Self:
        """Return this calibration for the markers of `data`; new ones get blank terms."""
        found = positions_in(self.markers, data.values("marker"))
        if found is None:
            return self
        blank = MarkerTerms.blank(data.n_markers, len(self.terms.coefficients), self.loss)
        terms = {
            f.name: carried(getattr(self.terms, f.name), getattr(blank, f.name), found)
            for f in fields(blank)
        }
        shift = self.members.shift(len(self.markers) + 1)[:, found]
        members = replace(
            self.members,
            shift_starts=shift.indptr,
            shift_markers=shift.indices,
            shift_values=shift.data,
        )
        anchors = np.flatnonzero(np.isin(found, self.anchors))
        return replace(
            self,
            markers=data.values("marker"),
            anchors=anchors,
            terms=MarkerTerms(**terms),
            members=members,
        )
