"""The cohort model bound to calibrated data: its emissions and transitions."""

from math import exp, lgamma, pi, sqrt

import numpy as np
from numpy.typing import NDArray

from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Floats, Mask, Tile, floats
from cnvlib.calibrate import layout
from cnvlib.calibrate.baf import without_slopes
from cnvlib.calibrate.model import MarkerTerms
from cnvlib.hmm import engine, transitions
from cnvlib.hmm.cohort.parameters import COPIES, LEAST_RESPONSE, Emissions, Rates
from cnvlib.hmm.model import Chain, Emitter
from cnvlib_ext import cohort as kernel

LRR_OUTLIERS = 1e-4  # density; it caps what one failed probe can count for
# Neighbours are in linkage, so a homozygote counts for a loss with only this share of its weight.
UNLINKED = 0.7
SWITCH = 1e-3  # the chance of moving between two losses, or two gains
MOST_BAF_NOISE = 0.11  # beyond this, as in mixed DNA, every heterozygote would look like a gain
LEAST_REACH = 500_000  # bases
REACH_GAPS = 50  # on a sparse chip, the reach is this many usual gaps
LEAST_TRANSITION = 1e-12


def t_peak(freedom: int) -> float:
    """Return the density of Student's t at 0."""
    return exp(lgamma((freedom + 1) / 2) - lgamma(freedom / 2)) / sqrt(freedom * pi)


def reach_of(pos: NDArray[np.integer]) -> float:
    """Return the gap beyond which markers' states are independent."""
    return max(LEAST_REACH, REACH_GAPS * float(np.median(transitions.gaps(pos[:100_000]))))


class CohortChain(Chain):
    """Five states, 0 to 4 copies. A sample's sex sets only its state means and priors."""

    def __init__(
        self, data: ArrayData, terms: MarkerTerms, emissions: Emissions, rates: Rates, reach: float
    ) -> None:
        super().__init__(data, COPIES)
        self.source = data.source("lrr", optional=["baf"])
        self.terms, self.emissions, self.rates, self.reach = terms, emissions, rates, reach
        self.kinds = layout.kinds(data)
        self.noise = {
            kind: data.values(f"{prefix}noise") for kind, prefix in enumerate(("", "x_", "y_"))
        }
        self.offset = [np.zeros(data.n_samples), data.values("x_offset"), data.values("y_offset")]
        self.inflation, self.baf_noise = data.values("noise_inflation"), data.values("baf_noise")

    def read(self, tile: Tile) -> tuple[Floats, Floats]:
        """Return a tile's LRR, less what the genotype adds, and its BAF."""
        lrr = self.source.read("lrr", tile)
        if "baf" not in self.source:
            return lrr, np.full_like(lrr, np.nan)
        baf = self.source.read("baf", tile)
        if (blurred := self.baf_noise[tile.samples] > MOST_BAF_NOISE).any():
            baf = np.where(blurred[:, None], np.float32(np.nan), baf)
        return without_slopes(lrr, baf, self.terms.genotype_lines[:, tile.markers]), baf

    def emitter(self, tile: Tile) -> Emitter:
        return self.emitter_of(tile, *self.read(tile))

    def emitter_of(self, tile: Tile, lrr: Floats, baf: Floats) -> Emitter:
        """Return the emitter of a tile that has been read."""
        kind, emissions = layout.kind_at(self.kinds, tile.markers), self.emissions
        variance = (emissions.width * self.noise[kind]) ** 2 * self.inflation
        samples = np.c_[self.offset[kind], variance, 1 / self.baf_noise][tile.samples]
        shape = emissions.freedom, t_peak(emissions.freedom), LRR_OUTLIERS, emissions.third
        tables: dict[int, Floats] = {}

        def emit(rows: NDArray[np.intp], ploidy: int) -> Floats:
            if ploidy not in tables:
                tables[ploidy] = self._marker_table(tile, kind, ploidy)
            signal = engine.pack(lrr, rows, "lrr")
            out = engine.reused("emissions", (*signal.shape[:2], len(COPIES), signal.shape[2]))
            kernel.emissions(
                signal,
                engine.pack(baf, rows, "baf"),
                tables[ploidy],
                engine.pack(samples[rows]),
                *shape,
                out,
            )
            return out

        return emit

    def state_means(self, markers: slice | NDArray[np.intp], kind: int, ploidy: int) -> Floats:
        """Return LRR as [state, marker]."""
        means = np.array(self.emissions.means[:, markers])
        if kind != layout.DIPLOID:
            # Where X and Y are alike, one copy reads as two; a change must still show.
            level = self.terms.haploid[markers]
            means[1] = np.minimum(level, LEAST_RESPONSE * self.emissions.levels[1])
            if ploidy == 1:
                means[1:] += level - means[1]
        return means

    def _marker_table(self, tile: Tile, kind: int, ploidy: int) -> Floats:
        """Return [marker, term], in the order that the kernel reads."""
        terms, markers = self.terms, tile.markers
        variances, outliers = (
            self.emissions.variances[:, markers],
            self.emissions.baf_outliers[markers],
        )
        if ploidy == 1:
            # One copy is the learned level here, and a second is the same haplotype again.
            variances, outliers = variances[[0, 2, 1, 1, 1]], outliers + 1e4
        share = terms.heterozygosity[markers]
        rest = (
            terms.noise[markers] ** 2 * self.emissions.inflation[markers],
            *terms.baf_sd[:, markers],
            share,
            1 - UNLINKED * share,
            outliers,
        )
        return floats(np.r_[self.state_means(markers, kind, ploidy), variances, rest].T)

    def linked(self, markers: slice) -> Mask:
        return np.r_[False, np.diff(self.pos[markers]) <= self.reach]

    def all_linked(self) -> Mask:
        """Return `linked` for every marker."""
        return np.concatenate([self.linked(span) for span, _ in self.stretches])

    def transitions(self, markers: slice, ploidy: int) -> Floats:
        kept = self.linked(markers) * np.exp(transitions.gaps(self.pos[markers]) / -self.reach)
        exits = self.rates.exit[:, markers]
        # Across a long gap a CNV may already be under way.
        floor = floats(self.rates.floor)[:, None] * (1 + 12 * (1 - kept))
        entry = floor + self.rates.entry[:, markers]
        if ploidy == 1:
            entry = np.stack([entry[1], entry[2], entry[3], entry[3] / 10])
        entry *= 1 / np.maximum(entry.sum(0) / 0.99, 1)
        arrival = np.insert(entry, ploidy, 1 - entry.sum(0), axis=0)

        moves = np.empty((len(COPIES), *arrival.shape), np.float32)
        for state in COPIES:
            stay = 0 if state == ploidy else kept * (1 - exits[int(state > ploidy)])
            np.multiply(arrival, 1 - stay, out=moves[state])
            for other in (state - 1, state, state + 1):
                if other in COPIES and other != ploidy:
                    moves[state, other] += stay * (1 - SWITCH if other == state else SWITCH)
        return np.maximum(moves.transpose(2, 0, 1), LEAST_TRANSITION, order="C")
