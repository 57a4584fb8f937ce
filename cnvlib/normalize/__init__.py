"""From two alleles' intensities to LRR and BAF: normalise each array, then learn clusters."""

from cnvlib.normalize.fitting import Clusters, FewArraysWarning, fit
from cnvlib.normalize.illumina import channels, fit_channels
from cnvlib.normalize.ratios import arrays
from cnvlib.normalize.scaling import scale_arrays

__all__ = [
    "Clusters",
    "FewArraysWarning",
    "arrays",
    "channels",
    "fit",
    "fit_channels",
    "scale_arrays",
]
