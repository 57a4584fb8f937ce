"""The four parsers: right on whole files, and refusing damaged ones."""

import gzip
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest

from benchmarks.beadchips import BeadChip, ints
from cnvlib import InputError, io

SMALL = BeadChip({(0, 0): 24, (3, 1): 12, (3, 2): 12})
RAW, _, TRANSFORMS = SMALL.scan(0)
IDATS = SMALL.idats(RAW, "200000000001", "R01C01")
FILES = {
    "a_Grn.idat": (io.read_idat, IDATS["Grn"]),
    "v3.gtc": (io.read_gtc, SMALL.gtc(RAW, TRANSFORMS, 3)),
    "v4.gtc": (io.read_gtc, SMALL.gtc(RAW, TRANSFORMS, 4)),
    "v5.gtc": (io.read_gtc, SMALL.gtc(RAW, TRANSFORMS, 5)),
    "v4.bpm": (io.read_manifest, SMALL.bpm(4)),
    "v8.bpm": (io.read_manifest, SMALL.bpm(8)),
    "v5.egt": (io.read_clusters, SMALL.egt(5)),
    "v9.egt": (io.read_clusters, SMALL.egt(9)),
}


def written(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("version", [4, 6, 7, 8, "csv"])
def test_manifests(tmp_path, version):
    content = SMALL.csv() if version == "csv" else SMALL.bpm(version)
    found = io.read_manifest(written(tmp_path / "chip", gzip.compress(content)))
    for name in ("name", "chrom", "pos", "address_a", "address_b", "assay_type"):
        assert found[name].tolist() == SMALL.loci[name].tolist()
    assert (pd.factorize(found["norm_id"])[0] == pd.factorize(SMALL.norm_ids)[0]).all()
    assert version == 4 or found["polymorphic"].tolist() == [k != 7 for k in range(48)]
    assert (found.attrs["build"], found.attrs["controls"]["Biotin (High)"]) == ("37", 103)


def test_normalisation_ids_wrap_in_a_byte(tmp_path, chip):
    found = io.read_manifest(written(tmp_path / "chip.bpm", chip.bpm()))
    assert set(found["norm_id"][chip.loci["pool"] == 60]) == {4}


@pytest.mark.parametrize(
    ("probe", "source", "assay_type"),
    [
        ("GGATCCGATTACAGC", "ttGGATCCGATTACAG[C/G]Tcc", 1),
        ("GGATCCGATTACAGC", "ggC[C/G]CTGTAATCGGATCCaa", 2),
        ("GGATCCGATTACAGC", "ttGRATCCGATTACAG[C/G]Scc", 2),
        ("GGATCCGATTACAGC", "ttGGATCCGATTACAG[-/CA]Tcc", 1),
        ("GGATCCGATTACAGC", "ttGGATCCGATTACAG[C/G]Ncc", -1),
        ("", "", -1),
    ],
)
def test_an_infinium_i_colour_is_that_of_the_next_base(tmp_path, probe, source, assay_type):
    header = "IlmnID,Name,AddressA_ID,AlleleA_ProbeSeq,AddressB_ID,Chr,MapInfo,SourceSeq,BeadSetID"
    text = f"{header}\nrs1-1,rs1,11,{probe},12,1,500,{source},7\n"
    found = io.read_manifest(written(tmp_path / "chip.csv", text.encode()))
    assert found["assay_type"].tolist() == [assay_type]


@pytest.mark.parametrize("version", [5, 7, 8, 9])
def test_cluster_files(tmp_path, version):
    found = io.read_clusters(written(tmp_path / "chip.egt", SMALL.egt(version)))
    found = found.set_index("name").loc[SMALL.loci["name"]]
    for name, truth in (("theta", SMALL.thetas), ("r", SMALL.totals), ("n", SMALL.counts)):
        np.testing.assert_allclose(found.filter(regex=f"^{name}_").T, truth, rtol=1e-6)


def test_another_kind_of_file_or_version_is_named(tmp_path):
    with pytest.raises(InputError, match=r"expected a cluster file \(EGT\)"):
        io.read_clusters(written(tmp_path / "a", SMALL.bpm()))
    with pytest.raises(InputError, match="version 6 of GTC"):
        io.read_gtc(written(tmp_path / "b", SMALL.gtc(RAW, TRANSFORMS, 6)))
    methylation = BeadChip({(0, 0): 5})
    methylation.loci["name"] = [f"cg{k:08}" for k in range(5)]
    for content in (methylation.bpm(), methylation.csv()):
        with pytest.raises(InputError, match="methylation"):
            io.read_manifest(written(tmp_path / "c", content))


@pytest.mark.parametrize("name", FILES)
def test_a_cut_file_is_refused(tmp_path, name):
    read, content = FILES[name]
    size = len(content)
    for length in {*range(12), *range(0, size, size // 40), *range(size - 16, size)}:
        with pytest.raises(InputError, match=name):
            read(written(tmp_path / f"{length}{name}", content[:length]))
    with pytest.raises(InputError, match="truncated"):
        read(written(tmp_path / name, gzip.compress(content)[:-30]))


def mutants(content, count):
    """Yield copies with a few bytes changed, more often near the start, where the lengths are."""
    rng = np.random.default_rng(len(content))
    words = [ints(n) for n in (0, -1, 2**31 - 1, -(2**31), 19_000_000, 99_999)] + [b"\xff" * 9]
    for _ in range(count):
        mutant = bytearray(content)
        for _ in range(rng.integers(1, 4)):
            start = int(len(content) * rng.random() ** 3)
            word = words[rng.integers(len(words))] if rng.random() < 0.5 else rng.bytes(1)
            mutant[start : start + len(word) * (rng.random() < 0.9)] = word
        yield bytes(mutant)


@pytest.mark.parametrize("name", [*FILES, "chip.csv"])
def test_a_damaged_file_is_read_or_refused_in_little_memory(tmp_path, name):
    (read, content), refused = FILES.get(name, (io.read_manifest, SMALL.csv())), 0
    read(written(tmp_path / name, content))
    tracemalloc.start()
    for number, mutant in enumerate(mutants(content, 150)):
        try:
            read(written(tmp_path / str(number), mutant))
        except InputError:
            refused += 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 15 < refused < 150
    assert peak < 25e6  # text is read into a buffer of 16 MB


@pytest.mark.parametrize("name", ["a_Grn.idat", "v5.gtc", "v8.bpm", "v9.egt"])
def test_what_a_damaged_file_holds_breaks_no_later_step(tmp_path, name):
    for other, (_, content) in (FILES | {"a_Red.idat": (None, IDATS["Red"])}).items():
        written(tmp_path / other, content)
    scans, read = tmp_path / ("v5.gtc" if name == "v5.gtc" else "a_*.idat"), 0
    for mutant in mutants(FILES[name][1], 40):
        (tmp_path / name).unlink()
        written(tmp_path / name, mutant)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)
                io.read_signal(scans, markers=tmp_path / "v8.bpm", clusters=tmp_path / "v9.egt")
            read += 1
        except InputError:
            pass
    assert 0 < read < 40
