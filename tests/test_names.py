import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from cnvlib._core.names import Names


@given(st.lists(st.lists(st.text("abé", max_size=4), max_size=60), max_size=6))
def test_numbers_equal_those_of_a_dictionary(batches):
    names, twin = Names(), {}
    for batch in batches:
        sliced = pa.array(["skipped", *batch], pa.string())[1:]
        parts = pa.chunked_array([sliced[:7], sliced[7:]])
        expected = [twin.setdefault(name, len(twin)) for name in batch]
        assert names.find(parts).tolist() == expected
        assert names.number(parts).tolist() == expected
    assert names.array.to_pylist() == list(twin)
