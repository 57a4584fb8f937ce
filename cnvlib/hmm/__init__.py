"""Hidden Markov models of copy number: their calls and their probabilities."""

from cnvlib.hmm.chips import ChipModels
from cnvlib.hmm.cnvhac import CNVhacModel
from cnvlib.hmm.cohort import CohortModel, fit
from cnvlib.hmm.custom import EmissionModel
from cnvlib.hmm.decoding import call, decode, log_emissions, probabilities
from cnvlib.hmm.gwcnv import gwcnv_probabilities
from cnvlib.hmm.model import Model
from cnvlib.hmm.penncnv import PennCNVModel

__all__ = [
    "CNVhacModel",
    "ChipModels",
    "CohortModel",
    "EmissionModel",
    "Model",
    "PennCNVModel",
    "call",
    "decode",
    "fit",
    "gwcnv_probabilities",
    "log_emissions",
    "probabilities",
]
