"""Every file of the shared ``formats`` folder, against pandas, plain Python, bcftools or R."""

import gzip
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from support import run

from cnvlib import io
from cnvlib.errors import LeftOutWarning


@pytest.fixture
def formats(shared):
    return shared / "data/formats"


def same(data, expected, **columns):
    """Compare a one-sample data set with a frame that is indexed by marker."""
    assert sorted(expected.index) == sorted(data.values("marker"))
    for name, column in columns.items():
        found = data.values(name).reshape(-1)
        np.testing.assert_array_equal(
            found, expected[column][data.values("marker")].to_numpy(found.dtype)
        )


@pytest.mark.parametrize(
    ("name", "skip", "marker", "sample", "lrr", "baf"),
    [
        (
            "axiom_songbird.txt",
            0,
            "Name",
            "GT112.CEL",
            "GT112.CEL.Log R Ratio",
            "GT112.CEL.B Allele Freq",
        ),
        ("final_report_tab.txt", 8, "SNP Name", "NA12878", "Log R Ratio", "B Allele Freq"),
        ("written_by_r.txt", 0, "Name", "written_by_r", "Log.R.Ratio", "B.Allele.Freq"),
    ],
)
def test_tables_with_coordinates(formats, name, skip, marker, sample, lrr, baf):
    data = io.read_signal(formats / name)
    expected = pd.read_csv(formats / name, sep="\t", skiprows=skip, dtype={"Chr": str})
    assert data.values("sample").tolist() == [sample]
    same(data, expected.set_index(marker), chrom="Chr", pos="Position", lrr=lrr, baf=baf)


def test_final_report_with_commas(shared, formats):
    markers = shared / "data/cohorts/hapmap77/markers.tsv.gz"
    data = io.read_signal(formats / "final_report_comma.csv", markers=markers)
    expected = pd.read_csv(formats / "final_report_comma.csv", skiprows=10, index_col="SNP.Name")
    same(data, expected, lrr="Log.R.Ratio", baf="B.Allele.Freq")


def test_long_table_with_a_bim(formats):
    path, bim = formats / "long_table_cattle.txt", formats / "long_table_cattle.bim"
    with pytest.warns(LeftOutWarning, match="1 samples lack rows"):
        data = io.read_signal(path, markers=bim, species="cattle")
    rows, sites = pd.read_csv(path, sep="\t"), pd.read_csv(bim, sep="\t", header=None, index_col=1)
    for sample in data.values("sample"):
        expected = sites.join(rows[rows["Sample ID"] == sample].set_index("SNP Name"))
        same(data.sel(samples=sample), expected, pos=3, lrr="Log R Ratio", baf="B Allele Freq")


def test_apt_summary(shared, formats):
    markers = shared / "data/cohorts/snp6_hapmap47/markers.tsv.gz"
    data = io.read_signal(formats / "apt_summary.txt.gz", markers=markers)
    with gzip.open(formats / "apt_summary.txt.gz", "rt") as file:
        rows = [line.split() for line in file if line.startswith("SNP_A")]
    expected = pd.Series({(name[:-2], name[-1]): float(value) for name, value in rows}).unstack()
    same(data, expected, allele_a="A", allele_b="B")


@pytest.mark.parametrize(("name", "failed"), [("illumina.vcf", 0), ("picard.vcf.gz", 2)])
def test_vcf_and_bcf(formats, tmp_path, name, failed):
    with (gzip.open if name.endswith(".gz") else open)(formats / name, "rt") as file:
        records = [line.split() for line in file if line[0] != "#"]
    live = {
        r[2]: dict(zip(r[8].split(":"), r[9].split(":"), strict=True)) | {"POS": r[1]}
        for r in records
        if r[6] in (".", "PASS")
    }
    expected = pd.DataFrame(live).T[["POS", "LRR", "BAF"]].replace(".", "nan").astype(float)
    if name == "illumina.vcf":  # its BAF is of ALT
        turned = [r[2] for r in records if r[3] in ("C", "G") and r[4] in ("A", "T")]
        expected.loc[turned, "BAF"] = 1 - expected.loc[turned, "BAF"].astype(np.float32).astype(
            float
        )
    run("bcftools", "view", "-Ob", "-o", tmp_path / "same.bcf", formats / name)
    for path in (formats / name, tmp_path / "same.bcf"):
        data = io.read_signal(path)
        same(data, expected, pos="POS", lrr="LRR", baf="BAF")
        assert data.left_out.get("records that fail FILTER", 0) == failed
        assert data.build == "hg19"


@pytest.mark.parametrize("name", ["NA06985_GW6_C.test.cychp", "NA06985_GW6_C.CN5_small.CNCHP"])
def test_chp_against_affyio(formats, name):
    script = """
        invisible(loadNamespace("affyio"))
        groups <- .Call("Read_Generic_R_List", commandArgs(TRUE), 1L, PACKAGE = "affyio")$DataGroup
        sets <- unlist(lapply(unname(groups), function(group) group$Datasets), recursive = FALSE)
        write.csv(as.data.frame(sets$CopyNumber[[3]]), row.names = FALSE)
    """
    expected = pd.read_csv(
        StringIO(run("Rscript", "-e", script, formats / name).stdout), index_col=0
    )
    expected["chrom"] = expected["Chromosome"].astype(str).replace({"24": "X", "25": "Y"})
    same(io.read_signal(formats / name), expected, chrom="chrom", pos="Position", lrr="Log2Ratio")


@pytest.mark.parametrize(
    ("name", "options", "columns"),
    [
        ("formats/SNP_Map.txt", {"sep": "\t"}, ["Name", "Chromosome", "Position"]),
        ("formats/manifest.csv", {"skiprows": 7}, ["Name", "Chr", "MapInfo"]),
        (
            "affy/annotation/GenomeWideSNP_test_6.na23.annot_small.csv",
            {"skiprows": 15},
            ["Probe Set ID", "Chromosome", "Physical Position"],
        ),
    ],
)
def test_marker_tables(shared, name, options, columns):
    expected = pd.read_csv(shared / "data" / name, dtype=str, **options)[columns].replace(
        "---", "0"
    )
    found = io.read_markers(shared / "data" / name)[["name", "chrom", "pos"]].astype(str)
    assert found.to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize("name", ["calls_with_paths.rawcnv", "calls_without_conf.rawcnv"])
def test_rawcnv(formats, name):
    lines = [line.split() for line in (formats / name).read_text().splitlines()]
    for words, call in zip(lines, io.read_calls(formats / name).itertuples(), strict=True):
        assert words[0] == f"chr{call.chrom}:{call.start + 1}-{call.end}"
        assert words[1] == f"numsnp={call.n_markers}"
        assert words[3].endswith(f"cn={call.copy_number}")
        assert words[4].endswith(f"{call.sample}.txt")
        assert words[7:] == ([] if np.isnan(call.confidence) else [f"conf={call.confidence:.3f}"])
