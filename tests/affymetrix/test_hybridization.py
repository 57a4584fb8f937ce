from dataclasses import replace

import numpy as np
import pytest
import support
from support import assert_none_missed

from benchmarks.bench_cnvhac import predictions
from cnvlib import InputError, hybridization
from cnvlib.errors import LeftOutWarning
from cnvlib.hybridization import HybridizationModel, training
from cnvlib.hybridization.probes import Probes
from cnvlib.io.affymetrix import cel
from cnvlib.io.affymetrix.cel import read_cel_grid

LETTERS = np.frombuffer(b"ACGT", np.uint8)


def random_model(rng):
    return HybridizationModel(
        rng.normal(0.1, 0.15, (4, 4)),
        1.4 * np.sin(np.linspace(0.3, 2.8, 24)),
        rng.uniform(1, 2, 25),
        rng.normal(0, 0.2, (4, 4)),
        rng.normal(0, 0.005, (4, 4)),
        20_000,
        np.array([5, 0.3, 0]),
    )


def random_sequences(rng, n):
    return LETTERS[rng.integers(4, size=(n, 25))].view("S25")[:, 0].astype(str)


def slow_energy(model, probe, wanted):
    probe, wanted = (["ACGT".index(chr(c)) for c in row if c] for row in (probe, wanted))
    excess = np.bincount(probe, minlength=4) - len(probe) / 4
    energy = excess @ model.folding @ excess
    for i, (base, want) in enumerate(zip(probe, wanted, strict=True)):
        if base != want:
            energy += model.mismatch_position[i] + model.mismatch_pair[base, want]
        elif i + 1 < len(probe) and probe[i + 1] == wanted[i + 1]:
            energy += model.weights[i] * model.stacking[base, probe[i + 1]]
    return energy


@pytest.fixture(scope="module")
def model(intensities):
    return hybridization.fit(intensities)


@pytest.fixture
def mixed_probes():
    """Replicates, short probes, SNPs at every place, and mismatch cells beside and on them."""
    rng = np.random.default_rng(0)
    letters = LETTERS[rng.integers(4, size=(150, 25))].repeat(2, axis=0)
    site = (np.arange(300) % 26 - 1).astype(np.int8)
    letters[site < 0, 21:] = 0
    middle = letters[np.arange(300), (letters > 0).sum(1) // 2]
    other = LETTERS[(LETTERS.searchsorted(middle) + 1) % 4]
    matched = np.where(rng.random(300) < 0.6, other, 0).astype(np.uint8)
    return Probes(letters, site, *LETTERS[rng.integers(4, size=(2, 300))], matched)


def test_energies_equal_their_definition(backend, mixed_probes, monkeypatch):
    monkeypatch.setattr(hybridization.model, "langmuir", backend("langmuir"))
    model = random_model(np.random.default_rng(1))
    affinities, _ = model.responses(mixed_probes)
    for target in (0, 1):
        pairs = zip(mixed_probes.letters, mixed_probes.wanted(target), strict=True)
        expected = 1 / (1 + np.exp([slow_energy(model, *pair) for pair in pairs]))
        np.testing.assert_allclose(affinities[target], expected, rtol=1e-4)


def test_the_jacobian_equals_finite_differences(mixed_probes):
    rng = np.random.default_rng(2)
    problem = training._LeastSquares(mixed_probes, rng.lognormal(7, 1, 300), np.arange(300))
    vector = problem.start()
    steps = 1e-3 * np.eye(len(vector))
    slopes = [(problem.residuals(vector - s) - problem.residuals(vector + s)) / 2e-3 for s in steps]
    np.testing.assert_allclose(problem.jacobian(vector).T, slopes, atol=2e-3, rtol=5e-3)


def test_least_squares_equals_numpy(backend):
    rng, kernel = np.random.default_rng(3), backend("langmuir")
    starts = np.r_[0, np.cumsum([6, 40, 2, 1, 3, 6, 1, 0, 6, 2])]
    polymorphic = np.array([1, 1, 1, 0, 0, 1, 1, 1, 1, 1], np.uint8)
    affinities = rng.random((2, starts[-1]), np.float32)
    affinities[1, starts[5] : starts[6]] = 2 * affinities[0, starts[5] : starts[6]]
    signal = rng.normal(1000, 300, starts[-1]).astype(np.float32)
    signal[[starts[4], starts[8], starts[8] + 1, starts[9]]] = np.nan, np.nan, np.inf, np.nan
    signal.flags.writeable = affinities.flags.writeable = False
    inverses, status, out = np.empty((10, 3)), np.empty(10, np.int8), np.empty((2, 10), np.float32)
    kernel.factor(affinities, starts, polymorphic, inverses, status)
    kernel.solve(signal, affinities, starts, polymorphic, inverses, out)
    assert status.tolist() == [0, 0, 0, 1, 1, 2, 2, 2, 0, 0]
    assert np.isnan(out[:, [5, 6, 7, 9]]).all()
    assert np.isnan(out[1, [3, 4]]).all()
    for k in (0, 1, 2, 3, 4, 8):
        rows = [p for p in range(starts[k], starts[k + 1]) if np.isfinite(signal[p])]
        design = affinities[: 1 + polymorphic[k], rows].T.astype(float)
        expected = np.linalg.lstsq(design, signal[rows])[0]
        np.testing.assert_allclose(out[: len(expected), k], expected, rtol=1e-5)
    with pytest.raises(ValueError, match="shapes"):
        kernel.solve(signal, affinities, starts + 1, polymorphic, inverses, out)


def test_a_known_model_is_recovered():
    rng = np.random.default_rng(4)
    truth, sequences = random_model(rng), random_sequences(rng, 5000)
    observed = truth.predict(sequences) * rng.lognormal(0, 0.1, 5000)
    observed[:50] = 0, np.nan, -1, 65_000, np.inf, *observed[5:50]
    fitted = hybridization.fit_probes(list(sequences[:4000]), observed[:4000])
    assert fitted.weights.mean() == pytest.approx(1)
    assert np.corrcoef(fitted.stacking.ravel(), truth.stacking.ravel())[0, 1] > 0.98
    assert np.log(fitted.predict(sequences[4000:]) / truth.predict(sequences[4000:])).std() < 0.03


@pytest.mark.parametrize(
    ("sequences", "intensities", "message"),
    [
        (["ACGT", "ACNT"], [1, 2], "Sequence 2"),
        (["ACGT", None], [1, 2], "Sequence 2"),
        (["ACGT", "ACÄT"], [1, 2], "Expected A, C"),
        (["ACGT"], [1, 2], "an intensity for each"),
        (["ACGT"], [1], "are needed"),
        ([], [], "are needed"),
        (["A" * 101], [1], "up to 100"),
    ],
)
def test_bad_probes_are_refused(sequences, intensities, message):
    with pytest.raises(InputError, match=message):
        hybridization.fit_probes(sequences, intensities)


def test_real_hybridization_is_predicted(shared):
    assert_none_missed(predictions(shared / "data/affy"))


def test_true_concentrations_come_back_from_exact_intensities(intensities):
    rng, data = np.random.default_rng(5), intensities.isel(samples=[0, 1])
    truth = replace(random_model(rng), anchors=None)
    affinities, background = truth.responses(Probes.of(data))
    amounts = rng.uniform(0, 20_000, (2, *data.shape))
    amounts[1, :, ~data.values("polymorphic")] = 0
    signal = (amounts[:, :, data.values("probe_marker")] * affinities[:, None]).sum(0) + background
    solved = hybridization.concentrations(data.assign(intensity=signal), truth)
    snp = (solved.values("probeset_status") == 0) & data.values("polymorphic")
    assert np.median(np.abs(solved.values("allele_a") - amounts[0])) < 0.01
    assert np.quantile(np.abs(solved.values("allele_b") - amounts[1])[:, snp], 0.99) < 1


def test_training_learns_mismatches_from_snps_and_mismatch_cells():
    """A Mapping chip in small: each SNP has five offsets, two alleles, and a mismatch for each."""
    rng, n = np.random.default_rng(7), 200
    truth, sets = random_model(rng), np.arange(n).repeat(20)
    offset, allele, mismatch = (np.tile(k.ravel(), n) for k in np.indices((5, 2, 2)))
    site, rows = 8 + 2 * offset, np.arange(len(sets))
    bases = rng.integers(4, size=(n, 33))[sets[:, None], 16 - site[:, None] + np.arange(25)]
    a = bases[rows, site]
    b = (a + rng.choice([1, 3], n)[sets]) % 4
    bases[rows, site] = np.where(allele, b, a)
    matched = LETTERS[bases[:, 12]] * mismatch.astype(np.uint8)
    bases[:, 12] = (bases[:, 12] + 2 * mismatch) % 4
    probes = Probes(LETTERS[bases], site.astype(np.int8), LETTERS[a], LETTERS[b], matched)
    affinities, background = truth.responses(probes)
    share = rng.binomial(2, 0.4, n)[sets] / 2
    signal = truth.amount * (affinities * [1 - share, share]).sum(0) + background
    fitted = training.train(probes, signal * rng.lognormal(0, 0.1, len(sets)), sets)
    ratio = np.log(fitted.amount * fitted.responses(probes)[0] / (truth.amount * affinities))
    assert fitted.converged
    assert np.median(np.abs(ratio)) < 0.05


def test_cross_hybridization_and_background_are_removed(intensities, model):
    solved = hybridization.concentrations(intensities, model)
    snp = solved.values("polymorphic") & solved.autosomal
    a, b = solved.values("allele_a")[:, snp], solved.values("allele_b")[:, snp]
    contrast = b / (a + b)
    assert abs(np.median(contrast[contrast < 0.25])) < 0.04
    assert abs(np.median(contrast[contrast > 0.75]) - 1) < 0.04


def test_gain_and_offset_of_a_scanner_change_only_the_scale(intensities, model):
    one = intensities.isel(samples=[3])
    other = one.assign(intensity=2 * one.values("intensity") + 300)
    first, second = (
        hybridization.concentrations(d, model).values("allele_a") for d in (one, other)
    )
    np.testing.assert_allclose(second, 2 * first, rtol=1e-3, atol=1)


def test_results_depend_on_the_array_alone(intensities, model, tmp_path, monkeypatch):
    model.save(tmp_path / "model.npz")
    with support.process_pool():
        part = hybridization.concentrations(
            support.by_tile_only(intensities.isel(samples=[7, 2])),
            HybridizationModel.load(tmp_path / "model.npz"),
        )
    reads = []
    monkeypatch.setattr(
        cel, "read_cel_grid", lambda path: reads.append(path) or read_cel_grid(path)
    )
    whole = hybridization.concentrations(intensities, model, n_threads=2)
    assert len(reads) == intensities.n_samples
    np.testing.assert_array_equal(part.values("allele_b"), whole.values("allele_b")[[7, 2]])


def test_a_failed_array_is_not_trained_on(intensities):
    data = intensities.isel(samples=slice(0, 4), markers=slice(0, 1000))
    values = data.values("intensity").copy()
    values[0] = np.random.default_rng(6).permutation(values[0])
    data = data.assign(intensity=values)
    assert hybridization.fit(data).correlation > 0.5
    with pytest.raises(InputError, match=r"'S01'.*do not explain"):
        hybridization.fit(data, sample="S01")


def test_singular_probesets_are_missing_and_reported(intensities, model):
    data = intensities.isel(samples=[0])
    marker = data.values("polymorphic").argmax()
    site = np.where(data.values("probe_marker") == marker, -1, data.values("snp_index"))
    with pytest.warns(LeftOutWarning, match="1 markers"):
        solved = hybridization.concentrations(data.assign(snp_index=("probe", site)), model)
    assert np.flatnonzero(np.isnan(solved.values("allele_a"))).tolist() == [marker]
    assert hybridization.STATUSES[solved.values("probeset_status")[marker]] == "singular"
