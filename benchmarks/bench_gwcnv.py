"""GWCNV's experiments, on real noise.

The paper planted deletions in 2,888 melanoma samples, which are not public. Here 2,888 samples, two
thirds of them cases, are made from the real chromosome 21 of ``brge126``: each has one real
sample's BAF and shared LRR components, and that sample's remaining noise, moved along the
chromosome and rescaled to each marker's spread. Deletions have an allele frequency of 0.05 in
controls, and each lost copy multiplies the odds by the relative risk (RR): ten have 3 to 58
markers, and 66 have 3 to 5. *Paper's shifts* move LRR by -1 and -5 and leave BAF alone; *realistic*
ones are those of ``simulate.plant``, -0.45 for one copy.

Three methods are compared: the default; GWCNV; and Fisher's test on calls under PennCNV's model.
The last two get each sample's median and SD from before the planting, since a whole genome's would
not feel it. The measured column is the default's; *true copies* is its test without any noise.
As in the paper, 0 and 1 copies are tested apart, and each marker of a deletion counts as one test;
a marker that cannot be tested counts as p = 1. The default's power should reach GWCNV's less two
standard errors of their difference over loci.
It does not for 0 copies at the paper's shifts, and neither does the test on the true copies: GWCNV
gives one-copy carriers some probability of 0 copies, so its test draws on their signal too.
``python -m benchmarks.bench_gwcnv SHARED FILE.png`` draws the QQ plots and ROC curves.
"""

import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit

import cnvlib
from benchmarks.harness import Figure, Options, area_under_roc
from benchmarks.real import read_cohort
from cnvlib import ArrayData, assoc, calls, hmm, qc, simulate

RISKS = (3.0, 1.8, 1.5, 1.2)
SHIFTS = ("paper's shifts", "realistic shifts")
METHODS, TRUTH = ("default", "GWCNV", "Fisher"), "true copies"
TERMS = {"cn0": "0 copies", "cn1": "1 copy"}
TEN_SIZES = (3, 4, 5, 7, 9, 10, 15, 24, 36, 58)
SHORT_SIZES = (3, 4, 5) * 22
GAP = 50  # markers between deletions


def real_noise(options: Options, rng: np.random.Generator) -> ArrayData:
    """Return a cohort of any size with the noise of ``brge126``, and a null `case`."""
    real = read_cohort(options.shared, "brge126").sel(region="21")
    real = real.isel(samples=np.nanstd(real.values("lrr").clip(-2, 2), axis=1) < 0.3)
    n_markers, n_samples = sum(TEN_SIZES + SHORT_SIZES) + 77 * GAP, options.size(2888, 150)
    real = real.isel(markers=slice(4000, 4000 + n_markers))
    lrr = real.values("lrr")
    centre = np.nanmedian(lrr, 0)
    left = np.nan_to_num(lrr - centre).clip(-2, 2)
    u, s, vt = np.linalg.svd(left, full_matrices=False)
    shared = u[:, :4] * s[:4] @ vt[:4]
    spread = stats.median_abs_deviation(left - shared) + 1e-3
    own, donor = (left - shared) / spread, np.arange(n_samples) % len(lrr)
    moved = np.stack([np.roll(own[k], rng.integers(n_markers)) for k in donor])
    made = ArrayData.from_arrays(
        markers=real.markers,
        samples=pd.DataFrame({"sample": range(n_samples), "case": rng.random(n_samples) < 2 / 3}),
        lrr=centre + shared[donor] + moved * spread,
        baf=real.values("baf")[donor],
    )
    return qc.measure(made).drop("passed")


def with_deletions(
    data: ArrayData, risk: float, shifts: str, rng: np.random.Generator
) -> tuple[ArrayData, np.ndarray]:
    """Return data with the deletions and its `true_dosage`, and each marker's locus or -1."""
    sizes = np.array(TEN_SIZES + SHORT_SIZES)
    stop = (sizes + GAP).cumsum()
    locus = np.full(data.n_markers, -1)
    for k, (end, size) in enumerate(zip(stop, sizes, strict=True)):
        locus[end - size : end] = k
    frequency = expit(logit(0.05) + np.log(risk) * data.values("case"))
    copies = 2 - rng.binomial(2, frequency[:, None], (data.n_samples, len(sizes)))
    dosage = np.where(locus >= 0, copies[:, locus], 2)
    if shifts == SHIFTS[0]:
        data = data.assign(lrr=data.values("lrr") + np.array([-5, -1, 0])[dosage])
    else:
        sample, k = np.nonzero(copies < 2)
        events = calls.from_indices(
            data, sample, (stop - sizes)[k], stop[k], copy_number=copies[sample, k]
        )
        data = simulate.plant(data, events, rng=rng)
    return data.assign(true_dosage=dosage.astype(np.float32)), locus


def analyse(
    data: ArrayData, phenotype: str | list[str], terms: list[str]
) -> dict[str, pd.DataFrame]:
    """Return each method's p-values, with a column for each of its terms."""
    # Samples that share a donor share its genotypes, and would look like twins.
    cohort = cnvlib.analyze(data).data.drop("baf", "baf_input")
    called = [term for term in terms if term != "dosage"]
    hits = {
        "default": assoc.scan(cohort, phenotype, terms=terms, firth_below=0),
        "GWCNV": assoc.scan(hmm.gwcnv_probabilities(data), phenotype, terms=called, test="gwcnv"),
        "Fisher": assoc.fisher(data, hmm.call(data, hmm.PennCNVModel()), phenotype, terms=called),
    }
    return {method: _by_term(table) for method, table in hits.items()}


def _by_term(hits: pd.DataFrame) -> pd.DataFrame:
    terms = hits["term"].cat.categories
    return pd.DataFrame(hits["p"].to_numpy().reshape(-1, len(terms)), columns=terms)


class Trial(NamedTuple):
    """Each marker's locus, and each method's -log10 p by marker and term."""

    locus: np.ndarray
    scores: dict[str, pd.DataFrame]


def trial(background: ArrayData, risk: float, shifts: str, rng: np.random.Generator) -> Trial:
    data, locus = with_deletions(background, risk, shifts, rng)
    terms, copies = [*TERMS, "dosage"], data.values("true_dosage")
    truth = data.drop("baf").assign(
        dosage=copies, copies=[0, 1], p_state=copies[..., None] == [0, 1]
    )
    found = analyse(data, "case", terms)
    found[TRUTH] = _by_term(assoc.scan(truth, "case", terms=terms, firth_below=0))
    return Trial(locus, {method: -np.log10(p.fillna(1)) for method, p in found.items()})


def permuted(background: ArrayData, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return each method's p-values for loss and gain under permuted status, rising."""
    draws = {f"draw{k}": rng.permutation(background.values("case")) for k in range(count)}
    data, _ = with_deletions(background.assign(**draws), 1, SHIFTS[1], rng)
    found = analyse(data, list(draws), ["loss", "gain"])
    return {method: np.sort(p.stack().dropna()) for method, p in found.items()}


def roc_scores(result: Trial, method: str, term: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores in the short deletions, and outside all deletions."""
    scores = result.scores[method][term].to_numpy()
    return scores[result.locus >= len(TEN_SIZES)], scores[result.locus < 0]


def _compared(name: str, values: dict[str, float], unit: str = "", **target: float) -> Figure:
    others = ", ".join(f"{method} {value:.3g}" for method, value in list(values.items())[1:])
    return Figure(f"{name} ({others})", values["default"], unit, **target)


def _figures(result: Trial, risk: float, shifts: str) -> Iterator[Figure]:
    locus, short = result.locus, result.locus >= len(TEN_SIZES)
    ours, true = (
        stats.chi2.isf(10 ** -result.scores[m]["dosage"][short], 1) for m in ("default", TRUTH)
    )
    ratio = ours.mean() / true.mean()
    yield Figure(f"{shifts}, RR {risk}: chi-square against true copies", ratio, at_least=0.9)
    for term, copies in TERMS.items():
        cell, scores = (
            f"{shifts}, RR {risk}, {copies}",
            {m: s[term] for m, s in result.scores.items()},
        )
        found = {method: own[short] > 3 for method, own in scores.items()}
        gain = (found["default"] * 1.0 - found["GWCNV"]).groupby(locus[short]).mean()
        power = {method: own.mean() for method, own in found.items()}
        least = max(power["GWCNV"] - 2 * gain.sem(), 0)
        yield _compared(f"{cell}: power at 0.001", power, at_least=least)
        for size, loci in (("small", range(5)), ("large", range(5, 10))):
            means = {method: own[np.isin(locus, loci)].mean() for method, own in scores.items()}
            yield _compared(f"{cell}: mean -log10 p, {size} deletions", means)
        if risk == 1.8:
            areas = {m: area_under_roc(*roc_scores(result, m, term)) for m in METHODS}
            yield _compared(f"{cell}: area under the ROC curve", areas)


def run(options: Options) -> Iterator[Figure]:
    if not options.shared:
        return
    rng = np.random.default_rng(0)
    background = real_noise(options, rng)
    rising = permuted(background, options.size(20, 2), rng)
    for expected in (1, 2, 3):
        seen = {m: -np.log10(np.quantile(p, 10.0**-expected)) for m, p in rising.items()}
        yield _compared(f"Permuted status: -log10 p where {expected} is expected", seen)
    data, locus = with_deletions(background, 1, SHIFTS[0], rng)
    inside = hmm.gwcnv_probabilities(data).isel(markers=locus >= 0)
    no_copy, one_copy = inside.values("p_state")[..., 0], inside.values("true_dosage") == 1
    leak = 100 * no_copy[one_copy].sum() / no_copy.sum()
    yield Figure(
        "paper's shifts: GWCNV's probability of 0 copies that lies in one-copy samples", leak, "%"
    )
    for shifts, risk in product(SHIFTS, RISKS[: options.size(4, 1)]):
        yield from _figures(trial(background, risk, shifts, rng), risk, shifts)


def draw(options: Options, path: Path) -> None:
    """Save the permutation QQ plot, and the ROC curves at a relative risk of 1.8."""
    from matplotlib.figure import Figure as Canvas

    from cnvlib.plot.canvas import AMBER, GAIN, INK

    rng = np.random.default_rng(0)
    background, canvas = real_noise(options, rng), Canvas(figsize=(10, 6), layout="constrained")
    axes = canvas.subplot_mosaic(
        [["qq", *(f"{shifts}, {copies}" for copies in TERMS.values())] for shifts in SHIFTS]
    )
    for plot in axes.values():
        plot.set_prop_cycle(color=[GAIN, AMBER, INK], linestyle=["-", "--", ":"])
    for method, p in permuted(background, 20, rng).items():
        axes["qq"].plot(-np.log10((np.arange(len(p)) + 0.5) / len(p)), -np.log10(p), label=method)
    axes["qq"].axline((0, 0), slope=1, color="grey", linewidth=0.5)
    axes["qq"].set(title="permuted status", xlabel="expected -log10 p", ylabel="observed -log10 p")
    axes["qq"].legend()
    for shifts in SHIFTS:
        result = trial(background, 1.8, shifts, rng)
        for (term, copies), method in product(TERMS.items(), METHODS):
            inside, outside = roc_scores(result, method, term)
            cuts = np.unique(np.r_[inside, outside, np.inf])[:, None]
            plot = axes[f"{shifts}, {copies}"]
            plot.plot((outside >= cuts).mean(1), (inside >= cuts).mean(1))
            plot.set(title=f"{shifts}, {copies}", xlabel="false positives", ylabel="true positives")
    canvas.savefig(path, dpi=80)


if __name__ == "__main__":
    draw(Options(Path(), Path(sys.argv[1])), Path(sys.argv[2]))
