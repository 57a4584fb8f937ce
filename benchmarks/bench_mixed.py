"""Mixed models beside GEMMA, and at the size of a biobank.

**GEMMA.** 1,200 calves of 30 sires, a measurement with a heritability of 0.5, 8,000 SNPs and 16,000
CNVs, on one thread. GEMMA computes its standardised relationship matrix from the SNPs and runs its
Wald test (``-gk 2``, ``-lmm 1``), from PLINK's binary files. cnvlib's time is that of the whole
scan, from BAF and probabilities in memory.

**Biobank.** 30% of the samples are in sib pairs and 10% are cases. There are 3,072 SNPs and 2,048
CNVs, whose signal is made on access from bytes. Memory is the peak of the whole process.
"""

import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import designs
from benchmarks.designs import Pedigree
from benchmarks.harness import Figure, Options, command, in_new_process, seconds
from cnvlib import ArrayData, assoc, blocks
from cnvlib._core.tiles import Tile, cut, derived


def _write_bed(stem: Path, alleles: np.ndarray, trait: np.ndarray) -> None:
    n, m = alleles.shape
    codes = np.zeros((m, n + -n % 4), np.uint8)
    codes[:, :n] = np.array([3, 2, 0], np.uint8)[alleles.T]
    packed = sum(codes[:, k::4] << 2 * k for k in range(4))
    stem.with_suffix(".bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
    stem.with_suffix(".bim").write_text("".join(f"1 m{j} 0 {j + 1} A C\n" for j in range(m)))
    stem.with_suffix(".fam").write_text(
        "".join(f"{i} {i} 0 0 0 {y}\n" for i, y in enumerate(trait))
    )


def gemma(data: ArrayData, n_snps: int, folder: Path) -> tuple[pd.DataFrame, float]:
    """Return GEMMA's results for the phenotype "y", by marker, and the seconds that it took."""
    trait = data.values("y")
    _write_bed(folder / "snps", np.rint(2 * data.values("baf")[:, :n_snps]).astype(int), trait)
    _write_bed(folder / "cnvs", data.values("p_loss").astype(np.int8), trait)
    run = partial(command, "env", "OPENBLAS_NUM_THREADS=1", "gemma", "-outdir", folder, "-o", "out")
    start = time.perf_counter()
    run("-bfile", folder / "snps", "-gk", 2)
    run("-bfile", folder / "cnvs", "-k", folder / "out.sXX.txt", "-lmm", 1, "-maf", 0.001)
    taken = time.perf_counter() - start
    return pd.read_csv(folder / "out.assoc.txt", sep="\t", index_col="rs"), taken


def herd(n: int, n_snps: int, n_cnvs: int) -> ArrayData:
    rng, pedigree = np.random.default_rng(0), Pedigree.half_sibs(n, n // 40)
    data = pedigree.study(n_cnvs, n_cnvs, rng)
    data = data.assign(polymorphic=np.arange(n_cnvs) < n_snps)
    return data.assign(y=pedigree.traits(1, 0.5, rng)[0])


def beside_gemma(options: Options) -> Iterator[Figure]:
    n_snps = options.size(8000, 3000)
    data = herd(options.size(1200, 200), n_snps, options.size(16_000, 3000))
    theirs, their_time = gemma(data, n_snps, options.scratch)
    # A fresh copy of the data has no kinship yet.
    scan = partial(assoc.scan, phenotype="y", terms="loss", n_threads=1)
    our_time = seconds(lambda: scan(data.with_whole(None)))
    theirs = theirs[["beta", "se", "p_wald"]].rename(columns={"beta": "beta2", "se": "se2"})
    ours = scan(data).astype({"marker": str}).join(theirs, "marker").dropna(subset=["p", "p_wald"])
    yield Figure("Fit and scan of the herd", our_time, "s")
    yield Figure("Against GEMMA", their_time / our_time, "times", at_least=10)
    agreement = np.corrcoef(np.log(ours["p"]), np.log(ours["p_wald"]))[0, 1]
    yield Figure("Correlation of log p with GEMMA's", agreement, at_least=0.99)
    gap = ((ours["beta"] - ours["beta2"]) / ours["se2"]).abs().max()
    yield Figure("Largest difference of an effect from GEMMA's", gap, "standard errors")


def _scaled(values: np.ndarray, factor: float, tile: Tile) -> np.ndarray:
    return cut(values, tile) * np.float32(factor)


def biobank(n: int) -> tuple[float, float, float]:
    """Return the scan's seconds, and the shares of samples tested and of sibs in the model."""
    rng, n_snps, n_cnvs = np.random.default_rng(0), 3072, 2048
    snps, cnvs = np.zeros((2, n, n_snps), np.int8)
    frequencies, liability = rng.uniform(0.15, 0.85, n_snps), np.empty(n)
    for rows in blocks.split(slice(0, n), 2000):
        pedigree = Pedigree.sib_pairs(rows.stop - rows.start, 0.3)
        snps[rows], liability[rows] = (
            pedigree.genotypes(frequencies, rng),
            pedigree.traits(1, 0.5, rng),
        )
        cnvs[rows, :n_cnvs] = pedigree.genotypes(np.geomspace(1e-4, 0.05, n_cnvs), rng) > 0
    data = ArrayData.from_arrays(
        markers=designs.markers(n_snps),
        samples=pd.DataFrame({"sample": range(n), "case": liability > np.quantile(liability, 0.9)}),
        baf=derived(partial(_scaled, snps, 0.5), snps.shape),
        p_loss=derived(partial(_scaled, cnvs, 1), cnvs.shape),
    )
    assoc.scan(data.isel(samples=slice(0, 200)).with_whole(None), "case", terms="loss")  # imports
    start = time.perf_counter()
    facts = assoc.scan(data, "case", terms="loss", n_threads=1).attrs
    taken = time.perf_counter() - start
    return taken, facts["n_samples"] / n, (facts["mixed"] or {}).get("n_related", 0) / (0.3 * n)


def run(options: Options) -> Iterator[Figure]:
    if shutil.which("gemma"):
        yield from beside_gemma(options)
    n = options.size(100_000, 4000)
    (small, _, _), _ = in_new_process(biobank, n // 10)
    (large, tested, found), peak = in_new_process(biobank, n)
    yield Figure(f"Scan of {n:,} samples", large, "s")
    yield Figure("Against a tenth of them", large / small, "times", at_most=15)
    yield Figure("Peak memory", peak, "GB", at_most=4)
    yield Figure("Samples tested", 100 * tested, "%", at_least=95)
    yield Figure("Sibs found", 100 * found, "%", at_least=99)
