"""Which samples are fitted, which kind of chromosome each marker is on, and CNV shifts by tile."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from cnvlib import genome
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Floats, Index, Tile, range_at
from cnvlib.blocks import SAMPLE_BLOCK
from cnvlib.errors import InputError

DIPLOID, SHARED, LIMITED = range(3)  # autosomes and the like; X; Y


def kinds(data: ArrayData) -> list[tuple[slice, int]]:
    """Return ranges of markers, each with its kind of chromosome."""
    species = genome.SPECIES[data.species]
    kind = np.full(data.n_markers, DIPLOID)
    for chrom, code in ((species.shared, SHARED), (species.limited, LIMITED)):
        kind[data.chromosomes.get(chrom, slice(0))] = code
    kind[data.values("pseudoautosomal", default=False)] = DIPLOID
    return [(span, int(code)) for code, span in genome.spans(kind)]


def kind_at(kinds: list[tuple[slice, int]], markers: Index) -> int:
    """Return the kind of chromosome that the first of `markers` is on."""
    return range_at(kinds, markers)[1]


def ploidies(data: ArrayData) -> NDArray[np.int8]:
    """Return [sample, kind of chromosome]: the expected copies."""
    species, sex = genome.SPECIES[data.species], data.values("sex", default=None)
    names = genome.PSEUDOAUTOSOMAL, species.shared, species.limited
    return np.stack([genome.ploidy(name, sex, data.species) for name in names], axis=1)


def fitted_samples(
    data: ArrayData, limit: int, rng: int | np.random.Generator | None
) -> NDArray[np.intp]:
    """Return about `limit` samples at most that passed, or of all if none did.

    They come in whole blocks, which a store reads quickly, spread evenly so that batches are too.
    """
    passed = data.values("passed", default=True)
    usable = np.flatnonzero(passed) if passed.any() else np.arange(data.n_samples)
    if len(usable) <= limit:
        return usable
    block = usable // SAMPLE_BLOCK
    occupied = np.unique(block)
    strata = np.array_split(occupied, max(len(occupied) * limit // len(usable), 1))
    generator = np.random.default_rng(rng)
    return usable[np.isin(block, [generator.choice(stratum) for stratum in strata])]


def as_shift(shift: Any, data: ArrayData) -> csr_array:
    """Return an expected CNV shift, dense or sparse or None, as a sparse sample x marker matrix."""
    matrix = csr_array(data.shape if shift is None else shift, dtype=np.float32)
    if matrix.shape != data.shape:
        raise InputError(
            f"shift has shape {matrix.shape}; expected samples x markers, {data.shape}."
        )
    return matrix


def cells(shift: csr_array, tile: Tile) -> tuple[tuple[NDArray[np.intp], NDArray[np.intp]], Floats]:
    """Return the rows and columns of a tile that have a shift, and its values."""
    part = shift[tile.samples][:, tile.markers].tocoo()
    return (part.row, part.col), part.data
