import numpy as np
import pytest
from store_support import keep_large, make_data

from cnvlib import blocks
from cnvlib.blocks import storing


@pytest.mark.parametrize(("most", "expected"), [(10, 10), (4, 4), (1, 1)])
def test_stacked_blocks_are_few_and_hold_the_same(monkeypatch, most, expected):
    monkeypatch.setattr(storing, "MAX_BLOCKS", most)
    data = make_data()
    tiles = blocks.by_chromosomes(slice(0, 150), data.chromosomes.values(), cells=1)
    kept = list(blocks.run(keep_large, data.source("lrr"), tiles, blocks.new_sink(), label=""))
    tiles, kept = blocks.regrouped(tiles, kept)
    assert len(tiles) == 2 * expected
    found = np.full(data.shape, np.nan)
    for tile, block in zip(tiles, kept, strict=True):
        found[tile] = block.columns(0, tile.shape[1]).toarray()
    np.testing.assert_array_equal(found, np.where(data["lrr"] > 1, data["lrr"], 0))
