"""False positives and intervals of the association tests.

**Type I error.** One simulated cohort of 2,000 samples has two populations (Fst 0.05, with
CNV frequencies that differ), plates with their own offsets at each marker, and 600 CNV loci with
allele frequencies from 0.05% to 20%. It is analysed once by the default method, blind to
phenotype, and once by GWCNV. Phenotypes are then drawn many times, from nothing, or from the true
noise, plate or population; none depends on a CNV. Loss and gain are tested at one marker of each
locus and at as many markers outside them. Rates are multiples of the nominal level. The paper's
test gets fewer draws.

**Plates.** On the real cohort ``cnp6038``, dosage is tested at each locus's middle marker, against
phenotypes that depend on the plate alone.

**Intervals.** Coverage of the true odds ratio by the reported 95% interval, with true copy numbers,
3,000 samples, 30% cases and a covariate.
"""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

import cnvlib
from benchmarks.designs import scan_draws
from benchmarks.harness import Figure, Options
from benchmarks.real import read_cohort
from cnvlib import ArrayData, assoc, calls, simulate

SPACING = 20  # markers from one locus to the next
NOISE_SPREAD = 0.2  # the simulator's SD of log noise


def _loci(data: ArrayData, group: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    first = np.arange(SPACING // 2, data.n_markers - SPACING // 2, SPACING)
    stop = first + rng.integers(3, 9, len(first))
    whole = data.values("chrom")[first] == data.values("chrom")[stop]
    first, stop = first[whole], stop[whole]
    frequency = rng.permutation(np.geomspace(0.0005, 0.2, len(first)))
    frequency = (frequency * rng.lognormal(0, 0.5, (2, len(first)))).clip(max=0.4)
    change = rng.binomial(2, frequency[group]) * rng.choice([-1, -1, 1], len(first))
    sample, locus = np.nonzero(change)
    return calls.from_indices(
        data, sample, first[locus], stop[locus], copy_number=2 + change[sample, locus]
    )


def confounded_cohort(n_samples: int, n_markers: int, rng: np.random.Generator) -> ArrayData:
    """Return signal with each sample's `population` and `true_noise`."""
    plain = {"rng": 1, "sex_chromosomes": False, "n_common": 0, "rare_rate": 0, "batch_sd": 0.05}
    data = simulate.cohort(n_samples, n_markers, **plain).data
    quiet = simulate.cohort(n_samples, n_markers, noise=1e-6, **plain).data
    noise = (data.values("lrr") - quiet.values("lrr")).std(1)
    group, pfb = rng.integers(2, size=n_samples), data.values("pfb")
    alleles = rng.binomial(2, rng.beta(19 * pfb, 19 * (1 - pfb), (2, n_markers))[group])
    scatter = rng.standard_normal(data.shape, np.float32) * np.where(alleles == 1, 0.3, 0.1)
    baf = (alleles / 2 + scatter * noise[:, None]).clip(0, 1)
    data = data.assign(baf=baf, population=("sample", group), true_noise=("sample", noise))
    return simulate.plant(data, _loci(data, group, rng), rng=rng)


def _scenarios(data: ArrayData, rng: np.random.Generator) -> dict[str, Callable[[], np.ndarray]]:
    """Return, by name, what draws each sample's chance of being a case."""
    log_noise = np.log(data.values("true_noise"))
    # With this slope, cases and controls differ by log(1.15) in log noise.
    by_noise = expit(
        (log_noise - log_noise.mean()) * np.log(1.15) / (NOISE_SPREAD**2 - np.log(1.15) ** 2 / 4)
    )
    plate = pd.factorize(data.values("batch"))[0]
    return {
        "clean null": lambda: np.full(data.n_samples, 0.5),
        "cases 15% noisier": lambda: by_noise,
        "plates of 80:20": lambda: rng.choice([0.2, 0.8], plate.max() + 1)[plate],
        "1 case to 19 controls": lambda: np.full(data.n_samples, 0.05),
        "two populations": lambda: np.where(data.values("population"), 0.65, 0.35),
    }


def _dense(data: ArrayData, markers: np.ndarray, *names: str) -> ArrayData:
    """Return these markers with the named variables in memory, since they are read many times."""
    data = data.isel(markers=markers)
    return data.assign(**{name: np.ascontiguousarray(data.values(name)) for name in names})


def type_one(options: Options) -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    data = confounded_cohort(options.size(2000, 300), options.size(12_000, 6000), rng)
    markers = np.arange(1, data.n_markers, SPACING // 2)
    methods = {"score": ("cohort", options.size(400, 2)), "gwcnv": ("gwcnv", options.size(40, 1))}
    analysed = {
        test: _dense(cnvlib.analyze(data, method=method).data, markers, "p_loss", "p_gain", "baf")
        for test, (method, _) in methods.items()
    }
    for scenario, chance in _scenarios(data, rng).items():
        for test, (_, draws) in methods.items():
            cases = [rng.random(data.n_samples) < chance() for _ in range(draws)]
            p = scan_draws(analysed[test], cases, test=test, firth_below=0)["p"].dropna()
            who, limit = ("default", 1.5) if test == "score" else ("GWCNV", None)
            for level in (1e-3, 1e-4):
                name = f"Type I error at {level:g}, {scenario}: {who}, {len(p):,} tests"
                yield Figure(name, (p < level).mean() / level, "times", at_most=limit)


def plates(options: Options) -> Iterator[Figure]:
    rng, signal = np.random.default_rng(0), read_cohort(options.shared, "cnp6038")
    if options.quick:
        signal = signal.isel(samples=slice(0, 600))
    chrom, pos = signal.values("chrom"), signal.values("pos")
    apart = (chrom[1:] != chrom[:-1]) | (np.diff(pos) > 1_000_000)
    loci = np.split(np.arange(signal.n_markers), np.flatnonzero(apart) + 1)
    middles = np.array([locus[len(locus) // 2] for locus in loci])
    data = _dense(cnvlib.analyze(signal).data, middles, "dosage")
    plate, draws = pd.factorize(data.values("batch"))[0], options.size(1200, 10)

    def rejected(data: ArrayData, shares: list[float]) -> tuple[pd.Series, dict]:
        chances = rng.choice(shares, (draws, plate.max() + 1))
        cases = [rng.random(len(plate)) < chance[plate] for chance in chances]
        with warnings.catch_warnings(action="ignore", category=assoc.ConfoundingWarning):
            hits = scan_draws(data, cases, terms="dosage", firth_below=0)
        facts, hits.attrs = hits.attrs, {}
        below = (hits["p"] < 0.05).where(hits["p"].notna()).astype(float)
        return 100 * below.groupby(hits["marker"], observed=True).mean(), facts

    for middle, share in zip(middles, rejected(data, [0.2, 0.8])[0], strict=True):
        name = f"Plates of 20% or 80% cases, rejected at 0.05, {chrom[middle]}:{pos[middle]:,}"
        yield Figure(name, share, "%", at_least=3, at_most=7)
    shares, facts = rejected(data, [0, 1])
    warned = [bool(own["warnings"]) for own in facts["phenotypes"].values()]
    yield Figure(
        "Whole plates as cases or controls, warned", 100 * np.mean(warned), "%", at_least=100
    )
    yield Figure(
        "Whole plates, rejected at 0.05 over all loci", shares.mean(skipna=False), "%", at_most=7
    )
    mean_lrr = np.column_stack([np.nanmean(signal.values("lrr")[:, own], 1) for own in loci])
    shares, _ = rejected(data.assign(dosage=2 + mean_lrr), [0, 1])
    yield Figure("Whole plates, the same for mean LRR", shares.mean(), "%")


def coverage(options: Options) -> Iterator[Figure]:
    rng, n_samples, runs = np.random.default_rng(0), 3000, options.size(4000, 20)
    age = rng.normal(size=n_samples)
    case = rng.random(n_samples) < expit(0.5 * age - 0.9)
    markers = pd.DataFrame({"name": range(runs), "chrom": "1", "pos": np.arange(runs) + 1})
    samples = pd.DataFrame({"sample": range(n_samples), "case": case, "age": age})
    for share in (0.005, 0.02, 0.2):
        for odds_ratio in (1, 1.5, 3):
            # The odds ratio is symmetric, so drawing carriers given status gives the same model.
            chance = expit(np.log(share / (1 - share)) + np.log(odds_ratio) * case)
            carrier = rng.random((n_samples, runs)) < chance[:, None]
            data = ArrayData.from_arrays(markers=markers, samples=samples, p_loss=carrier)
            hits = assoc.scan(data, "case", covariates="age", terms="loss").dropna(subset="p")
            covered = (hits["ci_low"] < np.log(odds_ratio)) & (np.log(odds_ratio) < hits["ci_high"])
            name = f"Coverage, {share:.1%} of controls carry, odds ratio {odds_ratio}"
            yield Figure(name, 100 * covered.mean(), "%", at_least=93, at_most=97)


def run(options: Options) -> Iterator[Figure]:
    yield from type_one(options)
    if options.shared:
        yield from plates(options)
    yield from coverage(options)
