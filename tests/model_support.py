"""What the tests of the cohort model share."""

from dataclasses import fields, is_dataclass
from unittest import mock

import numpy as np
from support import rebuilt

from benchmarks.studies import plant
from cnvlib import simulate


def quiet(n_samples, n_markers=2000, **options):
    """Return simulated signal without CNVs, by default on one autosome."""
    options = {"rng": 3, "rare_rate": 0, "n_common": 0, "sex_chromosomes": False} | options
    return simulate.cohort(n_samples, n_markers, **options).data


def shifted(data, samples, markers, amount):
    """Return data whose LRR has moved, with BAF as it was."""
    lrr = data.values("lrr").copy()
    lrr[samples, markers] += amount
    return data.assign(lrr=lrr)


def calls_at(study, markers):
    """Return the calls that touch a range of markers."""
    first, last = study.data.markers.iloc[[markers.start, markers.stop - 1]].itertuples()
    calls = study.calls
    return calls[
        (calls["chrom"] == first.chrom) & (calls["start"] < last.pos) & (calls["end"] >= first.pos)
    ]


def arrays_in(value):
    """Yield every array that a fitted object holds."""
    if isinstance(value, np.ndarray):
        yield value
    elif is_dataclass(value):
        for field in fields(value):
            yield from arrays_in(getattr(value, field.name))
    elif isinstance(value, tuple | list):
        for part in value:
            yield from arrays_in(part)


def close_together(data, markers, gap, prefix="m"):
    """Return data in which `markers` lie `gap` bases apart, and all others 3 kb."""
    gaps = np.full(data.n_markers, 3000)
    gaps[markers.start + 1 : markers.stop] = gap
    table = data.markers.assign(pos=gaps.cumsum())
    return rebuilt(data, markers=table.set_axis([f"{prefix}{j}" for j in range(len(gaps))]))


def small_loci(data, copies, share, n_loci, size=3, **options):
    """Return a planted study with loci 60 markers apart, and their markers."""
    rng, spans = (
        np.random.default_rng(0),
        [slice(j, j + size) for j in 60 * np.arange(1, n_loci + 1)],
    )
    events = ((rng.random(data.n_samples) < share, span, copies) for span in spans)
    return plant(data, *events, **options), spans


def on_and_off(measure, owner, name, replacement):
    """Return what `measure` gives, and what it gives with one attribute replaced."""
    with mock.patch.object(owner, name, replacement):
        off = measure()
    return measure(), off
