"""What we write comes back the same, through our readers and through the programs it is for."""

import os
import shutil
from functools import partial
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import by_tile_only, run

from cnvlib import ArrayData, InputError, analyze, blocks, io, simulate
from cnvlib.errors import LeftOutWarning
from cnvlib.io._text.write import write_rows

CORE = ["sample", "chrom", "start", "end", "copy_number"]
NAMES = st.from_regex(r"[0-9A-Z][0-9A-Z_.@é-]{0,6}[0-9]", fullmatch=True)
CALLS = pd.DataFrame(
    {
        "sample": ["007", "A.1", "007", "b_2"],
        "chrom": ["2", "2", "10", "X"],
        "start": [100_002, 100_002, 0, 200_005],
        "end": [300_009, 300_009, 500_015, 400_012],
        "copy_number": [1, 0, 4, 2],
        "n_markers": [3, 3, 5, 3],
        "confidence": [15.125, 3.5, 100.0, 7.25],
        "kind": ["loss", "loss", "gain", "gain"],
        "ploidy": [2, 2, 2, 1],
        "first_marker": ["a", "a", "c", "e"],
        "last_marker": ["b", "b", "d", "f"],
    }
)


@pytest.fixture
def data(cohort):
    sheet = pd.DataFrame({"sample": cohort.samples, "sex": list("FFM"), "case": [1, 0, None]})
    paths = [cohort.save(cohort.wide([row]), f"f{row}.txt") for row in range(3)]
    return io.read_signal(paths, samples=sheet, build="GRCh37")


@st.composite
def cohorts(draw):
    samples = draw(st.lists(NAMES, min_size=1, max_size=3, unique=True))
    names = draw(st.lists(NAMES, min_size=1, max_size=8, unique=True))
    chrom = [draw(st.sampled_from(["1", "22", "X", "XY", "MT"])) for _ in names]
    pos = [draw(st.integers(1, 2**31)) for _ in names]
    shape = len(samples), len(names)
    return ArrayData.from_arrays(
        markers=pd.DataFrame({"name": names, "chrom": chrom, "pos": pos, "polymorphic": True}),
        samples=pd.DataFrame({"sample": samples}),
        lrr=draw(arrays(np.float32, shape)),
        baf=draw(arrays(np.float32, shape, elements=st.floats(0, 1, width=32))),
        gc=draw(arrays(np.float32, len(names), elements=st.floats(0.125, 1, width=32))),
    )


@given(cohorts())
def test_signal_pfb_and_gc_come_back(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("signal")
    paths = io.write_signal(data, folder)
    io.write_pfb(data, folder / "chip.pfb")
    io.write_gc_model(data, folder / "chip.gcmodel.gz")
    found = io.read_signal(paths, markers=[folder / "chip.pfb", folder / "chip.gcmodel.gz"])
    for name in ("sample", "marker", "chrom", "pos", "lrr", "baf", "polymorphic"):
        np.testing.assert_array_equal(found.values(name), data.values(name))
    np.testing.assert_allclose(found.values("gc"), data.values("gc"), rtol=1e-6)
    np.testing.assert_allclose(found.values("pfb"), data.values("baf").mean(0), atol=1e-6)


@settings(max_examples=12)
@given(
    st.lists(
        st.tuples(
            NAMES,
            st.sampled_from(["1", "22", "X", "NC_036870.1"]),
            st.integers(0, 2**30),
            st.integers(2**30 + 1, 2**31),
            st.sampled_from([0, 1, 3, 4, 7]),
        ),
        max_size=6,
    )
)
def test_calls_come_back_from_each_format(tmp_path_factory, rows):
    folder, calls = tmp_path_factory.mktemp("calls"), pd.DataFrame(rows, columns=CORE)
    io.write_rawcnv(calls, folder / "calls.rawcnv")
    io.write_bed(calls, folder / "calls.bed")
    io.write_plink_cnv(calls, folder / "calls")
    io.write_table(calls, folder / "calls.csv.gz")
    for name in ("calls.rawcnv", "calls.bed", "calls.cnv", "calls.csv.gz"):
        found = io.read_calls(folder / name)[CORE]
        assert sorted(found.itertuples(index=False, name=None)) == sorted(rows)


def test_rawcnv_is_laid_out_as_penncnv_does(shared, tmp_path):
    original = shared / "data/trio/expected/single.rawcnv"
    calls = io.read_calls(original)
    io.write_rawcnv(calls.assign(sample=calls["file"]), tmp_path / "out.rawcnv")
    assert (tmp_path / "out.rawcnv").read_text() == original.read_text()


def test_calls_named_by_file_find_their_samples(data, tmp_path):
    path = tmp_path / "out.rawcnv"
    io.write_rawcnv(CALLS, path, data=data)
    assert " f0.txt " in path.read_text()
    pd.testing.assert_frame_equal(io.read_calls(path, data=data)[CALLS.columns], CALLS)
    with pytest.warns(LeftOutWarning, match="'f2'"):
        assert len(io.read_calls(path, data=data.sel(samples=["007", "A.1"]))) == 3


def test_bed_with_types_but_not_with_scores(tmp_path):
    path = tmp_path / "calls.bed"
    path.write_text("chr1\t5\t9\tDEL\t007\nchr1\t5\t9\tDUP\t008\n")
    assert io.read_calls(path)[["sample", "kind"]].to_numpy().tolist() == [
        ["007", "loss"],
        ["008", "gain"],
    ]
    path.write_text("chr1\t5\t9\ts\t0\t+\n")
    with pytest.raises(InputError, match="may be a score"):
        io.read_calls(path)


def test_the_plink_set(data, tmp_path):
    io.write_plink_cnv(CALLS, tmp_path / "set", data=data, phenotype="case")
    fam = [line.split() for line in (tmp_path / "set.fam").read_text().splitlines()]
    assert [row[1:] for row in fam] == [
        ["007", "0", "0", "2", "2"],
        ["A.1", "0", "0", "2", "1"],
        ["b_2", "0", "0", "1", "-9"],
    ]
    sites = io.read_markers(tmp_path / "set.cnv.map")
    assert sites["pos"][sites["chrom"] == "2"].tolist() == [100_003, 300_009, 300_010]


def test_bcftools_reads_our_vcf(data, tmp_path):
    io.write_vcf(CALLS, tmp_path / "calls.vcf", data=data)
    converted = run("bcftools", "view", "-Ob", "-o", tmp_path / "calls.bcf", tmp_path / "calls.vcf")
    assert not converted.stderr
    run("bcftools", "index", tmp_path / "calls.bcf")
    layout = "[%SAMPLE %CHROM %POS %END %ALT %GT %CN %NM %CONF\n]"
    found = run("bcftools", "query", "-i", "FMT/CN>=0", "-f", layout, tmp_path / "calls.bcf")
    assert found.stdout.splitlines() == [
        "007 2 100002 300009 <DEL> 0/1 1 3 15.125",
        "A.1 2 100002 300009 <DEL> 1/1 0 3 3.5",
        "007 10 1 500015 <DUP> 1/1 4 5 100",
        "b_2 X 200005 400012 <DUP> 1 2 3 7.25",
    ]


@pytest.mark.parametrize(
    ("term", "variable", "scale"), [("loss", "p_loss", 1), ("dosage", "dosage", 4)]
)
def test_plink2_reads_our_dosages(data, tmp_path, term, variable, scale):
    values = np.random.default_rng(0).random(data.shape)
    values[0, 0] = np.nan
    prefix = tmp_path / "out"
    io.write_dosages(data.assign(**{variable: values * scale}), prefix, term=term, phenotype="case")
    files = [
        f"{prefix}.dosage.gz",
        "format=1",
        "ref-last",
        "--map",
        f"{prefix}.map",
        "--fam",
        f"{prefix}.fam",
    ]
    run(
        "plink2",
        "--import-dosage",
        *files,
        "--export",
        "Av",
        "--threads",
        1,
        "--memory",
        700,
        "--out",
        prefix,
    )
    found = pd.read_csv(f"{prefix}.traw", sep="\t")
    assert found["SNP"].tolist() == data.values("marker").tolist()
    assert set(found["COUNTED"]) == {"N"}
    if term == "loss":
        values[2, data.chromosomes["X"]] *= 2
    np.testing.assert_allclose(2 - found.iloc[:, 6:].T, values * min(scale, 2), atol=2e-4)


@pytest.mark.skipif("PENNCNV" not in os.environ, reason="PENNCNV is not set")
def test_penncnv_calls_the_same_from_our_files(shared, tmp_path):
    trio = shared / "data/trio"
    data = io.read_signal(trio / "father.txt.gz", markers=trio / "example.pfb.gz")
    (signal,) = io.write_signal(data, tmp_path)
    io.write_pfb(data, tmp_path / "chip.pfb")
    options = ["-test", "-conf", "-hmm", trio / "hhall.hmm", "-pfb", tmp_path / "chip.pfb"]
    script = Path(os.environ["PENNCNV"], "detect_cnv.pl")
    run("perl", script, *options, "-out", tmp_path / "out.rawcnv", signal)
    expected = io.read_calls(trio / "expected/single.rawcnv").query("sample == 'father'")
    columns = [*CORE[1:], "n_markers", "confidence"]
    pd.testing.assert_frame_equal(
        io.read_calls(tmp_path / "out.rawcnv")[columns], expected[columns]
    )


def test_signal_is_written_by_tile_and_spares_existing_files(data, tmp_path):
    many = data.isel(samples=np.zeros(40, int))
    many = ArrayData(many.ds.assign_coords(sample=[f"../s{k}" for k in range(40)]))
    paths = io.write_signal(by_tile_only(many).isel(samples=slice(0, 20)), tmp_path / "out")
    assert sorted((tmp_path / "out").iterdir()) == sorted(paths)
    with pytest.raises(InputError, match="overwrite=True"):
        io.write_signal(many, tmp_path / "out")


def test_text_stays_text_in_a_table(tmp_path):
    table = pd.DataFrame(
        {"marker": ["=1+1", "-a", "rs1", None], "beta": [-0.5, np.nan, 1e-300, 0.5]}
    )
    io.write_table(table, tmp_path / "hits.tsv")
    expected = "marker\tbeta\n'=1+1\t-0.5\n'-a\tNA\nrs1\t1e-300\nNA\t0.5\n"
    assert (tmp_path / "hits.tsv").read_text() == expected


@pytest.mark.parametrize("write", [io.write_rawcnv, io.write_bed, io.write_vcf, io.write_plink_cnv])
def test_names_that_would_break_a_line_are_refused(tmp_path, write):
    with pytest.raises(InputError, match="cannot be written"):
        write(CALLS.assign(sample="a\tb"), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_failure_leaves_the_old_files(data, tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/set.cnv").write_text("old")

    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("cnvlib.io.intervals.plink._write_map", full)
    with pytest.raises(OSError, match="No space"):
        io.write_plink_cnv(CALLS, tmp_path / "out/set", overwrite=True)
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {
        "set.cnv": "old"
    }


@pytest.mark.parametrize("find", [find_spec, lambda name: None], ids=["orjson", "arrow"])
@given(arrays(np.float32, st.tuples(st.integers(0, 4), st.integers(1, 3))))
def test_any_float_is_written_so_that_it_comes_back(find, values):
    file = BytesIO()
    with patch("cnvlib.io._text.write.find_spec", find):
        write_rows(file, [np.arange(len(values)), values])
    rows = [line.split("\t")[1:] for line in file.getvalue().decode().splitlines()]
    np.testing.assert_array_equal(np.array(rows, np.float32).reshape(values.shape), values)


def test_a_rerun_with_a_workdir_writes_the_files_again(tmp_path):
    data = simulate.cohort(2, 100, rng=0).data
    with blocks.using(workdir=tmp_path / "work"):
        for _ in range(2):
            paths = io.write_signal(data, tmp_path / "signal")
            assert all(path.is_file() for path in paths)
            shutil.rmtree(tmp_path / "signal")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("cohort.fam", lambda data, prefix, **o: io.write_plink_cnv(CALLS, prefix, data=data, **o)),
        ("cohort.fam", io.write_dosages),
        ("cohort.map", io.write_dosages),
    ],
)
def test_a_file_whose_name_we_derive_is_replaced_only_if_ours(data, tmp_path, name, write):
    data, folder = data.assign(p_loss=np.zeros(data.shape)), tmp_path / "out"
    folder.mkdir()
    (folder / name).write_text("theirs")
    with pytest.raises(InputError, match=f"{name}.*overwrite=True"):
        write(data, folder / "cohort")
    assert [path.read_text() for path in folder.iterdir()] == ["theirs"]
    write(data, folder / "cohort", overwrite=True)
    io.write_plink_cnv(CALLS, folder / "cohort")
    write(data, folder / "cohort", phenotype="case")
    edited = (folder / name).read_text().replace("0", "1")
    (folder / name).write_text(edited)
    with pytest.raises(InputError, match="changed since"):
        write(data, folder / "cohort")
    assert (folder / name).read_text() == edited


def test_no_writer_replaces_an_input(tmp_path):
    (signal,) = io.write_signal(simulate.cohort(1, 100, rng=0).data, tmp_path)
    sheet, link = tmp_path / "cohort.fam", tmp_path / "link.pfb"
    sheet.write_text(f"f {signal.stem} 0 0 1 2\n")
    link.symlink_to(signal)
    data, before = io.read_signal(signal, samples=sheet), signal.read_text()
    calls = CALLS.assign(sample=signal.stem)
    writers = [partial(w, calls, signal, data=data) for w in (io.write_rawcnv, io.write_bed)]
    writers += [
        partial(io.write_vcf, calls, signal, data=data),
        partial(io.write_pfb, data, link),
        partial(io.write_signal, data, tmp_path, overwrite=True),
        partial(io.write_plink_cnv, calls, tmp_path / "cohort", data=data, overwrite=True),
    ]
    for write in writers:
        with pytest.raises(InputError, match="was read from it"):
            write()
    assert signal.read_text() == before


@pytest.mark.parametrize("write", [io.write_rawcnv, io.write_bed])
@pytest.mark.parametrize("by_data", [True, False])
def test_calls_of_failed_samples_are_left_out_unless_asked_for(data, tmp_path, write, by_data):
    path = tmp_path / "out"
    calls = CALLS if by_data else CALLS.assign(passed=CALLS["sample"] != "007")
    given = data.assign(passed=[False, True, True]) if by_data else None
    with pytest.warns(LeftOutWarning, match="2 calls .*'007'"):
        write(calls, path, data=given)
    assert set(io.read_calls(path, data=data)["sample"]) == {"A.1", "b_2"}
    write(calls, path, data=given, failed=True)
    assert len(io.read_calls(path)) == 4


def test_a_mans_gain_comes_back_from_plinks_file(data, tmp_path):
    io.write_plink_cnv(CALLS, tmp_path / "set", data=data)
    assert pd.read_table(tmp_path / "set.cnv")["TYPE"].tolist() == [1, 0, 4, 3]
    assert io.read_calls(tmp_path / "set.cnv", data=data)[CORE].equals(CALLS[CORE])


@pytest.mark.parametrize("name", ["calls.tsv", "calls.csv"])
def test_any_name_and_every_column_come_back_from_a_table(tmp_path, name):
    names = ["#1", "=1+1", "'=1", "-a", "@b", "'c", "NA", "1e5", "007", 'a,"b"']
    calls = CALLS.iloc[[0] * len(names)].reset_index(drop=True).assign(sample=names)
    calls = calls.assign(passed=calls.index > 0, genes="", note=[None, *names[1:5] * 2, "x"])
    io.write_table(calls, tmp_path / name)
    pd.testing.assert_frame_equal(io.read_calls(tmp_path / name), calls)
    pd.testing.assert_frame_equal(io.read_table(tmp_path / name), calls)
    io.write_table(calls[:0], tmp_path / name)
    assert list(io.read_calls(tmp_path / name)) == list(calls)


def test_lists_in_a_table_are_joined(tmp_path):
    io.write_table(pd.DataFrame({"samples": [["1", "2"], []], "p": 1}), tmp_path / "hits.csv")
    assert io.read_table(tmp_path / "hits.csv")["samples"].tolist() == ["1,2", ""]


def test_each_chips_signal_is_written_at_its_own_markers(tmp_path):
    data = simulate.cohort(2, 100, rng=0).data
    parts = {"a": data.isel(samples=[0]), "b": data.isel(samples=[1], markers=slice(0, 60))}
    paths = io.write_signal(ArrayData.concat(parts, markers="all"), tmp_path)
    assert [len(pd.read_table(path)) for path in paths] == [data.n_markers, 60]


def test_a_studys_tables_do_not_replace_its_inputs(tmp_path):
    data = simulate.cohort(30, 1000, rng=0).data
    signals, sheet = io.write_signal(data, tmp_path), tmp_path / "sheet.csv"
    io.write_table(data.samples[["case"]], sheet)
    study = analyze(io.read_signal(signals, samples=sheet), phenotype="case")
    writes = [(io.write_table, table) for table in (study.qc, study.calls, study.associations)]
    writes += [(write, study.calls[:5]) for write in (io.write_rawcnv, io.write_bed, io.write_vcf)]
    for (write, table), path in zip(writes, [sheet, signals[0]] * 3, strict=True):
        with pytest.raises(InputError, match="was read from it"):
            write(table, path)
        assert path.stem not in table.attrs["inputs"]
    for write in (study.report, partial(io.write_metal, study.associations)):
        with pytest.raises(InputError, match="was read from it"):
            write(sheet)
