import numpy as np
import pandas as pd
import pytest

from cnvlib import InputError
from cnvlib._core import tables

MARKERS = pd.DataFrame(
    {"name": ["rs1", "CN_1", "rs2"], "chrom": ["chr1", 1, 23], "pos": ["5", 6, None]}
)


def test_markers_take_the_terms_of_the_schema():
    columns = tables.marker_columns(
        MARKERS.assign(pfb=[0.25, 0.5, 2]).set_index("name"), None, None
    )
    assert (columns.species, columns.index.tolist()) == ("human", ["rs1", "CN_1", "rs2"])
    assert columns["chrom"].tolist() == ["1", "1", "X"]
    assert columns["pos"].tolist() == [5, 6, 0]
    assert columns["polymorphic"].tolist() == [True, False, False]
    np.testing.assert_array_equal(columns["pfb"], [0.25, np.nan, np.nan])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (MARKERS.drop(columns="pos"), "lack the column 'pos'"),
        (MARKERS[:0], "no markers"),
        (MARKERS.assign(name=["a", None, "b"]), "row 2 has no name"),
        (MARKERS.assign(name=["a", "b", "a"]), "'a' occurs twice"),
        (MARKERS.assign(pos=[1, "far", 3]), "'CN_1': expected a position, found 'far'"),
        (MARKERS.assign(pos=[1, 2, 3.5]), "'rs2': expected a position"),
        (MARKERS.assign(pfb=[0.5, "0,5", 0.5]), "'CN_1': its PFB is not a number"),
    ],
)
def test_bad_markers(frame, message):
    with pytest.raises(InputError, match=message):
        tables.marker_columns(frame, None, None)


def test_samples():
    frame = tables.tidy_samples(pd.DataFrame({"sample": [7, 8], "plate": ["p", None]}))
    assert frame["batch"].to_dict() == {"7": "p", "8": None}
    with pytest.raises(InputError, match="'pos' clashes"):
        tables.tidy_samples(pd.DataFrame({"sample": ["a"], "pos": [1]}))
