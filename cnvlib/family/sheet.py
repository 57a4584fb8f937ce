"""The pedigree that a sample sheet holds."""

import pandas as pd

from cnvlib._core.data import ArrayData
from cnvlib.family.pedigree import PARENTS


def pedigree_of(data: ArrayData) -> pd.DataFrame:
    """Return `sample`, `father` and `mother` by the sheet's own ids; unknown ones are missing."""
    samples = data.samples
    names = samples.get("sheet_sample", samples.index)
    return samples.reindex(columns=PARENTS).assign(sample=names).reset_index(drop=True)
