"""Speed from files to calls, beside the peers on the same signal.

The signal is real: chr21 of 117 samples of ``brge126``, repeated as 22 chromosomes. cnvlib reads
it, runs the whole of ``analyze``, and writes the calls, on one thread. PennCNV calls each sample
alone, so it is timed on 4 of the same files; ``bcftools cnv`` gets one sample's uncompressed BCF.
The IDAT files are of 30 simulated arrays at 100,000 markers, and come with a cluster file.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import cnvlib
from benchmarks import peers
from benchmarks.beadchips import BeadChip
from benchmarks.bench_default import real_chip
from benchmarks.harness import Figure, Options, seconds
from cnvlib import ArrayData, blocks, io

PENNCNV_FILES = 4


def _cost(read: Callable[[], ArrayData], folder: Path, method: str = "cohort") -> float:
    shapes = []

    def work() -> None:
        study = cnvlib.analyze(read(), method=method)
        io.write_rawcnv(study.calls, folder / "calls.rawcnv", failed=True)
        shapes.append(study.data.shape)

    with blocks.using(n_threads=1, progress=False):
        return seconds(work, 5) / np.prod(shapes[0]) * 1e9


def _against(
    name: str, ours: float, peer: str, theirs: float | None, target: float | None = None
) -> Iterator[Figure]:
    yield Figure(name, ours, "ns a cell")
    if theirs:
        yield Figure(f"{name}: {peer}", theirs, "ns a cell")
        yield Figure(f"{name}: faster than {peer}", theirs / ours, "times", at_least=target)


def _real(options: Options) -> Iterator[Figure]:
    data, folder = real_chip(options, options.size(22, 1)), options.scratch
    files, pfb = io.write_signal(data, folder / "signal"), folder / "chip.pfb"
    io.write_pfb(data, pfb)
    io.write_zarr(data, folder / "store")

    def penncnv(count: int) -> float | None:
        work = partial(peers.penncnv, options, files[:count], pfb)
        return options.penncnv and seconds(work, 1) / count / data.n_markers * 1e9

    one, every = (partial(io.read_signal, chosen, markers=pfb) for chosen in (files[:1], files))
    for name, read, count, target in (("One file", one, 1, 20), ("Text", every, PENNCNV_FILES, 60)):
        theirs, ours = penncnv(count), _cost(read, folder, "penncnv")
        yield from _against(f"{name}, PennCNV's model", ours, "PennCNV", theirs, target)
        yield from _against(f"{name}, default", _cost(read, folder), "PennCNV", theirs)
    if theirs := peers.bcftools_cnv_ns_per_cell(options, data):
        read = partial(io.read_signal, peers.write_bcf(data, folder / "signal.bcf"))
        yield from _against("BCF, default", _cost(read, folder), "bcftools cnv", theirs)
    stored = _cost(partial(io.open_zarr, folder / "store"), folder)
    yield Figure("Store, default", stored, "ns a cell")


def run(options: Options) -> Iterator[Figure]:
    if options.shared:
        yield from _real(options)
    folder = options.scratch
    BeadChip({(0, 0): options.size(100_000, 3000)}).write(folder, 30)
    chip = {"markers": folder / "chip.bpm", "clusters": folder / "chip.egt"}
    scanned = _cost(partial(io.read_signal, folder / "scans", **chip), folder)
    yield Figure("IDAT, default", scanned, "ns a cell")
