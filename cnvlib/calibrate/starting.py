"""The calibration before any cohort is seen, from which a fit starts."""

import numpy as np
import pandas as pd

from cnvlib._core.data import ArrayData
from cnvlib.calibrate import anchors as anchoring
from cnvlib.calibrate import layout
from cnvlib.calibrate.model import USUAL_LOSS, Calibration, MarkerTerms, Members
from cnvlib.qc.verdict import measured


def prior(
    data: ArrayData, *, loss: float = USUAL_LOSS, n_threads: int | None = None
) -> Calibration:
    """Return the calibration of a lone sample: its offset, GC, and the sex chromosomes' levels."""
    data = measured(data, n_threads)
    terms = MarkerTerms.blank(data.n_markers, 3, loss)
    if "gc" in data and np.isfinite(gc := data.values("gc")).any():
        terms.coefficients[2] = np.nan_to_num(gc - np.nanmean(gc))
    if "pfb" in data:
        pfb = data.values("pfb")
        usual = terms.heterozygosity.copy()
        terms.heterozygosity[:] = np.where(
            np.isnan(pfb), usual, 1.6 * pfb * (1 - pfb) + 0.2 * usual
        )
    terms.baf_centres[:, ~data.values("polymorphic")] = np.nan
    for span, kind in layout.kinds(data):
        if kind != layout.DIPLOID:
            terms.coefficients[0, span], terms.haploid[span] = _sex_levels(data, kind, loss)
    nobody = Members(
        np.empty(0, np.int64), np.empty((0, 3), np.float32), np.empty(0, np.float32),
        np.empty((0, 3), np.float32), np.empty((0, 3), np.int8), np.zeros(1, np.int32),
        np.empty(0, np.int32), np.empty(0, np.float32),
    )  # fmt: skip
    return Calibration(
        data.values("marker"), anchoring.choose(data), np.empty(0, object), terms, nobody, loss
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
