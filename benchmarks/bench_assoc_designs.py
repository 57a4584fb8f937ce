"""Error rates with tied traits, relatives, survival, gene sets and meta-analysis.

Copy numbers are the true ones, and no phenotype depends on a CNV unless it says so. Family-wise
error is the share of drawn phenotypes with any ``p_bonferroni`` under 0.05.

**Tied traits.** 2,000 samples and 500 CNVs with 2 to 200 carriers.

**Relatives.** 600 samples, 6,000 SNPs and 500 CNVs that are passed down the pedigree. Traits have a
heritability of 0.5; the top 20% are cases. There are 900 measurements and 300 statuses, so the
rates have standard errors of 0.007 and 0.013; without kinship, 100 of each.

**Survival.** 5,000 samples, a covariate, 2% events, and CNVs with 2 to 100 carriers.

**Gene sets.** 2,000 samples and 200 sets; cases have 1.5 times as many CNVs, 1.5 times as long.

**Meta-analysis.** Three cohorts of 1,000 with 10%, 30% and 50% cases, against one scan of all
with the cohort as a stratum. The chi-square is that of the p-value, at CNVs with an odds ratio of
8.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtri, expit

from benchmarks import designs
from benchmarks.designs import Pedigree, family_wise_error, rare_carriers, scan_draws
from benchmarks.harness import Figure, Options
from cnvlib import assoc

QUICK_TESTS = {"terms": "loss", "firth_below": 0}


def tied_traits(options: Options) -> Iterator[Figure]:
    rng, n, draws = np.random.default_rng(0), 2000, options.size(600, 3)
    data = designs.with_probabilities(rare_carriers(rng, n, np.geomspace(2, 200, 500)))
    traits: dict[str, Callable[[], np.ndarray]] = {
        "70% zeros": lambda: (rng.random(n) > 0.7) * rng.lognormal(size=n),
        "90% zeros": lambda: (rng.random(n) > 0.9) * rng.lognormal(size=n),
        "a count with 90% zeros": lambda: (rng.random(n) > 0.9) * (1 + rng.poisson(1, n)),
        "a Poisson count": lambda: rng.poisson(0.7, n),
        "five ordered classes": lambda: rng.choice(5, n, p=[0.6, 0.25, 0.1, 0.04, 0.01]),
    }
    for name, draw in traits.items():
        values = [draw() for _ in range(draws)]
        hits = scan_draws(data, values, trait="quantitative", **QUICK_TESTS)
        yield Figure(f"Family-wise error, {name}", family_wise_error(hits), at_most=0.07)


def relatives(options: Options) -> Iterator[Figure]:
    rng, n, draws = np.random.default_rng(0), options.size(600, 200), options.size(900, 3)
    pedigrees = {
        "15 half-sib families": Pedigree.half_sibs(n, 15),
        "a closed herd": Pedigree.closed_herd(n, 10, rng),
        "sib pairs": Pedigree.sib_pairs(n),
    }
    for name, pedigree in pedigrees.items():
        data = pedigree.study(6000, 500, rng).isel(markers=slice(0, 500))
        measured = pedigree.traits(draws, 0.5, rng)
        cases = measured > np.quantile(measured, 0.8, axis=1, keepdims=True)
        for trait, values in (("a measurement", measured), ("cases", cases[::3])):
            hits = scan_draws(data, list(values), **QUICK_TESTS)
            error = family_wise_error(hits)
            yield Figure(f"Family-wise error in {name}, {trait}", error, at_most=0.07)
            naive = scan_draws(
                data, list(values[:100]), relatives=False, adjust=False, **QUICK_TESTS
            )
            yield Figure(f"The same without kinship, {name}, {trait}", family_wise_error(naive))
        yield Figure(f"Samples tested in {name}", 100 * hits["n"].min() / n, "%", at_least=95)


def survival(options: Options) -> Iterator[Figure]:
    rng, n, draws = np.random.default_rng(0), 5000, options.size(300, 2)
    age = rng.normal(size=n)
    carriers = rare_carriers(rng, n, np.geomspace(2, 100, options.size(3000, 100)))
    data, events, times = designs.with_probabilities(carriers, age=age), {}, []
    for k in range(draws):
        onset, end = rng.exponential(np.exp(-age / 2)), rng.uniform(0, 0.036, n)
        events[f"event{k}"] = ("sample", onset < end)
        times.append(np.minimum(onset, end))
    hits = scan_draws(
        data.assign(**events), times, event=list(events), covariates="age", **QUICK_TESTS
    )
    p = hits["p"].dropna()
    for level in (1e-3, 1e-4):
        name = f"Type I error at {level:g}, survival, {len(p):,} tests"
        yield Figure(name, (p < level).mean() / level, "times", at_most=1.5)


def gene_sets(options: Options) -> Iterator[Figure]:
    rng, n = np.random.default_rng(0), 2000
    starts = np.sort(rng.integers(0, 10**8, 2000))
    genes = pd.DataFrame(
        {"chrom": "1", "start": starts, "end": starts + 20_000, "name": range(2000)}
    )
    sets = {k: rng.choice(2000, rng.integers(10, 400)).astype(str) for k in range(200)}
    sheet, found = pd.DataFrame({"sample": range(n), "case": np.arange(n) % 2}), []
    for _ in range(options.size(100, 1)):
        sample = np.arange(n).repeat(rng.poisson(1 + sheet["case"] / 2))
        start = rng.integers(0, 10**8, len(sample))
        length = rng.lognormal(11, 1, len(sample)) * (1 + sample % 2 / 2)
        calls = pd.DataFrame({"sample": sample, "chrom": "1", "start": start, "copy_number": 1})
        calls["end"] = start + length.astype(int) + 1
        hits = assoc.burden(sheet, calls, "case", genes=genes, gene_sets=sets, **QUICK_TESTS)
        found.append(hits["p"].to_numpy())
    for level in (0.05, 1e-3):
        rate = (np.array(found) < level).mean() / level
        yield Figure(f"Type I error at {level:g}, gene sets", rate, "times", at_most=1.5)


def meta_analysis(options: Options) -> Iterator[Figure]:
    rng, n = np.random.default_rng(0), 3000
    cohort, age = np.arange(n) // 1000, rng.normal(size=n)
    case = rng.random(n) < expit(age / 2 + np.array([-2.3, -0.9, 0])[cohort])
    level = rng.exponential(size=n)
    traits = {"cases": (case, np.log(8) * case), "a skewed measurement": (level, np.log1p(level))}

    def both(values: np.ndarray, weight: np.ndarray, count: int, runs: int) -> pd.DataFrame:
        chosen = rng.choice(n, (runs, count), p=weight / weight.sum())
        carriers = np.zeros((n, runs), np.float32)
        carriers[chosen, np.arange(runs)[:, None]] = 1
        data = designs.with_probabilities(carriers, y=values, age=age, batch=cohort)
        parts = [data.isel(samples=slice(first, first + 1000)) for first in (0, 1000, 2000)]
        pooled, *own = (assoc.scan(d, "y", covariates="age", **QUICK_TESTS) for d in (data, *parts))
        return pd.DataFrame({"pooled": pooled["p"], "meta": assoc.meta(own)["p"]})

    for trait, (values, effect) in traits.items():
        for count in (5, 20, 100):
            kept = chdtri(1, both(values, np.exp(effect), count, options.size(1000, 20))).mean()
            name = f"{trait}, {count} carriers"
            share = 100 * kept["meta"] / kept["pooled"]
            yield Figure(f"Chi-square kept by meta-analysis, {name}", share, "%", at_least=95)
            null = pd.concat(
                both(values, np.ones(n), count, options.size(20_000, 20)) for _ in range(2)
            )
            rate = (null["meta"] < 1e-3).mean() / 1e-3
            yield Figure(
                f"Type I error at 0.001 of meta-analysis, {name}", rate, "times", at_most=1.5
            )


def run(options: Options) -> Iterator[Figure]:
    for part in (tied_traits, relatives, survival, gene_sets, meta_analysis):
        yield from part(options)
