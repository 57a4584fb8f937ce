"""Input for PennCNV: a signal file for each sample, a PFB file and a GC model."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cnvlib import blocks, genome
from cnvlib._core import chips
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath
from cnvlib._core.tiles import Source, Tile
from cnvlib.alleles import with_pfb
from cnvlib.errors import InputError, some
from cnvlib.io._text.write import (
    joined,
    refuse_inputs,
    require_plain,
    write_line,
    write_rows,
    writing,
)
from cnvlib.qc.metrics import reads_y

_HEADER = ("Name", "Chr", "Position")
_INTENSITY_ONLY = np.float32(2)


def write_signal(
    data: ArrayData, folder: FilePath, *, overwrite: bool = False, n_threads: int | None = None
) -> list[Path]:
    """Write each sample's `lrr` and `baf` to ``folder/SAMPLE.txt``, for PennCNV.

    After `calibrate.apply` this is the calibrated signal. Intensity-only markers have a BAF of 2.
    In a study of several chips, each sample has its own chip's markers.

    Parameters
    ----------
    data : ArrayData
        The signal.
    folder : str or path
        Where to write; it is made if need be.
    overwrite : bool
        Replace files that are there. The data's own input is never replaced.
    n_threads : int, optional
        How many threads to use.

    Returns
    -------
    list of Path
        The files, in the samples' order.
    """
    data.require("lrr")
    samples = data.values("sample")
    require_plain(samples, "sample")
    folder = Path(folder).expanduser()
    paths = [folder / (re.sub(r"^[.-]|[^\w.+@-]", "_", sample) + ".txt") for sample in samples]
    if (same := pd.Index([path.name.lower() for path in paths]).duplicated(keep=False)).any():
        raise InputError(f"The samples {some(samples[same])} would share a file. Rename them.")
    refuse_inputs(paths, data)
    if not overwrite and (present := [path.name for path in paths if path.exists()]):
        raise InputError(f"{folder} has {some(present)} already. Pass overwrite=True to replace.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    with blocks.using(n_threads=n_threads):
        for part in chips.split(data).values() or [data]:
            _write_chip(part, np.array(paths)[data.sample_indices(part.values("sample"))])
    return paths


def _write_chip(data: ArrayData, paths: np.ndarray) -> None:
    source, samples = data.source("lrr", optional=["baf"]), data.values("sample")
    sites = pc.utf8_slice_codeunits(joined(_sites(data), "\t", "\t"), 0, -1)
    tiles = blocks.by_samples(slice(0, data.n_samples), slice(0, data.n_markers))
    jobs = [(tile, samples[tile.samples], paths[tile.samples]) for tile in tiles]
    has_baf = data.values("polymorphic") & ("baf" in data)
    list(blocks.run(_write, source, jobs, sites, has_baf, label="Writing", checkpoint=False))


def write_pfb(data: ArrayData, path: FilePath, *, n_threads: int | None = None) -> None:
    """Write a PFB file. SNPs without a `pfb` get the cohort's; intensity-only markers get 2.

    Parameters
    ----------
    data : ArrayData
        The signal.
    path : str or path
        The file; ``.gz`` compresses.
    n_threads : int, optional
        How many threads to use.
    """
    pfb = with_pfb(data, n_threads=n_threads).values("pfb")
    usable = data.values("polymorphic") & np.isfinite(pfb)
    with writing(path, data) as file:
        write_line(file, [*_HEADER, "PFB"])
        write_rows(file, [*_sites(data), np.where(usable, pfb, _INTENSITY_ONLY)])


def write_gc_model(data: ArrayData, path: FilePath) -> None:
    """Write `gc` as a GC model, in per cent. Markers without one have no row.

    Parameters
    ----------
    data : ArrayData
        Data with `gc`, as from `with_gc`.
    path : str or path
        The file; ``.gz`` compresses.
    """
    gc = data.values("gc")
    known = np.isfinite(gc)
    with writing(path, data) as file:
        write_line(file, [*_HEADER, "GC"])
        write_rows(file, [*(column.filter(known) for column in _sites(data)), 100 * gc[known]])


def _sites(data: ArrayData) -> list[pa.Array]:
    require_plain(data.values("marker"), "marker")
    require_plain(data.chromosomes, "chromosome")
    # On X, PennCNV would take a man's two copies of the pseudoautosomal regions for a gain.
    chrom = np.where(reads_y(data), genome.PSEUDOAUTOSOMAL, data.values("chrom"))
    return [pa.array(column) for column in (data.values("marker"), chrom, data.values("pos"))]


def _write(
    source: Source, job: tuple[Tile, Any, Any], sites: pa.Array, has_baf: np.ndarray
) -> None:
    tile, samples, paths = job
    lrr = source.read("lrr", tile)
    baf = source.read("baf", tile) if "baf" in source else lrr
    for row, (sample, path) in enumerate(zip(samples, paths, strict=True)):
        with writing(path) as file:
            write_line(file, [*_HEADER, f"{sample}.Log R Ratio", f"{sample}.B Allele Freq"])
            signal = np.stack([lrr[row], np.where(has_baf, baf[row], _INTENSITY_ONLY)], axis=1)
            write_rows(file, [sites, signal])
