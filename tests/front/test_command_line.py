import re
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import cnvlib
from cnvlib import io, simulate
from cnvlib.cli.main import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Signal files, a PFB, a sheet, and the store and the study that the commands make of them."""
    folder, data = tmp_path_factory.mktemp("shell"), simulate.cohort(40, 600, rng=2).data
    (folder / "signal").mkdir()
    io.write_signal(data, folder / "signal")
    io.write_pfb(data, folder / "chip.pfb")
    data.samples.to_csv(folder / "sheet.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for line in ("import signal --markers chip.pfb -o store", "call store -o study"):
            assert main([*line.split(), "--threads", "1"]) == 0
    return folder


@pytest.fixture
def run(folder, monkeypatch, capsys):
    def run(line, status=0):
        monkeypatch.chdir(folder)
        assert main([*shlex.split(line), "--threads", "1"]) == status
        return capsys.readouterr()

    return run


def test_the_demo_finds_what_it_planted():
    words = [sys.executable, "-m", "cnvlib", "demo", "--threads", "1"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    assert min(map(float, re.findall(r"([\d.]+)%", done.stdout))) > 90
    assert ": the planted deletion" in done.stdout


def test_from_files_to_a_report_as_in_python(run, folder):
    out = run("assoc study --samples sheet.csv --phenotype case -o hits.tsv --save tested").out
    assert "Top hit" in out
    data = io.read_signal(folder / "signal", markers=folder / "chip.pfb")
    expected = cnvlib.analyze(data, n_threads=1).associate("case", samples=folder / "sheet.csv")
    pd.testing.assert_frame_equal(cnvlib.Study.load(folder / "tested").calls, expected.calls)
    found = pd.read_csv(folder / "hits.tsv", sep="\t")["p"]
    assert found.count() > 0
    np.testing.assert_allclose(found, expected.associations["p"])
    run("report tested -o report.html --title Mine")
    assert "<h1>Mine</h1>" in (folder / "report.html").read_text()
    run("plot tested manhattan -o m.svg")
    assert "<svg" in (folder / "m.svg").read_text()


def test_call_reads_files_and_takes_a_reference(run, folder):
    run("call signal/S01.txt --markers chip.pfb --reference study -o one --qc qc.csv --calls 1.bed")
    assert cnvlib.Study.load(folder / "one").data.history[-1]["refitted"] is False
    assert list(pd.read_csv(folder / "qc.csv")["sample"]) == ["S01"]
    run("call store --method penncnv -o plain --calls calls.rawcnv")
    calls = cnvlib.Study.load(folder / "plain").calls
    assert list(io.read_calls(folder / "calls.rawcnv")["end"]) == list(calls["end"]) != []


def test_import_appends(run, folder):
    for name in ("S01", "S02"):
        run(f"import signal/{name}.txt --markers chip.pfb -o grown --append")
    assert list(io.open_zarr(folder / "grown").samples.index) == ["S01", "S02"]


@pytest.mark.parametrize(
    "words",
    ["signal --sample S01 S02 --region 1:3M-3.2M", "genome --sample S01", "heatmap --region 1"],
)
def test_plot(run, folder, words):
    run(f"plot study {words} -o {(name := words.split()[0] + '.png')}")
    assert (folder / name).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("call nothing.txt -o new", "nothing.txt"),
        ("call store -o new --method best", "Unknown method"),
        ("call store -o new --markers chip.pfb", "is a store"),
        ("call store -o new --probes tab", "is a store"),
        ("call signal -o new --probes tab", "both --probes and --markers"),
        ("call study -o new", "is a study"),
        ("call store -o new --covariates age", "needs --phenotype"),
        (
            "call signal --markers chip.pfb --samples sheet.csv --phenotype Case -o new",
            "mean 'case'",
        ),
        ("call store -o store", "it is an input"),
        ("call store -o signal", "not a saved study"),
        ("call store -o new --report none/report.html", "no folder"),
        ("call store -o new --calls a.tsv --qc a.tsv", "another output"),
        ("import signal --markers chip.pfb -o store", "store"),
        ("assoc study --phenotype case -o new", "'case'"),
        ("assoc study --phenotype case --samples sheet.csv -o sheet.csv", "it is an input"),
        ("plot study qq -o new.png", "no associations"),
        ("plot study signal --sample S01 -o new.png", "needs --region"),
        ("plot study sizes --region 1 -o new.png", "takes no --region"),
        ("plot study pie -o new.png", "Unknown plot"),
        ("report store -o new", "not a study"),
        ("demo --n-samples 0", "at least 1 sample"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(run, folder, line, cause):
    out, err = run(line, status=1)
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("cnvlib: error: ")
    assert cause in err
    assert not list(folder.glob("new*"))


def test_calls_outlive_a_test_that_is_refused(run, folder):
    line = "call signal --markers chip.pfb --samples sheet.csv --method penncnv --phenotype age"
    assert "calls are saved in kept" in run(f"{line} -o kept", status=1).err
    assert len(cnvlib.Study.load(folder / "kept").calls) > 0


def test_cel_files(run, folder):
    (folder / "cel").mkdir()
    scans = simulate.scans(folder / "cel", 4, 1500, rng=1)
    assert "give --probes and --markers" in run("call cel/S1.CEL -o new", status=1).err
    chip = [f"--probes cel/{path.name}" for path in scans.probe_tabs]
    chip += [f"--markers cel/{path.name}" for path in scans.annotations]
    assert "4 samples x 1,500 markers" in run(f"import cel {' '.join(chip)} -o scans").out
    assert "intensity" in io.open_zarr(folder / "scans")


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line(run):
    err = run("import signal/S01.txt --markers chip.pfb --samples sheet.csv -o part").err
    assert err.startswith("cnvlib: warning: Unmatched samples.")
    assert err.count("\n") == 1
