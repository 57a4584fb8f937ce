"""The scan: a test at every marker."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from cnvlib import blocks
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Source, Tile, range_at
from cnvlib.assoc import passes, rows
from cnvlib.assoc.passes import Models, Options, by_ploidy
from cnvlib.assoc.terms import listed, resolve, source_of
from cnvlib.assoc.variables import Trait

_TILE_CELLS = 1 << 23


def scan(
    data: ArrayData,
    phenotype: str | Sequence[str],
    *,
    covariates: str | Sequence[str] | None = None,
    terms: str | Sequence[str] = ("loss", "gain"),
    test: str = "score",
    trait: Trait | None = None,
    strata: str | None = "batch",
    adjust: bool = True,
    relatives: bool = True,
    min_carriers: float = 2,
    firth_below: float = 1e-3,
    permutations: int = 0,
    rng: np.random.Generator | int | None = 0,
    n_threads: int | None = None,
) -> pd.DataFrame:
    """Test each marker's state probabilities for association with a phenotype.

    Returns a row for each `marker` and `term`, with `chrom`, `pos`, `beta` (a log odds ratio, or a
    difference in the trait), `se`, `ci_low`, `ci_high`, `p`, `p_bonferroni`, `q`, the expected
    `carriers`, and the `test` and `estimate` that were used. A row that cannot be tested has NaN
    and a `reason`. ``attrs`` holds the study's facts, its ``"warnings"`` first. Samples that failed
    quality control, or lack the phenotype or a covariate, are left out and counted there.

    :param data: With `p_loss` and `p_gain`, as from `hmm.probabilities`.
    :param phenotype: A per-sample variable: true and false, 0 and 1, PLINK's 1 and 2, words such as
        "case" and "control", or measurements. A list of names adds the column `phenotype`.
    :param covariates: Per-sample variables. Text is categorical, and so is ``"C(name)"``.
    :param terms: Of "loss", "gain", "any", "dosage", "joint", a copy number such as "cn0", or a
        state, counted from 1, such as "state1".
    :param test: "score", with saddlepoint and exact tails; or "gwcnv", the paper's logistic
        regression and Wald test, to which `strata`, `adjust` and `relatives` do not apply.
    :param trait: "binary" or "quantitative", where the values could be either.
    :param strata: The variable within whose groups samples are compared; None for no strata.
    :param adjust: Adjust for ancestry, and as needed for noise, waviness and sex.
    :param relatives: Look for duplicates and close relatives, and test one of each pair.
    :param min_carriers: The least expected number of carriers to test.
    :param firth_below: Rows with a smaller `p` get Firth's effect and a profile interval.
    :param permutations: Add `p_permutation`, family-wise, from so many shuffles within strata.
    """
    options = Options(
        covariates, test, trait, strata, adjust, relatives,
        min_carriers, firth_below, permutations, rng, n_threads,
    )  # fmt: skip
    names, (ploidies, ranges) = listed(terms, "terms"), by_ploidy(data)
    parts = resolve(data, names)
    samples, source = slice(0, data.n_samples), source_of(data, parts)
    cells = _TILE_CELLS // (8 if "p_state" in source else 1)
    tiles = [tile for span, _ in ranges for tile in blocks.by_markers(samples, span, cells)]

    def one_pass(plan: passes.Plan) -> Iterator[passes.Part]:
        return blocks.run(_task, source, tiles, plan, ranges, label="Scan", n_threads=n_threads)

    models = Models(data, phenotype, options)
    return passes.run(models, rows.marker_labels(data), names, parts, ploidies, one_pass)


def _task(
    source: Source, tile: Tile, plan: passes.Plan, ranges: list[tuple[slice, int]]
) -> passes.Part:
    _, kind = range_at(ranges, tile.markers)
    return plan.assess(lambda term: term.read(source, tile, plan.ploidies[kind]), kind)
