"""``cnvlib plot``: which of the options each kind of plot takes."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from cnvlib import io, segments
from cnvlib.cli import loading
from cnvlib.cli.options import PLOTS
from cnvlib.errors import InputError
from cnvlib.pipeline import Study


def plot(*, study: str, kind: str, output: str, **given: Any) -> str:
    import matplotlib.pyplot as plt

    from cnvlib import plot as draw

    if kind not in PLOTS:
        raise InputError(f"Unknown plot {kind!r}; choose from {', '.join(PLOTS)}.")
    # A pipe has no suffix.
    format = draw.canvas.format_of(output) if Path(output).suffix else "png"
    used: set[str] = set()

    def needed(name: str) -> Any:
        if name not in given:
            raise InputError(f"The plot {kind!r} needs --{name}.")
        return optional(name)[name]

    def optional(*names: str) -> dict[str, Any]:
        used.update(names)
        return {name: given[name] for name in names if name in given}

    def calls() -> pd.DataFrame:
        other = optional("calls").get("calls")
        return io.read_calls(other, data=loaded().data) if other else loaded().calls

    def genes() -> dict[str, Any]:
        return loading.tables(optional("genes", "regions_build"), loaded().data.species)

    loaded, hits = cache(partial(Study.load, study)), partial(loading.results, study)
    plots: dict[str, Callable[[], Any]] = {
        "signal": lambda: draw.family(
            loaded().data, needed("sample"), needed("region"), calls=calls()
        ),
        "genome": lambda: draw.genome(
            loaded().data, needed("sample"), calls=calls(), mosaics=loaded().mosaics
        ),
        "heatmap": lambda: draw.heatmap(loaded().data, needed("region"), **optional("by")),
        "clusters": lambda: draw.clusters(loaded().data, needed("region"), **optional("by")),
        "carriers": lambda: draw.carriers(
            loaded().data, calls(), needed("region"), **optional("by"), **genes()
        ),
        "frequency": lambda: draw.frequency(loaded().data, segments.filter(calls(), passed=True)),
        "sizes": lambda: draw.sizes(segments.filter(calls(), passed=True)),
        "quality": lambda: draw.quality(loaded().qc),
        "batches": lambda: draw.batches(loaded().data.samples, **optional("by")),
        "sex": lambda: draw.sex(loaded().qc),
        "ancestry": lambda: draw.ancestry(loaded().data, **optional("by")),
        "manhattan": lambda: draw.manhattan(hits(), **optional("phenotype")),
        "qq": lambda: draw.qq(hits(), **optional("phenotype")),
        "forest": lambda: draw.forest(hits(), **optional("region", "term")),
    }
    plt.switch_backend("agg")
    drawn = plots[kind]()
    if unused := [name for name in given if name not in used]:
        raise InputError(f"The plot {kind!r} takes no {loading.flag(unused[0])}.")
    draw.save(drawn, output, format=format)
    return ""
