"""`read_cel`: from CEL files and a design to an `ArrayData` of probe intensities."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from cnvlib import blocks
from cnvlib._core import tiles
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath, as_paths
from cnvlib._core.tiles import Floats, Tile
from cnvlib.errors import InputError, some
from cnvlib.io.affymetrix.cel_grid import open_cel, read_cel_grid
from cnvlib.io.affymetrix.design import Design, same_chip
from cnvlib.io.annotations.sample_ids import load_sheet, match_samples
from cnvlib.io.signal.formats import expand

Shape = tuple[int, ...]

_CEL_SUFFIX = re.compile(r"(?i)\.cel(\.(gz|bz2|xz|zip))?$")


def read_cel(
    paths: FilePath | Iterable[FilePath],
    *,
    design: Design,
    samples: FilePath | pd.DataFrame | None = None,
    n_threads: int | None = None,
) -> ArrayData:
    """Open CEL files of one chip. Each is checked now; its `intensity` is read on access.

    Parameters
    ----------
    paths
        A file, a glob or a folder (of which ``*.CEL``, compressed or not, are taken), or a list of
        them. A sample is named after its file.
    design
        From `read_design`. A file of another chip type or size is refused.
    samples
        A sample sheet, as in `read_signal`.
    n_threads
        How many files to check at once.

    Returns
    -------
    ArrayData
        With `intensity` by sample and probe, and the design's variables.
    """
    if not isinstance(design, Design):
        raise InputError(f"design must come from io.read_design; found {type(design).__name__}.")
    files = _files(paths)
    headers = list(blocks.run(_header, None, files, label="Checking", n_threads=n_threads))
    shape = _common_shape(files, headers, design)
    listed, unused = _samples(files, samples)
    # A marker of its own, so that the design's are not checked and sorted again.
    stand_in = pd.DataFrame({"name": ["none"], "chrom": ["1"], "pos": [1]})
    described = ArrayData.from_arrays(markers=stand_in, samples=listed).ds.drop_dims("marker")
    if shared := set(described.variables) & set(design.ds.variables):
        raise InputError(f"The samples' column {some(shared)} clashes with a variable: rename it.")
    index = design.ds["y"].values * np.int32(shape[1]) + design.ds["x"].values
    reader = _Intensities(tuple(file.resolve() for file in files), shape, index)
    intensity = tiles.derived(reader.read, (len(files), len(index)), ("sample", "probe"))
    ds = design.ds.assign_coords(sample=xr.Variable("sample", described.indexes["sample"]))
    sheets = as_paths(samples) if isinstance(samples, str | PathLike) else []
    ds = ds.assign_attrs(inputs=[str(file.resolve()) for file in (*files, *sheets)])
    data = ArrayData(ds.assign(described.data_vars)).assign(intensity=intensity)
    return data.leaving_out(unused).record("io.read_cel", files=len(files))


@dataclass(frozen=True, eq=False)
class _Intensities:
    files: tuple[Path, ...]
    shape: Shape
    index: NDArray[np.int32]

    def read(self, tile: Tile) -> Floats:
        out, index = np.empty(tile.shape, np.float32), self.index[tile.markers]
        for row, sample in zip(out, tiles.positions(tile.samples), strict=True):
            grid = read_cel_grid(self.files[sample])
            if grid.shape != self.shape:
                raise InputError(f"{self.files[sample]}: has changed since it was opened.")
            grid.take(index, out=row, mode="clip")
        return out


def _files(paths: FilePath | Iterable[FilePath]) -> list[Path]:
    files = []
    for path in as_paths(paths):
        found = [f for f in expand(path) if not path.is_dir() or _CEL_SUFFIX.search(f.name)]
        if not found:
            raise InputError(f"{path}: the folder has no file that ends in .CEL or .CEL.gz.")
        files += found
    if not files:
        raise InputError("The list of CEL files is empty.")
    return files


def _header(_: None, path: Path) -> tuple[str | None, Shape]:
    cel = open_cel(path)
    return cel.chip_type, cel.cells.shape


def _common_shape(
    files: list[Path], headers: list[tuple[str | None, Shape]], design: Design
) -> Shape:
    """Refuse a file that differs from the design or, where that is silent, from most others."""
    chips = Counter(chip for chip, _ in headers if chip)
    expected = design.chip_type or max(chips, key=chips.__getitem__, default=None)
    shape = design.shape or Counter(shape for _, shape in headers).most_common(1)[0][0]
    needed = [int(design.ds[side].values.max()) + 1 for side in "yx"]
    for file, (chip, own) in zip(files, headers, strict=True):
        if chip and expected and not same_chip(chip, expected):
            whose = "the design is" if design.chip_type else "the other files are"
            raise InputError(
                f"{file}: a CEL of the chip {chip!r}, but {whose} of {expected!r}. Leave it out, "
                "or read it with its own design."
            )
        if own != shape or own[0] < needed[0] or own[1] < needed[1]:
            rows, cols = needed if own == shape else shape
            raise InputError(
                f"{file}: has {own[0]} rows of {own[1]} cells ({chip or 'no chip type'}), but the "
                f"design needs {rows} of {cols}. Is it of another chip?"
            )
    return shape


def _samples(
    files: list[Path], sheet: FilePath | pd.DataFrame | None
) -> tuple[pd.DataFrame, Counter[str]]:
    names = [_CEL_SUFFIX.sub("", f.name) if _CEL_SUFFIX.search(f.name) else f.stem for f in files]
    found = pd.DataFrame({"sample": names, "file": [file.name for file in files]})
    if (twice := found["sample"].duplicated()).any():
        name = names[twice.argmax()]
        both = (file for file, own in zip(files, names, strict=True) if own == name)
        raise InputError(f"{some(both)} would be the same sample, {name!r}. Rename or drop one.")
    return match_samples(found, load_sheet(sheet))
