"""A small cohort, and its files in each text layout."""

import numpy as np
import pandas as pd
import pytest


class Cohort:
    """Three samples at 40 markers, in genome order, with a gap and a zero-copy marker."""

    def __init__(self, folder):
        rng = np.random.default_rng(1)
        self.folder = folder
        self.samples = ["007", "A.1", "b_2"]
        self.markers = pd.DataFrame(
            {
                "Name": [f"rs{n}" for n in rng.permutation(40)],
                "Chr": np.repeat(["1", "2", "10", "X"], 10),
                "Position": np.tile(np.arange(1, 11) * 100_003, 4),
            }
        )
        self.lrr = rng.normal(0, 0.3, (3, 40)).round(4)
        self.lrr[0, 3], self.lrr[1, 25] = np.nan, -np.inf
        self.baf = rng.random((3, 40)).round(4)
        self.alleles = rng.uniform(300, 3000, (2, 3, 40)).round(2)

    def wide(self, rows=range(3)):
        columns = {}
        for row in rows:
            columns[f"{self.samples[row]}.GType"] = "AB"
            columns[f"{self.samples[row]}.Log R Ratio"] = self.lrr[row]
            columns[f"{self.samples[row]}.B Allele Freq"] = self.baf[row]
        return self.markers.assign(**columns)

    def long(self):
        named = self.markers.rename(columns={"Name": "SNP Name"})
        return pd.concat(
            named.assign(**{"Sample ID": sample, "B Allele Freq": baf, "Log R Ratio": lrr})
            for sample, lrr, baf in zip(self.samples, self.lrr, self.baf, strict=True)
        ).reset_index(drop=True)

    def apt(self):
        parts = [
            pd.DataFrame(values.T, self.markers["Name"] + suffix, self.samples)
            for values, suffix in zip(self.alleles, ("-A", "-B"), strict=True)
        ]
        return pd.concat(parts).sort_index().rename_axis("probeset_id").reset_index()

    def save(self, frame, name="signal.txt", above="", encoding="utf-8", **options):
        options = {"sep": "\t", "index": False, "na_rep": "NaN"} | options
        path = self.folder / name
        path.write_bytes((above + frame.to_csv(**options)).encode(encoding))
        return path

    def check(self, data, **expected):
        assert data.values("marker").tolist() == self.markers["Name"].tolist()
        assert data.values("chrom").tolist() == self.markers["Chr"].tolist()
        assert data.values("pos").tolist() == self.markers["Position"].tolist()
        names = [name.lower() for name in data.values("sample")]
        assert len(names) == len(self.samples)
        rows = [names.index(sample.lower()) for sample in self.samples]
        for name, values in (expected or {"lrr": self.lrr, "baf": self.baf}).items():
            np.testing.assert_array_equal(data.values(name)[rows], values.astype(np.float32))


@pytest.fixture
def cohort(tmp_path):
    return Cohort(tmp_path)


@pytest.fixture
def save(tmp_path):
    def write(text, name="table.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write
