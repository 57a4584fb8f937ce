"""Genotypes, kinship and ancestry."""

import numpy as np
import pandas as pd
import pytest
import support
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.designs import Pedigree
from benchmarks.real import read_cohort
from cnvlib import ArrayData, InputError, qc
from cnvlib.qc import relatives

N_SNPS = 5000


def with_baf(baf):
    n_samples, n_markers = baf.shape
    index = np.arange(n_markers)
    markers = pd.DataFrame({"name": index, "chrom": 1 + 22 * index // n_markers, "pos": index + 1})
    return ArrayData.from_arrays(
        markers=markers, samples=pd.DataFrame({"sample": range(n_samples)}), baf=baf
    )


@pytest.fixture(scope="module")
def people():
    """Two populations. 0 and 1 have the children 120 and 121; 122 is 120's half sib; 123 is 3."""
    rng = np.random.default_rng(11)
    shared = rng.uniform(0.1, 0.9, N_SNPS)
    frequency = rng.beta(9 * shared, 9 * (1 - shared), (2, N_SNPS))
    alleles = rng.random((2, 120, N_SNPS)) < frequency[np.arange(120) // 60]

    def gamete(parent):
        return np.where(rng.random(N_SNPS) < 0.5, *alleles[:, parent]).astype(int)

    children = [gamete(0) + gamete(mother) for mother in (1, 1, 2)]
    calls = np.vstack([alleles.sum(0), children, alleles.sum(0)[3]])
    baf = (calls / 2 + rng.normal(0, 0.03, calls.shape)).clip(0, 1)
    return with_baf(np.where(rng.random(baf.shape) < 0.01, np.nan, baf)), calls


def test_genotypes(people):
    data, truth = people
    called = qc.genotypes(data, max_snps=500)
    assert 400 < called.sizes["marker"] <= 500
    assert len(np.unique(called["chrom"])) == 22
    columns = called["marker"].values.astype(int)
    missing = np.isnan(data.values("baf")[:, columns])
    assert_array_equal(called, np.where(missing, -1, truth[:, columns]))


def test_kinship_finds_each_degree(people, backend, monkeypatch):
    monkeypatch.setattr(relatives, "relatedness", backend("relatedness"))
    data, _ = people
    pairs = qc.kinship(data)
    parents = [(0, 120), (1, 120), (0, 121), (1, 121), (0, 122), (2, 122)]
    expected = dict.fromkeys(parents, "parent-child") | {
        (120, 121): "siblings",
        (3, 123): "duplicate",
    }
    expected |= dict.fromkeys([(120, 122), (121, 122)], "second degree")
    assert {(int(p.sample_a), int(p.sample_b)): p.relation for p in pairs.itertuples()} == expected
    calls = qc.genotypes(data).values.astype(int)
    for pair in pairs.itertuples():
        both = calls[[int(pair.sample_a), int(pair.sample_b)]]
        a, b = both[:, (both >= 0).all(0)]
        king = 0.5 - np.square(a - b).sum() / (4 * min((a == 1).sum(), (b == 1).sum()))
        assert_allclose([pair.kinship, pair.ibs0], [king, np.mean(abs(a - b) == 2)])


def test_the_most_unrelated_stay(people):
    data, _ = people
    spare = relatives.redundant(qc.kinship(data), pd.Series(np.arange(124), data.samples.index))
    assert len(spare) == 4
    assert spare.set_index("sample").loc["3"].tolist() == ["123", "duplicate"]
    assert not spare["relative"].isin(spare["sample"]).any()


def test_ancestry_finds_populations_and_not_families(people):
    data, _ = people
    components = qc.ancestry(data)
    assert components.columns.tolist() == ["pc1"]
    assert abs(np.corrcoef(components["pc1"], np.arange(124) // 60 == 1)[0, 1]) > 0.99
    assert qc.ancestry(data.isel(samples=np.r_[:60, 120:124])).shape == (64, 0)


def test_by_tile_in_other_processes(people):
    data, _ = people
    expected = qc.kinship(data), qc.ancestry(data)
    tiled = support.by_tile_only(data)
    with support.process_pool():
        panel = qc.genotypes(tiled, max_snps=N_SNPS - 1)
        found = qc.kinship(tiled, genotypes=panel), qc.ancestry(tiled, genotypes=panel)
    assert found[0]["relation"].equals(expected[0]["relation"])
    assert_allclose(found[1], expected[1], atol=0.02)


@pytest.mark.parametrize("value", [np.nan, 0.0, 0.5])
def test_uninformative_baf_relates_no_one(value):
    data = with_baf(np.full((30, 1000), value))
    assert qc.kinship(data).empty
    assert qc.ancestry(data).shape == qc.ancestry(data.drop("baf")).shape == (30, 0)


def test_limits(people, monkeypatch):
    monkeypatch.setattr(relatives, "MAX_PAIRS", 5)
    with pytest.raises(InputError, match="Over 5 pairs"):
        qc.kinship(people[0])
    monkeypatch.setattr(relatives, "MAX_SAMPLES", 100)
    with pytest.raises(InputError, match="limited to 100 samples"):
        qc.kinship(people[0])


def test_hapmap_duplicates_parents_and_populations(shared):
    data = read_cohort(shared, "hapmap77", ("baf",))
    sheet, pairs = data.samples, qc.kinship(data)
    expected = {}
    for a, b in zip(*np.triu_indices(77, 1), strict=True):
        one, other = sheet.iloc[a], sheet.iloc[b]
        if one["subject"] == other["subject"]:
            expected[one.name, other.name] = "duplicate"
        elif any(
            c["subject"] in (d["father"], d["mother"]) for c, d in ((one, other), (other, one))
        ):
            expected[one.name, other.name] = "parent-child"
    assert pairs.set_index(["sample_a", "sample_b"])["relation"].to_dict() == expected
    components = qc.ancestry(data)
    assert components.shape == (77, 1)
    assert abs(np.corrcoef(components["pc1"], sheet["population"] == "CEU")[0, 1]) > 0.99


@pytest.mark.parametrize("name", ["brge126", "cnp6038"])
def test_little_genome_makes_no_relatives_or_components(shared, name):
    data = read_cohort(shared, name, ("baf",))
    assert qc.kinship(data).empty
    assert qc.ancestry(data).columns.empty


def test_hashing_finds_the_sibs_without_comparing_all_pairs(monkeypatch):
    rng = np.random.default_rng(0)
    data = with_baf(Pedigree.sib_pairs(3000, 0.3).genotypes(rng.uniform(0.15, 0.85, 3072), rng) / 2)
    monkeypatch.setattr(relatives, "_MAX_EXHAUSTIVE", 100)
    monkeypatch.setattr(relatives, "_with_all_before", None)
    pairs = qc.kinship(data)
    assert len(pairs) >= 447
    assert (pairs["sample_a"].astype(int) // 2 == pairs["sample_b"].astype(int) // 2).all()


def test_a_vast_family_is_split_at_its_most_distant_links():
    pairs = np.array([(0, 1), (1, 2), (2, 3), (3, 4), (6, 7)])
    labels = relatives.families(pairs, np.array([0.25, 0.1, 0.25, 0.2, 0.1]), 8, limit=3)
    assert pd.factorize(labels)[0].tolist() == [0, 0, 1, 1, 1, 2, 3, 3]


def test_one_population_has_components_on_request(people):
    components = qc.ancestry(people[0].isel(samples=slice(0, 60)), min_components=2)
    assert (components.shape, components.attrs["n_confirmed"]) == ((60, 2), 0)
