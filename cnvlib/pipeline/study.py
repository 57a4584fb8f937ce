"""The result of an analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from cnvlib import assoc
from cnvlib._core import display, tables
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import FilePath
from cnvlib.errors import InputError
from cnvlib.hmm import Model
from cnvlib.io.annotations.sample_ids import load_sheet, match_samples


@dataclass(frozen=True, eq=False, repr=False)
class Study(display.Described):
    """What `analyze` found.

    Attributes
    ----------
    method
        The method that made it.
    data
        The calibrated signal and the state probabilities, computed on access.
    calls
        One row for each CNV. Those of failed samples are included, with `passed` False.
    qc
        Metrics and the verdict, by sample.
    reference
        All that was learned from the cohort, for ``analyze(later, reference=...)``.
    associations
        One row for each marker and term, or None without a phenotype.
    mosaics
        Mosaic events that would have passed for germline calls; `cnvlib.mosaic.detect` finds all.
    """

    method: str
    data: ArrayData
    calls: pd.DataFrame
    qc: pd.DataFrame
    reference: Model
    associations: pd.DataFrame | None = None
    mosaics: pd.DataFrame | None = None

    def _describe(self) -> tuple[str, dict[str, str]]:
        failed, kinds = self.qc["reason"][~self.qc["passed"]], self.calls["kind"].value_counts()
        hidden = self.calls["sample"].isin(failed.index).sum()
        mismatched = self.qc.index[self.qc["sex_mismatch"]]
        return f"Study: {display.size(*self.data.shape)}, by the method {self.method!r}", {
            "Passed": f"{len(self.qc) - len(failed):,} of {len(self.qc):,}",
            "Failed": display.listed((f"{name} ({why})" for name, why in failed.items()), 4),
            "Sex differs": display.listed(mismatched, 4),
            "Calls": f"{len(self.calls):,}"
            + (f": {display.tallied(kinds.to_dict())}" if len(kinds) else "")
            + (f"; {hidden:,} in failed samples" if hidden else ""),
            "Mosaics": ""
            if self.mosaics is None or self.mosaics.empty
            else f"{len(self.mosaics):,}",
            "Top hit": "" if self.associations is None else _top_hit(self.associations),
            "Left out": display.tallied(self.data.left_out),
        }

    def associate(
        self,
        phenotype: str | Sequence[str],
        *,
        covariates: str | Sequence[str] | None = None,
        samples: FilePath | pd.DataFrame | None = None,
        **options: Any,
    ) -> "Study":
        """Return the study with the associations of a phenotype, by its method's own test.

        `samples` is a sheet with further columns, matched as `cnvlib.io.read_signal` does. They
        replace an earlier sheet's, but not what was measured, such as `sex` and `passed`.
        `options` are those of `cnvlib.assoc.scan`, or for "penncnv" of `cnvlib.assoc.fisher`.
        """
        data = self.data if samples is None else self._with_sheet(samples)
        if self.method != "penncnv":
            options.setdefault("test", "gwcnv" if self.method == "gwcnv" else "score")
            hits = assoc.scan(data, phenotype, covariates=covariates, **options)
        elif covariates:
            raise InputError(
                "Fisher's test takes no covariates; use a method other than 'penncnv'."
            )
        else:
            hits = assoc.fisher(data, self.calls, phenotype, **options)
        return replace(self, data=data, associations=hits)

    def _with_sheet(self, samples: FilePath | pd.DataFrame) -> ArrayData:
        names = self.data.values("sample")
        files = self.data.values("file") if "file" in self.data else names
        joined, _ = match_samples(
            pd.DataFrame({"sample": names, "file": files}), load_sheet(samples)
        )
        measured = {"file", *self.qc.columns} - (set() if "batch" in self.data else {"batch"})
        columns = tables.tidy_samples(joined).drop(columns=list(measured), errors="ignore")
        return self.data.assign(**{str(n): ("sample", c) for n, c in columns.items()})

    def report(self, path: FilePath, *, title: str | None = None) -> None:
        """Write quality, calls, top associations and methods as one self-contained HTML file."""
        from cnvlib import report

        tables = {name: getattr(self, name) for name in ("qc", "calls", "associations", "mosaics")}
        report.write(path, data=self.data, title=title, **tables)

    def save(self, path: FilePath) -> None:
        """Write the whole study to a folder, whole or not at all."""
        from cnvlib.pipeline import archive

        archive.save(self, path)

    @staticmethod
    def load(path: FilePath) -> "Study":
        """Open a study that `save` wrote. Its signal is read on access."""
        from cnvlib.pipeline import archive

        return archive.load(path)


def _top_hit(hits: pd.DataFrame) -> str:
    if not hits["p"].count():
        return "none: no marker could be tested"
    top = hits.iloc[hits["p"].argmin()]
    phenotype = top.get("phenotype", hits.attrs.get("phenotype", "the phenotype"))
    return (
        f"{top['term']} at {top['marker']} (chr{top['chrom']}:{top['pos']:,}) with {phenotype}, "
        f"p = {top['p']:.2g}, corrected {top['p_bonferroni']:.2g}"
    )
