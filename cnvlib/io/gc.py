"""GC content around each marker, from a reference genome in FASTA."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnvlib import blocks, genome
from cnvlib.data import ArrayData
from cnvlib.errors import InputError, some
from cnvlib.saving import FilePath
from cnvlib.tiles import Doubles, Mask

_PIECE = 1 << 23


def with_gc(
    data: ArrayData, fasta: FilePath, *, window: int = 1_000_000, n_threads: int | None = None
) -> ArrayData:
    """Return data with `gc`: the share of G and C among the known bases around each marker.

    `window` is the whole width in bases; the default is that of PennCNV's GC models. `fasta` must
    be of the markers' build, plain or compressed by bgzip; an index is written beside it if there
    is none. Markers on a sequence that it lacks get NaN.
    """
    if window < 1:
        raise InputError(f"window must be 1 or more, not {window}.")
    path = Path(fasta).expanduser()
    with _open(path) as reference:
        lengths = {name: len(reference[name]) for name in reference.keys()}  # noqa: SIM118
    tidied = genome.name_chromosomes(list(lengths), data.species)[0]
    sequences = dict(zip(tidied.tolist(), lengths, strict=True))
    sequences.setdefault(genome.PSEUDOAUTOSOMAL, sequences.get("X", ""))
    spans = [(sequences[c], span) for c, span in data.chromosomes.items() if sequences.get(c)]
    if not spans:
        raise InputError(
            f"{path}: has the sequences {some(lengths)}, but the markers are on "
            f"{some(data.chromosomes)}. Rename one or the other."
        )
    pos, gc = data.values("pos"), np.full(data.n_markers, np.nan, np.float32)
    jobs = [(name, pos[span]) for name, span in spans]
    for name, places in jobs:
        if places[-1] > lengths[name]:
            raise InputError(
                f"{path}: {name!r} has {lengths[name]:,} bases, but a marker lies at "
                f"{places[-1]:,}. Is the genome of another build?"
            )
    shares = blocks.run(_shares, path, jobs, window, label="GC", n_threads=n_threads)
    for (_, span), share in zip(spans, shares, strict=True):
        gc[span] = share
    return data.assign(gc=gc).record("io.with_gc", window=window)


def _open(path: Path) -> Any:
    try:
        import pyfaidx
    except ImportError as error:
        raise InputError(f"{path}: reading FASTA needs cnvlib-arrays[fasta].") from error
    try:
        return pyfaidx.Fasta(str(path), as_raw=True, sequence_always_upper=True)
    except Exception as error:  # pyfaidx's error classes have no base of their own
        raise InputError(f"{path}: cannot be read as FASTA: {error}") from error


def _shares(path: Path, job: tuple[str, NDArray[np.int64]], window: int) -> Doubles:
    name, pos = job
    with _open(path) as reference:
        sequence = reference[name]
        start = pos - 1 - window // 2
        edges = np.clip([start, start + window], 0, len(sequence))
        before = np.zeros((2, *edges.shape), np.int64)
        for first in range(int(edges.min()), int(edges.max()), _PIECE):
            bases = np.frombuffer(sequence[first : first + _PIECE].encode(), np.uint8)
            within = np.clip(edges - first, 0, len(bases))
            for counts, pair in zip(before, (b"GC", b"AT"), strict=True):
                counts += _count_before((bases == pair[0]) | (bases == pair[1]), within)
    strong, weak = before[:, 1] - before[:, 0]
    return np.where(strong + weak > 0, strong / np.maximum(strong + weak, 1), np.nan)


def _count_before(found: Mask, places: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return how many are true before each place. Packed as bits, the sum is an eighth as long."""
    bits = np.append(np.packbits(found, bitorder="little"), np.uint8(0))
    byte, bit = np.divmod(places, 8)
    return np.bitwise_count(bits).cumsum(dtype=np.int64)[byte] - np.bitwise_count(bits[byte] >> bit)
