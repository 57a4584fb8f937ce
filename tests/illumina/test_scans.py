"""`read_signal` on IDAT and GTC files, as users have them."""

import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
import support

import cnvlib
from benchmarks.beadchips import BeadChip, ints
from cnvlib import InputError, io, normalize
from cnvlib.errors import LeftOutWarning

BARCODE = "200000000001"
SIGNAL = ("lrr", "baf", "allele_a", "allele_b")


class Folder:
    """A chip's files with three arrays."""

    def __init__(self, path, chip):
        self.path, self.chip, self.home = path, chip, path / "scans" / BARCODE

    def read(self, scans="scans", markers="chip.bpm", clusters="chip.egt", **options):
        files = {"markers": markers, "clusters": clusters}
        files = {key: name and self.path / name for key, name in files.items()}
        return io.read_signal(self.path / scans, **files, **options)

    def idat(self, row, colour):
        return self.home / f"{BARCODE}_R{row:02}C01_{colour}.idat"

    def rescan(self, row, raw, **options):
        for colour, content in self.chip.idats(raw, BARCODE, f"R{row:02}C01", **options).items():
            self.idat(row, colour).write_bytes(content)

    def write_gtcs(self, version, folder="gtc", names=None):
        (self.path / folder).mkdir(exist_ok=True)
        for k in range(3):
            raw, _, transforms = self.chip.scan(k)
            name = names[k] if names else f"{BARCODE}_R{k + 1:02}C01"
            content = self.chip.gtc(raw, transforms, version, sample=f"S{k}")
            (self.path / folder / f"{name}.gtc").write_bytes(content)


@pytest.fixture(scope="module")
def original(tmp_path_factory, chip):
    folder = Folder(tmp_path_factory.mktemp("chip"), chip)
    folder.sheet = chip.write(folder.path, 3)
    folder.data = folder.read(samples=folder.sheet)
    return folder


@pytest.fixture
def folder(tmp_path, original):
    shutil.copytree(original.path, tmp_path, dirs_exist_ok=True)
    return Folder(tmp_path, original.chip)


def assert_same(found, expected, names=SIGNAL):
    found = found.sel(samples=expected.values("sample"))
    for name in names:
        np.testing.assert_array_equal(found.values(name), expected.values(name))


def rows_of(data, chip):
    return pd.Index(chip.loci["name"]).get_indexer(data.values("marker"))


def test_idats_give_genotypes_and_a_level_lrr(original, chip):
    data = original.data
    copies = np.array([chip.scan(k)[1] for k in range(3)])[:, rows_of(data, chip)]
    assert (np.round(2 * data.values("baf")) == copies).mean() > 0.999
    assert np.median(np.abs(data.values("lrr"))) < 0.12
    assert (~data.values("polymorphic")).sum() == chip.loci["intensity_only"].sum()
    assert data.build == "hg19"
    described = data.samples.loc["S1", ["barcode", "position", "scan_date"]].tolist()
    assert described == [BARCODE, "R02C01", "2020-01-22T15:04:05"]


def test_x_and_y_are_those_of_the_public_stage(original, chip):
    expected = np.array(normalize.channels(*chip.scan(2)[0], chip.norm_ids))
    found = [original.data.values(name)[2] for name in SIGNAL[2:]]
    np.testing.assert_array_equal(found, expected[:, rows_of(original.data, chip)])


def test_compressed_prefixed_and_renamed_files_among_others(folder, original):
    for k, colour in enumerate(("Grn", "Red")):
        first = folder.idat(1, colour)
        (folder.home / f"GSM7_{first.name}.gz").write_bytes(gzip.compress(first.read_bytes()))
        first.unlink()
        folder.idat(2, colour).rename(folder.path / "scans" / f"fred {k}_{colour.upper()}.IDAT")
        folder.idat(3, colour).rename(folder.idat(1, colour))
    (folder.home / f"{BARCODE}.sdf").write_text("<xml/>")
    assert_same(folder.read(samples=original.sheet[::-1]), original.data)
    names = {f"{BARCODE}_R01C01", "fred 0", f"{BARCODE}_R03C01"}
    assert set(folder.read().values("sample")) == names


def test_a_sheet_may_name_geo_accessions(folder):
    for row in (1, 2, 3):
        for colour in ("Grn", "Red"):
            file = folder.idat(row, colour)
            file.rename(folder.home / f"GSM{9 - row}_{file.name}")
    data = folder.read(samples=pd.DataFrame({"sample": ["GSM6", "GSM7", "GSM8"]}))
    assert data.samples["position"]["GSM6"] == "R03C01"


def test_files_of_one_name_in_different_folders(folder, original):
    for row in (1, 2, 3):
        (own := folder.home / str(row)).mkdir()
        for colour in ("Grn", "Red"):
            folder.idat(row, colour).rename(own / f"scan_{colour}.idat")
    assert_same(folder.read(samples=original.sheet), original.data)


def test_threads_processes_and_a_store_change_nothing(folder, original):
    with support.process_pool():
        assert_same(folder.read(samples=original.sheet), original.data)
    folder.read(samples=original.sheet, store=folder.path / "cohort.zarr", n_threads=2)
    stored = io.open_zarr(folder.path / "cohort.zarr")
    assert_same(stored, original.data, (*SIGNAL, "barcode", "position", "scan_date"))


def test_addresses_in_any_order_and_absent_ones(folder, original, chip):
    file = folder.idat(1, "Red")
    idat, content = io.read_idat(file), file.read_bytes()
    for column in (idat.address, idat.mean):
        content = content.replace(column.tobytes(), column[::-1].tobytes(), 1)
    file.unlink()
    file.write_bytes(content)
    assert_same(folder.read(samples=original.sheet), original.data)

    fewer = BeadChip({(0, 0): 1})
    fewer.loci = chip.loci[100:]
    fewer_raw = chip.scan(1)[0][:, 100:]
    fewer_raw[:, 0] = 0  # one bead
    Folder(folder.path, fewer).rescan(2, fewer_raw)
    with pytest.warns(LeftOutWarning, match=r"1 arrays .*R02C01.* as few as 9\d\.\d%"):
        data = folder.read()
    for name in SIGNAL:
        np.testing.assert_array_equal(np.isnan(data.values(name)[1]), rows_of(data, chip) <= 100)


def test_the_csv_manifest_serves_for_idats(tmp_path):
    chip = BeadChip({(0, 0): 500, (1, 0): 200, (0, 1): 200, (1, 2): 50})
    chip.write(tmp_path, 2)
    folder = Folder(tmp_path, chip)
    (tmp_path / "chip.csv").write_bytes(chip.csv())
    assert_same(folder.read(markers="chip.csv"), folder.read())
    folder.write_gtcs(5)
    assert "allele_a" not in folder.read("gtc", "chip.csv", None)
    with pytest.raises(InputError, match="Pass the BPM file, or read the IDAT"):
        folder.read("gtc", "chip.csv")
    (tmp_path / "chip.csv").write_bytes(chip.csv().replace(b"BeadSetID", b"Other"))
    with pytest.raises(InputError, match="no column BeadSetID"):
        folder.read(markers="chip.csv")


@pytest.mark.parametrize("version", [3, 4, 5])
def test_gtcs(folder, original, chip, version):
    folder.write_gtcs(version, names=[f"GSM1_{BARCODE}_R01C01", "b", "a"])
    data = folder.read("gtc", samples=original.sheet).sel(samples=["S0", "S1", "S2"])
    assert np.abs(data.values("lrr")).mean() < 0.11
    copies = chip.scan(1)[1][rows_of(data, chip)]
    assert (np.round(2 * data.values("baf")[1]) == copies).mean() > 0.999
    alone = folder.read("gtc", clusters=None, samples=original.sheet)
    assert_same(alone, data, SIGNAL[2:])
    assert ("lrr" in alone) == (version > 3)
    assert version == 3 or (alone.values("lrr").mean(), alone.values("baf").mean()) == (0.25, 0.75)


def test_an_array_with_both_kinds_of_file_is_read_once(folder, original):
    folder.write_gtcs(5, f"scans/{BARCODE}")
    assert_same(folder.read(samples=original.sheet), original.data)
    assert (folder.read(clusters=None).values("lrr") == 0.25).all()
    (folder.home / f"{BARCODE}_R02C01.gtc").unlink()
    mixed = folder.read(clusters=None, samples=original.sheet)
    assert "lrr" not in mixed
    assert_same(mixed, original.data, SIGNAL[2:])


@pytest.mark.filterwarnings("ignore:Unmatched samples")
def test_a_failed_array_is_left_out_and_named(folder, original, chip):
    folder.rescan(2, np.full((2, len(chip.loci)), 90))
    with pytest.warns(LeftOutWarning, match="R02C01_Grn.idat: .* cannot be normalised"):
        data = folder.read(samples=original.sheet)
    assert data.left_out["unusable arrays"] == 1
    assert_same(original.data, data)


def test_a_small_bin_that_fails_costs_only_its_loci(folder, chip):
    raw, small = chip.scan(0)[0], chip.norm_ids == 5
    raw[1, small] = 1
    folder.rescan(1, raw)
    data = folder.read()
    np.testing.assert_array_equal(np.isnan(data.values("lrr")[0]), small[rows_of(data, chip)])
    assert data.left_out["values in bins that could not be normalised"] == 100


def test_a_bin_of_a_few_loci_is_named(tmp_path):
    chip = BeadChip({(0, 0): 300, (1, 0): 9})
    chip.write(tmp_path, 1)
    with pytest.warns(LeftOutWarning, match="9 loci .* bins of under 10"):
        assert np.isnan(Folder(tmp_path, chip).read().values("lrr")).sum() == 9


def test_a_cluster_file_that_lacks_loci(folder, chip):
    (folder.path / "chip.egt").write_bytes(chip.egt(rows=slice(30, None)))
    with pytest.warns(LeftOutWarning, match="lacks 30 of"):
        data = folder.read()
    np.testing.assert_array_equal(np.isnan(data.values("lrr")[0]), rows_of(data, chip) < 30)
    assert not np.isnan(data.values("allele_a")).any()
    (folder.path / "chip.egt").write_bytes(chip.egt(rows=slice(30)))
    with pytest.raises(InputError, match="this chip's own cluster file"):
        folder.read()


def test_without_a_cluster_file_the_cohort_or_a_reference_gives_clusters(tmp_path, chip, original):
    chip.write(tmp_path, 12)
    study = cnvlib.analyze(Folder(tmp_path, chip).read(clusters=None), method="penncnv")
    assert study.qc["lrr_sd"].max() < 0.15
    few = original.read(clusters=None)
    with pytest.raises(InputError, match=r"3 array\(s\) are too few .* clusters="):
        cnvlib.analyze(few)
    later = cnvlib.analyze(few, reference=study.reference)
    np.testing.assert_allclose(later.data.values("lrr"), study.data.values("lrr")[:3], atol=1e-5)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["3/4/2021 1:02:03 PM"] * 3, "2021-03-04T13:02:03"),
        (["03/04/2021 13:02:03", "25/04/2021 09:00:00", ""], "2021-04-03T13:02:03"),
        (["03.04.2021 13:02:03"] * 3, "2021-04-03T13:02:03"),
        (["2021/03/04 13:02:03", "25.04.2021 09:00:00", "?"], "2021-03-04T13:02:03"),
        (["Tuesday, April 21, 2015 3:39:46 PM"] * 3, "2015-04-21T15:39:46"),
        (["03/04/2021 13:02:03"] * 3, "03/04/2021 13:02:03"),
    ],
)
def test_scan_dates(folder, chip, written, expected):
    for row, date in enumerate(written, start=1):
        folder.rescan(row, chip.scan(row)[0], date=date)
    assert folder.read().values("scan_date")[0] == expected


def swap(folder):
    red, green = (folder.idat(2, colour).read_bytes() for colour in ("Red", "Grn"))
    folder.idat(2, "Red").write_bytes(green)
    folder.idat(2, "Grn").write_bytes(red)


def other_product(folder):
    (folder.path / "chip.bpm").write_bytes(BeadChip({(0, 0): 3000}, seed=1).bpm())


def gtc_of_other_bins(folder):
    raw, _, transforms = folder.chip.scan(0)
    (folder.home / "a.gtc").write_bytes(folder.chip.gtc(raw, transforms[1:]))


MISHAPS = {
    "R02C01_Red.idat: a lone channel. The Grn": lambda f: f.idat(2, "Grn").unlink(),
    "R02C01_Red.idat are swapped": swap,
    "copies of one channel": lambda f: shutil.copy(f.idat(2, "Grn"), f.idat(2, "Red")),
    "same Red file": lambda f: shutil.copy(f.idat(2, "Red"), f.home / "again_Red.idat"),
    "name tells its channel": lambda f: f.idat(2, "Red").rename(f.home / "b.idat"),
    "encrypted IDAT": lambda f: f.idat(3, "Red").write_bytes(b"IDAT" + ints(1) + b"?" * 99),
    "truncated": lambda f: f.idat(3, "Red").write_bytes(f.idat(3, "Red").read_bytes()[:-3]),
    r"only 0\.0% of the addresses .* methylation": other_product,
    "has 3 loci, but": lambda f: (f.home / "a.gtc").write_bytes(f.chip.gtc(np.ones((2, 3)), [])),
    "has 4 normalisation bins, but": gtc_of_other_bins,
}


@pytest.mark.parametrize("message", MISHAPS)
def test_refusals(folder, message):
    MISHAPS[message](folder)
    with pytest.raises(InputError, match=message):
        folder.read()


def test_scans_need_a_manifest_and_whole_barcodes(original, tmp_path):
    with pytest.raises(InputError, match="Pass the chip's manifest"):
        original.read(markers=None)
    original.sheet.assign(SentrixBarcode_A="2E+11").to_csv(tmp_path / "sheet.csv", index=False)
    with pytest.raises(InputError, match="rounded"):
        original.read(samples=tmp_path / "sheet.csv")
