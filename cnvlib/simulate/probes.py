"""A study as a laboratory delivers it: CEL files, with the chip's library files."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib import calls
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath
from cnvlib._core.tiles import Floats
from cnvlib.simulate.cel_files import write_cel
from cnvlib.simulate.chip import CHIP_TYPE, Chip
from cnvlib.simulate.cohorts import cohort
from cnvlib.simulate.planting import Seed

_BATCH_SD = 0.03


class Scans(NamedTuple):
    """The files of a simulated study, and what is true of it.

    Parameters
    ----------
    cels, probe_tabs, annotations
        The files that were written.
    samples
        The sample sheet, with `sex` and `batch`.
    truth
        The CNVs, as a table of calls.
    """

    cels: list[Path]
    probe_tabs: list[Path]
    annotations: list[Path]
    samples: pd.DataFrame
    truth: pd.DataFrame


def scans(
    folder: FilePath,
    n_samples: int = 40,
    n_markers: int = 20_000,
    *,
    rng: Seed = None,
    layout: str = "calvin",
    noise: float = 1.0,
    rare_rate: float = 2e-4,
    n_common: int | None = None,
    batch_size: int = 96,
) -> Scans:
    """Write a CEL file for each sample of a simulated cohort, and the design of its chip.

    As on SNP 6.0, half of the markers are SNPs with six probes, and half have one probe. The
    physics has what the fitted model lacks: saturation, an error for each sequence, amplification
    that varies by fragment, array and batch, and uneven images.

    Parameters
    ----------
    folder
        Where to write; it is created if need be.
    n_samples, n_markers, rng
        As for `cohort`.
    layout
        That of the CEL files: "v3", "v4" or "calvin".
    noise
        A factor on the random part of the intensities.
    rare_rate, n_common, batch_size
        As for `cohort`.

    Returns
    -------
    Scans
        The files, the sample sheet and the true CNVs.
    """
    generator, folder = np.random.default_rng(rng), Path(folder).expanduser()
    data, truth = cohort(
        n_samples,
        n_markers,
        rng=generator,
        rare_rate=rare_rate,
        n_common=n_common,
        batch_size=batch_size,
        lazy=True,
    )
    markers = data.markers.rename_axis("name").reset_index()
    chip = Chip.draw(markers.assign(polymorphic=generator.random(n_markers) < 0.5), generator)
    folder.mkdir(parents=True, exist_ok=True)
    samples = data.samples.reset_index()
    cels = [folder / f"{name}.CEL" for name in samples["sample"]]
    for row, path in enumerate(cels):
        if row % batch_size == 0:
            batch = generator.normal(0, _BATCH_SD, n_markers).astype(np.float32)
        alleles = _alleles(data, row, truth[truth["sample"] == path.stem], generator)
        image = chip.scan(alleles, batch, noise, generator)
        write_cel(path, image, chip_type=CHIP_TYPE, layout=layout)
    return Scans(cels, *chip.write(folder), samples, truth)


def _alleles(data: ArrayData, row: int, events: pd.DataFrame, rng: np.random.Generator) -> Floats:
    """Return a sample's copies of A and B. A gain repeats one of its two haplotypes."""
    copies: NDArray[np.int8] = np.zeros((2, data.n_markers), np.int8)
    for span, ploidy in data.ploidy_ranges:
        copies[: ploidy[row], span] = 1
    ranges = calls.marker_ranges(data, events)
    for first, stop, total in zip(*ranges, events["copy_number"], strict=True):
        copies[:, first:stop] = [[max(total - 1, min(total, 1))], [total > 1]]
    b = (copies * (rng.random(copies.shape, np.float32) < data.values("pfb"))).sum(0)
    return np.stack([copies.sum(0) - b, b]).astype(np.float32)
