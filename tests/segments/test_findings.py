"""Syndromes, bands and frequencies."""

import re

import bioframe
import numpy as np
import pandas as pd
import pytest

from cnvlib import ArrayData, InputError, analyze, evaluate, genome, segments, simulate
from cnvlib.segments import landmarks

COLUMNS = ["sample", "chrom", "start", "end", "copy_number"]


def table(*rows, **columns):
    return pd.DataFrame(rows, columns=COLUMNS).assign(**columns)


def listed(calls, **options):
    found = segments.syndromes(calls, **{"build": "hg19"} | options)
    return found.groupby("sample")["syndrome"].agg(set).to_dict()


@pytest.mark.parametrize("build", segments.SYNDROME_BUILDS)
def test_every_locus_is_listed_with_varied_ends_and_nothing_small_inside(build):
    rng, loci = np.random.default_rng(0), segments.syndrome_loci(build)
    loci = loci[loci["feature"] == "region"].sample(2000, replace=True, random_state=rng)
    loci = loci.reset_index(drop=True).assign(sample=np.arange(2000).astype(str))
    loci["copy_number"] = loci["kind"].map({"loss": 1, "gain": 3})
    length = loci["end"] - loci["start"]
    moved = {e: loci[e] + (length * rng.uniform(-0.2, 0.2, 2000)).astype(int) for e in COLUMNS[2:4]}
    varied = loci[COLUMNS].assign(**moved)
    varied["start"] = varied["start"].clip(0)
    varied["end"] = varied["end"].clip(upper=loci["chrom"].map(genome.CHROMOSOME_LENGTHS[build]))
    found = listed(varied, build=build)
    assert all(name in found[s] for s, name in zip(loci["sample"], loci["name"], strict=True))
    small = loci[COLUMNS].assign(
        start=loci["start"] + (length * rng.random(2000) * 0.9).astype(int)
    )
    small["end"] = small["start"] + np.minimum(length // 10, 100_000)
    assert listed(small, build=build) == {}


def test_loci_lie_in_the_bands_that_name_them_and_keep_their_size():
    by_build = {build: segments.syndrome_loci(build) for build in segments.SYNDROME_BUILDS}
    for build in ("hg19", "hg38"):
        hit = bioframe.overlap(by_build[build], segments.cytobands(build), how="inner")
        for name, bands in (hit["chrom"] + hit["name_"]).groupby(hit["name"]):
            assert bands.str.startswith(re.match(r"\w+?[pq]\d+", name)[0]).any(), name
    sizes = pd.DataFrame(
        {b: (t["end"] - t["start"]).groupby(t["name"]).sum() for b, t in by_build.items()}
    )
    # hg38 moved repeats of 22q11.2 from inside the locus.
    assert set(sizes.index[sizes.max(axis=1) > 1.06 * sizes.min(axis=1)].str[:8]) == {"22q11.2 "}


def test_the_uk_biobanks_list_is_covered(shared):
    theirs = pd.read_table(shared / "data/regions/recurrent_hg19.bed.gz")
    calls = theirs.rename(columns={"#chr": "chrom", "GD": "sample"})
    calls["copy_number"] = calls["CNV"].map({"DEL": 1, "DUP": 3})
    assert set(listed(calls)) == set(calls["sample"])


@pytest.mark.parametrize(("build", "shift"), [("hg18", -146_496), ("hg19", 0), ("hg38", -227_138)])
def test_nrxn1_needs_a_deleted_exon(build, shift):
    calls = table(
        ("promoter", 2, 51_240_000, 51_300_000, 1),
        ("exon", 2, 50_840_000, 50_848_000, 1),
        ("intron", 2, 50_870_000, 51_120_000, 1),
        ("gain", 2, 50_100_000, 51_300_000, 3),
    )
    calls[["start", "end"]] += shift
    assert listed(calls, build=build) == {
        s: {"2p16.3 NRXN1 deletion"} for s in ("promoter", "exon")
    }


def test_fragments_count_together_and_the_longer_cnv_wins():
    calls = table(
        ("parts", 16, 29_650_000, 29_850_000, 1),
        ("parts", 16, 30_000_000, 30_200_000, 1),
        ("twice", 16, 29_650_000, 29_850_000, 1),
        ("twice", 16, 29_650_000, 29_850_000, 0),
        ("mixed", 16, 29_650_000, 29_850_000, 1),
        ("mixed", 16, 30_000_000, 30_200_000, 3),
        ("long", 15, 30_900_000, 32_500_000, 3),
        ("short", 15, 32_000_000, 32_500_000, 3),
        ("A to B", 22, 18_900_000, 20_300_000, 1),
        ("B to D", 22, 20_700_000, 21_470_000, 1),
        ("XXY", "X", 2_700_000, 154_900_000, 2),
        ("boy", "X", 153_100_000, 153_600_000, 2),
        ("SHOX", "XY", 400_000, 900_000, 1),
    ).set_axis([5] * 13)
    assert listed(calls) == {
        "parts": {"16p11.2 deletion"},
        "long": {"15q13.3 duplication"},
        "short": {"15q13.3 CHRNA7 duplication"},
        "A to B": {"22q11.2 deletion"},
        "boy": {"Xq28 MECP2 duplication"},
        "SHOX": {"Xp22.33 SHOX deletion"},
    }
    found = segments.syndromes(calls, "GRCh37")
    assert found["syndrome_overlap"].tolist()[:2] == [400 / 550] * 2
    assert set(found.index) == {5}
    assert segments.syndromes(calls[:0], "hg19").empty
    with pytest.raises(InputError, match="build="):
        segments.syndromes(calls)


def test_a_users_list_takes_the_same_rules():
    loci = pd.DataFrame(
        [
            ("chr1", 0, 1000, "half", "DEL", None, None),
            ("chr1", 0, 1000, "all", None, 0.9, None),
            ("chr2", 0, 1000, "gene", "loss", None, "gene"),
            ("chr2", 900, 950, "gene", "loss", None, "exon"),
        ],
        columns=["chrom", "start", "end", "name", "CNV", "min_overlap", "feature"],
    )
    calls = table(
        ("a", 1, 0, 600, 1), ("b", 1, 0, 950, 3), ("c", 2, 0, 800, 1), ("d", 2, 949, 999, 1)
    )
    assert listed(calls, build=None, loci=loci) == {"a": {"half"}, "b": {"all"}, "d": {"gene"}}
    with pytest.raises(InputError, match="row 1: min_overlap"):
        segments.syndromes(calls, loci=loci.assign(min_overlap=50))


def test_syndromes_planted_in_signal_are_listed():
    data = simulate.cohort(30, 3000, rng=1, rare_rate=0, n_common=0).data.sel(region="1")
    n = data.n_markers // 2
    pos = np.r_[np.linspace(49.9e6, 51.5e6, n), np.linspace(29e6, 31e6, data.n_markers - n)]
    chrom = np.where(np.arange(data.n_markers) < n, "2", "16")
    data = ArrayData.from_arrays(
        markers=pd.DataFrame({"name": data.values("marker"), "chrom": chrom, "pos": pos.round()}),
        samples=pd.DataFrame({"sample": data.values("sample")}),
        lrr=data.values("lrr"),
        baf=data.values("baf"),
        build="hg19",
    )
    names = data.values("sample")
    events = table(
        (names[0], "16", 29_600_000, 30_150_000, 1),
        (names[1], "16", 29_720_000, 30_260_000, 3),
        (names[2], "2", 51_100_000, 51_230_000, 1),
        (names[3], "2", 50_900_000, 51_050_000, 1),
        (names[4], "16", 29_900_000, 29_980_000, 1),
    )
    calls = analyze(simulate.plant(data, events, rng=2)).calls
    assert evaluate.matched(events, calls).all()
    assert listed(calls, build=None) == {
        names[0]: {"16p11.2 deletion"},
        names[1]: {"16p11.2 duplication"},
        names[2]: {"2p16.3 NRXN1 deletion"},
    }


@pytest.mark.parametrize("build", landmarks.BAND_BUILDS)
def test_the_immune_loci_lie_in_their_bands(build):
    masks = segments.annotate(segments.masks(build, ["immunoglobulin", "HLA"])).set_index("name")
    bands = {"TRG": "7p14.1", "TRB": "7q34", "TRA": "14q11.2", "IGH": "14q32.33", "IGK": "2p11.2"}
    assert masks["cytoband"][list(bands)].to_dict() == bands
    assert "p21.3" in masks["cytoband"]["HLA"]


def test_masks_take_t2t_by_any_name():
    assert segments.masks("T2T-CHM13v2.0").equals(segments.masks("hs1"))
    assert {"TRG", "TRB"} < set(segments.masks("hg18")["name"])


def test_bands_and_iscn():
    calls = table(
        ("a", "chr15", 23_679_999, 28_390_000, 1),
        ("a", "X", 31_600_000, 31_700_000, 2),
        ("a", "MT", 0, 900, 1),
        ("a", "7", 0, 2_800_000, 2),
    ).set_axis([3, 3, 1, 0])
    found = segments.annotate(calls, build="hg19")
    assert found["cytoband"].fillna("").tolist() == ["15q11.2q13.1", "Xp21.1", "", "7p22.3"]
    assert found["iscn"].dropna().tolist() == [
        "arr[GRCh37] 15q11.2q13.1(23680000_28390000)x1",
        "arr[GRCh37] Xp21.1(31600001_31700000)x2",
        "arr[GRCh37] 7p22.3(1_2800000)x2 hmz",
    ]
    mosaic = calls[3:].drop(columns="copy_number").assign(kind="gain", fraction=0.304)
    assert segments.annotate(mosaic, build="hg38")["iscn"].tolist() == [
        "arr[GRCh38] 7p22.3(1_2800000)x3[0.3]"
    ]
    own = pd.DataFrame({"chrom": "7", "start": [9, 0], "end": [10**8, 9], "name": ["7q1", "7p1"]})
    assert segments.annotate(calls[3:], bands=own)["iscn"].item() == "arr 7p1q1(1_2800000)x2 hmz"


def test_xy_is_x_for_genes_regions_and_masks():
    calls = table(("a", "XY", 400_000, 620_000, 1), ("b", 25, 155_000_000, 155_100_000, 3))
    genes = pd.DataFrame(
        {"chrom": "chrX", "start": [585_078, 154_997_450], "end": [607_558, 155_012_117]}
    ).assign(name=["SHOX", "SPRY3"])
    found = segments.annotate(calls, genes=genes, build="hg19")
    assert found["genes"].tolist() == ["SHOX", "SPRY3"]
    assert found["landmarks"].tolist() == ["telomere"] * 2
    assert len(segments.filter(calls, within="chrX:1-1M")) == 1
    men = pd.DataFrame({"sample": list("abc"), "sex": "M"})
    assert segments.copy_numbers(found, genes, men).T.to_numpy().tolist() == [[1, 2, 2], [2, 3, 2]]


def test_an_animals_chr23_stays_an_autosome_through_every_step():
    calls = table(("cow", "chr23", 1000, 2000, 1), ("cow", "chr24", 1000, 2000, 1))
    found = segments.regions(segments.filter(segments.merge(calls), kind="loss"), ["cow"])
    assert found["chrom"].tolist() == ["23", "24"]


def test_the_cohorts_frequency_counts_the_same_cnv_in_those_who_could_carry_it():
    calls = table(
        ("a", 1, 100, 200, 1),
        ("b", 1, 120, 210, 0),
        ("c", 1, 100, 200, 3),
        ("d", 1, 0, 9000, 1),
        ("failed", 1, 100, 200, 1),
        ("a", "Y", 100, 200, 0),
    )
    sheet = pd.DataFrame({"sample": ["failed", *"dcba"], "sex": list("MFFMM")})
    sheet["passed"] = sheet["sample"] != "failed"
    found = segments.annotate(calls, samples=sheet)
    assert found["n_carriers"].tolist() == [2, 2, 1, 1, 2, 1]
    assert found["frequency"].tolist() == [0.5, 0.5, 0.25, 0.25, 0.5, 0.5]
    assert segments.regions(calls, sheet)["frequency"].tolist() == [0.25, 0.75, 0.5]
    marked = calls.assign(passed=calls["sample"] != "failed")
    assert segments.annotate(marked, samples=sheet["sample"])["n_carriers"][0] == 2
    assert len(segments.filter(marked, passed=True)) == 5


def test_a_chip_without_markers_in_a_region_does_not_count_there():
    def chip(samples, pos):
        markers = pd.DataFrame({"name": [f"m{p}" for p in pos], "chrom": "1", "pos": pos})
        samples = pd.DataFrame({"sample": list(samples)})
        return ArrayData.from_arrays(markers=markers, samples=samples, lrr=np.zeros((2, len(pos))))

    chips = {"dense": chip("ab", range(10, 200, 10)), "sparse": chip("cd", [10, 100, 190])}
    data = ArrayData.concat(chips, markers="all")
    calls = table(("a", 1, 19, 50, 1), ("c", 1, 9, 100, 3), ("c", 1, 189, 190, 3))
    assert segments.annotate(calls, samples=data)["frequency"].tolist() == [0.5, 0.25, 0.25]
    copies = segments.copy_numbers(calls[:1], calls[:1], data)
    np.testing.assert_array_equal(copies.iloc[:, 0], [1, 2, np.nan, np.nan])
    assert segments.merge(calls, data)["n_markers"].tolist() == [4, 3]


def test_an_outside_frequency_needs_the_same_direction_and_size():
    outside = pd.DataFrame(
        [(1, 100, 200, "DEL", 0.02), (1, 110, 200, "DEL", 0.05), (1, 100, 200, "INV", 0.9)],
        columns=["chrom", "start", "end", "svtype", "AF"],
    )
    calls = table(("a", 1, 100, 210, 1), ("a", 1, 100, 210, 3), ("b", 1, 0, 900, 1))
    found = segments.annotate(calls, frequencies=outside)
    assert found["population_frequency"].tolist() == [0.05, 0, 0]
    assert segments.filter(found, max_population_frequency=0.01).index.tolist() == [1, 2]
    other_cohort = segments.regions(calls, list("abcd"))
    found = segments.annotate(calls, frequencies=other_cohort)
    assert found["population_frequency"].tolist() == [0.25] * 3
    with pytest.raises(InputError, match="share from 0 to 1"):
        segments.annotate(calls, frequencies=outside.assign(AF=12))


def test_a_frequency_limit_that_nothing_can_meet_is_refused():
    calls = table(("a", 1, 0, 10, 1))
    with pytest.raises(InputError, match="no call would be left"):
        segments.filter(calls, max_frequency=0.01, samples=list("abc"))
    with pytest.raises(InputError, match="needs samples="):
        segments.filter(calls, max_frequency=0.01)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(0, 400, 1), (410, 450, 0), (460, 500, 0), (510, 900, 1)], [[0, 900, 1, 0]]),
        ([(0, 900, 1), (0, 100, 0), (400, 500, 0)], [[0, 900, 1, 0]]),
        ([(0, 20, 1), (30, 800, 0), (810, 830, 1)], [[0, 830, 0, 0]]),
        ([(0, 400, 3), (410, 500, 0), (510, 900, 3)], [[0, 400, 3, 3], [410, 500, 0, 0]]),
        ([(0, 10, 1), (4000, 4100, 0), (9000, 9010, 1)], [[0, 10, 1, 1], [4000, 4100, 0, 0]]),
    ],
)
def test_no_copies_inside_a_deletion_are_one_event(rows, expected):
    merged = segments.merge(table(*(("a", 1, *row) for row in rows)))
    assert (
        merged[["start", "end", "copy_number", "min_copy_number"]][:2].values.tolist() == expected
    )


def test_evaluation_spells_chromosomes_alike_and_minds_the_build():
    calls = table(("7", "chr1", 0, 100, 1))
    truth = table((7, 1, 0, 100, 1))
    assert evaluate.matched(calls, truth).all()
    calls.attrs["build"], truth.attrs["build"] = "hg19", "hg38"
    with pytest.raises(InputError, match="builds differ"):
        evaluate.matched(calls, truth)
