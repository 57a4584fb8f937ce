"""Evidence that samples share through their haplotypes, in a population of a few founders."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from model_support import arrays_in, on_and_off, quiet, shifted
from support import process_pool

from benchmarks.studies import plant, with_genotypes
from cnvlib import ArrayData, Study, analyze, haplotypes, io
from cnvlib.calibrate import constants as const

N, M, FOUNDERS = 500, 2000, 24
INHERITED = [slice(j, j + 3) for j in range(100, 1300, 100)]
SCATTERED = [slice(j, j + 3) for j in range(1300, 1600, 50)]  # on haplotypes drawn at random
PROBE_VARIANTS = range(1600, 1900, 50)
DE_NOVO, DE_NOVO_SHIFT = INHERITED[0], -0.5


class Population(NamedTuple):
    data: ArrayData
    copies: np.ndarray
    founder: np.ndarray  # [haplotype of the two, sample, marker]
    phase: np.ndarray


@pytest.fixture(scope="module")
def population():
    rng, data = np.random.default_rng(0), quiet(N, M, noise=0.2)
    piece = (rng.random((2, N, M)) < 2e-3).cumsum(2)
    founder = np.take_along_axis(rng.integers(FOUNDERS, size=(2, N, piece.max() + 1)), piece, 2)
    alleles = np.int8(rng.random((FOUNDERS, M)) < data.values("pfb"))[founder, np.arange(M)]
    events = [(slice(None), s, 2 - (founder[..., s.start] == 0).sum(0)) for s in INHERITED]
    events += [(rng.random(N) < 2 / FOUNDERS, span, 1) for span in SCATTERED]
    data, copies, *_ = plant(with_genotypes(data, alleles.sum(0), rng), *events)
    for marker in PROBE_VARIANTS:
        data = shifted(data, slice(None), marker, -0.45 * (founder[..., marker] == 0).sum(0))
    return Population(data, copies, founder, alleles[0] - alleles[1])


@pytest.fixture(scope="module")
def study(population):
    return analyze(population.data)


@pytest.fixture(scope="module")
def unshared(population):
    return analyze(population.data, haplotypes=False)


def r2(study, population, spans):
    p = study.data.values("p_loss")
    pairs = ((p[:, span].mean(1), population.copies[:, span.start] < 2) for span in spans)
    return np.mean([np.corrcoef(*pair)[0, 1] ** 2 for pair in pairs])


def test_haplotypes_sharpen_inherited_cnvs(population, study, unshared):
    assert r2(study, population, INHERITED) > max(r2(unshared, population, INHERITED) + 0.1, 0.9)


def test_without_haplotypes_nothing_is_phased(study, unshared):
    assert "phase" in study.data
    assert "phase" not in unshared.data
    assert unshared.loci["haplotype_r2"].isna().all()


def test_a_cnv_on_many_haplotypes_is_not_lost(population, study, unshared):
    assert r2(study, population, SCATTERED) > r2(unshared, population, SCATTERED) - 0.01


def test_loci_show_how_well_haplotypes_predict_them(population, study):
    loci = study.loci.query("probability > 0.9")
    inherited = loci["end"] < population.data.values("pos")[SCATTERED[0].start - 10]
    assert loci["haplotype_r2"][inherited].min() > 0.5
    assert loci["haplotype_r2"][~inherited].max() < 0.1


def test_probe_variants_stay_uncalled(study):
    assert study.data.values("p_loss")[:, PROBE_VARIANTS].max() < 0.5


def test_a_de_novo_cnv_is_not_lost(population):
    new = np.flatnonzero(population.copies[:, DE_NOVO.start] == 2)[:5]
    lrr, baf = (population.data.values(name).copy() for name in ("lrr", "baf"))
    lrr[new, DE_NOVO] = np.median(lrr[:, DE_NOVO], 0) + DE_NOVO_SHIFT
    baf[new, DE_NOVO] = baf[new, DE_NOVO].round()
    data = population.data.assign(lrr=lrr, baf=baf)

    def probability_and_lowest_odds():
        found = analyze(data).data.isel(samples=new, markers=DE_NOVO)
        return found.values("p_loss").mean(), found.values("haplotype_loss").sum(1).min()

    on, off = on_and_off(probability_and_lowest_odds, const, "UNLINKED_CARRIERS", 0)
    assert on[0] > 0.9
    assert off[1] < np.log(const.UNLINKED_CARRIERS) < on[1]


def test_a_clade_cannot_confirm_itself(population):
    """Those of another founder lean a little towards the deletion, each too little to be called."""
    data, clades = population.data, []
    for span in INHERITED:
        clades.append(
            (population.founder[..., span.start] == 1).any(0)
            & (population.copies[:, span.start] == 2)
        )
        data = shifted(data, clades[-1], span, -0.1)
    p = analyze(data).data.values("p_loss")
    called = np.concatenate(
        [p[clade, span.start + 1] > 0.5 for clade, span in zip(clades, INHERITED, strict=True)]
    )
    assert called.mean() < 0.05


def test_the_users_phase_is_used(population, monkeypatch):
    monkeypatch.delattr(haplotypes, "phase")
    own = analyze(population.data.assign(phase=population.phase))
    np.testing.assert_array_equal(own.data.values("phase"), population.phase)
    assert r2(own, population, INHERITED) > 0.9


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.calls, other.calls)
    pd.testing.assert_frame_equal(one.loci, other.loci)
    np.testing.assert_array_equal(one.data.values("p_loss"), other.data.values("p_loss"))


def test_a_saved_study_keeps_what_haplotypes_gave(study, tmp_path):
    study.save(tmp_path / "study")
    assert_same(Study.load(tmp_path / "study"), study)


def test_a_store_gives_the_same(population, study, tmp_path):
    io.write_zarr(population.data, tmp_path / "signal")
    assert_same(analyze(io.open_zarr(tmp_path / "signal"), memory="200MB"), study)


def test_other_processes_give_the_same(population, study):
    with process_pool():
        assert_same(analyze(population.data), study)


def test_no_haplotype_enters_a_reference(study, unshared):
    for shared, plain in zip(
        arrays_in(study.reference), arrays_in(unshared.reference), strict=True
    ):
        np.testing.assert_array_equal(shared, plain)
