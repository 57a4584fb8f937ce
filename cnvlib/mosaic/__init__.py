"""Changes that are no germline CNVs: mosaic events, aneuploidy, and loss of heterozygosity."""

from cnvlib.mosaic.events import aneuploidy, detect, resolve
from cnvlib.mosaic.roh import homozygosity, homozygous_runs
from cnvlib.mosaic.y import loss_of_y

__all__ = ["aneuploidy", "detect", "homozygosity", "homozygous_runs", "loss_of_y", "resolve"]
