"""The cohort model's loop: calibrate, find the CNVs, learn how they look and where they recur."""

import warnings
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cnvlib import blocks, calibrate, qc
from cnvlib._core.data import ArrayData
from cnvlib._core.robust import row_medians
from cnvlib._core.tiles import Floats, Mask, compact, length
from cnvlib.calibrate import layout
from cnvlib.calibrate.fitting import sample_limit
from cnvlib.errors import ConvergenceWarning, InputError
from cnvlib.hmm.cohort import loci, states
from cnvlib.hmm.cohort.chain import CohortChain, reach_of
from cnvlib.hmm.cohort.expectation import RESIDUAL_EDGES, Cells, expect, join
from cnvlib.hmm.cohort.model import CohortModel
from cnvlib.hmm.cohort.parameters import Emissions, Rates
from cnvlib.hmm.cohort.rates import RateCounts
from cnvlib.qc.verdict import measured

EARLY_SAMPLES = 128  # the rounds before the last use this many samples, or this many cells
EARLY_CELLS = 1 << 22
TOLERANCE = 0.04
UNSETTLED = 0.25
FAMILY = 6  # so many samples may share any CNV


def fit(
    data: ArrayData,
    *,
    max_rounds: int = 8,
    rng: int | np.random.Generator | None = 0,
    n_threads: int | None = None,
) -> CohortModel:
    """Learn the calibration, the states' signal and each marker's rates, blind to phenotype.

    Rounds end when under 4% of the expected CNV signal moves. In a large cohort they use a subset,
    seeded by `rng`, and a last round then counts every sample, so that rare recurrent loci are
    learned too. Samples that fail quality control are left out, unless all do.
    """
    if max_rounds < 2:
        raise InputError(f"max_rounds must be at least 2, not {max_rounds}.")
    with blocks.using(n_threads=n_threads):
        data = measured(data.uncalibrated())
        seed = int(np.random.default_rng(rng).integers(2**62))
        everyone = layout.fitted_samples(data, data.n_samples, seed)
        early = layout.fitted_samples(data, max(EARLY_SAMPLES, EARLY_CELLS // data.n_markers), seed)
        rounds = _Rounds(data.isel(samples=compact(early)), seed)
        model = rounds.start()
        while len(model.changes) < max_rounds and not model.converged:
            model = rounds.improve(model, seek_loci=not model.changes)
        if model.changes[-1] > UNSETTLED:
            message = (
                f"After {max_rounds} rounds {model.changes[-1]:.0%} of the CNV signal still moved."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if len(everyone) > len(early):
            last = _Rounds(data.isel(samples=compact(everyone)), seed, rounds.clustered)
            model = replace(last.improve(model), changes=model.changes, converged=model.converged)
        return model


class _Rounds:
    """Rounds of the fit on one set of samples."""

    def __init__(self, data: ArrayData, seed: int, clustered: Mask | None = None) -> None:
        self.data = data
        self.members = layout.fitted_samples(data, sample_limit(data), seed)
        self.clustered = np.zeros((5, data.n_markers), bool) if clustered is None else clustered
        self.shift = layout.as_shift(None, data)

    def start(self) -> CohortModel:
        """Return a model calibrated on all but the CNVs that are plain in each sample alone.

        Left in, a long one would become a component, and one that relatives share a marker effect.
        Marker effects look like short CNVs, so the more samples can tell, the longer these must be.
        """
        n_markers = self.data.n_markers
        model = CohortModel(
            calibrate.prior(self.data),
            Emissions.everywhere(n_markers),
            Rates.everywhere(n_markers),
            reach_of(self.data.values("pos")),
        )
        data = model.prepare(self.data)
        chain, least = model.bind(data), min(3 + data.n_samples // 5, 20)
        long, empty = [], []
        for cells, _ in expect(data, chain):
            long.append(cells.in_runs(least, 0.9))
            # No copy is plain at any length, and left in it would blur a common locus's clusters.
            empty.append(cells.where(cells.p[:, 0] > 0.9).in_runs(2, 0.9))
        most = np.maximum(_samples_at(data, np.ones(data.n_samples, bool)) / 2, FAMILY)
        cells = join([_of_few(join(kind), most) for kind in (long, empty)])
        once = np.unique(cells.sample * n_markers + cells.marker, return_index=True)[1]
        return self._calibrated(model, cells.where(np.isin(np.arange(len(cells.p)), once)), chain)

    def improve(self, model: CohortModel, *, seek_loci: bool = False) -> CohortModel:
        """Return the model after one more round."""
        data = model.prepare(self.data)
        usable = qc.judge(data).values("passed")
        usable = usable if usable.any() else ~usable
        common = loci.find(data, model.bind(data)) if seek_loci else None
        if common:
            self.clustered = common.clustered
            model = replace(model, emissions=replace(model.emissions, inflation=common.inflation))
        cells, residuals, rates = self._observe(data, model.bind(data), usable, common)
        trusted = cells.where(usable[cells.sample])
        emissions = states.learn(
            trusted, residuals, model.emissions, self.clustered, data.autosomal
        )
        model, before = replace(model, emissions=emissions, rates=rates), self.shift
        model = self._calibrated(model, cells, model.bind(data))
        change = float(abs(self.shift - before).sum() / max(abs(self.shift).sum(), 5))
        converged = change < TOLERANCE and not seek_loci
        return replace(model, changes=(*model.changes, change), converged=converged)

    def _observe(
        self, data: ArrayData, chain: CohortChain, usable: Mask, common: loci.Loci | None
    ) -> tuple[Cells, NDArray[np.int64], Rates]:
        """Return the members' changed cells, a histogram of the rest, and the usable ones' rates.

        At `common` loci the clusters stand in for the posterior.
        """
        elsewhere = common.clustered.sum(0) == 0 if common else np.ones(data.n_markers, bool)
        is_member = np.isin(np.arange(data.n_samples), self.members)
        counts, kept = RateCounts(chain.all_linked()), []
        residuals = np.zeros(len(RESIDUAL_EDGES) - 1, np.int64)

        def count(cells: Cells) -> None:
            counts.add(cells.where(usable[cells.sample]))
            kept.append(cells.where(is_member[cells.sample]))

        for cells, histogram in expect(data, chain):
            count(cells.where(elsewhere[cells.marker]))
            residuals += histogram
        if common:
            count(common.cells)
        return join(kept), residuals, counts.rates(_samples_at(data, usable))

    def _calibrated(self, model: CohortModel, cells: Cells, chain: CohortChain) -> CohortModel:
        self.shift = _expected_shift(cells, chain, self.data.shape)
        members, loss = compact(self.members), model.emissions.levels[1]
        data, shift = self.data.isel(samples=members), self.shift[members]
        # At a common locus LRR 0 need not be two copies, so the level must not shrink to it.
        levels, common = np.zeros(data.n_markers, np.float32), self.clustered.any(0)
        if common.any():
            lrr = data.isel(markers=common).values("lrr") - shift[:, common].toarray()
            levels[common] = np.nan_to_num(row_medians(lrr.T))
        calibration = calibrate.fit(data, shift=shift, loss=loss, levels=levels)
        return replace(model, calibration=calibration)


def _of_few(cells: Cells, most: Floats) -> Cells:
    """What most of many samples have is the marker's, unless clusters are found there later."""
    return cells.where((np.bincount(cells.marker, minlength=len(most)) <= most)[cells.marker])


def _samples_at(data: ArrayData, counted: Mask) -> Floats:
    """Return how many of the `counted` samples have each marker's chromosome."""
    counts, lengths = zip(
        *(((ploidy[counted] > 0).sum(), length(span)) for span, ploidy in data.stretches),
        strict=True,
    )
    return np.repeat(np.array(counts, np.float32), lengths)


def _expected_shift(cells: Cells, chain: CohortChain, shape: tuple[int, int]) -> csr_array:
    """Return the LRR that CNVs are expected to add to each cell."""
    shift = np.zeros(len(cells.marker), np.float32)
    for (span, kind), ploidy in product(chain.kinds, (1, 2)):
        inside = (cells.marker >= span.start) & (cells.marker < span.stop)
        here = np.flatnonzero(inside & (cells.ploidy == ploidy))
        means = chain.state_means(cells.marker[here], kind, ploidy)
        # With no copy there is no level to go by: the cell is to say nothing of its marker.
        scattered = chain.emissions.variances[0, cells.marker[here]] > 4 * cells.variance[here]
        means[0] = np.where(scattered & np.isfinite(cells.lrr[here]), cells.lrr[here], means[0])
        shift[here] = np.einsum("ij,ji->i", cells.p[here], means) - means[ploidy]
    return csr_array((shift, (cells.sample, cells.marker)), shape=shape)
