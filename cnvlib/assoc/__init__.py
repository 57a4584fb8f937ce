"""Association between copy number and phenotypes: by marker, by set and genome-wide."""

from cnvlib.assoc._burden import burden, syndromes
from cnvlib.assoc._fisher import fisher
from cnvlib.assoc._meta import meta
from cnvlib.assoc._regions import regions
from cnvlib.assoc._scan import scan
from cnvlib.assoc._sets import sets
from cnvlib.assoc.design import ConfoundingWarning

__all__ = ["ConfoundingWarning", "burden", "fisher", "meta", "regions", "scan", "sets", "syndromes"]
