"""CNVhac and Affymetrix arrays.

**Hybridization.** On two yeast tiling arrays the model is fitted to alternate blocks of 500 probes;
r is of log intensities in the other blocks. On a U95Av2 array nothing is fitted: r is between log
intensity and the affinity under Zhang's published energies, within a probeset, averaged over the
brightest 2,491 sets.

**Chromosome X.** Each locus of each of 47 SNP 6.0 arrays is classed as one copy or two by its
``raw_cn``. Pseudoautosomal regions are left out. The paper also leaves out known CNVs and segmental
duplications; for want of a list on X they stay in here. Sex is withheld, and each of eight folds is
scaled by a fit to the other seven. Variances are taken after scaling females to a median of 2 and
males to 1. On 59 other arrays the paper reports an AUC of 0.9684 (CRMAv2 0.9603, cn.FARMS 0.9627),
and variances of 0.1112 and 0.0289 (CRMAv2 0.1225 and 0.0336, cn.FARMS 0.2118 and 0.2597).

**A common deletion.** 180 SNP 6.0 arrays of 60 trios cover the first 5 Mb of chromosome 1.

**Batch dependence.** Every sample is called three times, against fits to three disjoint thirds of
its cohort. The figure is the mean share of its CNVs that all three runs call. In the file's order
the real thirds differ in population, and 5 Mb hold few calls. For six people the paper has 0.61 to
0.88, and 0.43 to 0.64 for Birdsuite.

**Simulated CEL files**: 60 arrays of 40,000 markers, with events of 3 to 60. Recall is of events of
5 or more markers; precision is of all calls; a match covers half of either region. The points of
the curve admit calls by confidence. The ablation puts each allele's plain mean of probes in place
of the physical model. On HapMap the paper has a precision of 0.43 at a recall of 0.12, and 0.40 at
0.39 for Birdsuite; these are not comparable with a simulation. No peer was run.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import cnvlib
from benchmarks.harness import Figure, Options, area_under_roc
from benchmarks.real import read_summaries
from cnvlib import ArrayData, evaluate, hybridization, io
from cnvlib.hybridization import training
from cnvlib.hybridization.probes import Probes
from cnvlib.io.affymetrix.design import COMPLEMENT, MIDDLE
from cnvlib.simulate.probes import scans

METHODS = {"cnvhac": "CNVhac", "cohort": "default"}


def run(options: Options) -> Iterator[Figure]:
    if options.shared:
        yield from predictions(options.shared / "data" / "affy")
        yield from _chromosome_x(options.shared, options.size(8, 2))
        yield from _common_deletion(options.shared)
    yield from _simulated(options)


def predictions(folder: Path) -> Iterator[Figure]:
    probes = pd.read_csv(folder / "yeast" / "probes.tsv.gz", sep="\t")
    sequences, held = probes["sequence"], np.arange(len(probes)) // 500 % 2 == 1
    for name, least in (("wt_IP", 0.76), ("Rpb3_IP", 0.74)):
        grid = io.read_cel_grid(folder / "yeast" / f"{name}_chr1.cel")
        observed = grid[probes["pm_y"], probes["pm_x"]]
        model = hybridization.fit_probes(sequences[~held], observed[~held])
        r = np.corrcoef(np.log([model.predict(sequences[held]), observed[held]]))[0, 1]
        yield Figure(f"Yeast {name}: held-out r", r, at_least=least)
        full = (sequences.str.len() == 25).to_numpy()
        r = _mismatch_r(probes[full], grid, held[full])
        yield Figure(f"Yeast {name}: held-out r of log(mismatch / perfect match)", r)
    r = _published_energies_r(folder / "u95av2")
    yield Figure("U95Av2 with published energies: r", r, at_least=0.795, at_most=0.805)


def _mismatch_r(pairs: pd.DataFrame, grid: np.ndarray, held: np.ndarray) -> float:
    perfect = Probes.perfect(pairs["sequence"])
    letters = perfect.letters.copy()
    letters[:, MIDDLE] = COMPLEMENT[letters[:, MIDDLE]]
    mismatch = perfect._replace(letters=letters, matched_base=perfect.letters[:, MIDDLE])
    probes = Probes._make(map(np.concatenate, zip(perfect, mismatch, strict=True)))
    observed = np.stack([grid[pairs[f"{kind}_y"], pairs[f"{kind}_x"]] for kind in ("pm", "mm")])
    seen = np.flatnonzero(np.tile(~held, 2))
    model = training.train(probes.take(seen), observed.ravel()[seen].astype(float), seen)
    affinities, background = model.responses(probes)
    predicted = (model.amount * affinities[0] + background).reshape(2, -1)
    return np.corrcoef([np.log(v[1] / v[0])[held] for v in (observed, predicted)])[0, 1]


def _published_energies_r(folder: Path) -> float:
    """Return the mean correlation, within bright probesets, of intensity with Zhang's affinity."""
    table = pd.read_csv(folder / "pdnn-energy-parameter_hg-u95av2.txt", sep="\t")["energy"]
    model = hybridization.HybridizationModel(table[:16].to_numpy(), table[32:56].to_numpy())
    probes = pd.read_csv(folder / "HG-U95Av2_probe_tab.gz", sep="\t")
    grid = io.read_cel_grid(folder / "CL2001032020AA.cel.gz")
    logs = {
        "observed": np.log(grid[probes["Probe Y"], probes["Probe X"]]),
        "predicted": np.log(model.predict(probes["Probe Sequence"])),
    }
    sets = pd.DataFrame(logs).groupby(probes["Probe Set Name"])
    brightest = sets["observed"].mean().nlargest(2491).index
    return sets.corr()["observed"].xs("predicted", level=1)[brightest].mean()


def _chromosome_x(shared: Path, n_folds: int) -> Iterator[Figure]:
    data = read_summaries(shared, "snp6_hapmap47")
    female, fold = data.values("sex") == "female", np.arange(data.n_samples) % n_folds
    data, loci = data.drop("sex"), data.values("chrom") == "X"
    for (method, label), least in zip(METHODS.items(), (0.955, 0.970), strict=True):
        raw_cn = np.empty(data.shape)
        for k in range(n_folds):
            reference = cnvlib.analyze(data.isel(samples=fold != k), method=method).reference
            held = cnvlib.analyze(data.isel(samples=fold == k), method=method, reference=reference)
            raw_cn[fold == k] = held.data.values("raw_cn")
        kept = loci & ~held.data.values("pseudoautosomal")
        two, one = (raw_cn[sex][:, kept].ravel() for sex in (female, ~female))
        auc = area_under_roc(two, one)
        yield Figure(f"chrX, {label}: single-locus AUC", auc, at_least=least)
        yield Figure(f"chrX, {label}: variance in females", np.var(2 * two / np.median(two)))
        yield Figure(f"chrX, {label}: variance in males", np.var(one / np.median(one)))


def _common_deletion(shared: Path) -> Iterator[Figure]:
    data = read_summaries(shared, "snp6_hapmap180")
    trios = io.read_pedigree(shared / "data" / "cohorts" / "snp6_hapmap180" / "pedigree.tsv")
    rows = np.arange(data.n_samples)
    in_order = 3 * rows // len(rows)
    for method, label in METHODS.items():
        found = cnvlib.analyze(data, method=method).calls
        carriers = set(found.query("kind == 'loss' and start < 1.66e6 and end > 1.62e6")["sample"])
        has = trios.isin(carriers)
        orphans = (has["sample"] & ~has["father"] & ~has["mother"]).sum()
        bounds = (
            [{"at_least": 15, "at_most": 23}, {"at_most": 1}] if method == "cohort" else [{}] * 2
        )
        name = f"Loss at chr1:1.62-1.66 Mb, {label}"
        yield Figure(f"{name}: carriers", len(carriers), **bounds[0])
        yield Figure(f"{name}: children without a carrier parent", orphans, **bounds[1])
        for thirds, third in (("in the file's order", in_order), ("interleaved", rows % 3)):
            name = f"Batch dependence, real, {label}, thirds {thirds}"
            yield Figure(name, _agreement(data, third, method))


def _agreement(data: ArrayData, third: np.ndarray, method: str) -> float:
    runs = []
    for k in range(3):
        reference = cnvlib.analyze(data.isel(samples=third == k), method=method).reference
        runs.append(cnvlib.analyze(data, method=method, reference=reference).calls)
    return evaluate.intersection_over_union(runs).mean()


def _plain_means(data: ArrayData) -> dict[str, np.ndarray]:
    intensity, is_b = pd.DataFrame(data.values("intensity").T), data.values("allele") == 1
    means = {}
    for name, probes in (("allele_a", ~is_b), ("allele_b", is_b)):
        by_marker = intensity[probes].groupby(data.values("probe_marker")[probes]).mean()
        means[name] = by_marker.reindex(range(data.n_markers)).to_numpy().T.copy()
    return means


def _recall_at(found: pd.DataFrame, truth: pd.DataFrame, precision: float) -> float:
    curve, of_long = (
        evaluate.precision_recall_curve(found, events, rule="either")
        for events in (truth, truth.query("n_markers >= 5"))
    )
    return of_long["recall"][curve["precision"] >= precision].to_numpy().max(initial=0)


def _simulated(options: Options) -> Iterator[Figure]:
    sizes = options.size(60, 30), options.size(40_000, 4000)
    study = scans(options.scratch, *sizes, rng=2012, n_common=options.size(8, 2))
    design = io.read_design(study.probe_tabs, markers=study.annotations)
    probes = io.read_cel(study.cels, design=design)
    data = hybridization.concentrations(probes, hybridization.fit(probes))
    plain, truth = data.drop("probeset_status").assign(**_plain_means(probes)), study.truth
    third = np.arange(data.n_samples) % 3
    common = truth[truth["common"]].drop_duplicates(["chrom", "start"])
    for method, label in METHODS.items():
        found, name = cnvlib.analyze(data, method=method).calls, f"Simulated, {label}"
        true = evaluate.matched(found, truth, rule="either")
        recalled = evaluate.matched(truth.query("n_markers >= 5"), found, rule="either")
        yield Figure(f"{name}: precision of the calls as they come", true.mean())
        yield Figure(f"{name}: their recall", recalled.mean())
        at_common = np.zeros(len(found), bool)
        for chrom, start, end in common[["chrom", "start", "end"]].itertuples(index=False):
            at_common |= (found["chrom"] == chrom) & (found["start"] < end) & (found["end"] > start)
        for precision in (0.99, 0.95, 0.9):
            point, least = f"recall at precision {precision}", 0.9 if precision == 0.95 else None
            yield Figure(f"{name}: {point}", _recall_at(found, truth, precision), at_least=least)
            rare = _recall_at(found[~at_common], truth[~truth["common"]], precision)
            yield Figure(f"{name}: {point}, without common CNVs", rare)
        ablated = _recall_at(cnvlib.analyze(plain, method=method).calls, truth, 0.95)
        yield Figure(f"{name}: recall at precision 0.95, from plain means of probes", ablated)
        yield Figure(f"Batch dependence, simulated, {label}", _agreement(data, third, method))
