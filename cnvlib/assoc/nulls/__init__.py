"""Null models: the phenotype on strata and covariates. A new one is listed here."""

from cnvlib.assoc.nulls.base import Regression
from cnvlib.assoc.nulls.cox import Cox
from cnvlib.assoc.nulls.linear import Linear
from cnvlib.assoc.nulls.logistic import Logistic

BY_TRAIT: dict[str, type[Regression]] = {
    "binary": Logistic,
    "quantitative": Linear,
    "survival": Cox,
}
