"""Real files, and files rebuilt from real values, against the vendor's and gtc2vcf's results."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
from support import assert_none_missed

from benchmarks import bench_illumina
from cnvlib import InputError, io, normalize
from cnvlib_ext import channels

CORE = "201142750001_R01C01"


@pytest.fixture
def files(shared):
    return shared / "data" / "illumina"


@pytest.mark.parametrize("part", ["real_transform", "agreement", "own_clusters", "calls"])
def test_known_answers(shared, part):
    assert_none_missed(getattr(bench_illumina, part)(shared))


@pytest.mark.parametrize("size", [48, 29])
def test_every_transform_is_gtc2vcfs(files, size):
    folder = files / f"rebuilt{size}"
    ids = io.read_manifest(folder / f"Rebuilt{size}.bpm")["norm_id"]
    expected = pd.read_csv(folder / "expected_transforms.tsv", sep="\t", index_col="norm_id")
    for (array, gentrain), theirs in expected.groupby(["array", "gentrain"]):
        gtc = io.read_gtc(folder / "gtc_v5" / f"{array}.gtc")
        ours = normalize.fit_channels(gtc.x, gtc.y, ids, gentrain=gentrain)
        np.testing.assert_allclose(ours, theirs.iloc[:, 2:], rtol=1e-3, atol=5e-5)


@pytest.mark.parametrize("manifest", ["small_manifest.bpm", "small_manifest.csv.gz"])
def test_a_real_gtc_and_its_idats(shared, files, manifest):
    folder = files / "core2000"
    gtc = io.read_gtc(folder / f"{CORE}.gtc")
    assert (gtc.x.sum(), gtc.y.sum()) == (4_731_176, 4_146_464)
    data = io.read_signal(folder / f"{CORE}.gtc", markers=folder / manifest)
    assert (data.n_markers, data.left_out) == (1988, {"unplaced markers": 12})
    assert data.values("scan_date")[0] == "2016-11-08T18:28:45"
    vcf = io.read_signal(shared / "data/formats/illumina.vcf")
    np.testing.assert_allclose(data["lrr"].sel(marker=vcf.values("marker")), vcf["lrr"], atol=1e-5)
    idats = io.read_signal(folder / "*.idat", markers=folder / manifest)
    for name in ("allele_a", "allele_b"):
        np.testing.assert_allclose(idats.values(name), data.values(name), atol=1e-5)


def test_real_files_without_their_manifests(files):
    red = io.read_idat(files / "idat/4019585376_B_Red.idat.gz")
    assert (len(red.address), red.mean.sum(), red.beads.sum()) == (
        381_079,
        1_264_383_273,
        6_077_490,
    )
    assert (red.barcode, red.position) == ("4019585376", "B")
    pair = [io.read_idat(files / f"idat/5318317007_A_{colour}.idat") for colour in ("Grn", "Red")]
    assert [idat.mean.sum() for idat in pair] == [358_203_394, 250_954_688]
    cell = io.read_gtc(files / "karyomap/9968648019_R06C01.gtc")
    assert (len(cell.x), len(cell.transforms), cell.lrr) == (294_602, 7, None)
    assert (cell.x.sum(), cell.y.sum()) == (4_517_814_303, 4_629_063_298)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("idat/*first4k*", "encrypted"),
        ("idat/5318317007*", "methylation"),
        ("idat/4019585376*", "lone channel"),
        ("karyomap/*.gtc", "294,602 loci"),
    ],
)
def test_real_files_that_are_refused(files, pattern, message):
    with pytest.raises(InputError, match=message):
        io.read_signal(files / pattern, markers=files / "core2000/small_manifest.bpm")


def test_ratios_from_a_real_cluster_files_centres(shared):
    rows = []
    for line in gzip.decompress((shared / "data/formats/picard.vcf.gz").read_bytes()).splitlines():
        if not line.startswith(b"#"):
            *_, info, keys, values = line.decode().split("\t")
            row = dict(zip(keys.split(":"), values.split(":"), strict=False))
            rows.append(row | dict(re.findall(r"(mean\w+)=([^;]+)", info)))
    table = pd.DataFrame(rows).apply(pd.to_numeric, errors="coerce").query("R > 0.2")
    x, y, thetas, totals = (
        np.ascontiguousarray(table.filter(regex=pattern).T.squeeze(), np.float32)
        for pattern in ("NORMX", "NORMY", "meanTHETA", "meanR")
    )
    lrr, baf = np.empty((2, len(x)), np.float32)
    channels.ratios(x, y, thetas, totals, lrr, baf)
    # The file has three decimals.
    assert np.nanquantile(np.abs(lrr - table["LRR"]), 0.99) < 0.01
    assert np.nanquantile(np.abs(baf - table["BAF"]), 0.99) < 0.005
