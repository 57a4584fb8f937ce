"""Speed of calling.

All inputs come from ``simulate.cohort``, with 200,000 markers. PennCNV and cnvlib read the same
signal files and PFB; cnvlib runs the whole of ``analyze(method="penncnv")``, with quality control
and posteriors, and writes the calls. ``bcftools cnv`` calls one sample from an uncompressed BCF.
Emissions and Viterbi are ``hmm.call`` on signal in memory, from the samples' medians to the table
of calls. All is on one thread, unless it says two.

One file fills one of the 16 vector lanes, and parsing it and the PFB takes half of its time. At
64 samples a second thread gains less: a fifth of the run is serial set-up and tables.
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cnvlib
from benchmarks import peers
from benchmarks.harness import Figure, Options, command, in_new_process, seconds
from cnvlib import hmm, io, simulate


def run(options: Options) -> Iterator[Figure]:
    n_markers = options.size(200_000, 2000)
    yield from _from_files(options, n_markers)
    peer = peers.bcftools_cnv_ns_per_cell(options)
    if peer:
        yield Figure("``bcftools cnv``", peer, "ns a cell")

    (one, two), peak = in_new_process(_viterbi, 64, n_markers)
    yield from _against("Emissions and Viterbi, 64 samples", one / 64 / n_markers, peak, peer, 80)
    yield Figure("The same: two threads against one", one / two, "times", at_least=1.7)
    n_samples = options.size(500, 20)
    (one, two), _ = in_new_process(_viterbi, n_samples, n_markers)
    name = f"Emissions and Viterbi, {n_samples} samples: two threads against one"
    yield Figure(name, one / two, "times", at_least=1.7)
    (one, two), peak = in_new_process(_default, n_samples, n_markers)
    name = f"The whole default, {n_samples} samples"
    yield from _against(name, one / n_samples / n_markers, peak, peer, 10)
    yield Figure("The same: two threads against one", one / two, "times")
    importing = seconds(lambda: command(sys.executable, "-c", "import cnvlib"))
    yield Figure("Starting Python and ``import cnvlib``", importing, "s", at_most=0.6)


def _against(
    name: str, per_cell: float, peak: float, peer_ns: float | None, target: float
) -> Iterator[Figure]:
    yield Figure(name, per_cell * 1e9, "ns a cell")
    yield Figure("The same: peak memory, with the input", peak, "GB")
    if peer_ns:
        yield Figure(
            "The same: faster than the peer", peer_ns / per_cell / 1e9, "times", at_least=target
        )


def _from_files(options: Options, n_markers: int) -> Iterator[Figure]:
    data = simulate.cohort(options.size(64, 2), n_markers, rng=0, sex_chromosomes=False).data
    files, pfb = io.write_signal(data, options.scratch / "signal"), options.scratch / "chip.pfb"
    io.write_pfb(data, pfb)
    for name, chosen, target in ((f"{len(files)} files", files, 60), ("One file", files[:1], 20)):
        cells, peer = len(chosen) * n_markers, peers.penncnv_seconds(options, chosen, pfb)
        if peer:
            yield Figure(f"{name} to calls: PennCNV", peer / cells * 1e9, "ns a cell")
        ours, peak = in_new_process(_files_to_calls, chosen, pfb)
        yield from _against(
            f"{name} to calls: cnvlib", ours / cells, peak, peer and peer / cells * 1e9, target
        )


def _files_to_calls(files: list[Path], pfb: Path) -> float:
    def work() -> None:
        data = io.read_signal(files, markers=pfb, n_threads=1)
        io.write_rawcnv(
            cnvlib.analyze(data, method="penncnv", n_threads=1).calls, pfb.with_name("calls.rawcnv")
        )

    return seconds(work)


def _viterbi(n_samples: int, n_markers: int) -> list[float]:
    data = simulate.cohort(n_samples, n_markers, rng=1, sex_chromosomes=False).data
    return [seconds(partial(hmm.call, data, hmm.PennCNVModel(), n_threads=n), 7) for n in (1, 2)]


def _default(n_samples: int, n_markers: int) -> list[float]:
    data = simulate.cohort(n_samples, n_markers, rng=2).data
    return [seconds(partial(cnvlib.analyze, data, n_threads=n), 2) for n in (1, 2)]
