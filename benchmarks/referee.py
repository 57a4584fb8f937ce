"""Driving the outside referee, which plants CNVs in real noise and scores calls and dosages."""

import runpy
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from cnvlib import ArrayData, io

LOSS_SHIFT = -0.45


@cache
def script(shared: Path) -> dict[str, Any]:
    """Return the referee's functions."""
    return runpy.run_path(str(shared / "referee" / "referee.py"))


def judge(shared: Path, name: str) -> ModuleType:
    """Return another of the referee's judges: "designs", "population" or "real"."""
    with mock.patch.object(sys, "path", [str(shared / "referee"), *sys.path]):
        return import_module(name)


@cache
def population(shared: Path, seed: int, n_samples: int) -> Any:
    """Return the referee's population, which is slow to simulate."""
    return judge(shared, "population").simulate(seed, n_samples)


@dataclass(frozen=True)
class Planted:
    """A folder of the referee's."""

    shared: Path
    folder: Path

    @cached_property
    def data(self) -> ArrayData:
        files = sorted((self.folder / "signal").glob("*.txt"))
        return io.read_signal(files, markers=self.folder / "cohort.pfb")

    @cached_property
    def truth(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / "truth.tsv", sep="\t", dtype={"chrom": str})

    def recall(self, calls: pd.DataFrame | Path, samples: list[str] | None = None) -> pd.Series:
        """Return recall by size, at 0.5 other calls a sample; with `samples`, among those alone."""
        folder, scored = self.folder, self.folder / "scored.rawcnv"
        if isinstance(calls, Path):
            lines = calls.read_text().splitlines(keepends=True)
            scored.write_text(
                "".join(x for x in lines if not samples or x.split()[4][:-4] in samples)
            )
        else:
            io.write_rawcnv(calls, scored, failed=True)
        if samples:
            folder = self.folder / "subset"
            folder.mkdir(exist_ok=True)
            (folder / "cohort.pfb").write_bytes((self.folder / "cohort.pfb").read_bytes())
            self.truth[self.truth["sample"].isin(samples)].to_csv(folder / "truth.tsv", sep="\t")
        return script(self.shared)["score_calls"](folder, scored).loc[0.5]

    def dosage_r2(self, data: ArrayData) -> float:
        """Return the mean squared correlation of dosage and carrier status, for 3 to 5 markers."""
        path = self.folder / "dosage.npz"
        names = {f"{side}s": data.values(side).astype(str) for side in ("sample", "marker")}
        np.savez(path, **names, loss=data.values("p_loss"), gain=data.values("p_gain"))
        return float(script(self.shared)["score_dosage"](self.folder, path)["small"].mean())


def plant(
    shared: Path, scratch: Path, events: Any, seed: int = 1, loss_shift: float = LOSS_SHIFT
) -> Planted:
    """Plant "rare" or "common" events, or those of a generator like the referee's, in `brge126`."""
    referee = script(shared)
    events = referee[f"{events}_events"] if isinstance(events, str) else events
    folder = scratch / f"{events.__name__}_{seed}_{loss_shift}"
    if not (folder / "truth.tsv").exists():
        referee["plant"](events, shared / "data" / "cohorts" / "brge126", folder, seed, loss_shift)
    return Planted(shared, folder)


def unmasked(shared: Path, data: ArrayData, calls: pd.DataFrame) -> pd.DataFrame:
    """Return the calls that lie mostly outside the referee's mask of known CNVs."""
    masked = script(shared)["in_mask"](data.markers.reset_index(drop=True))
    spans = [data.marker_span(call.chrom, call.start, call.end) for call in calls.itertuples()]
    return calls[[masked[span].mean() < 0.5 for span in spans]]
