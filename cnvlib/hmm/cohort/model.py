"""The fitted cohort model."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from cnvlib import blocks, calibrate
from cnvlib._core.data import ArrayData
from cnvlib._core.references import positions_in
from cnvlib._core.robust import MEDIAN_TO_SD, row_medians
from cnvlib._core.tiles import Doubles, Floats, Mask, Source, Tile, compact, positions
from cnvlib.calibrate import Calibration, layout
from cnvlib.hmm.cohort.chain import CohortChain
from cnvlib.hmm.cohort.parameters import COPIES, Emissions, Rates
from cnvlib.hmm.model import Model
from cnvlib.qc.verdict import measured

SEX_MARKERS = 2000  # of X and of Y, from which a sample's level and noise there are taken
LEAST_SEX_MARKERS = 50
MOST_SEX_OFFSET = 0.12  # a larger one is an aneuploidy, and is called


@dataclass(frozen=True, eq=False, repr=False)
class CohortModel(Model):
    """All that `fit` learned: the calibration, how each state looks, and where CNVs recur.

    `changes` holds, for each round of the fit, the share of the expected CNV signal that moved.
    """

    copies: ClassVar[tuple[int, ...]] = COPIES
    min_markers: ClassVar[int] = 2
    calls_from_posterior: ClassVar[bool] = True

    calibration: Calibration
    emissions: Emissions
    rates: Rates
    reach: float
    changes: tuple[float, ...] = ()
    converged: bool = False

    def __repr__(self) -> str:
        calibration, levels = self.calibration, self.emissions.levels
        return (
            f"CohortModel: {len(calibration.markers):,} markers, "
            f"{len(calibration.members.scale):,} samples, {calibration.n_components} components; "
            f"one copy at {levels[1]:.2f}, three at {levels[3]:+.2f}; "
            f"{'converged' if self.converged else 'not converged'} after {len(self.changes)} rounds"
        )

    def on(self, data: ArrayData) -> Self:
        """Return this model for the markers of `data`."""
        found = positions_in(self.calibration.markers, data.values("marker"))
        if found is None:
            return self
        return replace(
            self,
            calibration=self.calibration.on(data),
            emissions=self.emissions.at(found),
            rates=self.rates.at(found),
        )

    def prepare(self, data: ArrayData, *, n_threads: int | None = None) -> ArrayData:
        data = measured(data, n_threads)
        calibration = self.calibration.on(data)
        data = calibrate.apply(data, calibration, n_threads=n_threads)
        return data.assign(**_sex_terms(data, calibration, n_threads)).with_model(self)

    def bind(self, data: ArrayData) -> CohortChain:
        model = self.on(data)
        return CohortChain(data, model.calibration.terms, model.emissions, model.rates, model.reach)


def _sex_terms(data: ArrayData, calibration: Calibration, n_threads: int | None) -> dict[str, Any]:
    """Return each sample's offset from its normal state, and its noise, on X and on Y."""
    terms, noise, kinds = {}, data.values("noise"), layout.kinds(data)
    for kind, prefix in ((layout.SHARED, "x"), (layout.LIMITED, "y")):
        every = np.concatenate(
            [np.empty(0, np.intp), *(positions(span) for span, own in kinds if own == kind)]
        )
        offset, spread = np.zeros(data.n_samples), noise
        if len(every) >= LEAST_SEX_MARKERS:
            markers = compact(every[:: -(-len(every) // SEX_MARKERS)])
            tiles = blocks.by_samples(slice(0, data.n_samples), markers, 1 << 17)
            haploid = layout.ploidies(data)[:, kind] == 1
            options = haploid, calibration.terms.haploid[markers], calibration.terms.noise[markers]
            parts = blocks.run(
                _level_and_noise,
                data.source("lrr"),
                tiles,
                *options,
                label=f"Level of {prefix.upper()}",
                n_threads=n_threads,
            )
            offset, spread = map(np.concatenate, zip(*parts, strict=True))
        terms[f"{prefix}_offset"] = (
            "sample",
            np.nan_to_num(offset).clip(-MOST_SEX_OFFSET, MOST_SEX_OFFSET),
        )
        terms[f"{prefix}_noise"] = "sample", np.fmax(spread, noise)
    return terms


def _level_and_noise(
    source: Source, tile: Tile, haploid: Mask, level: Floats, noise: Floats
) -> tuple[Doubles, ...]:
    residuals = source.read("lrr", tile) - haploid[tile.samples, None] * level
    offset = row_medians(residuals)
    return offset, MEDIAN_TO_SD * row_medians(
        np.abs(residuals - offset[:, None].astype(np.float32)) / noise
    )
