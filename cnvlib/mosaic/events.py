"""Mosaic events and aneuploidy, and the germline calls that a mosaic explains away."""

import warnings

import numpy as np
import pandas as pd

from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import compact
from cnvlib.calls import directions
from cnvlib.errors import InputError, LeftOutWarning, some
from cnvlib.mosaic import clones, fragments, search
from cnvlib.segments.tables import locate

MIN_LENGTH = 2_000_000
WHOLE = 0.9  # of a chromosome's markers
# Above these fractions an array cannot tell a mosaic from a change in every cell.
CONSTITUTIONAL = {"loss": 0.85, "neutral": 0.78, "gain": 0.7}


def detect(
    data: ArrayData, *, min_length: int = MIN_LENGTH, n_threads: int | None = None
) -> pd.DataFrame:
    """Return the losses, gains and copy-neutral changes that only a fraction of the cells carry.

    They are sought wherever a sample should have two copies, against the noise on the rest of its
    autosomes. Calibrated data, such as ``study.data``, shows much smaller fractions than the input.
    Samples whose BAF is too noisy are left out, with a warning.

    Beside `sample`, `chrom`, `start`, `end` and `n_markers`, the columns are:

    `kind`, `kind_probability`
        "loss", "gain" or "neutral", by LRR; "undetermined" if none has a probability over 0.5.
    `fraction`
        The share of cells, by BAF.
    `imbalance`, `lrr`
        The distance of heterozygotes' BAF from its centre, and the shift in LRR.
    `confidence`
        The log likelihood ratio of the imbalance to none.
    `whole_chromosome`
        Whether the event holds 90% of the chromosome's markers.
    """
    events = _search_all(data, n_threads)
    return _public(data, events[_is_mosaic(events) & (_length(events) >= min_length)])


def aneuploidy(data: ArrayData, *, n_threads: int | None = None) -> pd.DataFrame:
    """Return the losses and gains of whole chromosomes, in some cells or in all.

    The columns are those of `detect`, with the mean `copies` in a cell and `mosaic` in place of
    `whole_chromosome`. Only chromosomes of which a sample should have two are searched: see also
    `loss_of_y`, and `qc.measure` for XXY and X0.
    """
    events = _search_all(data, n_threads)
    change = events["kind"].map(clones.KINDS).astype(float)
    events = events.assign(copies=2 + change * events["fraction"], mosaic=_is_mosaic(events))
    events = _public(data, events[events["kind"] != "neutral"])
    return events[events.pop("whole_chromosome")].reset_index(drop=True)


def resolve(
    data: ArrayData, calls: pd.DataFrame, *, n_threads: int | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the calls less the fragments of mosaic events, and the events that replace those.

    Only samples with a long call, or a cluster of calls, are searched. A call within an event stays
    if its LRR stands out from the event's; if only a part's does, it is cut down to that part, with
    its share of `confidence`. The events are as from `detect`, with the number of calls that each
    replaces as `n_calls`. Without BAF, or on a few loci, all calls stay.
    """
    tidy, rows, first, stop = locate(data, calls)
    tidy = tidy[["chrom", "start", "end"]].assign(
        row=rows, first=first, stop=stop, direction=directions(tidy)
    )
    suspects = fragments.suspects(tidy) if search.searchable(data) else rows[:0]
    events, _ = search.search(data, compact(suspects), n_threads)
    events = events[_is_mosaic(events) & (_length(events) >= MIN_LENGTH)].reset_index(drop=True)
    owner, parts = fragments.sort_out(data, tidy.reset_index(drop=True), events, n_threads)
    events["n_calls"] = np.bincount(owner[owner >= 0], minlength=len(events))
    kept = fragments.remaining(data, calls, owner, parts)
    return kept, _public(data, events[events["n_calls"] > 0])


def _search_all(data: ArrayData, n_threads: int | None) -> pd.DataFrame:
    data.require("lrr", "baf")
    if not search.searchable(data):
        raise InputError(
            f"The search for mosaics needs {search.MIN_AUTOSOMAL_MARKERS:,} autosomal markers to "
            f"learn the noise from; there are {data.autosomal.sum():,}."
        )
    events, noisy = search.search(data, slice(0, data.n_samples), n_threads)
    if noisy:
        warnings.warn(
            f"{len(noisy)} samples were not searched for mosaics, because their heterozygotes are "
            f"too few or too noisy: {some(data.values('sample')[noisy])}.",
            LeftOutWarning,
            stacklevel=3,
        )
    return events


def _length(events: pd.DataFrame) -> pd.Series:
    return events["end"] - events["start"]


def _is_mosaic(events: pd.DataFrame) -> pd.Series:
    limits = {k: clones.imbalance(clones.KINDS[k], f) for k, f in CONSTITUTIONAL.items()}
    limit = events["kind"].map(limits).astype(float).fillna(float(limits["gain"]))
    # BAF can understate a change: its bands are compressed on some chips, and random at no copies.
    lowest, highest = clones.lrr_shift([-1, 1], [0.95, 0.85])
    return (events["imbalance"] < limit) & ~((events["lrr"] < lowest) | (events["lrr"] > highest))


def _public(data: ArrayData, events: pd.DataFrame) -> pd.DataFrame:
    sizes = {chrom: span.stop - span.start for chrom, span in data.chromosomes.items()}
    whole = events["n_markers"] >= WHOLE * events["chrom"].map(sizes).astype(float)
    events = (
        events.drop(columns=["row", "first", "stop"])
        .assign(whole_chromosome=whole)
        .reset_index(drop=True)
    )
    events.attrs["build"] = data.build
    return events
