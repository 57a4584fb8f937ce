"""bcftools, plink2 and PLINK 1.07 read what we write, and count the carriers that we do."""

import numpy as np
import pandas as pd
import pytest
from support import run

from cnvlib import ArrayData, io, segments
from cnvlib.calls import marker_ranges

pytestmark = pytest.mark.filterwarnings("ignore::cnvlib.errors.LeftOutWarning")

PLINK2 = ("plink2", "--threads", 1, "--memory", 700)
PLINK1 = ("plink1", "--noweb")
MB = 1_000_000
SEX = {"ann": "F", "bea": "F", "cal": "M", "dan": "M", "eli": "M", "bad": "M"}
CALLS = pd.DataFrame(
    [
        ("ann", "1", 1 * MB, 9 * MB, 1, 2),
        ("bea", "1", 2 * MB, 4 * MB, 0, 2),
        ("cal", "1", 2 * MB, 4 * MB, 1, 2),
        ("bad", "1", 2 * MB, 4 * MB, 1, 2),
        ("eli", "1", 5 * MB - 9, 5 * MB, 1, 2),
        ("dan", "2", 2 * MB, 4 * MB, 4, 2),
        ("bad", "2", 6 * MB, 8 * MB, 3, 2),
        ("cal", "X", 0 * MB, 2 * MB, 1, 2),
        ("ann", "X", 4 * MB, 6 * MB, 3, 2),
        ("cal", "X", 4 * MB, 6 * MB, 2, 1),
        ("bea", "X", 7 * MB, 9 * MB, 1, 2),
        ("dan", "X", 7 * MB, 9 * MB, 0, 1),
        ("cal", "Y", 4 * MB, 6 * MB, 0, 1),
        ("eli", "Y", 7 * MB, 9 * MB, 2, 1),
    ],
    columns=["sample", "chrom", "start", "end", "copy_number", "ploidy"],
)
PASSED = CALLS[CALLS["sample"] != "bad"].assign(
    gain=lambda calls: calls["copy_number"] > calls["ploidy"]
)


@pytest.fixture(scope="module")
def data():
    places = [(c, k * MB) for c in ("1", "2", "X", "Y") for k in range(1, 10)] + [("X", 155 * MB)]
    markers = pd.DataFrame(places, columns=["chrom", "pos"]).rename(lambda k: f"m{k}")
    markers["pseudoautosomal"] = (markers["chrom"] == "X") & ~markers["pos"].between(3 * MB, 9 * MB)
    sheet = pd.DataFrame({"sample": list(SEX), "sex": list(SEX.values()), "case": [1, 0] * 3})
    data = ArrayData.from_arrays(
        markers=markers.rename_axis("name").reset_index(),
        samples=sheet.assign(passed=sheet["sample"] != "bad"),
        build="hg19",
    )
    carried = np.zeros((2, *data.shape))
    for call, first, stop in zip(CALLS.itertuples(), *marker_ranges(data, CALLS), strict=True):
        carried[int(call.copy_number > call.ploidy), list(SEX).index(call.sample), first:stop] = 1
    return data.assign(p_loss=carried[0], p_gain=carried[1])


def genotypes(path):
    lines = run("bcftools", "query", "-f", "%ID[ %GT]\n", path).stdout.splitlines()
    return dict(line.split(" ", 1) for line in lines)


def test_bcftools_sees_the_right_genotypes(data, tmp_path):
    io.write_vcf(CALLS, path := tmp_path / "calls.vcf.gz", data=data)
    assert genotypes(path) == {
        "DEL_1_1000001_9000000": "0/1 ./. ./. 0/0 0/0 ./.",
        "DEL_1_2000001_4000000": "./. 1/1 0/1 0/0 0/0 ./.",
        "DEL_1_4999992_5000000": "./. 0/0 0/0 0/0 0/1 ./.",
        "DUP_2_2000001_4000000": "0/0 0/0 0/0 1/1 0/0 ./.",
        "DEL_X_1_2000000": "0/0 0/0 0/1 0/0 0/0 ./.",
        "DUP_X_4000001_6000000": "0/1 0/0 1 0 0 .",
        "DEL_X_7000001_9000000": "0/0 0/1 0 1 0 .",
        "DEL_Y_4000001_6000000": ". . 1 0 0 .",
        "DUP_Y_7000001_9000000": ". . 0 0 1 .",
    }


def test_without_data_no_sex_is_guessed(tmp_path):
    io.write_vcf(PASSED, path := tmp_path / "calls.vcf")
    assert genotypes(path)["DEL_X_7000001_9000000"] == "./. 0/1 0 0 1"


@pytest.mark.parametrize(("write", "kind"), [(io.write_vcf, "vcf"), (io.write_bed, "bed")])
def test_tabix_indexes_what_we_compress(tmp_path, write, kind):
    start = 100 * np.arange(6000)
    calls = pd.DataFrame({"sample": "a", "chrom": "1", "start": start, "end": start + 50})
    write(calls.assign(copy_number=1), path := tmp_path / f"calls.{kind}.gz", prefix="chr")
    assert not run("tabix", "-p", kind, path).stderr
    assert len(run("tabix", path, "chr1:590011-590210").stdout.splitlines()) == 3


def carriers(prefix):
    counts = pd.read_table(f"{prefix}.gcount", index_col="ID")
    return counts[["HET_REF_ALT_CTS", "TWO_ALT_GENO_CTS", "HAP_ALT_CTS"]].sum(axis=1)


def test_plink2_counts_our_carriers_in_the_vcf(data, tmp_path):
    prefix = tmp_path / "out"
    io.write_vcf(CALLS, f"{prefix}.vcf.gz", data=data)
    io.write_plink_cnv(CALLS, prefix, data=data)
    files = "--vcf", f"{prefix}.vcf.gz", "--double-id", "--fam", f"{prefix}.fam"
    run(*PLINK2, *files, "--split-par", 2_699_520, 154_931_044, "--geno-counts", "--out", prefix)
    assert carriers(prefix).tolist() == PASSED.groupby(["chrom", "start", "end"]).size().tolist()


@pytest.mark.parametrize("term", ["loss", "gain"])
def test_plink2_counts_our_carriers_in_the_dosages(data, tmp_path, term):
    io.write_dosages(data, prefix := tmp_path / "out", term=term, phenotype="case")
    files = f"{prefix}.dosage.gz", "format=1", "ref-last", "--map", f"{prefix}.map"
    run(
        *PLINK2,
        "--import-dosage",
        *files,
        "--fam",
        f"{prefix}.fam",
        "--geno-counts",
        "--out",
        prefix,
    )
    expected = data[f"p_{term}"].drop_sel(sample="bad").sum("sample").to_series()
    assert carriers(prefix).to_dict() == expected.to_dict()


@pytest.mark.parametrize("phenotype", ["case", None])
@pytest.mark.parametrize("gain", [False, True])
def test_plink_1_counts_our_carriers(data, tmp_path, phenotype, gain):
    io.write_plink_cnv(CALLS, prefix := tmp_path / "out", data=data, phenotype=phenotype)
    run(*PLINK1, "--cfile", prefix, "--cnv-dup" if gain else "--cnv-del", "--out", prefix)
    found = pd.read_table(f"{prefix}.cnv.indiv", sep=r"\s+", index_col="IID")["NSEG"]
    assert found.to_dict() == (PASSED["gain"] == gain).groupby(PASSED["sample"]).sum().to_dict()


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"max_frequency": 0.05}, [9, "--cnv-overlap", 0.5]),
        ({"max_count": 3, "min_overlap": 0}, [3]),
        ({"max_count": 5, "min_overlap": 0.9}, [5, "--cnv-overlap", 0.9]),
        ({"max_count": 4, "kind": "gain"}, [4, "--cnv-overlap", 0.5, "--cnv-dup"]),
        ({"max_count": 4, "min_markers": 6}, [4, "--cnv-overlap", 0.5, "--cnv-sites", 6]),
    ],
)
def test_the_frequency_limit_is_plinks(tmp_path, options, flags):
    rng, n = np.random.default_rng(1), 1200
    sheet = pd.DataFrame({"sample": [f"s{k}" for k in range(200)], "sex": "F"})
    markers = pd.DataFrame({"name": ["m"], "chrom": "1", "pos": 1})
    data = ArrayData.from_arrays(markers=markers, samples=sheet.assign(passed=sheet.index >= 10))
    start = np.where(rng.random(n) < 0.5, rng.integers(400, size=n), 20 * rng.integers(20, size=n))
    calls = pd.DataFrame(
        {
            "sample": rng.choice(sheet["sample"], n),
            "chrom": rng.choice(["1", "2", "X"], n),
            "start": 1000 * start,
            "end": 1000 * (start + rng.geometric(0.2, n)),
            "copy_number": rng.choice([0, 1, 3], n),
            "n_markers": rng.integers(1, 12, n),
        }
    )
    io.write_plink_cnv(calls, tmp_path / "all", data=data)
    files = "--cfile", tmp_path / "all", "--cnv-write", "--out", tmp_path / "rare"
    run(*PLINK1, *files, "--cnv-freq-exclude-above", *flags)
    theirs = io.read_calls(tmp_path / "rare.cnv")[calls.columns]
    ours = segments.filter(calls, samples=data, passed=True, **options)
    assert 50 < len(ours) < n - 300
    assert ours.to_numpy().tolist() == theirs.to_numpy().tolist()


def test_a_vcf_without_calls_is_valid(data, tmp_path):
    io.write_vcf(CALLS[:0], path := tmp_path / "none.vcf.gz", data=data)
    assert genotypes(path) == {}
