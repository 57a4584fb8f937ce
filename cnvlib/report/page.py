"""Putting a report's sections on a page."""

from itertools import groupby

import jinja2
import matplotlib.style
import pandas as pd

from cnvlib._core import display
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath, replacing
from cnvlib._core.tables import require_columns
from cnvlib.report import associations as association_sections
from cnvlib.report import calls as call_section
from cnvlib.report import methods, quality

_TITLE = "Copy-number report"
_QC = ["passed", "reason", "sex", "sex_mismatch", "karyotype", "lrr_sd", "x_lrr", "y_lrr"]
_CALLS = ["sample", "chrom", "start", "end", "copy_number", "n_markers", "kind"]


def write(
    path: FilePath,
    *,
    data: ArrayData,
    qc: pd.DataFrame,
    calls: pd.DataFrame,
    associations: pd.DataFrame | None = None,
    mosaics: pd.DataFrame | None = None,
    title: str | None = None,
) -> None:
    """Write quality, calls, associations and methods as one HTML file, whole or not at all.

    Long tables are cut, and say so; only the signal that is pictured is read.

    Parameters
    ----------
    data
        The signal, with the history of its stages.
    qc
        From `cnvlib.qc.table`. Calls of samples that failed are counted, but not shown.
    calls, associations, mosaics
        As in a study: from `cnvlib.hmm.call`, `cnvlib.assoc.scan` and `cnvlib.mosaic.detect`.
    """
    require_columns(qc, _QC, "quality metrics")
    require_columns(calls, _CALLS, "calls")
    # The default style: a user's own might set names with TeX, or draw white on white.
    with replacing(path) as partial, matplotlib.style.context("default"):
        sections = [
            quality.section(data, qc),
            call_section.section(data, qc, calls, mosaics),
            *(() if associations is None else association_sections.sections(data, associations)),
            methods.section(data, qc, associations),
        ]
        page = _template().render(
            title=title or _TITLE, size=display.size(*data.shape), sections=sections
        )
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cnvlib.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["runs"] = lambda parts: groupby(parts, lambda part: type(part).__name__)
    return environment.get_template("page.html")
