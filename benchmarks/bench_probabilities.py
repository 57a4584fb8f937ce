"""Calibration of the calls' probability, in simulation.

Cohorts come from ``simulate.cohort`` at its defaults: 5 rare CNVs a sample for 100,000 markers, and
a common locus for 10,000. A call is true if it overlaps an event of its kind. For the default's
calls in each range of probability, the figure is the share that is true, and the target is within
0.05 of their mean probability. The count shows how much of a difference is chance.

Small cohorts are too cautious here: the model allows for genotype effects that few samples cannot
show, which real arrays have and the simulation lacks.
"""

from collections.abc import Iterator

import pandas as pd

from benchmarks.harness import Figure, Options
from cnvlib import evaluate, hmm, qc, simulate

RANGES = (0.5, 0.8, 0.95, 0.999, 1)
FIRST_SEED = 1000


def run(options: Options) -> Iterator[Figure]:
    gaps = []
    for n_samples, cohorts in ((3, 70), (30, 15), (500, 2)):
        seeds = range(FIRST_SEED, FIRST_SEED + options.size(cohorts, 1))
        calls = pd.concat(_scored(n_samples, options.size(100_000, 5000), seed) for seed in seeds)
        for span, part in calls.groupby(pd.cut(calls["probability"], RANGES), observed=True):
            mean = part["probability"].mean()
            name = f"{n_samples} samples, {span.left} to {span.right} ({len(part):,} calls)"
            yield Figure(
                name, part["true"].mean(), at_least=mean - 0.05, at_most=min(mean + 0.05, 1)
            )
            gaps.append(abs(part["true"].mean() - mean))
    yield Figure("Largest gap between mean probability and share true", max(gaps, default=0))


def _scored(n_samples: int, n_markers: int, seed: int) -> pd.DataFrame:
    data, truth = simulate.cohort(n_samples, n_markers, rng=seed)
    data = qc.measure(data)
    calls = hmm.call(data, hmm.fit(data))
    return calls.assign(true=evaluate.matched(calls, truth, overlap=1e-9))
