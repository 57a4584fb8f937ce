"""From amounts of two alleles to LRR and BAF: scale each array, then learn genotype clusters."""

from cnvlib.normalize.fitting import Clusters, FewArraysWarning, fit
from cnvlib.normalize.ratios import arrays
from cnvlib.normalize.scaling import scale_arrays

__all__ = ["Clusters", "FewArraysWarning", "arrays", "fit", "scale_arrays"]
