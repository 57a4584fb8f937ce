import bz2
import gzip
import lzma
import struct
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest

from cnvlib import InputError
from cnvlib.io import _binary
from cnvlib.io.affymetrix import calvin
from cnvlib.io.affymetrix.cdf import read_cdf
from cnvlib.io.affymetrix.cel import open_cel, read_cel_grid
from cnvlib.simulate.cel_files import _calvin_header, write_cel

LAYOUTS = ["v3", "v4", "calvin"]
GRID = np.arange(35, dtype=np.float32).reshape(5, 7) * 1.5 + 20
# x, y, atom, probe base, target base
CELLS = [(0, 0, 0, "A", "T"), (0, 1, 0, "T", "T"), (6, 3, 1, "G", "C"), (6, 4, 1, "C", "C")]


def text_cdf():
    head = "[CDF]\nVersion=GC3.0\n\n[Chip]\nName=Tiny\nRows=5\nCols=7\nNumberOfUnits=1\n\n"
    unit = "[Unit1]\nName=SNP_1\nNumberBlocks=1\n\n[Unit1_Block1]\nName=A\nNumCells=4\n"
    rows = (f"Cell{k}={x}\t{y}\t{p}\t{t}\t{a}\t9\n" for k, (x, y, a, p, t) in enumerate(CELLS))
    return (head + unit + "CellHeader=X\tY\tPBASE\tTBASE\tATOM\tINDEX\n" + "".join(rows)).encode()


def binary_cdf():
    head = struct.pack("<iiHHIIi64sI", 67, 1, 7, 5, 1, 0, 0, b"SNP_1", 92)
    unit = struct.pack("<HB4iB2i2B2i64s", 2, 1, 2, 1, 4, 1, 2, 2, 4, 2, 1, 0, 1, b"A")
    cells = (struct.pack("<iHHi", a, x, y, a) + (p + t).encode() for x, y, a, p, t in CELLS)
    return head + unit + b"".join(cells)


@pytest.fixture
def cel(tmp_path):
    def write(layout):
        write_cel(tmp_path / f"{layout}.CEL", GRID, chip_type="Tiny_2", layout=layout)
        return tmp_path / f"{layout}.CEL"

    return write


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_a_chip_that_is_not_square_reads_back_whatever_its_name(cel, layout, pack):
    path = cel(layout)
    path.write_bytes(pack(path.read_bytes()))
    grid = read_cel_grid(path)
    assert grid.dtype == np.float32
    assert grid.flags.writeable
    np.testing.assert_array_equal(grid, GRID)
    assert open_cel(path).chip_type == "Tiny_2"


def test_a_zip_archive_is_read_if_it_holds_one_file(cel, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(cel("v4"), "a.CEL")
    np.testing.assert_array_equal(read_cel_grid(tmp_path / "a.zip"), GRID)
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.write(cel("v4"), "b.CEL")
    with pytest.raises(InputError, match="archive of 2 files"):
        read_cel_grid(tmp_path / "a.zip")


def test_version_4_may_give_columns_before_rows(cel):
    path = cel("v4")
    data = path.read_bytes()
    path.write_bytes(data[:8] + data[12:16] + data[8:12] + data[16:])
    np.testing.assert_array_equal(read_cel_grid(path), GRID)


@pytest.mark.parametrize(
    "change",
    [
        (b"\n", b"\r\n"),
        (b"\n", b"\r"),
        (b"\t", b"  "),
        (b"\t", b"\t  "),
        (b"[CEL]", b"\xef\xbb\xbf[CEL]"),
    ],
)
def test_version_3_survives_an_editor(cel, change):
    path = cel("v3")
    path.write_bytes(path.read_bytes().replace(*change))
    np.testing.assert_array_equal(read_cel_grid(path), GRID)


def test_version_3_with_a_cell_twice_is_refused(cel):
    path = cel("v3")
    path.write_bytes(path.read_bytes().replace(b"\n3\t2\t", b"\n4\t2\t"))
    with pytest.raises(InputError, match=r"v3.CEL, line \d+: the cell at x=3, y=2"):
        read_cel_grid(path)


def test_every_cel_reads_as_with_affxparser(shared, affxparser, cel, tmp_path):
    paths = [cel(layout) for layout in LAYOUTS]
    paths += [path for path in (shared / "data/affy").rglob("*") if ".cel" in path.name.lower()]
    assert len(paths) >= 10
    copies = [tmp_path / f"{k}.CEL" for k in range(len(paths))]
    for path, copy in zip(paths, copies, strict=True):
        copy.write_bytes(_binary.content(path)[:])
    code = "for (f in args) {x <- readCel(f); h <- x$header; "
    code += "writeBin(c(h$rows, h$cols, x$intensities), paste0(f, '.bin')); cat(h$chiptype, '')}"
    chip_types = affxparser(code, *copies).stdout.decode().split()
    for path, copy, chip_type in zip(paths, copies, chip_types, strict=True):
        theirs = np.fromfile(f"{copy}.bin")
        grid = theirs[2:].astype(np.float32).reshape(theirs[:2].astype(int))
        np.testing.assert_array_equal(read_cel_grid(path), grid, err_msg=str(path))
        assert open_cel(path).chip_type == chip_type


def test_every_cdf_reads_as_with_affxparser(shared, affxparser, tmp_path):
    paths = sorted((shared / "data/affy/cdf").iterdir())
    assert len(paths) == 3
    code = """u <- readCdf(args[1]); g <- lapply(u, `[[`, 'groups'); b <- unlist(g, FALSE, FALSE)
    get <- function(name) unlist(lapply(b, `[[`, name), use.names=FALSE)
    n <- lengths(lapply(b, `[[`, 'x')); h <- readCdfHeader(args[1]); cat(h$rows, h$cols)
    writeLines(paste(rep(rep(names(u), lengths(g)), n), rep(seq_along(b) - 1L, n), get('indexpos'),
    get('x'), get('y'), toupper(get('pbase')), toupper(get('tbase')), sep='\\t'), args[2])"""
    for path in paths:
        (tmp_path / "a.CDF").write_bytes(_binary.content(path)[:])
        shape = affxparser(code, tmp_path / "a.CDF", tmp_path / "a.txt").stdout.split()
        cdf = read_cdf(path)
        assert cdf.shape == tuple(map(int, shape))
        theirs = pd.read_csv(tmp_path / "a.txt", sep="\t", names=list(cdf.cells))
        ours = cdf.cells.astype(theirs.dtypes)
        ours, theirs = (
            t.sort_values(["block", "y", "x"], ignore_index=True) for t in (ours, theirs)
        )
        pd.testing.assert_frame_equal(ours, theirs)


@pytest.mark.parametrize("make", [text_cdf, binary_cdf])
def test_a_cdf_that_is_not_square(make, tmp_path):
    (tmp_path / "a.cdf").write_bytes(make())
    cdf = read_cdf(tmp_path / "a.cdf")
    assert cdf.shape == (5, 7)
    assert set(cdf.cells["probeset"]) == {"SNP_1"}
    columns = ["x", "y", "atom", "probe_base", "target_base"]
    assert list(cdf.cells[columns].itertuples(index=False, name=None)) == CELLS


def test_calvin_tables_of_text_and_numbers(shared):
    file = calvin.read_calvin(shared / "data/formats/NA06985_GW6_C.test.cychp")
    assert file.header.find("affymetrix-array-type") == "GenomeWideSNP_6"
    assert list(file.table("Chromosomes", "Summary")["Display"][[0, 21]]) == ["1", "22"]
    table = file.table("ProbeSets", "CopyNumber")
    assert (table["ProbeSetName"][0], table["Position"][0]) == ("SNP_A-1886432", 3219118)
    with pytest.raises(InputError, match="no data set A/B"):
        file.table("A", "B")
    with pytest.raises(InputError, match="not a CEL"):
        read_cel_grid(file.path)


@pytest.fixture(params=[*LAYOUTS, "gzip", "text cdf", "binary cdf"])
def sample_file(request, cel):
    """A small file's bytes, and a function that reads one of its kind to an array."""
    if "cdf" in request.param:
        data = text_cdf() if "text" in request.param else binary_cdf()
        return data, lambda path: read_cdf(path).cells.to_numpy()
    if request.param == "gzip":
        return gzip.compress(cel("v4").read_bytes(), mtime=0), read_cel_grid
    return cel(request.param).read_bytes(), read_cel_grid


def attempt(read, path, data):
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    try:
        return read(path)
    except InputError as error:
        return str(error)


def test_a_cut_anywhere_is_refused_by_name_or_loses_nothing(sample_file, tmp_path):
    data, read = sample_file
    whole = attempt(read, tmp_path / "cut", data)
    results = [attempt(read, tmp_path / "cut", data[:size]) for size in range(0, len(data), 3)]
    for result in results:
        assert (
            str(tmp_path / "cut") in result if isinstance(result, str) else (result == whole).all()
        )
    assert np.mean([isinstance(result, str) for result in results]) > 0.9


def test_corrupt_bytes_raise_nothing_but_input_errors_and_allocate_little(sample_file, tmp_path):
    (data, read), rng, refused = sample_file, np.random.default_rng(0), 0
    words = [b"\xff" * 4, b"\x7f\xff\xff\x7f", bytes(4), b"\0\1\0\0", b"9999", b"[", b"\n", b"-"]
    attempt(read, tmp_path / "bad", data)
    tracemalloc.start()
    for _ in range(200):
        bad = bytearray(data)
        for at in rng.integers(len(data), size=rng.integers(1, 4)):
            word = words[rng.integers(len(words))] if rng.random() < 0.6 else rng.bytes(1)
            bad[at : at + len(word)] = word
        if isinstance(result := attempt(read, tmp_path / "bad", bad), str):
            assert str(tmp_path / "bad") in result
            refused += 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert refused > 10
    assert peak < 3e7


def test_limits(tmp_path, monkeypatch):
    header = _calvin_header(b"x", {}, [])
    for _ in range(calvin.MAX_ANCESTRY):
        header = _calvin_header(b"x", {}, [header])
    assert "nested over" in attempt(read_cel_grid, tmp_path / "a", calvin.MAGIC + bytes(8) + header)
    assert "past the limit" in attempt(read_cel_grid, tmp_path / "a", calvin.MAGIC + b"\xff" * 8)
    monkeypatch.setattr(_binary, "MAX_UNPACKED_BYTES", 1000)
    assert "unpacks to over" in attempt(read_cel_grid, tmp_path / "a", gzip.compress(bytes(2000)))
    with pytest.raises(InputError, match="absent: cannot be opened"):
        read_cel_grid(tmp_path / "absent")
