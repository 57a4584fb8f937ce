"""Running a model over data, for calls, probabilities or both."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cnvlib import blocks, calls
from cnvlib._core.data import ArrayData
from cnvlib._core.tiles import Floats, Tile, compact, positions
from cnvlib.errors import InputError
from cnvlib.hmm import engine, posterior
from cnvlib.hmm.model import Chain, Emitter, Model, model_of
from cnvlib.hmm.probable import probable_runs
from cnvlib.hmm.segmenting import Runs, join


def call(
    data: ArrayData,
    model: Model,
    *,
    min_markers: int | None = None,
    min_probability: float | None = None,
    n_threads: int | None = None,
) -> pd.DataFrame:
    """Return the CNV calls of `model`, with the columns of `cnvlib.calls.COLUMNS`.

    By default the cohort model keeps calls of 2 or more markers with a probability of 0.5 or more,
    and the others keep every Viterbi run of 3 or more.
    """
    data = _prepared(data, model, n_threads)
    runs, _, _ = _run(data, None, n_threads)
    return _calls(data, runs, min_markers, min_probability)


def probabilities(data: ArrayData, model: Model, *, n_threads: int | None = None) -> ArrayData:
    """Return data with the posteriors `p_state`, `p_loss`, `p_gain` and `dosage`, and its model.

    They come from forward-backward, and are kept sparsely: under 1e-4 is 0.
    """
    return decode(data, model, n_threads=n_threads)[0]


def decode(
    data: ArrayData,
    model: Model,
    *,
    min_markers: int | None = None,
    min_probability: float | None = None,
    n_threads: int | None = None,
) -> tuple[ArrayData, pd.DataFrame]:
    """Return the results of both `probabilities` and `call`, from one pass over the signal."""
    data = _prepared(data, model, n_threads)
    runs, tiles, parts = _run(data, blocks.new_sink(), n_threads)
    kept = posterior.Posterior(data.model.copies, data.stretches, *blocks.stacked(tiles, parts))
    data = kept.attach(data)
    data = data.record("hmm.probabilities", model=type(model).__name__)
    return data, _calls(data, runs, min_markers, min_probability)


def log_emissions(data: ArrayData) -> Floats:
    """Return [sample, marker, state] under the model that `data` carries; 0 where ploidy is 0.

    The result is dense: select the samples and the region first.
    """
    chain = model_of(data).bind(data)
    return dense_emissions(chain, Tile(slice(0, data.n_samples), slice(0, data.n_markers)))


def dense_emissions(chain: Chain, tile: Tile) -> Floats:
    """Return what `log_emissions` does, for any tile."""
    out = np.zeros((*tile.shape, len(chain.copies)), np.float32)
    for rows, columns, _, emitted in each_emission(chain, tile):
        out[rows, columns] = engine.unpack(emitted, len(rows))
    out[np.isnan(out)] = 0
    return out


def each_emission(
    chain: Chain, tile: Tile
) -> Iterator[tuple[NDArray[np.intp], slice, int, Floats]]:
    """Yield rows and columns of any tile, with their ploidy and packed log emissions."""
    for columns, _ in posterior.parts(chain.stretches, tile):
        part = Tile(tile.samples, compact(positions(tile.markers)[columns]))
        emit = chain.emitter(part)
        for rows, ploidy in chain.batches(part):
            yield rows, columns, ploidy, emit(rows, ploidy)


def each_batch(
    chain: Chain, tile: Tile, emit: Emitter
) -> Iterator[tuple[NDArray[np.intp], int, Floats, Floats]]:
    """Yield rows of a tile of one whole stretch, with their ploidy, emissions and transitions."""
    assert isinstance(tile.markers, slice)
    transitions = cache(partial(chain.transitions, tile.markers))
    for rows, ploidy in chain.batches(tile):
        yield rows, ploidy, emit(rows, ploidy), transitions(ploidy)


def stretch_tiles(data: ArrayData) -> list[Tile]:
    """Return the tiles that an HMM runs on: blocks of samples by each stretch that is called."""
    spans = [span for span, ploidy in data.stretches if ploidy.any()]
    return blocks.by_chromosomes(slice(0, data.n_samples), spans)


def _prepared(data: ArrayData, model: Model, n_threads: int | None) -> ArrayData:
    if not isinstance(model, Model):
        raise InputError(f"Expected a model such as hmm.fit(data), found {type(model).__name__}.")
    return data if data.model is model else model.prepare(data, n_threads=n_threads)


def _run(
    data: ArrayData, sink: blocks.Sink | None, n_threads: int | None
) -> tuple[Runs, list[Tile], list[blocks.Block]]:
    chain, tiles = data.model.bind(data), stretch_tiles(data)
    options = data.model.calls_from_posterior, sink
    results = list(
        blocks.run(_decode_tile, chain, tiles, *options, label="HMM", n_threads=n_threads)
    )
    kept = [block for _, block in results if block is not None]
    return join([runs for runs, _ in results]), tiles, kept


def _decode_tile(
    chain: Chain, tile: Tile, from_posterior: bool, sink: blocks.Sink | None
) -> tuple[Runs, blocks.Block | None]:
    assert isinstance(tile.markers, slice)
    samples, offset, linked = (
        positions(tile.samples),
        tile.markers.start,
        chain.linked(tile.markers),
    )
    found, logs = [], {}
    empty = np.empty(0, np.intp)
    cells = [
        engine.Excursions(
            empty, empty.astype(np.int32), np.empty((0, len(chain.copies)), np.float32)
        )
    ]
    normal = np.zeros(len(samples), np.intp)
    for rows, ploidy, emitted, transitions in each_batch(chain, tile, chain.emitter(tile)):
        if not from_posterior:
            if ploidy not in logs:
                logs[ploidy] = engine.logarithm(transitions)
            runs = chain.runs(emitted, logs[ploidy], len(rows), ploidy)
        if from_posterior or sink is not None:
            normal[rows] = state = chain.copies.index(ploidy)
            smoothed = engine.forward_backward_packed(emitted, transitions)
            batch = engine.excursions(smoothed, len(rows), state, posterior.LEAST_KEPT)
            cells.append(batch._replace(sample=rows[batch.sample]))
        if from_posterior:
            runs = probable_runs(batch, chain.copies, ploidy, linked, chain.pos[tile.markers])
        found.append(runs._replace(sample=samples[rows[runs.sample]]))
    runs = join(found)
    runs = runs._replace(first=runs.first + offset, stop=runs.stop + offset)
    if sink is None:
        return runs, None
    joined = engine.Excursions(*map(np.concatenate, zip(*cells, strict=True)))
    return runs, sink.write(tile, posterior.to_matrix(joined, normal[joined.sample], tile.shape))


def _calls(
    data: ArrayData, runs: Runs, min_markers: int | None, min_probability: float | None
) -> pd.DataFrame:
    model = data.model
    if min_probability is None:
        min_probability = 0.5 if model.calls_from_posterior else 0
    if not 0 <= min_probability <= 1:
        raise InputError(f"min_probability must be from 0 to 1, not {min_probability}.")
    probability = np.exp(-np.logaddexp(0, -runs.log_odds))
    long_enough = runs.stop - runs.first >= (
        model.min_markers if min_markers is None else min_markers
    )
    keep = long_enough & (probability >= min_probability)
    runs = runs.where(keep)
    table = calls.from_indices(
        data,
        runs.sample,
        runs.first,
        runs.stop,
        copy_number=runs.copy_number,
        confidence=runs.confidence,
        probability=probability[keep],
    )
    table.attrs["build"] = data.build
    return table
