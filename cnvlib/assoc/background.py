"""What is the same for every phenotype: covariates, batches, ancestry and relatives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Doubles
from cnvlib.assoc import variables
from cnvlib.qc import populations, relatives, snps


@dataclass(frozen=True, eq=False)
class Background:
    """What is the same for every phenotype of a test."""

    data: ArrayData
    covariates: dict[str, pd.Series]
    batch: pd.Series | None
    stratify: bool
    nuisance: dict[str, Doubles]
    components: dict[str, Doubles]
    pairs: pd.DataFrame | None


def survey(
    data: ArrayData,
    covariates: Sequence[str] = (),
    *,
    strata: str | None = "batch",
    stratify: bool = False,
    adjust: bool = False,
    unrelated: bool = False,
    n_threads: int | None = None,
) -> Background:
    """Read the covariates and batches, and find ancestry and relatives if they are wanted."""
    found = variables.covariates(data, covariates)
    batch = None
    if strata is not None and (strata != "batch" or strata in data):
        batch = variables.column(data, strata, "strata variable")
        batch = pd.Series(data.values(strata), batch.index).where(batch.notna())
    nuisance, components = {}, {}
    pairs = pd.DataFrame(columns=["sample_a", "sample_b", "relation"])
    if adjust or unrelated:
        panel = snps.genotypes(data, n_threads=n_threads)
    if unrelated:
        pairs = relatives.kinship(data, genotypes=panel, n_threads=n_threads)
    if adjust:
        nuisance = _nuisance(data)
        ancestry = populations.ancestry(data, genotypes=panel, pairs=pairs, n_threads=n_threads)
        components = {f"ancestry {name}": ancestry[name].to_numpy() for name in ancestry}
    return Background(
        data, found, batch, stratify, nuisance, components, pairs if unrelated else None
    )


def _nuisance(data: ArrayData) -> dict[str, Doubles]:
    """Return the terms that may enter the null model, with the mean for a missing value."""
    terms: dict[str, pd.Series] = {}
    if (noise := variables.noise(data)) is not None:
        logs = np.log(noise.where(noise > 0))
        terms |= {"log noise": logs, "log noise squared": (logs - logs.median()) ** 2}
    if "waviness" in data:
        terms["waviness"] = pd.Series(np.abs(data.values("waviness")))
    if "sex" in data:
        terms["sex"] = pd.Series(data.values("sex")).map({"male": 1.0, "female": 0.0})
    finite = {name: values.where(np.isfinite(values)) for name, values in terms.items()}
    return {name: v.fillna(v.mean()).to_numpy() for name, v in finite.items() if v.nunique() > 1}
