"""Damaged files are read or refused by name. Nothing else may happen."""

import gzip
import os
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from support import run

from cnvlib import InputError, io
from cnvlib.io._text import opening

ROUNDS = int(os.environ.get("CNVLIB_FUZZ_ROUNDS", 15))
JUNK = [
    b"\0",
    b'"',
    b"\t",
    b",",
    b" ",
    b"\r",
    b"\n",
    b"#",
    b"-",
    b"\xff",
    b"9" * 25,
    b"NaN",
    b"[Data]",
]

VCF = """\
##fileformat=VCFv4.2
##contig=<ID=1>
##FORMAT=<ID=LRR,Number=1,Type=Float,Description="LRR">
##FORMAT=<ID=BAF,Number=1,Type=Float,Description="BAF">
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t007\tb
1\t9\trs1\tA\tC\t.\t.\t.\tLRR:BAF\t0.25:0.5\t.:1
1\t9\t.\tA\tG\t.\tPASS\t.\tLRR\t-1.5\t0.125
"""
TEXTS = {
    "signal.vcf": (io.read_signal, VCF),
    "chip.pfb": (io.read_markers, "Name\tChr\tPosition\tPFB\na\t1\t50\t0.5\nb\tX\t7\t2\n"),
    "chip.bim": (io.read_markers, "1 a 0.1 50 A G\n23 b 0 7 0 T\n"),
    "chip.csv": (
        io.read_markers,
        "[Assay]\nIlmnID,Name,Chr,MapInfo\ni,a,1,50\n[Controls]\n1,Red\n",
    ),
    "sheet.csv": (io.read_samples, "sample,sex,case,age\n007,M,1,41.5\n010,F,0,\n"),
    "study.fam": (io.read_samples, "f 01 0 0 1 1\nf 02 0 0 2 0\nf 03 01 02 0 2\n"),
    "calls.cnv": (io.read_calls, "FID IID CHR BP1 BP2 TYPE SCORE SITES\nf a 1 5 9 1 0 3\n"),
    "calls.bed": (io.read_calls, "chr1\t5\t9\ta\t1\nchr2\t5\t9\tb\t3\n"),
    "calls.rawcnv": (
        io.read_calls,
        "chr1:5-9 numsnp=3 length=5 state2,cn=1 a startsnp=b endsnp=c conf=1.5\n" * 2,
    ),
    "regions.tsv": (io.read_regions, "chrom\tstart\tend\tname\tn\n1\t5\t9\ta\t1\n"),
    "genes.gtf": (io.read_genes, '1\ts\texon\t5\t9\t.\t+\t.\tgene_id "a";\n' * 2),
    "genes.txt": (io.read_genes, "A\tNM_1\tchr2\t+\t1\t9\t1\t9\t2\t1,6,\t3,9,\n" * 2),
    "genes.bed": (io.read_genes, "chr2\t1\t9\tA\t0\t+\t1\t9\t0\t2\t2,3,\t0,5,\n" * 2),
}


def damaged(content, rng):
    at, size = int(rng.integers(len(content))), int(rng.integers(1, 9))
    before, after = content[:at], content[at:]
    choices = [
        before,
        before + after[size:],
        before + JUNK[rng.integers(len(JUNK))] + after,
        before + JUNK[rng.integers(len(JUNK))] + after[size:],
        before + rng.bytes(size) + after[size:],
    ]
    return choices[rng.integers(len(choices))]


def fuzz(read, path, content):
    rng, unnamed = np.random.default_rng(0), []
    for _ in range(ROUNDS):
        path.write_bytes(damaged(content, rng))
        try:
            read(path)
        except InputError as error:
            unnamed += [str(error)] * (path.name not in str(error))
    assert not unnamed


pytestmark = pytest.mark.filterwarnings("ignore::cnvlib.errors.CnvlibWarning")


@pytest.mark.parametrize("name", TEXTS)
def test_damaged_text(tmp_path, name):
    read, text = TEXTS[name]
    fuzz(read, tmp_path / name, text.encode())


@pytest.mark.parametrize("layout", ["wide", "long", "apt"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_damaged_signal(cohort, layout, pack):
    path = cohort.save(getattr(cohort, layout)()[:6])
    markers = cohort.markers.set_axis(["name", "chrom", "pos"], axis=1) if layout == "apt" else None
    fuzz(lambda file: io.read_signal(file, markers=markers), path, pack(path.read_bytes()))


def test_a_damaged_matrix(tmp_path):
    markers = pd.DataFrame({"name": ["a", "b"], "chrom": 1, "pos": [1, 2]})
    tables = {"markers": markers, "samples": pd.DataFrame({"sample": ["p", "q", "r"]})}
    content = b"0.125 NA -0.25\n0.5 0.75 1.0625\n"
    fuzz(lambda file: io.read_signal(file, **tables), tmp_path / "l2r.txt", content)


@pytest.mark.parametrize("name", ["NA06985_GW6_C.CN5_small.CNCHP", "picard.vcf.gz"])
def test_damaged_binary_files(shared, tmp_path, name):
    fuzz(io.read_signal, tmp_path / name, (shared / "data/formats" / name).read_bytes())


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_vcf_whole_and_cut(tmp_path, pack):
    path = tmp_path / "signal.vcf"
    path.write_bytes(pack(VCF.encode()))
    data = io.read_signal(path)
    assert data.values("marker").tolist() == ["1:9:A:G", "rs1"]
    np.testing.assert_array_equal(data.values("lrr"), [[-1.5, 0.25], [0.125, np.nan]])
    np.testing.assert_array_equal(data.values("baf"), [[np.nan, 0.5], [np.nan, 1]])
    path.write_bytes(pack(VCF.encode())[:-3])
    with pytest.raises(InputError, match=r"signal\.vcf.*truncated"):
        io.read_signal(path)


def test_a_vcf_value_that_is_no_number(tmp_path):
    (tmp_path / "signal.vcf").write_text(VCF.replace("0.125", "0.1x5"))
    with pytest.raises(InputError, match="record at 1:9: expected one number as LRR"):
        io.read_signal(tmp_path / "signal.vcf")


@pytest.mark.parametrize("form", ["-Ob", "-Ou"])
def test_a_damaged_bcf(tmp_path, form):
    (tmp_path / "a.vcf").write_text(VCF)
    run("bcftools", "view", form, "--no-version", "-o", tmp_path / "a.bcf", tmp_path / "a.vcf")
    text, binary = io.read_signal(tmp_path / "a.vcf"), io.read_signal(tmp_path / "a.bcf")
    assert binary.drop("file").ds.equals(text.drop("file").ds)
    fuzz(io.read_signal, tmp_path / "b.bcf", (tmp_path / "a.bcf").read_bytes())


def test_a_vcf_record_without_its_fields(tmp_path):
    (tmp_path / "signal.vcf").write_text(VCF + "7\tb\n")
    with pytest.raises(InputError, match="line 8: expected 11 fields, found 2"):
        io.read_signal(tmp_path / "signal.vcf")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_the_line_of_a_fault_is_right_in_any_chunk(cohort, monkeypatch, ending):
    monkeypatch.setattr(opening, "CHUNK_BYTES", 333)
    path = cohort.save(cohort.long(), above=f"Title{ending}", lineterminator=ending)
    path.write_bytes(path.read_bytes()[:-22])
    with pytest.raises(InputError, match="line 122: expected 6 fields"):
        io.read_signal(path)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_limits_hold_under_a_cap_on_memory(tmp_path):
    header, block = gzip.compress(b"Name\tChr\tPosition\tLRR\n"), 1 << 22
    bombs = {
        "line": header + gzip.compress(b"a" * block) * 2000,
        "fields": gzip.compress(b"1\t" * (block // 2)) * 15 + gzip.compress(b"\n"),
        "titles": gzip.compress(b"a title\n" * (block // 8)) * 2000,
        "comments": gzip.compress(b"#\n" * (block // 2)) * 2000,
        "long comments": gzip.compress(b"#" * block + b"\n") * 2000,
    }
    for name, content in bombs.items():
        (tmp_path / f"{name}.gz").write_bytes(content)
    rows = "".join(f"m{k}\ts{k}\t1\t{k + 1}\t0\n" for k in range(200_000))
    (tmp_path / "diagonal.txt").write_text("SNP Name\tSample ID\tChr\tPosition\tLRR\n" + rows)
    script = """
        import pathlib, resource, sys
        from cnvlib import InputError, io
        used = int(pathlib.Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (used + (2 << 30),) * 2)
        for path in pathlib.Path(sys.argv[1]).iterdir():
            try:
                io.read_signal(path)
            except InputError as error:
                print(path.name in str(error))
    """
    command = [sys.executable, "-c", textwrap.dedent(script), tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.stdout.split() == ["True"] * 6, result.stderr
