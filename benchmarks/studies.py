"""Studies as clinics and breeders collect them, with CNVs that are plain in each sample alone.

Each design takes signal without those CNVs, real or simulated, and returns a `Planted` study.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import cnvlib
from cnvlib import ArrayData, calls, simulate

Rng = np.random.Generator
CARRIER_OVERLAP, OTHERS_OVERLAP = 0.8, 0.2
MIN_OF_A_SEX = 10


class Planted(NamedTuple):
    """Signal, its true `copies` as [sample, marker], and the samples to learn a reference from.

    It is scored at the `scored` markers, by default those at which some sample has a CNV.
    """

    data: ArrayData
    copies: np.ndarray
    scored: slice | None = None
    reference: ArrayData | None = None

    def share_right(self, method: str = "cohort") -> float:
        """Return the share of samples whose calls have their own copy number."""
        options: dict[str, Any] = {"method": method}
        if self.reference is not None and method == "cohort":
            options["reference"] = cnvlib.analyze(self.reference).reference
        return float(self.right(cnvlib.analyze(self.data, **options).calls).mean())

    def right(self, found: pd.DataFrame) -> np.ndarray:
        """Return which samples are right.

        A carrier's calls must share 80% of their markers with its CNVs, both ways. Another
        sample's calls may cover a fifth of the scored markers.
        """
        normal = ploidies(self.data)
        at = self.scored or (self.copies != normal).any(0)
        called, true, normal = (
            v[:, at] for v in (called_copies(self.data, found), self.copies, normal)
        )
        changed, claimed = true != normal, called != normal
        agreed, most = (
            (changed & (called == true)).sum(1),
            np.maximum(changed.sum(1), claimed.sum(1)),
        )
        return np.where(
            changed.any(1), agreed >= CARRIER_OVERLAP * most, claimed.mean(1) < OTHERS_OVERLAP
        )


def ploidies(data: ArrayData) -> np.ndarray:
    """Return the expected copies as [sample, marker]."""
    copies = np.empty(data.shape, np.int8)
    for span, ploidy in data.ploidy_ranges:
        copies[:, span] = ploidy[:, None]
    return copies


def called_copies(data: ArrayData, found: pd.DataFrame) -> np.ndarray:
    """Return the copies that calls give each sample and marker."""
    copies, rows = ploidies(data), data.sample_indices(found["sample"])
    spans = calls.marker_ranges(data, found)
    for row, first, stop, own in zip(rows, *spans, found["copy_number"], strict=True):
        copies[row, first:stop] = own
    return copies


def plant(data: ArrayData, *events: tuple[Any, slice, Any], **options: Any) -> Planted:
    """Plant events of (samples, markers, copies); where two overlap, the later counts."""
    normal, copies = ploidies(data), ploidies(data)
    for samples, markers, own in events:
        copies[samples, markers] = np.asarray(own)[..., None]
    starts = np.diff(copies, prepend=-1) != 0
    starts[:, [span.start for span, _ in data.ploidy_ranges]] = True
    row, first = np.nonzero(starts)
    stop = first + np.diff(np.flatnonzero(starts), append=starts.size)
    row, first, stop = (v[(copies != normal)[row, first]] for v in (row, first, stop))
    truth = calls.from_indices(data, row, first, stop, copy_number=copies[row, first])
    return Planted(simulate.plant(data, truth, **{"rng": 0} | options), copies)


def with_genotypes(data: ArrayData, b_alleles: np.ndarray, rng: Rng) -> ArrayData:
    """Return data whose BAF is that of other genotypes, with its own noise."""
    baf = data.values("baf")
    heterozygous = rng.choice(baf[np.abs(baf - 0.5) < 0.2], baf.shape)
    off = rng.choice(baf[baf < 0.15], baf.shape)
    changed = np.select([b_alleles == 0, b_alleles == 1], [off, heterozygous], 1 - off)
    return data.assign(baf=np.where(np.isnan(baf), baf, changed).astype(np.float32))


def _autosomes(data: ArrayData, n_samples: int, rng: Rng) -> ArrayData:
    samples = np.sort(rng.permutation(data.n_samples)[:n_samples])
    return data.isel(samples=samples, markers=data.autosomal)


def _span(data: ArrayData, size: int, rng: Rng, chrom: str | None = None) -> slice:
    """Return some markers in the inner half of a chromosome, by default the last."""
    whole = data.chromosomes[chrom or data.values("chrom")[-1]]
    quarter = (whole.stop - whole.start) // 4
    first = rng.integers(whole.start + quarter, whole.stop - quarter) - size // 2
    return slice(first, first + size)


def _some(data: ArrayData, share: float, rng: Rng) -> np.ndarray:
    return rng.permutation(data.n_samples) < share * data.n_samples


def _descendants(data: ArrayData, founders: np.ndarray, crossovers: int, rng: Rng) -> np.ndarray:
    """Return for each sample one haplotype, a mosaic of the rows of `founders`."""
    piece = (rng.random(data.shape) < crossovers / data.n_markers).cumsum(1)
    origin = rng.integers(len(founders), size=(data.n_samples, piece.max() + 1))
    return founders[np.take_along_axis(origin, piece, 1), np.arange(data.n_markers)]


def _founders(data: ArrayData, n: int, rng: Rng) -> np.ndarray:
    return (rng.random((n, data.n_markers)) < data.values("pfb")).astype(np.int8)


def terminal_deletions(noise: ArrayData, rng: Rng) -> Planted:
    """Every sample has a terminal deletion, of its own length."""
    data = _autosomes(noise, 40, rng)
    lengths = np.geomspace(40, 500, data.n_samples).astype(int)
    return plant(data, *((row, slice(-size, None), 1) for row, size in enumerate(lengths)))


def scattered_breakpoints(noise: ArrayData, rng: Rng) -> Planted:
    """Every sample has a duplication of one gene, with ends of its own."""
    data = _autosomes(noise, 40, rng)
    gene, reach = _span(data, 40, rng), rng.integers(120, size=(data.n_samples, 2))
    spans = (slice(gene.start - left, gene.stop + right) for left, right in reach)
    return plant(data, *((row, span, 3) for row, span in enumerate(spans)))


def _trisomy(noise: ArrayData, rng: Rng, share: float) -> Planted:
    data = _autosomes(noise, 40, rng)
    last = np.arange(data.n_markers) >= 0.85 * data.n_markers
    markers = data.markers.assign(
        chrom=np.where(last, "22", "21"), pos=np.arange(len(last)) * 10_000 + 1
    )
    data = _at(data, markers)
    return plant(data, (_some(data, share, rng), data.chromosomes["22"], 3))


def _at(data: ArrayData, markers: pd.DataFrame) -> ArrayData:
    return ArrayData.from_arrays(
        markers=markers.rename_axis("name").reset_index(),
        samples=data.samples.reset_index(),
        **{name: data.values(name) for name in ("lrr", "baf")},
    )


def trisomy_in_all(noise: ArrayData, rng: Rng) -> Planted:
    """Every sample has a trisomy."""
    return _trisomy(noise, rng, 1)


def trisomy_in_most(noise: ArrayData, rng: Rng) -> Planted:
    """Three quarters have a trisomy."""
    return _trisomy(noise, rng, 0.75)


def sibship(noise: ArrayData, rng: Rng) -> Planted:
    """Eight siblings, of whom six share a deletion and five a duplication."""
    data = _autosomes(noise, 8, rng)
    gametes = (_descendants(data, _founders(data, 2, rng), 1, rng) for _ in range(2))
    data = with_genotypes(data, sum(gametes), rng)
    gain = slice(200, 260)
    return plant(data, (slice(6), _span(data, 40, rng), 1), (slice(3, 8), gain, 3))


def _inbred(noise: ArrayData, rng: Rng, share: float, copies: int) -> Planted:
    data = _autosomes(noise, 40, rng)
    data = with_genotypes(data, 2 * _descendants(data, _founders(data, 4, rng), 5, rng), rng)
    return plant(data, (_some(data, share, rng), _span(data, 40, rng), copies))


def inbred_deletions(noise: ArrayData, rng: Rng) -> Planted:
    """Inbred lines of four founders, of which 60% have no copy of a region."""
    return _inbred(noise, rng, 0.6, 0)


def inbred_duplications(noise: ArrayData, rng: Rng) -> Planted:
    """Inbred lines of four founders, of which 30% have four copies of a region."""
    return _inbred(noise, rng, 0.3, 4)


def _men(noise: ArrayData, rng: Rng, share: float, copies: int) -> Planted:
    data = noise.isel(samples=np.flatnonzero(noise.values("sex") == "male")[:30])
    return plant(data, (_some(data, share, rng), _span(data, 60, rng, "X"), copies))


def men_with_a_duplication(noise: ArrayData, rng: Rng) -> Planted:
    """Only men, all with one duplication on X."""
    return _men(noise, rng, 1, 2)


def most_men_with_a_duplication(noise: ArrayData, rng: Rng) -> Planted:
    """Only men, 70% with one duplication on X."""
    return _men(noise, rng, 0.7, 2)


def men_with_a_deletion(noise: ArrayData, rng: Rng) -> Planted:
    """Only men, all with one deletion on X."""
    return _men(noise, rng, 1, 0)


def sons_and_mothers(noise: ArrayData, rng: Rng) -> Planted:
    """Men who lack a part of X, and women who all have one copy of it."""
    data = noise.isel(samples=slice(40))
    return plant(data, (slice(None), _span(data, 60, rng, "X"), data.values("sex") == "female"))


def _women(noise: ArrayData, rng: Rng, share: float, part: float, copies: int) -> Planted:
    data = noise.isel(samples=np.flatnonzero(noise.values("sex") == "female")[:30])
    whole = data.chromosomes["X"]
    span = slice(whole.stop - int(part * (whole.stop - whole.start)), whole.stop)
    return plant(data, (_some(data, share, rng), span, copies))


def women_without_an_arm(noise: ArrayData, rng: Rng) -> Planted:
    """Only women, all with one copy of the last 35% of X."""
    return _women(noise, rng, 1, 0.35, 1)


def most_women_without_an_arm(noise: ArrayData, rng: Rng) -> Planted:
    """Only women, 60% with one copy of the last 35% of X."""
    return _women(noise, rng, 0.6, 0.35, 1)


def most_women_with_three_x(noise: ArrayData, rng: Rng) -> Planted:
    """Only women, 60% with three X."""
    return _women(noise, rng, 0.6, 1, 3)


def _plates(noise: ArrayData, rng: Rng, copies: int) -> Planted:
    data = _autosomes(noise, 60, rng)
    plate = np.arange(data.n_samples) * 4 // data.n_samples
    lrr = data.values("lrr") + rng.normal(0, 0.03, (4, data.n_markers))[plate]
    data = data.assign(batch=("sample", plate.astype(str)), lrr=lrr.astype(np.float32))
    return plant(data, (plate < 2, _span(data, 40, rng), copies))


def plates_of_deletions(noise: ArrayData, rng: Rng) -> Planted:
    """Cases have plates of their own, and all carry a deletion."""
    return _plates(noise, rng, 1)


def plates_of_duplications(noise: ArrayData, rng: Rng) -> Planted:
    """Cases have plates of their own, and all carry a duplication."""
    return _plates(noise, rng, 3)


def _most(
    noise: ArrayData, rng: Rng, copies: int = 1, n_samples: int = 40, share: float = 0.7
) -> Planted:
    data = _autosomes(noise, n_samples, rng)
    return plant(data, (_some(data, share, rng), _span(data, 60, rng), copies))


def no_baf(noise: ArrayData, rng: Rng) -> Planted:
    """LRR alone; 70% have a deletion."""
    planted = _most(noise, rng)
    return planted._replace(data=planted.data.drop("baf"))


def no_baf_and_all_carry(noise: ArrayData, rng: Rng) -> Planted:
    """LRR alone; all have a deletion."""
    planted = _most(noise, rng, share=1)
    return planted._replace(data=planted.data.drop("baf"))


def _centred(planted: Planted) -> Planted:
    lrr = planted.data.values("lrr")
    return planted._replace(data=planted.data.assign(lrr=lrr - np.nanmedian(lrr, 0)))


def centred_on_deletions(noise: ArrayData, rng: Rng) -> Planted:
    """LRR is centred on the cohort, of which 70% have a deletion."""
    return _centred(_most(noise, rng))


def centred_on_duplications(noise: ArrayData, rng: Rng) -> Planted:
    """LRR is centred on the cohort, of which 70% have a duplication."""
    return _centred(_most(noise, rng, 3))


def sparse_chip(noise: ArrayData, rng: Rng) -> Planted:
    """A marker every 70 kb; 60% have a deletion of 15 markers."""
    data = _autosomes(noise, 60, rng)
    gaps = rng.exponential(70_000, data.n_markers).astype(int) + 1
    data = _at(data, data.markers.assign(chrom="1", pos=gaps.cumsum()))
    return plant(data, (_some(data, 0.6, rng), _span(data, 15, rng), 1))


def targeted_panel(noise: ArrayData, rng: Rng) -> Planted:
    """A panel of 300 markers, a third of which 60% lack one copy of."""
    data = _autosomes(noise, 60, rng)
    data = data.isel(markers=_span(data, 300, rng))
    return plant(data, (_some(data, 0.6, rng), slice(100, 200), 1))


def nested_deletions(noise: ArrayData, rng: Rng) -> Planted:
    """Half have a deletion of 240 markers, a fifth its first half, and a tenth its reciprocal."""
    data = _autosomes(noise, 60, rng)
    whole, rank = _span(data, 240, rng), rng.permutation(data.n_samples) / data.n_samples
    half = slice(whole.start, whole.start + 120)
    return plant(
        data,
        (rank < 0.8, whole, 3),
        (rank < 0.7, whole, 2),
        (rank < 0.7, half, 1),
        (rank < 0.5, whole, 1),
    )


def overlapping_loci(noise: ArrayData, rng: Rng) -> Planted:
    """A deletion in 45% overlaps a duplication in another 45%."""
    data = _autosomes(noise, 60, rng)
    loss, rank = _span(data, 100, rng), rng.permutation(data.n_samples) / data.n_samples
    gain = slice(loss.start + 50, loss.stop + 50)
    return plant(data, (rank < 0.45, loss, 1), (rank >= 0.55, gain, 3))


def common_inside_rare(noise: ArrayData, rng: Rng) -> Planted:
    """A common deletion lies inside the long one of three samples, and is scored alone."""
    data = _autosomes(noise, 60, rng)
    long = _span(data, 300, rng)
    common = slice(long.start + 100, long.start + 120)
    copies = rng.binomial(2, 0.7, data.n_samples)
    copies[:3] = 0, 1, 1
    planted = plant(data, (slice(3), long, 1), (slice(None), common, copies))
    return planted._replace(scored=common)


def common_inside_shared(noise: ArrayData, rng: Rng) -> Planted:
    """A common deletion lies inside the long duplication of 60%, and is scored alone."""
    data = _autosomes(noise, 60, rng)
    long, cases = _span(data, 300, rng), _some(data, 0.6, rng)
    common = slice(long.start + 100, long.start + 130)
    copies = 2 + cases - _some(data, 0.3, rng)
    return plant(data, (cases, long, 3), (slice(None), common, copies))._replace(scored=common)


def triplications(noise: ArrayData, rng: Rng) -> Planted:
    """All have four copies of a region."""
    return _most(noise, rng, 4, share=1)


def one_control(noise: ArrayData, rng: Rng) -> Planted:
    """All but one have a duplication."""
    return _most(noise, rng, 3, share=0.975)


def weak_duplications(noise: ArrayData, rng: Rng) -> Planted:
    """All have a duplication, on a chip whose LRR responds weakly."""
    data = _autosomes(noise, 40, rng)
    return plant(data, (slice(None), _span(data, 100, rng), 3), loss_shift=-0.3)


def strong_deletions(noise: ArrayData, rng: Rng) -> Planted:
    """80% have a deletion, on a chip whose LRR responds in full."""
    data = _autosomes(noise, 40, rng)
    return plant(data, (_some(data, 0.8, rng), _span(data, 60, rng), 1), loss_shift=-0.9)


def shared_homozygosity(noise: ArrayData, rng: Rng) -> Planted:
    """All are homozygous for one haplotype, of which 30% lack both copies of a part."""
    data = _autosomes(noise, 40, rng)
    run, genotypes = _span(data, 300, rng), np.nan_to_num(2 * data.values("baf")).round()
    genotypes[:, run] = 2 * _founders(data, 1, rng)[:, run]
    gone = slice(run.start + 100, run.start + 140)
    return plant(with_genotypes(data, genotypes, rng), (_some(data, 0.3, rng), gone, 0))


def one_sample(noise: ArrayData, rng: Rng) -> Planted:
    """One sample, with a deletion."""
    return _most(noise, rng, n_samples=1)


def two_samples(noise: ArrayData, rng: Rng) -> Planted:
    """Two samples, with one duplication."""
    return _most(noise, rng, 3, n_samples=2)


def replicated_scans(noise: ArrayData, rng: Rng) -> Planted:
    """One carrier was scanned ten times, beside five others."""
    data = _autosomes(noise, 15, rng)
    genotypes = np.nan_to_num(2 * data.values("baf")).round()
    genotypes[:10] = genotypes[0]
    return plant(with_genotypes(data, genotypes, rng), (slice(10), _span(data, 40, rng), 1))


def _later(noise: ArrayData, rng: Rng, copies: int, fitted_carry: bool) -> Planted:
    data = _autosomes(noise, 60, rng)
    fitted, span = np.arange(data.n_samples) < 40, _span(data, 60, rng)
    carriers = np.where(fitted, fitted_carry, np.arange(data.n_samples) % 2 == 0)
    data, true, *_ = plant(data, (carriers, span, copies))
    return Planted(data.isel(samples=~fitted), true[~fitted], span, data.isel(samples=fitted))


def reference_of_controls(noise: ArrayData, rng: Rng) -> Planted:
    """A reference of controls calls patients with a deletion, and controls."""
    return _later(noise, rng, 1, False)


def reference_of_deletions(noise: ArrayData, rng: Rng) -> Planted:
    """A reference of patients with one deletion calls controls, and patients."""
    return _later(noise, rng, 1, True)


def reference_of_duplications(noise: ArrayData, rng: Rng) -> Planted:
    """A reference of patients with one duplication calls controls, and patients."""
    return _later(noise, rng, 3, True)


Design = Callable[[ArrayData, Rng], Planted]
OF_WOMEN = (women_without_an_arm, most_women_without_an_arm, most_women_with_three_x)
ON_X: tuple[Design, ...] = (
    men_with_a_duplication, most_men_with_a_duplication, men_with_a_deletion, sons_and_mothers,
    *OF_WOMEN,
)  # fmt: skip
DESIGNS: tuple[Design, ...] = (
    terminal_deletions, scattered_breakpoints, trisomy_in_all, trisomy_in_most, sibship,
    inbred_deletions, inbred_duplications,
    *ON_X, plates_of_deletions, plates_of_duplications, no_baf, no_baf_and_all_carry,
    centred_on_deletions, centred_on_duplications, sparse_chip, targeted_panel, nested_deletions,
    overlapping_loci, common_inside_rare, common_inside_shared, triplications, one_control,
    weak_duplications, strong_deletions, shared_homozygosity, one_sample, two_samples,
    replicated_scans, reference_of_controls, reference_of_deletions, reference_of_duplications,
)  # fmt: skip


def simulated_noise() -> ArrayData:
    """Return simulated signal without CNVs."""
    data = simulate.cohort(80, 20_000, rng=3, rare_rate=0, n_common=0, noise=0.13).data
    return data.isel(markers=(np.arange(data.n_markers) < 3000) | ~data.autosomal)


def suits(design: Design, noise: ArrayData) -> bool:
    """Return whether `noise` has the X, and the samples of each sex, that a design needs."""
    if design not in ON_X:
        return True
    sex = "female" if design in OF_WOMEN else "male"
    return "X" in noise.chromosomes and (noise.values("sex") == sex).sum() >= MIN_OF_A_SEX
