"""Association between copy number and phenotypes: by marker, by set and genome-wide."""

from cnvlib.assoc.carriers import fisher
from cnvlib.assoc.clumping import regions
from cnvlib.assoc.design import ConfoundingWarning
from cnvlib.assoc.groups import sets
from cnvlib.assoc.markers import scan
from cnvlib.assoc.totals import burden

__all__ = ["ConfoundingWarning", "burden", "fisher", "regions", "scan", "sets"]
