"""Pedigrees: reading their table, and checking them against the genotypes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from cnvlib import qc
from cnvlib._core.data import ArrayData
from cnvlib._core.tables import require_columns
from cnvlib._core.tiles import Doubles, Mask, compact
from cnvlib._words import NOBODY
from cnvlib.errors import InputError, some, warn
from cnvlib.qc.snps import ENOUGH_SNPS

MEMBERS = ["sample", "father", "mother"]
PARENTS = MEMBERS[1:]
ABSENT = -1
# Shares of the SNPs. A stranger has 0.05 or more of opposite homozygotes, and a sibling a quarter.
_MAX_OPPOSITE, _MAX_TRIO_ERRORS, _MIN_DIFFERENT = 0.006, 0.03, 0.1
# A disomy or a deletion makes errors too, so the worst chromosome and parts are left out.
_PARTS, _SHARE_LEFT_OUT = 32, 1 / 8
_FAMILIES_AT_ONCE = 1024


def families(data: ArrayData, pedigree: pd.DataFrame) -> NDArray[np.intp]:
    """Return the indices of child, father and mother, for each child with a parent in `data`."""
    if not isinstance(pedigree, pd.DataFrame):
        raise InputError("The pedigree must be a DataFrame; io.read_pedigree reads a file.")
    if "sample" not in pedigree and pedigree.index.name == "sample":
        pedigree = pedigree.reset_index()
    pedigree = pedigree.rename(columns=lambda name: str(name).strip().lower())
    require_columns(pedigree, MEMBERS, "pedigree's rows")
    known = data.ds.indexes["sample"]
    names = pedigree[MEMBERS].astype(object).map(_name, known=known).drop_duplicates()
    names = names[names["sample"].notna() & names[PARENTS].notna().any(axis=1)]
    if (twice := names["sample"].duplicated()).any():
        raise InputError(f"The pedigree gives {some(names['sample'][twice])} two sets of parents.")
    if (repeats := names.nunique(axis=1) < names.count(axis=1)).any():
        raise InputError(f"The pedigree's row for {some(names['sample'][repeats])} repeats a name.")
    if "sheet_sample" in data:  # the sheet, and so the pedigree, knows the samples by other ids
        by_sheet = pd.Index(data.values("sheet_sample"))
        if (
            by_sheet.is_unique
            and by_sheet.isin(names["sample"]).sum() > known.isin(names["sample"]).sum()
        ):
            known = by_sheet
    rows = np.column_stack([known.get_indexer(names[member]) for member in MEMBERS])
    usable = (rows[:, 0] >= 0) & (rows[:, 1:] >= 0).any(1)
    if not usable.any():
        raise InputError(
            f"No child of the pedigree is in the data together with a parent. Its children are "
            f"{some(names['sample'])}; the samples are {some(known)}."
        )
    if len(unknown := pd.unique(names.to_numpy()[names.notna().to_numpy() & (rows < 0)])):
        message = f"{len(unknown)} of the pedigree's people are not in the data: {some(unknown)}."
        warn(message)
    return rows[usable]


def pedigree_of(data: ArrayData) -> pd.DataFrame:
    """Return `sample`, `father` and `mother` by the sheet's own ids; unknown ones are missing."""
    samples = data.samples
    names = samples.get("sheet_sample", samples.index)
    return samples.reindex(columns=PARENTS).assign(sample=names).reset_index(drop=True)


def _name(value: object, known: pd.Index) -> str | None:
    if pd.isna(value):
        return None
    # A column of numbers with a gap is read as floats.
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    text = text if text in known else text.strip()
    return None if text.lower() in NOBODY else text


def names_of(data: ArrayData, rows: NDArray[np.intp]) -> ExtensionArray:
    """Return samples' names; missing for `ABSENT`."""
    return pd.array(data.values("sample"), dtype=str).take(rows, allow_fill=True)


def check(data: ArrayData, pedigree: pd.DataFrame, *, n_threads: int | None = None) -> pd.DataFrame:
    """Tell whether genotypes and sexes agree with a pedigree.

    Errors are counted outside a family's worst chromosome, and further bad parts up to an eighth of
    the genome in all, so that a disomy or a large deletion fails no family.

    Parameters
    ----------
    data
        Data with `baf`.
    pedigree
        A table of `sample`, `father` and `mother`; a missing parent is 0, empty or NaN.
    n_threads
        The most tiles at work at once.

    Returns
    -------
    pandas.DataFrame
        A row for each child with a parent in the data: `sample`, `father`, `mother`, and:

        `father_errors`, `mother_errors`
            The shares of SNPs at which child and parent are opposite homozygotes.
        `trio_errors`
            The share that the parents together cannot explain.
        `passed`, `problem`
            The verdict, and what is wrong. It is missing if nothing is, but under 400 SNPs tell.

    Examples
    --------
    >>> from cnvlib import family, simulate
    >>> data, pedigree, _ = simulate.trios(simulate.cohort(6, 5000, rng=0).data, rng=0)
    >>> family.check(data, pedigree)["passed"].tolist()
    [True, True]
    """
    return check_families(data, families(data, pedigree), n_threads)


def check_families(data: ArrayData, rows: NDArray[np.intp], n_threads: int | None) -> pd.DataFrame:
    """Return the table of `check` for the result of `families`."""
    members = np.unique(rows[rows >= 0])
    chosen = data.uncalibrated().drop("lrr").isel(samples=compact(members))
    genotypes = qc.genotypes(chosen, n_threads=n_threads)
    chrom = pd.factorize(genotypes["chrom"].values)[0]
    calls = np.vstack([genotypes.values, np.full((1, len(chrom)), -1, np.int8)])
    local = np.where(rows >= 0, np.searchsorted(members, rows), ABSENT)
    starts = range(0, len(rows), _FAMILIES_AT_ONCE)
    rates = pd.concat(
        [_rates(calls[local[k : k + _FAMILIES_AT_ONCE].T], chrom) for k in starts],
        ignore_index=True,
    )
    sex = np.where(rows >= 0, data.values("sex", default=None)[rows], "")
    problems = {
        "the father is female": sex[:, 1] == "female",
        "the mother is male": sex[:, 2] == "male",
    }
    for parent in PARENTS:
        problems[f"the {parent} is no parent"] = rates[f"{parent}_errors"] > _MAX_OPPOSITE
        problems[f"the {parent} is the child's duplicate"] = rates.pop(parent) < _MIN_DIFFERENT
    flags = pd.DataFrame(problems)
    flags["the parents do not explain the child"] = ~flags.any(axis=1) & (
        rates["trio_errors"] > _MAX_TRIO_ERRORS
    )
    failed, untested = flags.any(axis=1), rates.isna().all(axis=1)
    return pd.DataFrame(
        {
            **{
                member: names_of(data, column)
                for member, column in zip(MEMBERS, rows.T, strict=True)
            },
            **rates,
            "passed": (~failed).astype("boolean").mask(untested & ~failed),
            "problem": ["; ".join(flags.columns[row]) for row in flags.to_numpy()],
        }
    )


def _error_rate(errors: Mask, called: Mask, chrom: NDArray[np.intp]) -> Doubles:
    """Return each family's share of errors, outside its worst chromosome and its worst parts."""
    if len(chrom) < ENOUGH_SNPS:
        return np.full(len(errors), np.nan)
    chromosome_starts = np.flatnonzero(np.diff(chrom, prepend=-1))
    starts = np.union1d(chromosome_starts, np.arange(_PARTS) * len(chrom) // _PARTS)
    wrong, n = (np.add.reduceat(cells, starts, 1, int) for cells in (errors & called, called))
    total = n.sum(1, keepdims=True)
    excess = wrong - n * wrong.sum(1, keepdims=True) / np.maximum(total, 1)
    by_chromosome = np.add.reduceat(excess, starts.searchsorted(chromosome_starts), 1)
    worst = chrom[starts] == by_chromosome.argmax(1)[:, None]
    worst &= (n * ~worst).sum(1, keepdims=True) >= ENOUGH_SNPS // 2
    order = np.argsort(-(worst + wrong / np.maximum(n, 1)), kind="stable")
    wrong, n, worst = (np.take_along_axis(values, order, 1) for values in (wrong, n, worst))
    kept = ~worst & (n.cumsum(1) - n / 2 > _SHARE_LEFT_OUT * total)
    return (wrong * kept).sum(1) / np.where(total[:, 0] >= ENOUGH_SNPS, (n * kept).sum(1), np.nan)


def _rates(trios: NDArray[np.int8], chrom: NDArray[np.intp]) -> pd.DataFrame:
    child, father, mother = trios
    rates = {}
    for name, parent in zip(PARENTS, (father, mother), strict=True):
        called = np.minimum(child, parent) >= 0
        rates[f"{name}_errors"] = _error_rate(np.abs(child - parent) == 2, called, chrom)
        n = called.sum(1)
        rates[name] = ((child != parent) & called).sum(1) / np.where(n >= ENOUGH_SNPS, n, np.nan)
    called = trios.min(0) >= 0
    fewest, most = father // 2 + mother // 2, (father + 1) // 2 + (mother + 1) // 2
    rates["trio_errors"] = _error_rate((child < fewest) | (child > most), called, chrom)
    return pd.DataFrame(rates)


def duplicates(
    data: ArrayData, *, subject: str | None = None, n_threads: int | None = None
) -> pd.DataFrame:
    """Find the pairs of samples that are, or should be, one person (or identical twins).

    Parameters
    ----------
    data
        Data with `baf`.
    subject
        A per-sample variable that is equal in intended duplicates.
    n_threads
        The most tiles at work at once.

    Returns
    -------
    pandas.DataFrame
        `sample_a`, `sample_b`, `kinship`, `found` and `expected`. The last two differ where samples
        were mixed up.
    """
    related = qc.kinship(data, n_threads=n_threads)
    if related.attrs["n_snps"] < ENOUGH_SNPS and data.n_samples > 1:
        raise InputError(
            f"Duplicates need {ENOUGH_SNPS} autosomal SNPs with good genotypes; "
            f"there are {related.attrs['n_snps']}."
        )
    pair = ["sample_a", "sample_b"]
    found = related.loc[related["relation"] == "duplicate", [*pair, "kinship"]]
    person = pd.Series(np.nan if subject is None else data.values(subject), range(data.n_samples))
    scans = person.dropna().rename("person").reset_index()
    if (sizes := scans["person"].value_counts()).pow(2).sum() > 100 * data.n_samples + 10**6:
        raise InputError(f"{subject!r} names no people: {sizes.max():,} samples share one value.")
    same = scans.merge(scans, on="person", suffixes=("_a", "_b")).query("index_a < index_b")
    intended = pd.DataFrame(
        {f"sample_{s}": names_of(data, same[f"index_{s}"].to_numpy()) for s in "ab"}
    )
    pairs = found.merge(intended, "outer", pair, indicator="side")
    side = pairs.pop("side")
    return pairs.assign(found=side != "right_only", expected=side != "left_only")
