"""Speed of emissions and Viterbi under PennCNV's model, beside ``bcftools cnv``.

This is ``hmm.call`` on 200,000 simulated markers in memory, from the samples' medians to the table
of calls. At 64 samples a second thread gains less, because set-up and tables are serial.
"""

import sys
from collections.abc import Iterator
from functools import partial

from benchmarks import peers
from benchmarks.harness import Figure, Options, command, seconds
from cnvlib import hmm, simulate


def run(options: Options) -> Iterator[Figure]:
    n_markers, peer = options.size(200_000, 2000), peers.bcftools_cnv_ns_per_cell(options)
    for n_samples in (64, options.size(500, 20)):
        data = simulate.cohort(n_samples, n_markers, rng=1, sex_chromosomes=False).data
        call = partial(hmm.call, data, hmm.PennCNVModel())
        one, two = (seconds(partial(call, n_threads=n), 7) for n in (1, 2))
        name, cost = f"{n_samples} samples", one / n_samples / n_markers * 1e9
        yield Figure(name, cost, "ns a cell")
        if peer:
            yield Figure(f"{name}: faster than bcftools cnv", peer / cost, "times", at_least=80)
        yield Figure(f"{name}: two threads against one", one / two, "times", at_least=1.7)
    importing = seconds(lambda: command(sys.executable, "-c", "import cnvlib"))
    yield Figure("Starting Python and importing cnvlib", importing, "s", at_most=0.6)
