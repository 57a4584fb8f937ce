"""CNVhac's physical model: from probe intensities to the concentrations of two alleles."""

from cnvlib.hybridization.model import HybridizationModel
from cnvlib.hybridization.solving import STATUSES, concentrations
from cnvlib.hybridization.training import fit, fit_probes

__all__ = ["STATUSES", "HybridizationModel", "concentrations", "fit", "fit_probes"]
