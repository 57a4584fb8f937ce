"""Removing what a cohort shares at each marker: by the cohort model's terms, or as CNVhac does."""

from cnvlib.calibrate.applying import apply
from cnvlib.calibrate.fitting import fit
from cnvlib.calibrate.locus import LocusScaling, fit_loci, scale_loci
from cnvlib.calibrate.model import Calibration, prior

__all__ = ["Calibration", "LocusScaling", "apply", "fit", "fit_loci", "prior", "scale_loci"]
