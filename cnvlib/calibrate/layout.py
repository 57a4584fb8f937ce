"""Which samples are fitted, and which kind of chromosome each marker is on."""

import numpy as np
from numpy.typing import NDArray

from cnvlib import genome
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Index, range_at
from cnvlib.blocks import SAMPLE_BLOCK

DIPLOID, SHARED, LIMITED = range(3)  # autosomes and the like; X; Y


def kinds(data: ArrayData) -> list[tuple[slice, int]]:
    """Return ranges of markers, each with its kind of chromosome."""
    return [(span, int(code)) for code, span in genome.spans(kind_by_marker(data))]


def kind_by_marker(data: ArrayData) -> NDArray[np.int8]:
    """Return each marker's kind of chromosome."""
    species = genome.SPECIES[data.species]
    kind = np.full(data.n_markers, DIPLOID, np.int8)
    for chrom, code in ((species.shared, SHARED), (species.limited, LIMITED)):
        kind[data.chromosomes.get(chrom, slice(0))] = code
    kind[data.values("pseudoautosomal", default=False)] = DIPLOID
    return kind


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
