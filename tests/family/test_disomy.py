import numpy as np
import pandas as pd
import pytest
from support import by_tile_only, process_pool, rebuilt

from benchmarks import bench_disomy
from benchmarks.bench_families import TRIO
from benchmarks.genealogies import plant_disomy, trios
from benchmarks.real import read_trio
from cnvlib import family, simulate

KINDS = ["isodisomy", "heterodisomy"]
WHOLE, PART = slice(0, 3000), slice(3500, 4300)
DESCRIBED = ["sample", "chrom", "parent", "kind", "whole_chromosome"]


@pytest.fixture(scope="module")
def plain():
    return trios(3, [3000, 2000, 1500])


def planted(data, pedigree, parent, kind, span):
    return plant_disomy(data, pedigree["sample"][0], pedigree[parent][0], kind, span)


def described(data, pedigree):
    return family.disomy(data, pedigree)[DESCRIBED].to_numpy().tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("parent", ["father", "mother"])
def test_each_kind_is_found_and_fails_no_pedigree(plain, parent, kind):
    data, pedigree = plain
    whole, part = (planted(data, pedigree, parent, kind, span) for span in (WHOLE, PART))
    assert described(whole, pedigree) == [["s0", "1", parent, kind, True]]
    assert described(part, pedigree) == [["s0", "2", parent, kind, False]]
    bounds = family.disomy(part, pedigree)[["start", "end"]]
    np.testing.assert_allclose(bounds, [[10e6, 26e6]], atol=500_000)
    assert family.check(whole, pedigree)["passed"].all()
    for absent in ("father", "mother"):
        assert described(whole, pedigree.assign(**{absent: 0})) == described(whole, pedigree)


def test_crossovers_change_the_kind(plain):
    data, pedigree = plain
    data = planted(data, pedigree, "mother", "heterodisomy", WHOLE)
    data = planted(data, pedigree, "mother", "isodisomy", slice(1000, 1400))
    kinds = KINDS[1], KINDS[0], KINDS[1]
    assert described(data, pedigree) == [["s0", "1", "mother", kind, True] for kind in kinds]


def test_deletions_trisomies_and_inbreeding_are_no_disomy(plain):
    data, pedigree = plain
    baf = data.values("baf").copy()
    shared = np.round(baf[6, WHOLE]).clip(0, 1)  # a haplotype that both parents have
    baf[6:, WHOLE] = (
        shared,
        (shared + np.round(baf[1, WHOLE])) / 2,
        (shared + np.round(baf[2, WHOLE])) / 2,
    )
    changes = pd.DataFrame({"sample": ["s0", "s3"], "copy_number": [1, 3]})
    changes = changes.assign(chrom="2", start=0, end=30e6)
    data = planted(data.assign(baf=baf), pedigree, "mother", "isodisomy", slice(3000, 4500))
    assert len(described(data, pedigree)) == 1
    assert described(simulate.plant(data, changes, rng=1), pedigree) == []


def test_an_inbred_child_of_one_known_parent_has_no_disomy(plain):
    data, pedigree = plain
    for span in (WHOLE, PART):
        data = planted(data, pedigree, "mother", "isodisomy", span)
    assert described(data, pedigree.assign(father=None)) == []


def test_x_is_searched_in_daughters_only(plain):
    data, pedigree = plain
    x, baf = data.chromosomes["3"], data.values("baf").copy()
    baf[1::3, x] = baf[1::3, x].round()
    baf[::3, x] = baf[1, x], baf[5, x].round(), (baf[7, x] + baf[8, x].round()) / 2
    samples = data.samples.assign(sex=list("FMFMMFFMF"))
    markers = data.markers.replace({"chrom": {"3": "X"}})
    data = rebuilt(data, markers=markers, samples=samples, baf=baf)
    assert described(data, pedigree) == [["s0", "X", "father", "isodisomy", True]]


def test_a_wrong_father_is_no_disomy_and_still_fails(plain):
    data, pedigree = plain
    with pytest.warns(family.PedigreeWarning, match="3 children"):
        assert described(data, pedigree.assign(father=np.roll(pedigree["father"], 1))) == []


def test_a_sibling_is_no_parent():
    data, pedigree = trios(1, [300] * 22)
    baf = data.values("baf").copy()
    unshared = np.arange(data.n_markers) // 300 % 4 == 0  # siblings share nothing of a quarter
    baf[1, unshared] = baf[2, unshared]
    baf[0, unshared] = data.values("baf")[1, unshared]
    checked = family.check(data.assign(baf=baf), pedigree.assign(mother=0))
    assert checked["problem"].tolist() == ["the father is no parent"]


def test_any_process_reads_by_tile(plain):
    data, pedigree = plain
    data = planted(data, pedigree, "father", "isodisomy", PART)
    with process_pool():
        elsewhere = family.disomy(by_tile_only(data), pedigree[:2])
    pd.testing.assert_frame_equal(elsewhere, family.disomy(data, pedigree, n_threads=1))


def test_the_real_trio(shared):
    data = read_trio(shared)
    assert family.disomy(data, TRIO).empty
    spans = {True: data.chromosomes["3"], False: data.region_span("11:20M-30M")}
    assert bench_disomy.share_found(data, TRIO, spans) == 1
    disomic = planted(data, TRIO, "mother", "heterodisomy", spans[True])
    assert family.check(disomic, TRIO)["problem"].tolist() == [""]
