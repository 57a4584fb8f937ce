"""Fitting a calibration: the samples' terms at the anchors, then one pass for every marker's."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cnvlib import blocks
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Floats, Source, Tile, compact, floats
from cnvlib.calibrate import anchors as anchoring
from cnvlib.calibrate import layout, structure
from cnvlib.calibrate.baf import fit_clusters, fit_slopes
from cnvlib.calibrate.model import USUAL_LOSS, Calibration, MarkerTerms, Members
from cnvlib.calibrate.regression import Design, subtract
from cnvlib.calibrate.starting import prior
from cnvlib.qc.metrics import LEAST_GENOME
from cnvlib.qc.verdict import MAX_NOISE, measured
from cnvlib.schema import LRR_RANGE

MOST_SAMPLES = 1024  # more add nothing to a marker's terms, unless markers are few
FITTED_CELLS = 1 << 24
MAX_BATCHES = 256
MAX_BATCH_CELLS = 1 << 26  # batches x markers; beyond this, the components stand in for them
# Of LRR at one copy, between markers. On Y no sample has two, so its level is the marker's own.
HAPLOID_SD = {layout.SHARED: 0.1, layout.LIMITED: 0.001}


@dataclass(frozen=True, eq=False)
class _Fit:
    """What the pass over markers needs of the members. `designs` and `ploidy` are by kind."""

    samples: NDArray[np.intp]
    known: Floats  # loadings on the baseline, 1 and GC
    designs: list[Design]
    ploidy: NDArray[np.int8]
    shift: csr_array
    baf_noise: Floats
    kinds: list[tuple[slice, int]]


def fit(
    data: ArrayData,
    *,
    shift: Any = None,
    loss: float = USUAL_LOSS,
    levels: Floats | float = 0,
    max_samples: int | None = None,
    rng: int | np.random.Generator | None = 0,
    n_threads: int | None = None,
) -> Calibration:
    """Learn marker effects, waves, batch effects, noise and BAF clusters, blind to phenotype.

    Parameters
    ----------
    shift
        The LRR that CNVs are expected to add, as a sample x marker array, dense or sparse. Without
        it a common CNV is partly absorbed; `cnvlib.hmm.fit` alternates between the two.
    loss
        LRR at one copy, where the cohort's own X does not show it.
    levels
        The LRR expected of two copies at each marker, which its effect shrinks to.
    max_samples, rng
        A larger cohort is fitted on a seeded subset: by default 1,024, or more on few markers.
    """
    data = data.uncalibrated()
    data = measured(data, n_threads)
    start = prior(data, loss=loss)
    start.terms.coefficients[0] += levels
    limit = max_samples or sample_limit(data)
    with blocks.using(n_threads=n_threads):
        job, members, batches = _at_anchors(
            data, start, layout.fitted_samples(data, limit, rng), layout.as_shift(shift, data)
        )
        terms = _at_markers(data, start.terms, job)
    return replace(start, batches=batches, terms=terms, members=members)


def sample_limit(data: ArrayData) -> int:
    """Return the most samples that a calibration is fitted on by default."""
    few_markers = data.autosomal.sum() < LEAST_GENOME
    return max(MOST_SAMPLES, FITTED_CELLS // data.n_markers if few_markers else 0)


def _read_anchors(
    source: Source, tile: Tile, shift: csr_array, anchors: anchoring.Anchors, known: Floats
) -> tuple[Any, ...]:
    lrr = source.read("lrr", tile)
    values = lrr.clip(*LRR_RANGE) - known[0]
    where, amount = layout.cells(shift, tile)
    values[where] -= amount
    loadings, _ = anchors.project(values, known[1:], np.ones(values.shape[1], np.float32))
    baf = source.read("baf", tile) if "baf" in source else np.empty((len(lrr), 0), np.float32)
    return (
        anchoring.fingerprints(lrr),
        loadings,
        subtract(values, loadings, known[1:]),
        anchoring.baf_noise(baf),
    )


def _at_anchors(
    data: ArrayData, start: Calibration, samples: NDArray[np.intp], shift: csr_array
) -> tuple[_Fit, Members, NDArray[np.object_]]:
    anchors, kinds = anchoring.Anchors.of(data, start.anchors), layout.kinds(data)
    tiles = blocks.by_samples(compact(samples), compact(start.anchors), anchoring.TILE_CELLS)
    known = floats(start.terms.coefficients[:, start.anchors])
    source = data.source("lrr", optional=["baf"])
    parts = blocks.run(_read_anchors, source, tiles, shift, anchors, known, label="Anchors")
    fingerprint, loadings, values, baf_noise = map(np.concatenate, zip(*parts, strict=True))
    ploidy = layout.ploidies(data)[samples]
    if not data.autosomal.any():
        values -= (ploidy[:, kinds[0][1], None] == 1) * start.terms.haploid[start.anchors]
    batch, batches = pd.factorize(data.values("batch", default=None)[samples])
    if len(batches) > min(MAX_BATCHES, MAX_BATCH_CELLS // data.n_markers):
        batch = np.full(len(samples), -1)
    with blocks.one_blas_thread():
        design = structure.find(values, batch, anchors)
        quiet = design.scale <= max(MAX_NOISE, float(np.median(design.scale)))
        design, samples, ploidy = design.of_rows(quiet), samples[quiet], ploidy[quiet]
        designs = [_design_for(design, kind, ploidy[:, kind]) for kind in range(3)]
        leverage = np.zeros(ploidy.shape, np.float32)
        for kind, own in enumerate(designs):
            leverage[ploidy[:, kind] > 0, kind] = own.leverage
    loadings = floats(np.c_[np.ones(len(samples)), loadings[quiet], design.terms[:, 1:]])
    shift = shift[samples]
    shifts = shift.indptr, shift.indices, shift.data
    members = Members(fingerprint[quiet], loadings, design.scale, leverage, ploidy, *shifts)
    job = _Fit(samples, loadings[:, :3], designs, ploidy, shift, baf_noise[quiet], kinds)
    return job, members, np.asarray(batches, object)[: len(design.penalty) - design.terms.shape[1]]


def _design_for(design: Design, kind: int, ploidy: NDArray[np.int8]) -> Design:
    """Return the design on a kind of chromosome. On X and Y, a first term is having one copy."""
    if kind == layout.DIPLOID:
        return design
    terms, penalty = np.c_[ploidy == 1, design.terms], np.r_[HAPLOID_SD[kind] ** -2, design.penalty]
    return replace(design, terms=floats(terms), penalty=floats(penalty)).of_rows(ploidy > 0)


def _at_markers(data: ArrayData, start: MarkerTerms, job: _Fit) -> MarkerTerms:
    terms = MarkerTerms.blank(data.n_markers, 2 + len(job.designs[0].penalty))
    terms.coefficients[:3] = start.coefficients
    terms.haploid[:] = start.haploid
    tiles = [
        tile
        for span, kind in job.kinds
        if job.ploidy[:, kind].any()
        for tile in blocks.by_markers(compact(job.samples[job.ploidy[:, kind] > 0]), span, 1 << 23)
    ]
    source = data.source("lrr", optional=["baf"])
    results = blocks.run(_fit_markers, source, tiles, job, start, label="Calibration")
    for (_, markers), (coefficients, noise, lines, *clusters) in zip(tiles, results, strict=True):
        if layout.kind_at(job.kinds, markers) != layout.DIPLOID:
            terms.haploid[markers] += coefficients[0]
            coefficients = coefficients[1:]
        terms.genotype_lines[:, markers] = lines
        terms.coefficients[0, markers] += coefficients[0]
        terms.coefficients[3:, markers], terms.noise[markers] = coefficients[1:], noise
        terms.baf_centres[:, markers], terms.baf_sd[:, markers], terms.heterozygosity[markers] = (
            clusters
        )
    return terms


def _fit_markers(source: Source, tile: Tile, job: _Fit, start: MarkerTerms) -> tuple[Floats, ...]:
    kind = layout.kind_at(job.kinds, tile.markers)
    rows, markers = np.flatnonzero(job.ploidy[:, kind]), tile.markers
    haploid = job.ploidy[rows, kind] == 1
    known = np.r_[start.coefficients[:, markers], start.haploid[None, markers]]
    values = subtract(source.read("lrr", tile), np.c_[job.known[rows], haploid], known)
    where, amount = layout.cells(job.shift, Tile(rows, markers))
    values[where] -= amount
    design = job.designs[kind]
    coefficients, noise = design.fit(values)
    baf = source.read("baf", tile) if "baf" in source else np.full_like(values, np.nan)
    residuals = subtract(values, design.terms, coefficients, design.group, out=values)
    lines, noise = fit_slopes(residuals, baf, design.scale, noise)

    values[:] = baf
    changed = np.abs(amount) > 0.1
    values[where[0][changed], where[1][changed]] = np.nan
    diploid = slice(None) if kind == layout.DIPLOID else ~haploid
    before = start.baf_centres[:, markers], start.baf_sd[:, markers], start.heterozygosity[markers]
    return (
        coefficients,
        noise,
        lines,
        *fit_clusters(values[diploid], job.baf_noise[rows][diploid], *before),
    )
