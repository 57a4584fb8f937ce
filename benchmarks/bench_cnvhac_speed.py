"""Speed from CEL files.

One thread, on a simulated chip of SNP 6.0's size, with the files in the page cache. "A CEL to
concentrations" starts from a design and a trained model, and includes what a cohort does only once:
the probes' affinities and the factoring of the probesets. The loop of ``numpy.linalg.lstsq`` is
timed on 20,000 probesets and scaled up; the kernel's time includes the factoring. affyio is timed
inside R, reading the means alone. Viterbi has five states and 64 samples; only our transitions
depend on distance. From ready emissions it is bound by memory: they are copied into vector lanes.
"""

import math
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Figure, Options, command, in_new_process, seconds
from cnvlib import ArrayData, hmm, hybridization, io
from cnvlib.hmm import engine
from cnvlib.hybridization import solving
from cnvlib.hybridization.probes import Probes, probeset_starts
from cnvlib.simulate.cel_files import write_cel
from cnvlib.simulate.probes import scans
from cnvlib_ext import langmuir

SNP6_MARKERS = 1_970_000  # with the simulator's 3.5 probes a marker, SNP 6.0's 6.9 million
_AFFYIO = """f <- commandArgs(TRUE); read <- function() affyio::read.celfile(f, TRUE)
cat(min(replicate(%d, system.time(read())[['elapsed']])))"""


def run(options: Options) -> Iterator[Figure]:
    study = scans(options.scratch, 1, options.size(SNP6_MARKERS, 4000), rng=0)
    figures, peak = in_new_process(_one_array, study.cels[0], study.probe_tabs, study.annotations)
    yield from figures
    yield Figure("Peak memory of the above", peak, "GB")
    yield from _reading(study.cels[0], options.scratch)
    yield from _viterbi(options.size(100_000, 500))


def _one_array(cel: Path, probe_tabs: list[Path], annotations: list[Path]) -> list[Figure]:
    kept = {}
    reading = seconds(
        lambda: kept.update(design=io.read_design(probe_tabs, markers=annotations)), 1
    )
    data = io.read_cel(cel, design=kept["design"])
    training = seconds(lambda: kept.update(model=hybridization.fit(data)), 1)

    def convert() -> None:
        opened = io.read_cel(cel, design=kept["design"], n_threads=1)
        hybridization.concentrations(opened, kept["model"], n_threads=1)

    return [
        Figure("Reading the design", reading, "s"),
        Figure("Training the model", training, "s"),
        Figure("A CEL to concentrations", seconds(convert), "s", at_most=0.5),
        _against_lstsq(data, kept["model"]),
    ]


def _against_lstsq(data: ArrayData, model: hybridization.HybridizationModel) -> Figure:
    affinities, background = model.responses(Probes.of(data))
    signal, starts = data.values("intensity")[0] - background, probeset_starts(data)
    snp, out = data.values("polymorphic"), np.empty((2, data.n_markers), np.float32)
    count = min(data.n_markers, 20_000)

    def loop() -> None:
        for k in range(count):
            probes = slice(starts[k], starts[k + 1])
            np.linalg.lstsq(affinities[: 1 + snp[k], probes].T, signal[probes])

    ours = seconds(lambda: langmuir.solve(signal, *solving.factor(affinities, starts, snp)[0], out))
    ratio = seconds(loop) / count * data.n_markers / ours
    return Figure("Least squares: faster than a loop of lstsq", ratio, "times", at_least=100)


def _reading(cel: Path, scratch: Path) -> Iterator[Figure]:
    grid, path = io.read_cel_grid(cel), scratch / "timed.CEL"
    side = math.isqrt(grid.size)
    grid = np.resize(grid, (side, side))  # affyio refuses a text CEL that is not square
    probe = ["Rscript", "-e", "library(affyio)"]
    peer = shutil.which("Rscript") and not subprocess.run(probe, capture_output=True).returncode
    for layout in ("v3", "v4", "calvin"):
        write_cel(path, grid, chip_type="Timed", layout=layout)
        ours = seconds(lambda: io.read_cel_grid(path))
        yield Figure(f"Reading a {layout} CEL", ours, "s")
        if peer:
            ratio = float(command("Rscript", "-e", _AFFYIO % 2, path)) / ours
            yield Figure(f"Reading a {layout} CEL: faster than affyio", ratio, "times", at_least=2)


def _viterbi(n_markers: int) -> Iterator[Figure]:
    try:
        from hmmlearn import _hmmc
        from hmmlearn.hmm import GaussianHMM
    except ImportError:
        return
    raw_cn = np.random.default_rng(0).normal(2, 0.35, (64, n_markers, 1))
    moves = np.full((5, 5), 1e-3) + 0.995 * np.eye(5)
    peer = GaussianHMM(5)
    peer.startprob_, peer.transmat_ = moves[2], moves
    peer.means_, peer.covars_ = np.arange(5.0)[:, None], np.full((5, 1), 0.35**2)
    data = ArrayData.from_arrays(
        markers=pd.DataFrame(
            {"name": range(n_markers), "chrom": "1", "pos": 1 + 2000 * np.arange(n_markers)}
        ),
        samples=pd.DataFrame({"sample": range(len(raw_cn))}),
        raw_cn=raw_cn[..., 0],
    )
    data = hmm.CNVhacModel().prepare(data, n_threads=1)
    theirs = seconds(lambda: [peer.decode(sample) for sample in raw_cn], 2)
    ratio = theirs / seconds(lambda: hmm.call(data, data.model, n_threads=1))
    yield Figure("Viterbi from raw_cn: faster than hmmlearn's decode", ratio, "times", at_least=5)

    emitted = -0.5 * ((raw_cn - np.arange(5)) / 0.35) ** 2
    ours = emitted.astype(np.float32), np.tile(moves.astype(np.float32), (n_markers, 1, 1))
    theirs = seconds(lambda: [_hmmc.viterbi(moves[2], moves, sample) for sample in emitted])
    ratio = theirs / seconds(lambda: engine.viterbi(*ours))
    yield Figure(
        "Viterbi from emissions: faster than hmmlearn's kernel", ratio, "times", at_least=5
    )
