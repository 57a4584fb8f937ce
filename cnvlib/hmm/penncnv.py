"""PennCNV's hidden Markov model (Wang et al. 2007, Genome Research 17:1665)."""

from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from cnvlib import alleles
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Floats, Tile, range_at
from cnvlib.calibrate import layout
from cnvlib.errors import InputError
from cnvlib.hmm import engine, transitions
from cnvlib.hmm.model import Chain, Emitter, Model
from cnvlib.hmm.segmenting import Runs, likeliest_runs
from cnvlib.qc.verdict import measured
from cnvlib_ext import penncnv as kernel

Numbers = tuple[float, ...]

NORMAL, LOH = 2, 3
_MEDIANS = {layout.DIPLOID: "lrr_median", layout.SHARED: "x_lrr", layout.LIMITED: "y_lrr"}
REACH = (1e5, 1e5, 1e5, 1e8, 1e5, 1e5)  # bases; loss of heterozygosity runs far longer


@dataclass(frozen=True)
class PennCNVModel(Model):
    """Six states: 0, 1 and 2 copies, 2 with loss of heterozygosity, 3 and 4.

    The fields are those of a ``.hmm`` file, which `cnvlib.io.read_hmm` loads. Their defaults are
    the constants that Kai Wang trained for Illumina arrays (``hhall.hmm``, public domain).
    `B1` is LRR at SNPs, `B2` is BAF, `B3` is LRR at intensity-only markers, and `uf` is the share
    of uniform outliers.
    """

    copies: ClassVar[tuple[int, ...]] = (0, 1, 2, 2, 3, 4)
    description: ClassVar[str] = "an implementation of PennCNV's hidden Markov model"

    A: tuple[Numbers, ...] = (
        (0.936719716, 0.006332139, 0.048770575, 1e-9, 0.008177573, 1e-9),
        (0.000801036, 0.949230924, 0.048770575, 1e-9, 0.001168245, 0.000029225),
        (4.595e-6, 4.7431e-5, 0.999912387, 1e-9, 3.4971e-5, 6.21e-7),
        (4.9998e-5, 4.9998e-5, 4.9998e-5, 0.999750015, 4.9998e-5, 4.9998e-5),
        (0.000916738, 0.001359036, 0.048770575, 1e-9, 0.948953653, 2e-9),
        (1e-9, 1e-9, 0.027257213, 1e-9, 4e-9, 0.972742785),
    )
    pi: Numbers = (1e-6, 0.0005, 0.999, 1e-6, 0.0005, 1e-6)
    B1_mean: Numbers = (-3.527211, -0.664184, 0.0, 100.0, 0.395621, 0.678345)
    B1_sd: Numbers = (1.329152, 0.284338, 0.159645, 0.211396, 0.209089, 0.191579)
    B1_uf: float = 0.01
    B2_mean: Numbers = (0.0, 0.25, 0.333333, 0.5, 0.5)
    B2_sd: Numbers = (0.016372, 0.042099, 0.045126, 0.034982, 0.304243)
    B2_uf: float = 0.01
    B3_mean: Numbers = (-2.051407, -0.57221, 0.0, 0.0, 0.361669, 0.626711)
    B3_sd: Numbers = (2.132843, 0.382025, 0.184001, 0.200297, 0.253551, 0.353183)
    B3_uf: float = 0.01

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self) if not field.kw_only):
            value = getattr(self, name)
            shape = (
                (6, 6) if name == "A" else () if "uf" in name else (5,) if "B2" in name else (6,)
            )
            numbers = np.asarray(value, float)
            if numbers.shape != shape or not np.isfinite(numbers).all():
                raise InputError(f"{name} must hold {np.prod(shape, dtype=int)} finite numbers.")
            if "sd" in name and (numbers <= 0).any():
                raise InputError(f"{name} must be positive; found {value}.")
            if "sd" not in name and "mean" not in name and ((numbers < 0) | (numbers > 1)).any():
                raise InputError(f"{name} must lie from 0 to 1; found {value}.")

    def prepare(self, data: ArrayData, *, n_threads: int | None = None) -> ArrayData:
        data = measured(data, n_threads)
        return alleles.with_pfb(data.uncalibrated(), n_threads=n_threads).with_model(self)

    def bind(self, data: ArrayData) -> "PennCNVChain":
        return PennCNVChain(data, self)


class PennCNVChain(Chain):
    """PennCNV's model with each sample's offsets and scale."""

    def __init__(self, data: ArrayData, model: PennCNVModel) -> None:
        super().__init__(data, model.copies)
        self.model = model
        self.source = data.source("lrr", optional=["baf"])
        pfb = np.nan_to_num(data.values("pfb"), nan=0.5).clip(0.01, 0.99)
        self.pfb = np.where(data.values("polymorphic"), pfb, np.nan).astype(np.float32)
        scale = data.values("lrr_sd") / model.B1_sd[NORMAL]
        self.scale = np.where(scale > 0, scale, 1)
        self.baf_offset = np.nan_to_num(data.values("baf_median") - 0.5)
        self.medians = [(span, data.values(_MEDIANS[kind])) for span, kind in layout.kinds(data)]

    def emitter(self, tile: Tile) -> Emitter:
        model = self.model
        lrr = self.source.read("lrr", tile)
        baf = self.source.read("baf", tile) if "baf" in self.source else np.full_like(lrr, np.nan)
        _, medians = range_at(self.medians, tile.markers)
        offset, scale = np.nan_to_num(medians[tile.samples]), self.scale[tile.samples]
        tail = ndtr(-model.B2_mean[4] / (model.B2_sd[4] * scale))
        terms = np.stack([offset, self.baf_offset[tile.samples], scale, tail], axis=1)
        bands = (*model.B2_mean, 0), (*model.B2_sd, 1)
        curves = np.array(
            [(model.B1_mean, model.B1_sd), bands, (model.B3_mean, model.B3_sd)], np.float32
        )
        uniform = np.array([model.B1_uf, model.B2_uf, model.B3_uf], np.float32)
        pfb = self.pfb[tile.markers]

        def emit(rows: NDArray[np.intp], ploidy: int) -> Floats:
            # A sample's median goes to the mean of its normal state.
            own = engine.pack(terms[rows] - [model.B1_mean[1] * (ploidy == 1), 0, 0, 0])
            signal = engine.pack(lrr, rows, "lrr")
            out = engine.reused("emissions", (*signal.shape[:2], len(self.copies), signal.shape[2]))
            kernel.emissions(signal, engine.pack(baf, rows, "baf"), pfb, own, curves, uniform, out)
            return out

        return emit

    def transitions(self, markers: slice, ploidy: int) -> Floats:
        return transitions.by_distance(self.pos[markers], self.model.A, REACH, self.model.pi)

    def runs(
        self, log_emissions: Floats, log_transitions: Floats, n_samples: int, ploidy: int
    ) -> Runs:
        runs, emitted = likeliest_runs(
            log_emissions, log_transitions, n_samples, self.copies, ploidy
        )
        by_copies = np.delete(emitted, LOH, axis=1)
        own = by_copies[np.arange(len(by_copies)), runs.copy_number]
        return runs._replace(confidence=own - np.sort(by_copies)[:, -2])
