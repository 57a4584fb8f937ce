"""A fitted calibration, and the one before any cohort is seen."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib._core import robust
from cnvlib._core.chips import each_chip
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath, Savable
from cnvlib._core.references import carried, positions_in
from cnvlib._core.tiles import Floats, floats
from cnvlib.calibrate import anchors as anchoring
from cnvlib.calibrate import constants as const
from cnvlib.calibrate import layout
from cnvlib.calibrate.shift import Shift
from cnvlib.qc.sex import USUAL_HETEROZYGOSITY
from cnvlib.qc.verdict import measured

LEVEL, OFFSET, GC, N_KNOWN = range(4)  # rows of the coefficients; the components follow
_SAME_SIGNAL = 1e-3  # LRR: more than files round by, and far less than two scans differ by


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
    def blank(cls, data: ArrayData, n_coefficients: int, loss: float) -> Self:
        """Return the terms of markers that no sample has been seen at."""

        def filled(*values: float) -> Floats:
            return np.repeat(np.array(values, np.float32)[:, None], data.n_markers, axis=1)

        coefficients = np.zeros((n_coefficients, data.n_markers), np.float32)
        coefficients[OFFSET] = 1
        terms = cls(
            coefficients, filled(loss)[0], filled(1)[0], filled(0, 0.5, 1),
            filled(1, const.HOMOZYGOUS_SD), filled(USUAL_HETEROZYGOSITY)[0], filled(0, 0.5),
        )  # fmt: skip
        if "pfb" in data:
            pfb = data.values("pfb")
            expected = const.PFB_TRUST * (2 * pfb * (1 - pfb) - USUAL_HETEROZYGOSITY)
            terms.heterozygosity[:] += np.nan_to_num(expected)
        terms.baf_centres[:, ~data.values("polymorphic")] = np.nan
        for span, kind in layout.kinds(data):
            if kind != layout.DIPLOID and "lrr_median" in data:
                coefficients[LEVEL, span], terms.haploid[span] = _sex_levels(data, kind, loss)
        return terms

    def within_usual(self) -> Self:
        """Return these terms with each marker's heterozygous BAF held near the chip's.

        Where a CNV is linked to a SNP, it may have taken in what its carriers show.
        """

        def held(values: Floats) -> Floats:
            middle, deviation = robust.medians_and_deviations(values[None, polymorphic])
            limit = const.HUBER_SDS * robust.MEDIAN_TO_SD * deviation
            return floats(values.clip(middle - limit, middle + limit))

        if not (polymorphic := np.isfinite(self.baf_centres[1])).any():
            return self
        centres, sd = self.baf_centres.copy(), self.baf_sd.copy()
        centres[1], sd[0] = held(centres[1]), held(sd[0])
        return replace(self, baf_centres=centres, baf_sd=sd)


@dataclass(frozen=True, eq=False)
class FittedSamples(Savable):
    """The samples of a fit, and their own part in it.

    That part is taken out again when they are calibrated, so that they fare as later samples do.
    Each is known by its `signature`, the input LRR at `signature_markers`. `leverage` and `ploidy`
    are by kind of chromosome, and `shift` is what the fit took for their CNVs.
    """

    signature: Floats
    signature_markers: NDArray[np.intp]
    loadings: Floats
    scale: Floats
    leverage: Floats
    ploidy: NDArray[np.int8]
    shift: Shift

    def find(self, signatures: Floats) -> NDArray[np.intp]:
        """Return which of these samples each row of `signatures` is, or -1."""
        from scipy.spatial import KDTree

        if not self.signature.size:
            return np.full(len(signatures), -1)
        distance, nearest = KDTree(self.signature).query(
            signatures, p=np.inf, distance_upper_bound=_SAME_SIGNAL
        )
        return np.where(np.isfinite(distance), nearest, -1)

    def at(self, found: NDArray[np.intp]) -> Self:
        """Return these samples at other markers, given each one's old place; -1 is new."""
        markers = np.flatnonzero(np.isin(found, self.signature_markers))
        return replace(
            self,
            signature=self.signature[:, np.searchsorted(self.signature_markers, found[markers])],
            signature_markers=markers,
            shift=self.shift.at(found, len(self.scale)),
        )


@dataclass(frozen=True, eq=False)
class Calibration(Savable):
    """What `fit` learned of a cohort's markers, and `apply` removes from any sample.

    Parameters
    ----------
    markers
        The markers' names.
    anchors
        The markers on which each sample's own terms are fitted, by position.
    batches
        The batches that have terms.
    terms
        What is learned of each marker.
    loss
        LRR at one copy: it sets the scale of `raw_cn`.
    members
        The samples of the fit, or None. They and the batches are never saved.
    """

    markers: NDArray[np.object_]
    anchors: NDArray[np.intp]
    batches: NDArray[np.object_]
    terms: MarkerTerms
    loss: float = const.LOSS_LEVEL
    members: FittedSamples | None = None

    @classmethod
    def _upgraded(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        return fields | {"members": None}

    @property
    def n_components(self) -> int:
        """The number of components that the cohort shares."""
        return len(self.terms.coefficients) - len(self.batches) - N_KNOWN

    def anonymous(self) -> Self:
        """Leave out the fitted samples, and their batches, which no later sample is in.

        Returns
        -------
        Calibration
            One that holds nothing by person.
        """
        coefficients = self.terms.coefficients[: N_KNOWN + self.n_components]
        terms = replace(self.terms, coefficients=coefficients)
        return replace(self, batches=self.batches[:0], terms=terms, members=None)

    def save(self, path: FilePath) -> None:
        """Write the `anonymous` calibration to a file.

        Parameters
        ----------
        path
            The file, usually named ``*.npz``.
        """
        Savable.save(self.anonymous(), path)

    def on(self, data: ArrayData) -> Self:
        """Match this calibration to other markers, by name.

        Parameters
        ----------
        data
            The markers. A new one gets the usual levels of its chromosome, and more noise.

        Returns
        -------
        Calibration
            One for the markers of `data`.
        """
        found = positions_in(self.markers, data.values("marker"))
        if found is None:
            return self
        blank = self._blank_for(data, found)
        terms = {
            f.name: carried(getattr(self.terms, f.name), getattr(blank, f.name), found)
            for f in fields(blank)
        }
        return replace(
            self,
            markers=data.values("marker"),
            anchors=np.flatnonzero(np.isin(found, self.anchors)),
            terms=MarkerTerms(**terms),
            members=self.members and self.members.at(found),
        )

    def _blank_for(self, data: ArrayData, found: NDArray[np.intp]) -> MarkerTerms:
        blank = MarkerTerms.blank(data, len(self.terms.coefficients), self.loss)
        level, kind = self.terms.coefficients[LEVEL], layout.kind_by_marker(data)
        for own in (kind == layout.SHARED, kind == layout.LIMITED):
            if len(fitted := found[own & (found >= 0)]):
                blank.coefficients[LEVEL, own] = np.median(level[fitted])
                blank.haploid[own] = np.median(self.terms.haploid[fitted])
        # A new marker's own level and waves are still in its signal.
        level_sd = robust.MEDIAN_TO_SD * robust.median(np.abs(level[self.anchors]), 0)
        blank.noise[:] = np.hypot(const.UNFITTED_NOISE, level_sd / const.CALIBRATED_NOISE)
        return blank


@each_chip
def prior(
    data: ArrayData, *, loss: float = const.LOSS_LEVEL, n_threads: int | None = None
) -> Calibration:
    """Return the calibration of a lone sample: its offset, GC, and the sex chromosomes' levels.

    Parameters
    ----------
    data
        LRR, with `gc` and `pfb` if they are known.
    loss
        LRR at one copy, where the samples' own X does not show it.
    n_threads
        How many threads to use.

    Returns
    -------
    Calibration
        One in which no marker has an effect.
    """
    data = measured(data, n_threads)
    terms = MarkerTerms.blank(data, N_KNOWN, loss)
    if "gc" in data and np.isfinite(gc := data.values("gc")).any():
        terms.coefficients[GC] = np.nan_to_num(gc - np.nanmean(gc))
    return Calibration(
        data.values("marker"), anchoring.choose(data), np.empty(0, object), terms, loss
    )


def _sex_levels(data: ArrayData, kind: int, loss: float) -> tuple[float, float]:
    """Return a sex chromosome's LRR at two copies, and its shift at one: vendors differ in both."""
    level = data.values("x_lrr" if kind == layout.SHARED else "y_lrr") - np.nan_to_num(
        data.values("lrr_median")
    )
    ploidy = layout.ploidies(data)[:, kind]
    usable = np.isfinite(level) & pd.isna(data.values("karyotype")) & pd.notna(data.values("sex"))
    one, two = (level[usable & (ploidy == copies)] for copies in (1, 2))
    if len(one) and len(two):
        return float(np.median(two)), min(float(np.median(one) - np.median(two)), loss / 2)
    if len(one) or len(two):
        return float(np.median(two) if len(two) else np.median(one) - loss), loss
    return 0, loss
