"""A cohort's calls: where they are, and how long."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from cnvlib._core import ranges
from cnvlib._core.data import ArrayData
from cnvlib._core.tables import require_columns
from cnvlib.calls import marker_ranges
from cnvlib.plot import canvas
from cnvlib.plot.axes import GenomeAxis
from cnvlib.plot.canvas import INK, KINDS

_COLUMNS = 3000
_MAX_LINEAR_COUNT = 20


def frequency(data: ArrayData, calls: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw how many calls cover each marker: gains upwards and losses downwards.

    Where markers are denser than the page, the most covered one stands for its neighbours.

    Parameters
    ----------
    data : ArrayData
        Gives the markers.
    calls : pandas.DataFrame
        With `chrom`, `start`, `end` and `kind`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The panel.
    """
    require_columns(calls, ["chrom", "start", "end", "kind"], "calls")
    axis, ax = GenomeAxis.of_data(data), canvas.panel(ax, canvas.WIDE)
    x = axis.of_markers(data)
    column = np.searchsorted(np.linspace(x[0], x[-1], _COLUMNS), x)
    starts, deepest = np.flatnonzero(np.diff(column, prepend=-1)), 1
    for kind, sign in (("gain", 1), ("loss", -1)):
        first, stop = marker_ranges(data, calls[calls["kind"] == kind])
        depth = np.maximum.reduceat(ranges.depth(first, stop, len(x)), starts)
        covered, deepest = depth > 0, max(deepest, depth.max())
        ax.vlines(x[starts[covered]], 0, sign * depth[covered], KINDS[kind][0], lw=1, label=kind)
    ax.axhline(0, color=INK, lw=0.6)
    if deepest > _MAX_LINEAR_COUNT:
        ax.set_yscale("symlog", linthresh=1, linscale=0.5)
    else:
        canvas.whole_ticks(ax.yaxis)
    ax.yaxis.set_major_formatter(lambda value, _: f"{abs(value):,.0f}")
    ax.set(ylim=(-1.2 * deepest, 1.2 * deepest), ylabel="Calls at a marker")
    axis.draw(ax)
    canvas.legend(ax)
    return ax


def sizes(calls: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw histograms of the lengths of losses and of gains.

    Parameters
    ----------
    calls : pandas.DataFrame
        With `start`, `end` and `kind`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The panel.
    """
    require_columns(calls, ["start", "end", "kind"], "calls")
    ax, lengths = canvas.panel(ax, (5.6, 3.8)), (calls["end"] - calls["start"]).clip(lower=1)
    ax.set(xscale="log", xlabel="Length", ylabel="Calls")
    if calls.empty:
        canvas.note(ax, "No calls")
        return ax
    edges = np.geomspace(lengths.min() / 1.2, lengths.max() * 1.2, 31)
    for (kind, (color, _)), dashes in zip(KINDS.items(), ("-", "--"), strict=True):
        counts = np.histogram(lengths[calls["kind"] == kind], edges)[0]
        ax.stairs(counts, edges, color=color, fill=True, alpha=0.15)
        ax.stairs(counts, edges, color=color, lw=1.4, ls=dashes, label=f"{kind} ({counts.sum():,})")
    ax.set_xlim(10 ** np.floor(np.log10(edges[0])), 10 ** np.ceil(np.log10(edges[-1])))
    ax.xaxis.set(major_formatter=EngFormatter("b"), minor_formatter=NullFormatter())
    ax.xaxis.set_major_locator(LogLocator(numticks=6))
    canvas.whole_ticks(ax.yaxis)
    canvas.legend(ax)
    return ax
