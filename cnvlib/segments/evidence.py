"""Going back to the signal: how well each copy number explains a sample's interval."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnvlib import blocks
from cnvlib._core.data import ArrayData
from cnvlib._core.ranges import depth
from cnvlib._core.tiles import Doubles, Floats, Tile, compact, positions
from cnvlib.hmm.decoding import dense_emissions
from cnvlib.hmm.model import Chain, model_of

# From log emissions [sample, marker, copies], and rows of (sample, first, stop, ...) that index
# them, to a row of numbers for each.
Summary = Callable[[Floats, NDArray[np.intp]], Doubles]

_SLAB = 1 << 16  # markers
_TILE_CELLS = 1 << 20


def highest_copies(data: ArrayData) -> int:
    """Return the highest copy number of the model that `data` carries."""
    return max(model_of(data).copies)


def log_likelihoods(
    data: ArrayData,
    sample: NDArray[np.integer],
    first: NDArray[np.integer],
    stop: NDArray[np.integer],
    n_threads: int | None,
) -> Doubles:
    """Return [interval, copies], less each row's best; all 0 for a sample of -1 or no markers."""
    sums = summarize(data, np.c_[sample, first, stop], _sums, highest_copies(data) + 1, n_threads)
    return sums - reduce(np.maximum, sums.T)[:, None]


def summarize(
    data: ArrayData, requests: NDArray[np.intp], summary: Summary, width: int, n_threads: int | None
) -> Doubles:
    """Return `summary`'s `width` numbers for each request: a sample, first, stop and any more."""
    out = np.zeros((len(requests), width))
    sample, first, stop = requests[:, :3].T
    batches = list(_batches(requests, np.flatnonzero((sample >= 0) & (stop > first))))
    tiles = [requests[batch] for batch in batches]
    chain = model_of(data).bind(data)
    parts = blocks.run(_apply, chain, tiles, summary, label="Signal", n_threads=n_threads)
    for batch, part in zip(batches, parts, strict=True):
        out[batch] = part
    return out


def _markers(requests: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the markers that any request covers."""
    low = requests[:, 1].min()
    first, stop = (requests[:, 1:3] - low).T
    return low + np.flatnonzero(depth(first, stop, stop.max()))


def _grouped(rows: NDArray[np.intp], keys: NDArray[Any]) -> list[NDArray[np.intp]]:
    order = np.argsort(keys, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(keys[order])) + 1)


def _batches(requests: NDArray[np.intp], rows: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
    if not len(rows):
        return
    rank = np.searchsorted(_markers(requests[rows]), requests[rows, 1])
    for slab in _grouped(rows, rank // _SLAB):
        samples = requests[slab, 0]
        tiles = blocks.by_samples(np.unique(samples), _markers(requests[slab]), _TILE_CELLS)
        tops = [positions(tile.samples)[0] for tile in tiles]
        yield from _grouped(slab, np.searchsorted(tops, samples, "right"))


def _apply(chain: Chain, requests: NDArray[np.intp], summary: Summary) -> Doubles:
    samples, markers, local = np.unique(requests[:, 0]), _markers(requests), requests.copy()
    local[:, 0] = np.searchsorted(samples, requests[:, 0])
    local[:, 1:3] = np.searchsorted(markers, requests[:, 1:3])
    emissions = dense_emissions(chain, Tile(compact(samples), compact(markers)))
    states = [chain.copies.index(n) for n in range(max(chain.copies) + 1)]
    return summary(emissions if len(states) == len(chain.copies) else emissions[..., states], local)


def _sums(emissions: Floats, requests: NDArray[np.intp]) -> Doubles:
    """Sum between neighbouring ends first: the running total is then over few terms."""
    ends, place = np.unique(requests[:, 1:], return_inverse=True)
    totals = np.zeros((len(emissions), len(ends), emissions.shape[2]))
    np.cumsum(np.add.reduceat(emissions, ends[:-1], 1, np.float64), axis=1, out=totals[:, 1:])
    sample, (first, stop) = requests[:, 0], place.reshape(-1, 2).T
    return totals[sample, stop] - totals[sample, first]
