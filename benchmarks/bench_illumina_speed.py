"""Speed of reading Illumina's raw files.

A simulated chip of 300,000 markers in 24 bins, a tenth of them Infinium I, and 16 pairs of plain
IDAT files, on one thread. Times are of the whole call, with the manifest and the cluster file.
gtc2vcf's ``idat2gtc`` reads the same files; it also calls genotypes, and writes its results.
"""

from collections.abc import Iterator

import numpy as np

from benchmarks.beadchips import BeadChip
from benchmarks.harness import Figure, Options, command, seconds
from cnvlib import io

POOLS = 8


def run(options: Options) -> Iterator[Figure]:
    n_markers, n_arrays = options.size(300_000, 40_000), options.size(16, 2)
    shares = (0.9, 0.05, 0.05)  # of the three assay types
    bins = {(p, k): int(n_markers * s / POOLS) for p in range(POOLS) for k, s in enumerate(shares)}
    BeadChip(bins).write(options.scratch, n_arrays)
    scans, bpm, egt = (options.scratch / name for name in ("scans", "chip.bpm", "chip.egt"))
    files, per_cell = sorted(scans.rglob("*.idat")), 1e9 / (n_markers * n_arrays)

    yield Figure("Reading the BPM", seconds(lambda: io.read_manifest(bpm)), "s", at_most=1)
    bare = seconds(lambda: [len(file.read_bytes()) for file in (bpm, egt, *files)])
    yield Figure("Merely reading the files' bytes", bare * per_cell, "ns a cell")
    ours = seconds(lambda: io.read_signal(scans, markers=bpm, clusters=egt, n_threads=1))
    yield Figure("IDAT to LRR and BAF", ours * per_cell, "ns a cell")
    if options.gtc2vcf is None:
        return

    (out := options.scratch / "gtc").mkdir()
    words = ["bcftools", f"+{options.gtc2vcf.resolve()}", "-b", bpm, "-e", egt, "-o", out]
    for flag, colour in (("-g", "Grn"), ("-r", "Red")):
        listed = options.scratch / f"{colour}.txt"
        listed.write_text("".join(f"{file}\n" for file in files if colour in file.name))
        words += [flag, listed]
    theirs = seconds(lambda: command(*words), 1)
    yield Figure("gtc2vcf's idat2gtc", theirs * per_cell, "ns a cell")
    yield Figure("Faster than idat2gtc", theirs / ours, "times", at_least=5)
    lrr = io.read_signal(scans, markers=bpm, clusters=egt).values("lrr")
    gap = np.nanmax(np.abs(lrr - io.read_signal(out, markers=bpm).values("lrr")))
    yield Figure("Largest difference from its LRR", gap, at_most=1e-3)
