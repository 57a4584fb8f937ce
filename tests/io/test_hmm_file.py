"""PennCNV's .hmm files."""

import os
from dataclasses import replace
from pathlib import Path

import pytest
from support import run

from cnvlib import hmm, io, simulate
from cnvlib.errors import InputError

MODEL = hmm.PennCNVModel(B1_mean=(-3, -0.45, 0, 100, 0.26, 0.45), B2_uf=1 / 30)


@pytest.fixture
def path(tmp_path):
    io.write_hmm(MODEL, tmp_path / "chip.hmm")
    return tmp_path / "chip.hmm"


def test_penncnvs_files(shared):
    assert io.read_hmm(shared / "data/trio/hhall.hmm") == hmm.PennCNVModel()
    affymetrix = io.read_hmm(shared / "data/trio/affygw6.hmm")
    assert (affymetrix.B3_mean[1], affymetrix.A[1][2]) == (-0.527903, 0.023509309)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\t\n\n"])
def test_a_file_saved_again_is_the_same_model(path, encoding, ending):
    path.write_bytes(path.read_text().replace("\n", ending).encode(encoding))
    assert io.read_hmm(path) == MODEL


def test_without_b3_all_markers_have_b1(path):
    path.write_text(path.read_text().partition("B3_mean")[0])
    assert io.read_hmm(path) == replace(MODEL, B3_mean=MODEL.B1_mean, B3_sd=MODEL.B1_sd)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("N=6", "N=5", "N must be 6"),
        ("M=6", "Name Chr", "line 1: expected 'M=6'"),
        ("-0.45 ", "", "B1_mean must hold 6 numbers; found 5"),
        ("-0.45", "-0,45", "line 20: expected a number in B1_mean"),
        ("1.329152", "0", "B1_sd must be positive"),
        ("B3_uf:\n0.01", "", "lacks 'B3_uf'"),
        ("B3_uf", "B1_uf", "occurs twice"),
        ("B3_uf", "B4_uf", "no section"),
    ],
)
def test_faults_are_named(path, old, new, message):
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"chip\.hmm.*{message}"):
        io.read_hmm(path)


def test_other_models_are_not_written(path):
    with pytest.raises(InputError, match="not a CNVhacModel"):
        io.write_hmm(hmm.CNVhacModel(), path)


@pytest.mark.skipif("PENNCNV" not in os.environ, reason="PENNCNV is not set")
def test_penncnv_calls_the_same_with_our_file(path, tmp_path):
    data = simulate.cohort(1, 5000, rng=1, rare_rate=2e-3, sex_chromosomes=False).data
    (signal,) = io.write_signal(data, tmp_path / "signal")
    io.write_pfb(data, tmp_path / "chip.pfb")
    options = ["-test", "-hmm", path, "-pfb", tmp_path / "chip.pfb", "-out", tmp_path / "x.rawcnv"]
    script = Path(os.environ["PENNCNV"], "detect_cnv.pl")
    run("perl", script, *options, signal)
    theirs, ours = (
        calls.sort_values("start")[["start", "end", "copy_number"]].to_numpy().tolist()
        for calls in (io.read_calls(tmp_path / "x.rawcnv"), hmm.call(data, MODEL))
    )
    assert theirs == ours != []
