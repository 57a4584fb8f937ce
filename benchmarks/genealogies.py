"""Signal whose genotypes come from a genealogy or from parents, with the truth to score it by."""

from pathlib import Path

import numpy as np
import pandas as pd

from cnvlib import ArrayData

SPACING = 4000  # bases between SNPs


def from_haplotypes(haplotypes: np.ndarray, markers: pd.DataFrame, seed: int = 0) -> ArrayData:
    """Return noisy signal of two rows of alleles for each sample, with the true `phase`."""
    rng = np.random.default_rng(seed)
    first, second = haplotypes[::2].astype(np.int8), haplotypes[1::2].astype(np.int8)
    noise = rng.standard_normal((2, *first.shape), np.float32)
    baf = (first + second) / np.float32(2) + noise[0] * np.where(first == second, 0.012, 0.04)
    return ArrayData.from_arrays(
        markers=markers.assign(name=[f"m{j}" for j in range(len(markers))]),
        samples=pd.DataFrame({"sample": [f"s{i}" for i in range(len(first))]}),
        lrr=0.15 * noise[1],
        baf=baf.clip(0, 1),
    ).assign(phase=first - second)


def population(n_samples: int, n_snps: int, seed: int = 1) -> ArrayData:
    """Return common SNPs on one chromosome, in a population of 10,000, with the true `phase`."""
    import msprime

    rng = np.random.default_rng(seed)
    trees = msprime.sim_ancestry(
        n_samples,
        population_size=10_000,
        sequence_length=n_snps * SPACING,
        recombination_rate=1e-8,
        random_seed=seed,
    )
    model = msprime.BinaryMutationModel()
    trees = msprime.sim_mutations(trees, rate=3e-9, model=model, random_seed=seed)
    alleles = np.array([site.genotypes.astype(np.int8) for site in trees.variants(copy=False)])
    common = np.flatnonzero(np.abs(alleles.mean(1) - 0.5) < 0.45)
    typed = np.sort(rng.choice(common, n_snps, replace=False))
    markers = pd.DataFrame({"chrom": "1", "pos": trees.sites_position[typed].astype(int) + 1})
    return from_haplotypes(alleles[typed].T ^ rng.integers(2, size=n_snps, dtype=np.int8), markers)


def switch_errors(phase: np.ndarray, truth: np.ndarray) -> float:
    """Return the percentage of neighbouring heterozygotes, phased in both, whose link is wrong."""
    agreement = phase * truth
    row, column = np.nonzero(agreement)
    return 100 * (np.diff(agreement[row, column]) != 0)[np.diff(row) == 0].mean()


def genotypes(data: ArrayData) -> np.ndarray:
    """Return counts of B alleles, or -1."""
    baf = data.values("baf")
    return np.select([baf < 0.15, np.abs(baf - 0.5) < 0.25, baf > 0.85], [0, 1, 2], -1)


def write_genotypes(data: ArrayData, calls: np.ndarray, path: Path, **fields) -> None:
    """Write a VCF from calls as text, sample by marker; `fields` replace its fixed columns."""
    sites = {"#CHROM": data.values("chrom"), "POS": data.values("pos"), "ID": data.values("marker")}
    sites |= {"REF": "A", "ALT": "C", "QUAL": ".", "FILTER": ".", "INFO": ".", "FORMAT": "GT"}
    table = pd.DataFrame(sites | fields).join(pd.DataFrame(calls.T, columns=data.values("sample")))
    header = [
        "##fileformat=VCFv4.2",
        *(f"##contig=<ID={name}>" for name in table["#CHROM"].unique()),
        '##INFO=<ID=ALLELE_B,Number=1,Type=Integer,Description="B allele">',
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
    ]
    path.write_text("\n".join(header) + "\n" + table.to_csv(sep="\t", index=False))


def trios(n_families: int, snps_per_chromosome: list[int], seed: int = 0):
    """Return autosomes of children, fathers and mothers in turn, and their pedigree."""
    rng, m = np.random.default_rng(seed), sum(snps_per_chromosome)
    parents = rng.random((n_families, 4, m)) < rng.beta(0.6, 0.6, m)
    crossed = (rng.random((n_families, 2, m)) < 1e-3).cumsum(2) % 2 == 1
    children = np.where(crossed, parents[:, ::2], parents[:, 1::2])
    chrom = np.repeat(np.arange(len(snps_per_chromosome)) + 1, snps_per_chromosome).astype(str)
    pos = np.concatenate([20_000 * np.arange(1, n + 1) for n in snps_per_chromosome])
    markers = pd.DataFrame({"chrom": chrom, "pos": pos})
    data = from_haplotypes(np.hstack([children, parents]).reshape(-1, m), markers, seed)
    names = data.values("sample").reshape(-1, 3)
    return data.drop("phase"), pd.DataFrame(names, columns=["sample", "father", "mother"])


def plant_disomy(data: ArrayData, child: str, parent: str, kind: str, span: slice) -> ArrayData:
    """Give a child a parent's BAF; for isodisomy, with the heterozygotes made homozygous."""
    rng, baf = np.random.default_rng(span.start), data.values("baf").copy()
    rows = data.sample_indices([child, parent])
    given = baf[rows[1], span].copy()
    if kind == "isodisomy":
        heterozygous, own = np.abs(given - 0.5) < 0.3, baf[rows[0]]
        given[heterozygous] = rng.choice(own[np.abs(own - 0.5) > 0.3], heterozygous.sum())
    baf[rows[0], span] = given
    return data.assign(baf=baf)
