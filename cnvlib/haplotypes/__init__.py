"""Phase, and the haplotypes that samples share."""

from cnvlib.haplotypes.phasing import are_informative, phase, predictability

__all__ = ["are_informative", "phase", "predictability"]
