"""Calls as a user gets them, in real noise with life-like CNVs, beside PennCNV at its best.

Losses and gains of 3 to 50 markers are planted, as the referee does it, in chr21 of 119 real
Illumina samples (``brge126``): 0.3 a sample, with an LRR of -0.34 for one copy, 12 times over.
Both programs read files, and every call at their default thresholds counts. PennCNV gets the
cohort's PFB, and signal less each marker's median, which doubles its recall. It calls each sample
alone, so only the samples with a planted CNV are scored. A call finds a CNV if each covers half of
the other's markers. Other calls touch no planted CNV, and lie outside known polymorphic regions:
they are false, or real and not planted.
"""

from collections.abc import Iterator
from itertools import cycle, product
from pathlib import Path

import numpy as np
import pandas as pd

import cnvlib
from benchmarks import peers, referee
from benchmarks.harness import Figure, Options
from cnvlib import ArrayData, calls, io

EVENTS_PER_SAMPLE, LOSS_SHIFT = 0.3, -0.34


def _real(shared: Path) -> ArrayData:
    markers, lrr, baf = referee.script(shared)["read_cohort"](shared / "data/cohorts/brge126")
    return ArrayData.from_arrays(
        markers=markers[["name", "chrom", "pos"]],
        samples=pd.DataFrame({"sample": lrr.columns}),
        lrr=lrr.to_numpy().T,
        baf=baf.to_numpy().T,
    )


def _plant(shared: Path, data: ArrayData, seed: int) -> tuple[ArrayData, pd.DataFrame]:
    script, rng = referee.script(shared), np.random.default_rng(seed)
    lrr, baf = data.values("lrr").copy(), data.values("baf").copy()
    masked = script["in_mask"](data.markers.reset_index(drop=True))
    broken = np.diff(data.values("pos")) > script["MAX_GAP"]
    response = -LOSS_SHIFT * rng.normal(1, script["RESPONSE_SD"], data.n_markers).clip(0.2)
    carriers = rng.choice(data.n_samples, round(EVENTS_PER_SAMPLE * data.n_samples), replace=False)
    kinds, events = rng.permutation(list(product(script["SIZES"], (1, 3)))), []
    for row, (size, copies) in zip(carriers, cycle(kinds)):
        span = script["place"](size, masked.copy(), broken, rng)
        script["add_event"](lrr[row], baf[row], span, copies, response, rng)
        events.append((row, span.start, span.stop, copies))
    *where, copies = np.transpose(events)
    return data.assign(lrr=lrr, baf=baf), calls.from_indices(data, *where, copy_number=copies)


def _calls(data: ArrayData, carriers: list[str], options: Options) -> dict[str, pd.DataFrame]:
    folder, pfb = options.scratch, options.scratch / "chip.pfb"
    io.write_pfb(data, pfb)
    files = io.write_signal(data, folder / "signal", overwrite=True)
    found = {"cnvlib": cnvlib.analyze(io.read_signal(files, markers=pfb)).calls}
    if options.penncnv:
        centred = data.assign(lrr=data.values("lrr") - data["lrr"].to_pandas().median().to_numpy())
        files = io.write_signal(centred.sel(samples=carriers), folder / "centred", overwrite=True)
        theirs = io.read_calls(peers.penncnv(options, files, pfb))
        found["PennCNV"] = theirs.assign(sample=[Path(name).stem for name in theirs["sample"]])
    return {name: own[own["sample"].isin(carriers)] for name, own in found.items()}


def _scored(
    shared: Path, data: ArrayData, truth: pd.DataFrame, found: pd.DataFrame
) -> pd.DataFrame:
    """Return each planted CNV's size, whether it is found, and its sample's other calls."""
    found = found.reset_index(drop=True)
    event = truth.set_index("sample").loc[found["sample"]].reset_index()
    first, stop, event_first, event_stop = (
        np.searchsorted(data.values("pos"), table[edge], "right")
        for table in (found, event)
        for edge in ("start", "end")
    )
    common = np.minimum(stop, event_stop) - np.maximum(first, event_first)
    common *= (found["copy_number"] < 2).to_numpy() == (event["copy_number"] < 2).to_numpy()
    right = 2 * common >= np.maximum(stop - first, event_stop - event_first)
    others = referee.unmasked(shared, data, found[common <= 0])["sample"].value_counts()
    return truth[["n_markers"]].assign(
        found=truth["sample"].isin(found["sample"][right]),
        others=others.reindex(truth["sample"], fill_value=0).to_numpy(),
    )


def run(options: Options) -> Iterator[Figure]:
    if options.shared is None:
        return
    real, scores = _real(options.shared), []
    for seed in range(options.size(12, 1)):
        data, truth = _plant(options.shared, real, seed)
        for name, found in _calls(data, list(truth["sample"]), options).items():
            scores.append(_scored(options.shared, data, truth, found).assign(program=name))
    for name, own in pd.concat(scores).groupby("program"):
        yield Figure(f"{name}: CNVs planted", len(own))
        yield Figure(f"{name}: recall, all", own["found"].mean())
        yield Figure(f"{name}: recall, small", own["found"][own["n_markers"] <= 5].mean())
        yield Figure(f"{name}: other calls a sample", own["others"].mean())
        for size, share in own.groupby("n_markers")["found"].mean().items():
            yield Figure(f"{name}: recall at {size} markers", share)
