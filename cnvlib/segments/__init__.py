"""After the calls: merge, filter and annotate them, and find the regions in which they recur.

Tables of calls may come from any program. They need `sample`, `chrom`, `start`, `end` (0-based and
half-open) and `copy_number`; a table's genome build, if known, is ``table.attrs["build"]``.
"""

from cnvlib.segments.annotation import annotate
from cnvlib.segments.cohort import copy_numbers, regions
from cnvlib.segments.filtering import filter
from cnvlib.segments.genotyping import breakpoints, genotype
from cnvlib.segments.landmarks import masks
from cnvlib.segments.merging import merge

__all__ = [
    "annotate",
    "breakpoints",
    "copy_numbers",
    "filter",
    "genotype",
    "masks",
    "merge",
    "regions",
]
