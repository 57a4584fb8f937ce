"""Studies with known copy numbers, for the benchmarks and tests of association."""

import numpy as np
import pandas as pd

from cnvlib import ArrayData, assoc

N_CHROMOSOMES = 22


def with_probabilities(p_loss: np.ndarray, **columns: object) -> ArrayData:
    """Return data with these probabilities of a loss, and these columns by sample."""
    n_samples, n_markers = p_loss.shape
    return ArrayData.from_arrays(
        markers=markers(n_markers),
        samples=pd.DataFrame({"sample": [f"s{i}" for i in range(n_samples)], **columns}),
        p_loss=p_loss,
    )


def markers(n: int) -> pd.DataFrame:
    index = np.arange(n)
    chrom = 1 + N_CHROMOSOMES * index // n
    return pd.DataFrame({"name": [f"m{j}" for j in index], "chrom": chrom, "pos": 1000 * index + 1})


def rare_carriers(rng: np.random.Generator, n_samples: int, counts: np.ndarray) -> np.ndarray:
    """Return a column of 0 and 1 for each expected number of carriers."""
    chance = (counts / n_samples).astype(np.float32)
    return (rng.random((n_samples, len(counts)), np.float32) < chance).astype(np.float32)


def scan_draws(data: ArrayData, draws: list[np.ndarray], **options: object) -> pd.DataFrame:
    """Return the scan of each drawn phenotype."""
    named = {f"draw{k}": ("sample", values) for k, values in enumerate(draws)}
    return assoc.scan(data.assign(**named), list(named), **options)


def family_wise_error(hits: pd.DataFrame) -> float:
    """Return the share of phenotypes with a significant row."""
    return (hits["p_bonferroni"] < 0.05).groupby(hits["phenotype"], observed=True).any().mean()


class Pedigree:
    """Generations of (fathers, mothers), each an index into the generation before."""

    def __init__(self, n_founders: int, *generations: tuple[np.ndarray, np.ndarray]) -> None:
        self.n_founders, self.generations = n_founders, generations

    @classmethod
    def half_sibs(cls, n: int, n_sires: int) -> "Pedigree":
        return cls(n + n_sires, (np.arange(n) % n_sires, n_sires + np.arange(n)))

    @classmethod
    def sib_pairs(cls, n: int, share: float = 1) -> "Pedigree":
        """The first `share` of the samples are in pairs."""
        couple = np.where(np.arange(n) < share * n, np.arange(n) // 2, np.arange(n))
        couple = np.unique(couple, return_inverse=True)[1]
        return cls(2 * couple[-1] + 2, (2 * couple, 2 * couple + 1))

    @classmethod
    def closed_herd(cls, n: int, n_sires: int, rng: np.random.Generator) -> "Pedigree":
        """Six generations, each of `n_sires` males and a quarter of the herd as dams."""
        dams = n_sires, n_sires + n // 4
        return cls(n, *[(rng.integers(n_sires, size=n), rng.integers(*dams, n)) for _ in range(6)])

    def genotypes(self, frequencies: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the last generation's alleles at unlinked loci."""
        shape = 2, self.n_founders, len(frequencies)
        alleles = rng.random(shape, np.float32) < frequencies.astype(np.float32)
        for parents in self.generations:
            picks = rng.integers(2, size=(2, len(parents[0]), shape[2]), dtype=bool)
            alleles = np.stack(
                [
                    (alleles[0, own] & pick) | (alleles[1, own] & ~pick)
                    for own, pick in zip(parents, picks, strict=True)
                ]
            )
        return alleles.sum(0, np.int8)

    def study(self, n_snps: int, n_cnvs: int, rng: np.random.Generator) -> ArrayData:
        """Return BAF, and at the first markers deletions with frequencies of 0.2% to 20%."""
        baf = self.genotypes(rng.uniform(0.1, 0.9, n_snps), rng) / np.float32(2)
        p_loss = np.zeros(baf.shape, np.float32)
        p_loss[:, :n_cnvs] = self.genotypes(np.geomspace(0.002, 0.2, n_cnvs), rng) > 0
        return with_probabilities(p_loss).assign(baf=baf)

    def traits(self, count: int, heritability: float, rng: np.random.Generator) -> np.ndarray:
        """Return [trait, sample] with a variance of about 1, from 1,000 loci that no chip has."""
        loci = self.genotypes(np.full(1000, 0.5), rng) - np.float32(1)
        genetic = rng.normal(0, np.sqrt(heritability / 500), (count, 1000)) @ loci.T
        return genetic + rng.normal(0, np.sqrt(1 - heritability), genetic.shape)
