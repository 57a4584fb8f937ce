import gzip

import numpy as np
import pandas as pd
import pytest

from cnvlib import InputError, analyze, genome, io, segments, simulate
from cnvlib.errors import LeftOutWarning

pytest.importorskip("liftover")


def chain(chrom, start, end, target, to, strand="+"):
    """Return a chain from hg19 to hg38 of one block, which lands at `to` on the forward strand."""
    size, target_size = (
        genome.CHROMOSOME_LENGTHS[build].get(name, 10**9)
        for build, name in (("hg19", chrom), ("hg38", target))
    )
    to = to if strand == "+" else target_size - to - (end - start)
    return (
        f"chain 9 chr{chrom} {size} + {start} {end} "
        f"chr{target} {target_size} {strand} {to} {to + end - start} 1\n{end - start}\n\n"
    )


@pytest.fixture
def path(tmp_path):
    text = (
        chain("1", 0, 10_000, "1", 500)
        + chain("1", 10_000, 20_000, "1", 50_000, "-")
        + chain("1", 30_000, 40_000, "2", 0)
        + chain("1", 40_000, 50_000, "1_KI270762v1_alt", 0)
        + chain("X", 0, 10_000, "X", 100)
        + chain("X", 10_000, 20_000, "X", 10_103)
    )
    (path := tmp_path / "hg19ToHg38.over.chain.gz").write_bytes(gzip.compress(text.encode()))
    return path


def test_calls_move_and_those_that_break_are_flagged(path):
    cases = {
        "shifted": (("chr1", 100, 900), ["1", 600, 1400, False]),
        "one base": (("1", 0, 1), ["1", 500, 501, False]),
        "reversed": (("1", 11_000, 12_000), ["1", 58_000, 59_000, False]),
        "elsewhere": (("1", 30_000, 31_000), ["2", 0, 1000, False]),
        "over an indel": (("X", 9000, 11_000), ["X", 9100, 11_103, False]),
        "broken": (("1", 7000, 11_000), ["1", 7500, 10_500, True]),
        "cut short": (("1", 29_123, 33_000), ["2", 0, 3000, True]),
        "lost": (("1", 21_000, 22_000), None),
        "on an alternative contig": (("1", 41_000, 42_000), None),
        "on no chain": (("5", 0, 100), None),
    }
    calls = pd.DataFrame([given for given, _ in cases.values()], cases, ["chrom", "start", "end"])
    with pytest.warns(LeftOutWarning, match="of 10"):
        lifted = io.liftover(calls.assign(first_marker="a", last_marker="z"), path)
    found = dict(zip(lifted.index, lifted[[*calls, "split"]].to_numpy().tolist(), strict=True))
    assert found == {name: moved for name, (_, moved) in cases.items() if moved}
    assert lifted.attrs == {"build": "hg38", "left_out": {"rows that did not lift over": 3}}
    assert lifted["first_marker"]["reversed"] == "z"
    assert io.liftover(calls[:0], path).empty


def test_positions_and_names_that_are_coordinates_move(path):
    hits = pd.DataFrame({"marker": ["a", "b"], "chrom": "1", "pos": [1, 10_001], "p": 0.5})
    assert io.liftover(hits, path).equals(hits.assign(pos=[501, 60_000]))
    regions = pd.DataFrame({"chrom": "1", "start": 0, "end": 9, "name": ["1:1-9", "mine"]})
    assert io.liftover(regions, path)["name"].tolist() == ["1:501-509", "mine"]


def test_the_wrong_chain_is_refused(path, tmp_path):
    regions = pd.DataFrame({"chrom": ["1"], "start": 0, "end": 9})
    with pytest.raises(InputError, match="leads to hg38, not hg18"):
        io.liftover(regions, path, build="hg18")
    with pytest.raises(InputError, match="starts from hg19, not hg38"):
        io.liftover(io.liftover(regions, path), path)
    with pytest.raises(InputError, match="same names"):
        io.liftover(regions.assign(chrom="NC_000001.10"), path)
    whole = chain("1", 0, 10, "1", 0)
    for text in ("chr1\t5\t9\n", whole.replace("\n10\n", "\n4\t1\t1\n"), whole[:-4] + "x\n\n"):
        (tmp_path / "bad.chain").write_text(text)
        with pytest.raises(InputError, match=r"bad\.chain"):
            io.liftover(regions, tmp_path / "bad.chain")


def test_data_keeps_each_markers_signal_and_its_calls(tmp_path):
    data = simulate.cohort(20, 1500, rng=1).data.with_attributes(build="hg19")
    cut = int(np.median(data.values("pos")[data.chromosomes["1"]]))
    lost, far = data.values("pos")[9], 50_000_000
    text = chain("1", lost, cut, "1", far, "-") + chain("1", cut, far, "1", 0)
    text += "".join(chain(c, 0, far, c, 77) for c in data.chromosomes if c != "1")
    (path := tmp_path / "a.chain").write_text(text)
    study = analyze(data)
    with pytest.warns(LeftOutWarning, match="markers that did not lift"):
        lifted = io.liftover(study.data, path)
    assert lifted.left_out["markers that did not lift over"] == 10
    assert lifted.build == "hg38"
    former = data.ds.indexes["marker"].get_indexer(lifted.values("marker"))
    assert (np.diff(former) < 0).any()
    for name in ("lrr", "p_loss"):
        np.testing.assert_array_equal(lifted.values(name), study.data.values(name)[:, former])
    calls = io.liftover(study.calls.query("start > @lost"), path).query("not split")
    assert len(calls) > 5
    merged = segments.merge(calls, lifted, max_gap=-1)
    assert sorted(merged["n_markers"]) == sorted(calls["n_markers"])
    assert len(segments.breakpoints(lifted, calls).dropna()) == len(calls)
