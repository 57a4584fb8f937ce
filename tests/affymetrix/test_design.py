import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from cnvlib import InputError
from cnvlib.errors import LeftOutWarning
from cnvlib.hybridization.probes import Probes
from cnvlib.io.affymetrix.cel import read_cel, read_cel_grid
from cnvlib.io.affymetrix.design import read_design
from cnvlib.simulate.cel_files import write_cel

# A C/T SNP: on r the allele stands at 12 - offset, and on f its complement at 12 + offset.
MAPPING = """\
s1\t0\t0\t2\tAAAAAAAAAATAGAAAAAAAAAAAA\tr\tPM\tT
s1\t1\t0\t2\tAAAAAAAAAACAGAAAAAAAAAAAA\tr\tPM\tC
s1\t2\t0\t2\tTTTTTTTTTTTTCTGTTTTTTTTTT\tf\tPM\tC
s1\t3\t0\t0\tTTTTTTTTTTCTATTTTTTTTTTTT\tf\tPM\tT
"""
ONE_MARKER = pd.DataFrame({"name": ["s1"], "chrom": ["1"], "pos": [5]})


def tiny_design(folder, text=MAPPING, name="probes", **options):
    (folder / name).write_text(text)
    return read_design(folder / name, markers=ONE_MARKER, **options)


def test_alleles_and_targets_of_a_table_without_a_header(tmp_path):
    ds = tiny_design(tmp_path).ds.to_dataframe().set_index("x").sort_index()
    assert ds["allele"].tolist() == [1, 0, 0, 1]
    assert ds["snp_index"].tolist() == [10, 10, 14, 12]
    assert (bytes(ds["base_a"]), bytes(ds["base_b"])) == (b"CCGG", b"TTAA")


def test_the_real_mapping_excerpt(shared):
    markers = pd.DataFrame(
        {"name": ["SNP_A-1780270", "SNP_A-4241299"], "chrom": "7", "pos": [1, 2]}
    )
    path = shared / "data/affy/annotation/Mapping250K_Nsp_probe_tab.excerpt"
    with pytest.warns(LeftOutWarning, match=r"SNPs without two alleles \(1\)"):
        design = read_design(path, markers=markers)
    assert design.chip_type == "Mapping250K_Nsp"
    assert design.ds["allele"].values.tolist() == [0, 0, 1]


def test_real_mismatch_cells_come_from_the_cdf(shared):
    folder = shared / "data/affy"
    names = pd.read_csv(folder / "annotation/Test3_probe_tab", sep="\t")["Probe Set Name"].unique()
    markers = pd.DataFrame({"name": names, "chrom": "1", "pos": np.arange(len(names)) + 1})
    design = read_design(
        folder / "annotation/Test3_probe_tab", markers=markers, cdf=folder / "cdf/Test3.xda.CDF"
    )
    data = read_cel(folder / "cel/Test3-1-121502.calvin.CEL", design=design)
    probes, mismatch = Probes.of(data), data.values("matched_base") > 0
    assert mismatch.mean() == 0.5
    assert (probes.wanted(0)[mismatch] == probes.letters[~mismatch]).all()
    assert ((probes.wanted(0) != probes.letters).sum(1) == mismatch).all()
    assert (data.values("y")[mismatch] == data.values("y")[~mismatch] + 1).all()


def test_a_cdf_of_another_chip_is_refused(shared, tmp_path):
    with pytest.raises(InputError, match=r"Test3.xda.CDF: has no mismatch cells"):
        tiny_design(tmp_path, cdf=shared / "data/affy/cdf/Test3.xda.CDF")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("CTATT", "CTNTT", "only A, C, G and T"),
        ("CTATT", "CTAT", "25 bases"),
        ("\t3\t0\t0", "\t3\t0\t1", "the allele at base"),
        ("\t3\t0\t0", "\t3\t0\t13", "a SNP within"),
        ("\t3\t0\t0", "\t-3\t0\t0", "x and y"),
        ("\tf\tPM\tT", "\tq\tPM\tT", "strand"),
        ("s1", "s2", "same chip"),
    ],
)
def test_faulty_probes_are_refused(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"probes.*{message}"):
        tiny_design(tmp_path, MAPPING.replace(old, new))


def test_tables_as_users_save_them_give_the_same_design(scanned, design, tmp_path):
    paths = [tmp_path / f"{k}.txt" for k in (0, 1)]
    for source, path in zip(scanned.probe_tabs, paths, strict=True):
        text = "My probes\n\n" + source.read_text().lower().replace("\t", ";") + "\n"
        path.write_bytes(gzip.compress(text.replace("\n", "\r\n").encode(), 1))
    xr.testing.assert_identical(read_design(paths[::-1], markers=scanned.annotations).ds, design.ds)


def test_a_forgotten_table_is_reported(scanned):
    with pytest.warns(LeftOutWarning, match="markers without probes"):
        design = read_design(scanned.probe_tabs[0], markers=scanned.annotations)
    assert design.ds["polymorphic"].all()


def test_intensities_are_the_cells_of_the_probes(scanned, intensities):
    data = intensities.isel(samples=[5, 2], markers=slice(100, 200))
    for row, path in enumerate([scanned.cels[5], scanned.cels[2]]):
        expected = read_cel_grid(path)[data.values("y"), data.values("x")]
        np.testing.assert_array_equal(data["intensity"][row], expected)
    assert intensities.values("sex").tolist() == scanned.samples["sex"].tolist()


def test_a_folder_gives_its_cel_files(scanned, design):
    data = read_cel(scanned.cels[0].parent, design=design)
    assert data.values("sample").tolist() == scanned.samples["sample"].tolist()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_truncated_cel_is_refused_by_name_at_once(scanned, design, tmp_path, pack):
    (tmp_path / "short.CEL").write_bytes(pack(scanned.cels[0].read_bytes())[:-100])
    with pytest.raises(InputError, match=r"short.CEL.*truncated"):
        read_cel([*scanned.cels[:2], tmp_path / "short.CEL"], design=design)


def test_a_cel_of_another_chip_is_refused_by_name(scanned, design, tmp_path):
    grid, odd = read_cel_grid(scanned.cels[0]), tmp_path / "odd.CEL"
    write_cel(odd, grid, chip_type="Mapping250K_Sty")
    with pytest.raises(InputError, match=r"odd.CEL.*Mapping250K_Sty.*design is of 'Simulated_SNP'"):
        read_cel(odd, design=design)
    with pytest.raises(InputError, match=r"odd.CEL.*the other files"):
        read_cel([odd, *scanned.cels[:2]], design=tiny_design(tmp_path))
    with pytest.raises(InputError, match=r"odd.CEL.*Mapping250K_Nsp"):
        read_cel(odd, design=tiny_design(tmp_path, name="Mapping250K_Nsp_probe_tab"))
    write_cel(odd, grid[:-1], chip_type="Simulated_SNP")
    with pytest.raises(InputError, match=r"odd.CEL.*the design needs"):
        read_cel(odd, design=design)


def test_two_files_of_one_name_are_refused(scanned, design, tmp_path):
    copy = shutil.copy(scanned.cels[0], tmp_path)
    with pytest.raises(InputError, match="same sample"):
        read_cel([scanned.cels[0], copy], design=design)
