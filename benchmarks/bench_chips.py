"""Two chips in one study.

Each chip has 300 samples and 6,000 markers, a third of which are on the other chip too. Marker
effects, waves and allele frequencies are each chip's own, and 30% and 70% of their samples are
cases. Common deletions of 9 to 18 markers a chip lie on both, some twice as often on one; one lies
where the second chip has no marker. The test on the truth is the same scan of the true carriers.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import chi2

import cnvlib
from benchmarks.harness import Figure, Options
from cnvlib import ArrayData, assoc, calls, simulate

CASE_SHARES = {"gsa": 0.3, "omni": 0.7}
SIZES = (15, 20, 25, 30)  # of the deletions, in markers of either chip
ODDS_RATIO = 3


def two_chips(
    n_samples: int, n_markers: int, seed: int
) -> tuple[dict[str, ArrayData], list[slice], np.ndarray]:
    """Return each chip's data, the deletions' markers, and [locus, sample]: who carries them.

    Only the first chip has markers in the last deletion.
    """
    rng, names = np.random.default_rng(seed), list(CASE_SHARES)
    starts = np.linspace(0.05, 0.85, 2 * len(SIZES) + 1) * n_markers
    loci = [slice(int(a), int(a) + n) for a, n in zip(starts, (*SIZES, *SIZES, 20), strict=True)]
    on = rng.choice([*names, "both"], n_markers, p=[0.4, 0.4, 0.2])
    on[loci[-1].start - 3 : loci[-1].stop + 3] = names[0]
    found, carriers, pos = {}, [], None
    for number, chip in enumerate(names):
        data = simulate.cohort(n_samples, n_markers, rng=rng, n_chromosomes=1, n_common=0).data
        pos = data.values("pos") if pos is None else pos
        renamed = data.ds.assign_coords(sample=[f"{chip}{i}" for i in range(n_samples)])
        data = ArrayData(renamed).assign(pos=pos)
        shares = np.where(np.arange(len(loci)) < len(SIZES), 0.15, 0.1 * (1 + number))
        carriers.append(rng.random((len(loci), n_samples)) < shares[:, None])
        locus, sample = np.nonzero(carriers[-1])
        first, stop = np.array([(span.start, span.stop) for span in loci])[locus].T
        events = calls.intervals(data, sample, first, stop).assign(copy_number=1)
        data = simulate.plant(data, events, rng=rng)
        case = rng.random(n_samples) < CASE_SHARES[chip]
        found[chip] = data.assign(case=("sample", case)).isel(markers=np.isin(on, [chip, "both"]))
    return found, loci, np.hstack(carriers)


def run(options: Options) -> Iterator[Figure]:
    n_samples, n_markers = options.size(300, 40), options.size(10_000, 1500)
    same, null_p, lone_p, chi_squares = [], [], [], []
    for seed in range(options.size(2, 1)):
        parts, loci, carriers = two_chips(n_samples, n_markers, seed)
        study = cnvlib.analyze(ArrayData.concat(parts, markers="all"))
        same += [_as_alone(study, cnvlib.analyze(part)) for part in parts.values()]
        rng = np.random.default_rng(seed)
        hits = _scan(study.data, np.zeros((options.size(250, 3), 2 * n_samples)), rng)
        null_p.append(hits.groupby("phenotype")["p_bonferroni"].min())
        lone = hits[hits["marker"].isin(study.data.values("marker")[loci[-1]])]
        lone_p.append(
            lone[lone["term"] == "loss"].groupby("phenotype")[["p", "p_bonferroni"]].median()
        )
        chi_squares += [
            _chi_squares(study.data, span, own, options.size(10, 1), rng)
            for span, own in zip(loci[:-1], carriers, strict=False)
        ]
    (found, true), lone = np.sum(chi_squares, axis=0), pd.concat(lone_p)
    yield Figure(
        "Chips whose QC and calls are those that they have alone", np.mean(same), at_least=1
    )
    error = np.mean(np.concatenate(null_p) < 0.05)
    yield Figure(f"Family-wise error, {len(lone)} null traits", error, at_most=0.07)
    yield Figure("Chi-square of shared deletions, over the truth's", found / true, at_least=0.9)
    name = "A deletion that one chip covers: null traits with"
    yield Figure(f"{name} p under 0.05", np.mean(lone["p"] < 0.05), at_most=0.07)
    yield Figure(
        f"{name} a corrected p under 0.05", np.mean(lone["p_bonferroni"] < 0.05), at_most=0.01
    )


def _as_alone(study: cnvlib.Study, alone: cnvlib.Study) -> bool:
    own = study.calls[study.calls["sample"].isin(alone.qc.index)].reset_index(drop=True)
    columns = alone.qc.columns.drop("batch")
    return own.equals(alone.calls) and study.qc.loc[alone.qc.index, columns].equals(
        alone.qc[columns]
    )


def _scan(data: ArrayData, log_odds: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Scan a trait for each row of `log_odds`, on top of each chip's share of cases."""
    base = logit(pd.Series(data.values("chip")).map(CASE_SHARES).to_numpy(float))
    cases = rng.random(log_odds.shape) < expit(base + log_odds)
    traits = {f"trait{k}": ("sample", case) for k, case in enumerate(cases)}
    return assoc.scan(data.assign(**traits), list(traits))


def _chi_squares(
    data: ArrayData, span: slice, carriers: np.ndarray, n_traits: int, rng: np.random.Generator
) -> list[float]:
    """Return the summed chi-squares at a deletion's middle marker: as found, and of the truth."""
    middle = data.isel(markers=(span.start + span.stop) // 2)
    truth = middle.assign(p_loss=carriers[:, None].astype(np.float32))
    log_odds = np.tile(np.log(ODDS_RATIO) * (carriers - carriers.mean()), (n_traits, 1))
    seed = rng.integers(2**32)
    tables = (_scan(own, log_odds, np.random.default_rng(seed)) for own in (middle, truth))
    return [chi2.isf(hits.query("term == 'loss'")["p"].fillna(1), 1).sum() for hits in tables]
