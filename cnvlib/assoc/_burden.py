"""The burden test: each sample's total of calls."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cnvlib import genome
from cnvlib._core.data import ArrayData
from cnvlib.assoc import _fisher, passes
from cnvlib.assoc.passes import Models, Options
from cnvlib.assoc.terms import Term, listed
from cnvlib.errors import InputError
from cnvlib.segments import annotate, landmarks


def burden(
    data: ArrayData,
    calls: pd.DataFrame,
    phenotype: str | Sequence[str],
    *,
    genes: pd.DataFrame | None = None,
    terms: str | Sequence[str] = ("loss", "gain", "any"),
    **options: Any,
) -> pd.DataFrame:
    """Test whether the phenotype goes with a sample's total of autosomal calls.

    Returns the table that `scan` does, with a `measure` in place of the marker: "count", "length"
    in kb and, given `genes` (chrom, start, end, name), "genes" hit. `beta` is for one unit of the
    measure. Filter the calls first, as with `segments.filter`, to test only rare or long ones.

    The options are those of `scan`, and the terms those of `fisher`.
    """
    names, settings = listed(terms, "terms"), Options.of({"firth_below": 1.1} | options)
    if not names:
        raise InputError("There is no term to test; the default is ('loss', 'gain', 'any').")
    placed = _fisher.place(data, calls)
    placed = placed[placed["chrom"].map(genome.is_autosome).astype(bool)]
    measures = pd.DataFrame({"count": 1, "length": (placed["end"] - placed["start"]) / 1000})
    if genes is not None:
        measures["genes"] = annotate(placed, genes=landmarks.on_genome_of(data, genes, "genes"))[
            "n_genes"
        ]
    terms_of = {name: Term(signs=((name, 1),)) for name in names}
    totals = {}
    for name, term in terms_of.items():
        chosen = _fisher.select(placed, name).to_numpy()
        totals[term] = np.zeros((data.n_samples, measures.shape[1]), np.float32)
        np.add.at(totals[term], placed["row"].to_numpy()[chosen], measures.to_numpy(float)[chosen])
    return passes.run(
        Models(data, phenotype, settings),
        pd.DataFrame({"measure": measures.columns}),
        names,
        terms_of,
        [np.full(data.n_samples, 2, np.int8)],
        lambda plan: [plan.assess(totals.__getitem__, 0)],
    )
