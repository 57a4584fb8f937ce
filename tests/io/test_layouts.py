"""Layouts are recognised or refused, and no signal is left unused without a word."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cnvlib import InputError, io, qc, simulate
from cnvlib.errors import LeftOutWarning
from cnvlib.io._formats import Block, UnusableArrayError
from cnvlib.io.signal import formats

pytestmark = pytest.mark.filterwarnings("error::cnvlib.errors.CnvlibWarning")


@dataclass(frozen=True)
class Toy:
    """A format of the test's own: "TOY", a barcode, and an LRR for each marker of the table."""

    paths: tuple
    names: pa.Table

    def blocks(self, coordinates):
        _, barcode, *values = self.paths[0].read_text().split()
        if not values:
            raise UnusableArrayError(f"{self.paths[0]}: blank.")
        columns = {"barcode": [barcode], "position": ["R01C01"]}
        lrr = {"lrr": np.array([values], np.float32)}
        yield Block(self.names, pa.array([self.paths[0].stem]), lrr, sample_columns=columns)


def recognise_toys(files, given):
    names = pa.table({"name": given.markers["name"]})
    return [Toy((path,), names) for path, head in files.items() if head.startswith(b"TOY")]


def test_a_new_format_takes_one_recogniser(tmp_path, save, monkeypatch):
    monkeypatch.setattr(formats, "FORMATS", [recognise_toys, *formats.FORMATS])
    for name, text in {"a/one": "201 1 2", "b/c/two": "202 3 4", "b/dead": "203"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        save(f"TOY {text}", name)
    markers = pd.DataFrame({"name": ["p", "q"], "chrom": 1, "pos": [9, 5]})
    # The place on the chip decides, although the ids are the other file's names.
    text = "Sample_ID,SentrixBarcode_A,SentrixPosition_A\none,202,R01C01\ntwo,201,r01c01\n"
    with pytest.warns(LeftOutWarning, match="dead: blank"):
        data = io.read_signal(tmp_path, markers=markers, samples=save(text, "sheet.csv"))
    assert data["lrr"].to_pandas().T.to_dict("list") == {"two": [2, 1], "one": [4, 3]}
    assert data.left_out == {"unusable arrays": 1}
    sheet = save(text.replace("202", "2.02E+11"), "sheet.csv")
    with pytest.raises(InputError, match="rounded the barcode"):
        io.read_signal(tmp_path / "[ab]/**/???", markers=markers, samples=sheet)


def test_subfolders_are_read(cohort):
    for row, folder in enumerate([".", "plate1", "plate2/redo"]):
        (cohort.folder / folder).mkdir(parents=True, exist_ok=True)
        cohort.save(cohort.wide([row]), f"{folder}/after_qc.txt")
    (cohort.folder / "plate1/loop").symlink_to(cohort.folder)
    cohort.check(io.read_signal(cohort.folder, store=cohort.folder / "store"))
    cohort.check(io.read_signal(cohort.folder))


@pytest.mark.parametrize(
    ("text", "sample", "baf"),
    [
        ("SNP Name,Chr,Pos,BFreq,LogR\nm,2,9,0.52,0.25\n", "table", 0.52),
        ("# [1]ID\t[2]CHROM\t[3]POS\t[4]a:LRR\t[5]a:BAF\nm\t2\t9\t0.25\t1\n", "a", 1),
        ("#[1]CHROM [2]POS [3]ID [4]a:LRR [5]a:BAF\n2 9 m 0.25 0\n", "a", 0),
        (
            "ProbeSet,Chromosome,Chromosomal Position,CNState,Log2Ratio\nm,2,9,2,0.25\n",
            "table",
            None,
        ),
        ("ProbeSetName,Chr,Position,Log2 Ratio,Weighted Log2 Ratio\nm,2,9,0.25,0\n", "table", None),
        ("ID_REF,Chr,Position,GSM1.Log R Ratio,GSM1.B Allele Freq\nm,2,9,0.25,1\n", "GSM1", 1),
        (
            "^SAMPLE = GSM1\n#ID_REF = \n#VALUE = Log R Ratio\n!sample_table_begin\n"
            "ID_REF\tVALUE\tChr\tPosition\tB Allele Freq\nm\t0.25\t2\t9\t1\n!sample_table_end\n",
            "table",
            1,
        ),
    ],
)
def test_other_programs_tables(save, text, sample, baf):
    data = io.read_signal(save(text))
    assert data["lrr"].to_pandas().to_dict() == {"m": {sample: 0.25}}
    assert (data.values("chrom")[0], data.values("pos")[0]) == ("2", 9)
    assert data.values("baf", default=None)[0, 0] == pytest.approx(baf)


@pytest.mark.parametrize("heading", ["Fraction B", "007.b_frac"])
def test_a_column_left_unused_beside_missing_baf_is_named(cohort, heading):
    table = cohort.wide().rename(columns={"007.B Allele Freq": heading})
    with pytest.warns(LeftOutWarning, match=f"column '{heading}' was not used"):
        io.read_signal(cohort.save(table))


@pytest.mark.parametrize("prefix", ["", "s."])
def test_theta_and_r_give_the_intensities(cohort, prefix):
    x, y = cohort.alleles[:, 0]
    polar = {f"{prefix}Theta": np.arctan2(y, x) * 2 / np.pi, f"{prefix}R": x + y}
    table = cohort.markers.assign(**polar, **({} if prefix else {"Sample ID": "s"}))
    data = io.read_signal(cohort.save(table))
    np.testing.assert_allclose([data.values(f"allele_{k}")[0] for k in "ab"], [x, y], rtol=1e-5)


@pytest.mark.parametrize("place", ["wide", "long", "markers", "frame"])
def test_a_column_of_intensity_only_markers(cohort, place):
    flags = np.arange(40) % 4 == 1
    table = cohort.markers.assign(**{"Intensity Only": flags if place == "long" else flags * 1})
    if place in ("wide", "long"):
        cohort.markers = table
        data = io.read_signal(cohort.save(getattr(cohort, place)()))
    else:
        frame = table.rename(columns={"Chr": "chrom", "Position": "pos"})
        markers = frame if place == "frame" else cohort.save(table, "markers.txt")
        data = io.read_signal(cohort.save(cohort.wide()), markers=markers)
    np.testing.assert_array_equal(data.values("polymorphic"), ~flags)


def test_baf_beyond_the_clusters_is_clipped(cohort):
    cohort.baf[0, :2] = -1.4, 1.07
    assert io.read_signal(cohort.save(cohort.wide())).values("baf")[0, :2].tolist() == [0, 1]


def test_swapped_lrr_and_baf_are_named(tmp_path):
    data = simulate.cohort(2, 2000, rng=0).data
    swapped = data.assign(lrr=data.values("baf"), baf=data.values("lrr"))
    with pytest.raises(InputError, match=r"\.txt: .* swapped"):
        io.read_signal(io.write_signal(swapped, tmp_path))
    with pytest.raises(InputError, match="swapped"):
        qc.measure(swapped)
    one = {name: np.r_[data.values(name)[:1], swapped.values(name)[1:]] for name in ("lrr", "baf")}
    reasons = qc.measure(data.assign(**one)).values("reason")
    assert ["swapped" in reason for reason in reasons] == [False, True]


@pytest.mark.parametrize(("gone", "batch"), [("-2", "Batch_b001"), ("5", "redacted3")])
def test_withdrawn_participants_are_left_out(save, gone, batch):
    rows = [("11", "Batch_b001"), (gone, batch), ("13", "Batch_b002")]
    tables = {
        "samples": save("".join(f"{i} {i} 0 0 1 {b}\n" for i, b in rows), "ukb.fam"),
        "markers": save("1 m 0 5 A G\n", "ukb.bim"),
    }
    report = "SNP Name,Sample ID,LRR\n" + "".join(f"m,{i},{k}\n" for k, (i, _) in enumerate(rows))
    for path in (save("0 1 2\n", "ukb_l2r_chr1.txt"), save(report)):
        data = io.read_signal(path, **tables)
        assert data["lrr"].to_pandas()["m"].to_dict() == {"11": 0, "13": 2}
        assert data.left_out == {"withdrawn participants": 1}


def test_the_biobank_has_files_apart_for_x_and_xy(save):
    tables = {
        "markers": save("23 x 0 5000000 A G\n25 xy 0 600000 A G\n", "ukb.bim"),
        "samples": pd.DataFrame({"sample": ["a", "b"]}),
    }
    paths = [save("1 2\n", "ukb_l2r_chrX.txt"), save("3 4\n", "ukb_l2r_chrXY.txt")]
    assert io.read_signal(paths, **tables).values("lrr").tolist() == [[3, 1], [4, 2]]


def test_illuminas_parents_are_told_apart_by_sex(save):
    text = "[Data]\nSample_ID,Gender,Parent1,Parent2\nk1,M,07,pa\nk2,F,pa,\n07,F,,\npa,M,,\n"
    found = io.read_pedigree(save(text)).fillna("").to_numpy().tolist()
    assert found[:3] == [["k1", "pa", "07"], ["k2", "pa", ""], ["07", "", ""]]
    with pytest.raises(InputError, match="cannot be told apart"):
        io.read_pedigree(save(text.replace("07,F", "07,M")))


def test_repeated_columns_must_not_disagree(save):
    text = "Sample_ID,Replicate,Parent1,Parent2,Gender,Replicate,Parent1,Parent2\np,,,,F,q,,\n"
    assert io.read_samples(save(text)).loc[0, ["sex", "Replicate"]].tolist() == ["female", "q"]
    with pytest.raises(InputError, match="'Replicate' occurs twice"):
        io.read_samples(save(text.replace("p,,", "p,r,")))


@pytest.mark.parametrize("indexed", [False, True])
def test_a_frame_with_plinks_headings(cohort, indexed):
    sheet = pd.DataFrame({"FID": "f", "IID": cohort.samples[::-1], "SEX": [1, 2, 2]})
    sheet = sheet.set_index("IID") if indexed else sheet
    data = io.read_signal(cohort.save(cohort.wide()), samples=sheet)
    assert data.values("sex").tolist() == ["female", "female", "male"]


def test_a_fam_of_males_and_one_unknown(save):
    found = io.read_samples(save("f a 0 0 1 1\nf b 0 0 0 2\n", "bulls.fam"))
    assert found["sex"].tolist() == ["male", None]


def test_a_status_of_0_and_2_is_refused_unless_its_coding_is_known(save):
    with pytest.raises(InputError, match="may be PLINK's"):
        io.read_samples(path := save("sample,status\na,0\nb,2\n"))
    np.testing.assert_array_equal(io.read_samples(path, coding="1/2")["status"], [np.nan, 1])


def test_a_sample_whose_id_starts_like_a_comment(save):
    found = io.read_samples(save("sample,age\n#1,30\n# a remark, in passing\n#note\nb,40\n"))
    assert found["sample"].tolist() == ["#1", "b"]


def test_settings_above_the_data_are_no_header(save):
    text = "[Header],\nPROJECT NAME,Test 1\nName,x\n[Data],\nSample_ID,Age\na,3\n"
    assert io.read_samples(save(text)).to_dict("list") == {"sample": ["a"], "Age": [3]}


def test_accents_match_however_they_are_composed(save):
    path = save("Name,Chr,Position,LRR\nm,1,5,0\n", "Zoe\N{COMBINING DIAERESIS}.txt")
    sheet = save("sample,age\nZoë,\N{FULLWIDTH DIGIT THREE}\n", "sheet.csv")
    assert io.read_signal(path, samples=sheet).values("age").tolist() == [3]
