"""The manual's shell examples, run as they are written."""

import os
import re
import shlex
import shutil
import sys
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import run

import cnvlib
from cnvlib import assoc, family, io, segments
from cnvlib.cli.main import main
from cnvlib.cli.options import COMMANDS

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGE = (DOCS / "command-line.rst").read_text(encoding="utf-8")

FURTHER = """
join first second -o joined
cnvrs study -o cnvrs.tsv
export study associations --format metal --term loss -o metal.txt
export study calls --phenotype case -o plink.cnv
filter plink.cnv --samples plink.fam --max-frequency 0.05 -o foreign.tsv
family kin check --pedigree trio.csv -o check.tsv
family kin tdt -o tdt.tsv
mosaics kin -o mosaics.tsv
burden study --phenotype case --genes genes.bed --gene-sets sets.csv -o gene_sets.tsv
plot study carriers --region chr16:29M-31M --by case --genes genes.bed -o carriers.png
plot genes.tsv manhattan -o genes.png
plot study ancestry --by chip -o ancestry.png
"""


@pytest.fixture(scope="module")
def results(cohort_files, tmp_path_factory):
    """The folder after every named block of the page, and then the commands that those omit."""
    folder = shutil.copytree(cohort_files, tmp_path_factory.mktemp("manual") / "files")
    (folder / "sets.csv").write_text("set,gene\nA,GENE13\nA,GENE14\nB,GENE300\n")
    blocks = re.findall(r":name: .*\n((?:\n|   .*\n)+)", PAGE)
    assert len(blocks) == 3
    lines = re.findall(r"^   cnvlib (.*)", "".join(blocks), re.MULTILINE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(Figure, "savefig", lambda _, to, **__: isinstance(to, Path) and to.touch())
        for line in [*lines, *FURTHER.strip().splitlines()]:
            assert main([*shlex.split(line), "--threads", "1"]) == 0, line
    return folder


def test_the_page_names_every_command():
    assert [name for name in COMMANDS if f"``{name}``" not in PAGE] == []


def test_two_chips_give_the_tables_that_python_does(results, two_chips):
    def assert_p_values(name, expected):
        found = io.read_table(results / name)["p"]
        assert found.count() > 0
        np.testing.assert_allclose(found, expected["p"], rtol=1e-4)

    data, genes = two_chips.data, io.read_genes(results / "genes.bed")
    assert_p_values("hits.tsv.gz", two_chips.associations)
    merged = segments.merge(two_chips.calls, data)
    limits = {"exclude": segments.masks("hg19"), "max_frequency": 0.05, "samples": data}
    rare = segments.filter(merged, passed=True, **limits)
    annotated = io.read_table(results / "annotated.tsv")
    assert list(annotated["end"]) == list(rare["end"]) != list(merged["end"])
    assert {"genes", "cytoband", "iscn", "frequency", "probability"} <= set(annotated)
    assert_p_values("burden.tsv", assoc.burden(data, rare, "case", genes=genes))
    assert_p_values("genes.tsv", assoc.sets(data, genes, "case"))
    assert_p_values(
        "syndromes.tsv", assoc.syndromes(data, two_chips.calls, "case", covariates="age")
    )
    assert list(io.read_table(results / "carriers.tsv")["syndrome"]) == ["16p11.2 deletion"] * 5
    top = io.read_table(results / "findings.tsv").iloc[0]
    assert (top["genes"], top["cytoband"]) == ("GENE13", "1p36.32")
    assert set(io.read_table(results / "gene_sets.tsv")["set"]) == {"A", "B"}
    assert "16p11.2 deletion" in (results / "report.html").read_text()


def test_cohorts_called_apart_are_joined_or_pooled(results, two_chips):
    assert list(cnvlib.Study.load(results / "joined").calls["end"]) == list(two_chips.calls["end"])
    pooled = io.read_table(results / "pooled.tsv").nsmallest(1, "p").iloc[0]
    top = two_chips.associations.nsmallest(1, "p").iloc[0]
    assert pooled["direction"] == "++"
    assert abs(pooled["pos"] - top["pos"]) < 20_000


def test_calls_of_another_program_are_filtered_by_a_sheet(results, two_chips):
    rare = segments.filter(two_chips.calls, max_frequency=0.05, samples=two_chips.data)
    assert sorted(io.read_calls(results / "foreign.tsv")["end"]) == sorted(rare["end"])


def test_a_trio_reaches_the_childs_page(results, trio):
    expected = family.inheritance(trio.data, trio.calls, trio.data.samples)["origin"].dropna()
    assert list(io.read_table(results / "inheritance.tsv")["origin"].dropna()) == list(expected)
    assert io.read_table(results / "disomy.tsv").empty
    assert list(io.read_table(results / "mosaics.tsv")["sample"]) == ["child"]
    assert "recurrent CNV: 16p11.2 deletion" in unescape((results / "child.html").read_text())


def test_the_snakemake_workflow(cohort_files, two_chips, tmp_path, monkeypatch):
    folder = shutil.copytree(cohort_files, tmp_path / "files")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    run(
        "snakemake", "--cores", 1, "--snakefile", DOCS / "workflow/Snakefile", "--directory", folder
    )
    study = cnvlib.Study.load(folder / "results/study")
    np.testing.assert_allclose(study.associations["p"], two_chips.associations["p"], rtol=1e-4)
    assert io.read_table(folder / "results/burden.tsv")["p"].count() > 0
    assert "GENE13" in (folder / "results/report.html").read_text()
