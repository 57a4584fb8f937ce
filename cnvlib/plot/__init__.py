"""Pictures of signal, calls, quality and associations.

Each function draws on the matplotlib Axes that it is given, or on a new pyplot figure, and returns
them. Losses are orange and gains blue throughout, which colour-blind readers can tell apart.
"""

from cnvlib.plot.associations import forest, manhattan, qq
from cnvlib.plot.calls import carriers, frequency, sizes
from cnvlib.plot.canvas import save
from cnvlib.plot.locus import clusters, heatmap
from cnvlib.plot.probes import langmuir, position_weights, probe_fit, stacking
from cnvlib.plot.samples import ancestry, batches, quality, sex, x_copies
from cnvlib.plot.tracks import call, family, genome, signal

__all__ = [
    "ancestry",
    "batches",
    "call",
    "carriers",
    "clusters",
    "family",
    "forest",
    "frequency",
    "genome",
    "heatmap",
    "langmuir",
    "manhattan",
    "position_weights",
    "probe_fit",
    "qq",
    "quality",
    "save",
    "sex",
    "signal",
    "sizes",
    "stacking",
    "x_copies",
]
