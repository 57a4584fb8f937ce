"""The default method before outside judges, and in awkward studies.

*Designs*: the referee plants one plain CNV in 99 cohorts of real noise, for each of three seeds.
*Studies* are our own (``benchmarks/studies.py``), each planted in simulated noise and in that of
three real cohorts. Both give the share of samples that get their own copy number.

*Real* judges plant nothing. Known calls lie where sequencing found such a CNV. Refuted ones are at
loci whose withheld markers are flat. Steady ones survive the loss of a twentieth of the samples.
Denied ones, of groups of 3 to 30, get under 0.05 in the whole cohort. Spliced losses are 3 to 5
markers of a man's X in a woman's. *Sparse* events are planted at 0.3 a sample and a shift of -0.34,
and count if they are called at the default threshold.

The *population* has inherited CNVs of 2 to 5 markers, and variants under single probes; figures are
means of seeds 1 and 7. A gain is the least, over r², recall and precision, of the figure with
haplotypes less that without. Two ancestries are two populations of 500 joined. On the sparse chip
one marker in 12 keeps its BAF. The scan's error is the share of null phenotypes with a Bonferroni
hit; its limit allows two standard errors.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cnvlib
from benchmarks import real, referee, studies
from benchmarks.bench_illumina import rebuilt
from benchmarks.designs import family_wise_error, scan_draws
from benchmarks.harness import Figure, Options
from cnvlib import ArrayData, calls, evaluate

PEER = ", PennCNV's model"
NOISE = ("brge126", "hapmap77", "snp6_hapmap180")
POPULATION_SEEDS = (1, 7)
SCORES = {"r2": "dosage r²", "recall": "recall", "precision": "precision"}
PROBABILITY_RANGES = (0.1, 0.3, 0.5, 0.7, 0.9, 1)
NULL_DRAWS = 400


def run(options: Options) -> Iterator[Figure]:
    yield from own_studies(options)
    if options.shared is None:
        return
    yield from known(options.shared)
    yield from small_real_cohorts(options.shared)
    yield from sparse_events(options.shared, options.size(10, 1))
    if not options.quick:
        for part in (designs, steady, rhd, other_real, populations, without_gain):
            yield from part(options.shared)


def _rng() -> np.random.Generator:
    return np.random.default_rng(1)


def own_studies(options: Options) -> Iterator[Figure]:
    noises = [studies.simulated_noise()]
    if options.shared and not options.quick:
        noises += [real.noise(options.shared, name) for name in NOISE]
    rows = []
    for design in studies.DESIGNS[: options.size(len(studies.DESIGNS), 2)]:
        planted = [design(noise, _rng()) for noise in noises if studies.suits(design, noise)]
        rows.append([np.mean([p.share_right(m) for p in planted]) for m in ("cohort", "penncnv")])
        name, (ours, theirs) = f"Study of {design.__name__.replace('_', ' ')}", rows[-1]
        yield Figure(name, ours, at_least=max(theirs - 0.05, 0.85))
        yield Figure(name + PEER, theirs)
    for suffix, mean in zip(("", PEER), np.mean(rows, 0), strict=True):
        yield Figure(f"Studies: mean{suffix}", mean)


def designs(shared: Path) -> Iterator[Figure]:
    judge, folder = referee.judge(shared, "designs"), shared / "data" / "cohorts" / "brge126"
    right = np.array([judge.score(folder, seed, judge.cnvlib_calls) for seed in (1, 2, 3)])
    yield Figure("Designs: mean", right.mean(), at_least=0.99)
    yield Figure("Designs: worst cohort", right.min(), at_least=0.85)
    right = judge.score(folder, 1, partial(judge.cnvlib_calls, method="penncnv")).to_numpy()
    yield Figure(f"Designs, seed 1: mean{PEER}", right.mean())
    yield Figure(f"Designs, seed 1: worst cohort{PEER}", right.min())


def known(shared: Path) -> Iterator[Figure]:
    judge = referee.judge(shared, "real")
    for chip, data, count, share in (
        ("Illumina", judge.illumina(), 34, None),
        ("SNP 6.0", judge.snp6(), 38, 0.5),
    ):
        ours, theirs = (judge.known(data, method, _rng()) for method in (None, "penncnv"))
        yield Figure(f"Real, {chip}: known calls", ours["known"], at_least=count)
        yield Figure(f"Real, {chip}: known calls{PEER}", theirs["known"])
        yield Figure(f"Real, {chip}: share known", ours["share"], at_least=share)
        yield Figure(f"Real, {chip}: share known{PEER}", theirs["share"])


def steady(shared: Path, chips: tuple[str, ...] = ("Illumina", "SNP 6.0")) -> Iterator[Figure]:
    judge = referee.judge(shared, "real")
    for chip in chips:
        data = judge.illumina() if chip == "Illumina" else judge.snp6()
        least = judge.steady(data, None, _rng())["least"]
        yield Figure(f"Real, {chip}: least share steady", least, at_least=0.9)


def rhd(shared: Path) -> Iterator[Figure]:
    right = pd.Series(referee.judge(shared, "real").rhd(None, _rng())).drop("all")
    for plates, part in right.groupby(right.index.str.contains("plates")):
        name = f"Real: subsets with RHD right, {'with' if plates else 'without'} plates"
        yield Figure(name, part.mean(), at_least=0.95)


def other_real(shared: Path) -> Iterator[Figure]:
    judge = referee.judge(shared, "real")
    data = judge.illumina()
    yield Figure("Real: share refuted", judge.refuted(data, None, _rng())["share"], at_most=0.03)
    few = judge.few(data, None, _rng())
    yield Figure("Real, small groups: sure calls", few["calls"], at_least=10)
    yield Figure("Real, small groups: share denied", few["share"], at_most=0.2)
    for method, suffix, least, most in ((None, "", 0.55, 0.1), ("penncnv", PEER, None, None)):
        recall, others = judge.spliced(method, _rng()).values()
        yield Figure(f"Real, spliced: recall{suffix}", recall, at_least=least)
        yield Figure(f"Real, spliced: other calls a sample{suffix}", others, at_most=most)


def small_real_cohorts(shared: Path) -> Iterator[Figure]:
    """Score parts of ``hapmap77`` at the locus of which HapMap 3 has copy numbers."""
    truth = pd.read_csv(shared / "data" / "cohorts" / "hapmap77" / "truth.tsv", sep="\t")
    locus = f"chrom == '22' and end > {truth['start'][0]} and start < {truth['end'][0]}"
    scans = rebuilt(shared, 48, "idat", clusters=False)
    vendor = real.read_cohort(shared, "hapmap77").sel(samples=scans.values("sample"))
    women = scans.values("sex") == "female"
    for name, data in {
        "22 women, from IDAT files": scans.isel(samples=women),
        "22 women": vendor.isel(samples=women),
        "12 scans": vendor.isel(samples=slice(12)),
        "24 scans": vendor.isel(samples=slice(24)),
    }.items():
        own = truth[truth["sample"].isin(data.values("sample"))]
        for method, suffix, least in (("cohort", "", 0.9), ("penncnv", PEER, None)):
            found = cnvlib.analyze(data, method=method).calls.query(locus).sort_values("n_markers")
            called = own["sample"].map(found.groupby("sample")["copy_number"].last()).fillna(2)
            right = (called == own["cn"]).mean()
            yield Figure(f"Real, {name}: copy numbers right{suffix}", right, at_least=least)


def sparse_events(shared: Path, n_seeds: int, shift: float = -0.34) -> Iterator[Figure]:
    script, data = referee.script(shared), referee.judge(shared, "real").illumina()
    masked = script["in_mask"](data.markers.astype({"chrom": str}))
    broken, found = np.diff(data.values("pos")) > script["MAX_GAP"], []
    for rng in map(np.random.default_rng, range(1, n_seeds + 1)):
        lrr, baf = (data.values(name).copy() for name in ("lrr", "baf"))
        response = -shift * rng.normal(1, script["RESPONSE_SD"], data.n_markers).clip(0.2)
        rows = rng.choice(data.n_samples, round(0.3 * data.n_samples), replace=False)
        copies = np.resize([1, 3], len(rows))
        sizes = np.resize(script["SIZES"], len(rows))
        spans = [script["place"](size, masked.copy(), broken, rng) for size in sizes]
        for row, span, own in zip(rows, spans, copies, strict=True):
            script["add_event"](lrr[row], baf[row], span, own, response, rng)
        first = np.array([span.start for span in spans])
        truth = calls.from_indices(data, rows, first, first + sizes, copy_number=copies)
        called = cnvlib.analyze(data.assign(lrr=lrr, baf=baf)).calls
        found.extend(_found(data, truth, called))
    yield Figure("Sparse events: recall", np.mean(found), at_least=0.7)


def _found(data: ArrayData, truth: pd.DataFrame, called: pd.DataFrame) -> np.ndarray:
    """Return which events share half of their markers with a call, as the referee counts."""

    def by_marker(events: pd.DataFrame) -> pd.DataFrame:
        first, stop = calls.marker_ranges(data, events)
        return events.assign(start=first, end=stop)

    return evaluate.matched(by_marker(truth), by_marker(called))


def _analyzed(people: Any, **options: Any) -> ArrayData:
    return cnvlib.analyze(ArrayData.from_arrays(**people.arrays), **options).data


def _scores(shared: Path, people: Any, data: ArrayData) -> pd.Series:
    score = referee.judge(shared, "population").score
    return pd.Series(score(people, data.values("p_loss"), data.values("p_gain")))


def populations(shared: Path) -> Iterator[Figure]:
    for n_samples, haplotypes, targets in (
        (500, True, (0.73, 0.78, 0.95)),
        (3000, False, (None, None, None)),
        (3000, True, (0.88, 0.92, 0.97)),
    ):
        cohorts = [referee.population(shared, seed, n_samples) for seed in POPULATION_SEEDS]
        found = [(people, _analyzed(people, haplotypes=haplotypes)) for people in cohorts]
        mean = sum(_scores(shared, *pair) for pair in found) / len(found)
        name = f"Population of {n_samples:,}{'' if haplotypes else ', without haplotypes'}"
        for (key, words), least in zip(SCORES.items(), targets, strict=True):
            yield Figure(f"{name}: {words}", mean[key], at_least=least)
    yield from _calibration(found)
    rng, data = _rng(), found[0][1]
    draws = [rng.binomial(1, 0.3, data.n_samples) for _ in range(NULL_DRAWS)]
    limit = 0.05 + 2 * np.sqrt(0.05 * 0.95 / NULL_DRAWS)
    error = family_wise_error(scan_draws(data, draws))
    yield Figure("Population: the scan's error", error, at_most=limit)


def _calibration(found: list[tuple[Any, ArrayData]]) -> Iterator[Figure]:
    cells, at_variants = [], []
    for people, data in found:
        change = np.zeros(data.shape, np.int8)
        p_loss = data.values("p_loss")
        for carriers, (first, size, own) in zip(
            people.carriers, people.loci.to_numpy(), strict=True
        ):
            change[carriers, first : first + size] = own
            if not own:
                at_variants.extend(p_loss[carriers, first] > 0.5)
        for side, p in ((-1, p_loss), (1, data.values("p_gain"))):
            raised = p > PROBABILITY_RANGES[0]
            cells.append(pd.DataFrame({"p": p[raised].clip(max=1), "true": change[raised] == side}))
    table = pd.concat(cells)
    for span, part in table.groupby(pd.cut(table["p"], PROBABILITY_RANGES), observed=True):
        name = f"Population, cells at {span.left} to {span.right}: share true less probability"
        yield Figure(name, part["true"].mean() - part["p"].mean(), at_least=-0.05, at_most=0.05)
    yield Figure("Population: probe variants taken for losses", np.mean(at_variants), at_most=0.01)


def _on_random_haplotypes(shared: Path, people: Any) -> Any:
    rng, copies = _rng(), np.ones_like(people.haplotypes)
    dimmed, carriers = np.zeros_like(copies), []
    for before, (first, size, change) in zip(people.carriers, people.loci.to_numpy(), strict=True):
        has = rng.permutation(len(copies)) < before.sum()
        copies[has, first : first + size] += np.int8(change)
        dimmed[has, first] = not change
        carriers.append(has[::2] | has[1::2])
    totals = (v[::2] + v[1::2] for v in (copies, copies * people.haplotypes, dimmed))
    lrr, baf = referee.judge(shared, "population").signal(*totals, 0.18, rng)
    arrays = people.arrays | {"lrr": lrr, "baf": baf}
    return people._replace(arrays=arrays, carriers=np.array(carriers))


def _joined(cohorts: list[Any], n_samples: int) -> Any:
    """Return the first `n_samples` of each of some populations, as one."""
    signal = {
        name: np.vstack([people.arrays[name][:n_samples] for people in cohorts])
        for name in ("lrr", "baf")
    }
    samples = pd.DataFrame({"sample": [f"s{i}" for i in range(n_samples * len(cohorts))]})
    carriers = np.hstack([people.carriers[:, :n_samples] for people in cohorts])
    arrays = cohorts[0].arrays | signal | {"samples": samples}
    return cohorts[0]._replace(arrays=arrays, carriers=carriers)


def _on_a_sparse_chip(people: Any) -> Any:
    markers = people.arrays["markers"]
    snp = np.arange(len(markers)) % 12 == 0
    baf = np.where(snp, people.arrays["baf"], np.float32(np.nan))
    return people._replace(
        arrays=people.arrays | {"markers": markers.assign(polymorphic=snp), "baf": baf}
    )


def without_gain(shared: Path) -> Iterator[Figure]:
    """Compare with ``haplotypes=False`` where haplotypes have little to give."""
    small, large = (
        [referee.population(shared, seed, n) for seed in POPULATION_SEEDS] for n in (500, 3000)
    )
    for name, cohorts in {
        "random haplotypes": [_on_random_haplotypes(shared, people) for people in large[:1]],
        "100 samples": [_joined([people], 100) for people in small],
        "two ancestries": [_joined(small, 500)],
        "a SNP every 50 kb": [_on_a_sparse_chip(people) for people in large[:1]],
    }.items():
        pooled, alone = (
            sum(_scores(shared, p, _analyzed(p, haplotypes=used)) for p in cohorts) / len(cohorts)
            for used in (True, False)
        )
        yield Figure(f"Gain from haplotypes, {name}", (pooled - alone).min(), at_least=-0.01)
