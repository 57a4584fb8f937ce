"""`ArrayData`: the signal of many samples at many markers, and all that is known of both."""

import json
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from cnvlib import genome, schema
from cnvlib._core import concat, display
from cnvlib._core.labels import assigned, from_tables
from cnvlib._core.selection import (
    by_name,
    by_position,
    either,
    in_genome_order,
    in_region,
    picked,
    require_genome_order,
)
from cnvlib._core.tables import marker_columns, table_along, tidy_samples, with_genome
from cnvlib._core.tiles import Mask, Source, compact, positions
from cnvlib._version import __version__
from cnvlib.errors import InputError, some

_PLACING = ("chrom", "pos", "pseudoautosomal")
# What each cached property is computed from.
_CACHED_FROM = {
    "chromosomes": {"chrom"},
    "autosomal": {"chrom"},
    "ploidy_ranges": {"chrom", "pseudoautosomal", "sex", "species"},
}


class ArrayData(display.Described):
    """An `xarray.Dataset` (`ds`) that follows `cnvlib.schema`, with markers in genome order.

    It is never changed in place: every method and stage returns a new one, which shares the arrays
    that it did not touch. Readers return one, and `from_arrays` builds one.

    Parameters
    ----------
    ds : xarray.Dataset
        The variables.
    model : cnvlib.hmm.Model, optional
        The HMM that the data has been through.

    Attributes
    ----------
    whole
        For a selection, the cohort that it is a part of, whose ancestry and kinship tests use.
    """

    whole: Any = None

    def __init__(self, ds: xr.Dataset, model: Any = None) -> None:
        schema.validate(ds)
        self.ds = schema.with_attributes(ds, ds.attrs)
        self.model = model
        require_genome_order(ds)

    @classmethod
    def from_arrays(
        cls,
        *,
        markers: pd.DataFrame,
        samples: pd.DataFrame,
        build: str | None = None,
        species: str | None = None,
        **variables: Any,
    ) -> Self:
        """Build data from tables of markers and samples, and sample x marker arrays.

        Parameters
        ----------
        markers : pandas.DataFrame
            `name`, `chrom` and `pos`. Further columns become variables.
        samples : pandas.DataFrame
            `sample`. Further columns become variables.
        build : str, optional
            The genome build of the positions, such as "hg19".
        species : str, optional
            Such as "cattle". By default it is inferred from the chromosomes.
        **variables
            Such as `lrr` and `baf`. An array follows the rows of the two tables. A DataFrame or
            DataArray is matched to them by name, as in `assign`.

        Returns
        -------
        ArrayData
            Its markers are in genome order. Unplaced ones are left out, and counted in `left_out`.

        Examples
        --------
        >>> import cnvlib, pandas as pd
        >>> cnvlib.ArrayData.from_arrays(
        ...     markers=pd.DataFrame({"name": ["rs2", "rs1"], "chrom": "3", "pos": [900, 400]}),
        ...     samples=pd.DataFrame({"sample": ["ann"]}),
        ...     lrr=[[0.25, -0.5]],
        ... ).values("lrr").tolist()
        [[-0.5, 0.25]]
        """
        ds = from_tables(marker_columns(markers, species, build), tidy_samples(samples), variables)
        data = cls(in_genome_order(ds))
        return data.leaving_out({"unplaced markers": ds.sizes["marker"] - data.n_markers})

    @classmethod
    def concat(
        cls,
        cohorts: "Iterable[ArrayData] | Mapping[str, ArrayData]",
        *,
        markers: Literal["shared", "all"] = "shared",
    ) -> "ArrayData":
        """Join cohorts, matching markers by name. No signal is read. See :doc:`/joining`.

        Samples get a `cohort`, and each cohort has batches of its own. A few markers whose
        positions disagree are left out; many mean another build, and are refused.

        Parameters
        ----------
        cohorts : dict or list of ArrayData
            By name; those of a list are numbered from 1. Either none has been analysed, or all.
        markers : {"shared", "all"}
            With "shared", only the markers that all have are kept, as one chip. With "all", each
            set of markers is a `chip`, which stages run on alone and tests take as a stratum.

        Returns
        -------
        ArrayData
            All the samples, in the order given.
        """
        return concat.concatenate(concat.labelled(cohorts, ArrayData), markers)

    def __getitem__(self, name: str) -> xr.DataArray:
        if name not in self:
            raise KeyError(display.lacking(self, name))
        return self.ds[name]

    def __contains__(self, name: object) -> bool:
        return name in self.ds.variables

    def _describe(self) -> tuple[str, dict[str, str]]:
        return display.of_data(self)

    @property
    def n_samples(self) -> int:
        """The number of samples."""
        return self.ds.sizes["sample"]

    @property
    def n_markers(self) -> int:
        """The number of markers."""
        return self.ds.sizes["marker"]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of samples and of markers."""
        return self.n_samples, self.n_markers

    @property
    def samples(self) -> pd.DataFrame:
        """Every per-sample variable, indexed by sample."""
        return table_along(self.ds, "sample")

    @property
    def markers(self) -> pd.DataFrame:
        """Every per-marker variable, indexed by marker."""
        return table_along(self.ds, "marker")

    @property
    def species(self) -> str:
        """The species, such as "human"."""
        return str(self.ds.attrs.get("species", "human"))

    @property
    def build(self) -> str | None:
        """The genome build of the positions, such as "hg19", if it is known."""
        return self.ds.attrs.get("build")

    @property
    def left_out(self) -> dict[str, int]:
        """How much of the input is not in this data, by reason."""
        return dict(self.attributes.get("left_out", {}))

    @property
    def history(self) -> list[dict[str, Any]]:
        """The stages that made this data, each with its parameters and cnvlib's version."""
        return list(self.attributes.get("history", []))

    @cached_property
    def chromosomes(self) -> dict[str, slice]:
        """Each chromosome's range of markers."""
        return dict(genome.spans(self.values("chrom")))

    @cached_property
    def autosomal(self) -> Mask:
        """Which markers are on autosomes."""
        mask = np.zeros(self.n_markers, bool)
        for chrom, span in self.chromosomes.items():
            mask[span] = genome.is_autosome(chrom)
        return mask

    @cached_property
    def ploidy_ranges(self) -> list[tuple[slice, NDArray[np.int8]]]:
        """Ranges of markers, in order, each with every sample's expected copies there.

        A range is a chromosome, or the part of X inside or outside a pseudoautosomal region.

        :meta private:
        """
        sex = self.values("sex", default=None)
        diploid = self.values("pseudoautosomal", default=False)
        found = []
        for chrom, span in self.chromosomes.items():
            for _, part in genome.spans(diploid[span]):
                markers = slice(span.start + part.start, span.start + part.stop)
                kind = genome.PSEUDOAUTOSOMAL if diploid[markers.start] else chrom
                found.append((markers, genome.ploidy(kind, sex, self.species)))
        return found

    def values(self, name: str, **fallback: Any) -> NDArray[Any]:
        """Return a variable as an array.

        Parameters
        ----------
        name : str
            The variable. A lazy one is computed whole, so select from a large study first.
        **fallback
            With ``default=``, a declared variable that is absent is filled with that value.

        Returns
        -------
        numpy.ndarray
            It may be the data's own array: copy it before you change it.
        """
        if name not in self and "default" in fallback:
            shape = [self.ds.sizes[dim] for dim in schema.VARIABLES[name].dims]
            return np.full(shape, fallback["default"])
        self.require(name)
        return self.ds.variables[name].values

    def require(self, *names: str) -> None:
        """Refuse data that lacks one of the variables, and say what supplies it.

        :meta private:
        """
        for name in names:
            if name not in self:
                raise InputError(display.lacking(self, name))

    def source(self, *names: str, optional: Iterable[str] = ()) -> Source:
        """Return the named variables for a task to read by tile.

        :meta private:
        """
        self.require(*names)
        present = [*names, *(name for name in optional if name in self)]
        return Source({name: self.ds.variables[name] for name in present})

    def assign(self, **variables: Any) -> Self:
        """Return data with variables added or replaced.

        Parameters
        ----------
        **variables
            A Series, DataFrame or DataArray is matched by the names in its index: a sample or
            marker that it lacks gets a missing value. An array, or a Series with pandas' row
            numbers, is taken in the data's order. A new variable is by sample, by marker or both,
            as its names or its shape say; ``(dims, values)`` states it.

        Returns
        -------
        ArrayData
            The data with these variables.

        Examples
        --------
        >>> import pandas as pd
        >>> from cnvlib import simulate
        >>> data = simulate.cohort(3, 200, rng=0).data
        >>> data.assign(height=pd.Series({"S3": 181, "S1": 164})).samples["height"].tolist()
        [164.0, nan, 181.0]
        """
        if "chrom" in variables:
            placing = {name: variables[name] for name in variables.keys() & _PLACING}
            table = table_along(assigned(self.ds, placing), "marker").filter(_PLACING)
            variables |= dict(with_genome(table, self.species, None)[0].items())
        schema.validate(ds := assigned(self.ds, variables), variables)
        if "chrom" in variables and genome.PSEUDOAUTOSOMAL in self.chromosomes:
            ds = in_genome_order(ds)  # store format 1 has XY after X, which it now joins
        data = self._with(ds, variables)
        if variables.keys() & {"chrom", "pos"}:
            require_genome_order(ds)
        for dim in variables.keys() & {"sample", "marker"}:
            if (twice := ds.indexes[dim].duplicated()).any():
                raise InputError(f"The {dim} {some(ds.indexes[dim][twice].unique())} occurs twice.")
        return data

    def drop(self, *names: str) -> Self:
        """Return data without some variables.

        Parameters
        ----------
        *names
            The variables. Absent ones are ignored.

        Returns
        -------
        ArrayData
            The rest.
        """
        return self._with(self.ds.drop_vars(names, errors="ignore"), names)

    def uncalibrated(self) -> Self:
        """Undo calibration.

        Returns
        -------
        ArrayData
            Data with the input `lrr` and `baf` again, and nothing that calibration added.
        """
        inputs = {name: f"{name}_input" for name in ("lrr", "baf") if f"{name}_input" in self}
        restored = self.assign(**{name: self.ds.variables[kept] for name, kept in inputs.items()})
        return restored.drop(*schema.CALIBRATED, *(["noise"] if inputs else []))

    def with_model(self, model: Any) -> Self:
        """Return data that carries `model`.

        :meta private:
        """
        data = self._with(self.ds)
        data.model = model
        return data

    def with_whole(self, whole: Any) -> Self:
        """Say which cohort this data is a part of.

        Parameters
        ----------
        whole : ArrayData or None
            Tests take ancestry and kinship from it. With None, they take them from this data.

        Returns
        -------
        ArrayData
            The same signal.
        """
        data = self._with(self.ds)
        data.whole = whole
        return data

    def record(self, stage: str, **parameters: Any) -> Self:
        """Return data with a stage, and its parameters as JSON values, added to `history`.

        :meta private:
        """
        step = {"stage": stage, "cnvlib": __version__, **parameters}
        return self.with_attributes(history=[*self.history, step])

    def leaving_out(self, counts: Mapping[str, int]) -> Self:
        """Return data with `counts` added to `left_out`.

        :meta private:
        """
        total = self.left_out
        total |= {reason: total.get(reason, 0) + int(n) for reason, n in counts.items() if n}
        return self.with_attributes(left_out=total)

    @property
    def attributes(self) -> dict[str, Any]:
        """The attributes of `ds`, such as `history`, as JSON values.

        :meta private:
        """
        attrs = self.ds.attrs
        return attrs | {
            name: json.loads(attrs[name]) for name in schema.NESTED_ATTRIBUTES if name in attrs
        }

    def with_attributes(self, **attributes: Any) -> Self:
        """Return data with these `attributes` set.

        :meta private:
        """
        return self._with(schema.with_attributes(self.ds, self.ds.attrs | attributes), attributes)

    def isel(
        self, *, samples: Any = None, markers: Any = None, sample: Any = None, marker: Any = None
    ) -> Self:
        """Select samples and markers by position.

        Parameters
        ----------
        samples, markers : int, slice, positions or mask, optional
            A mask that is a Series or DataArray is matched by name.
        sample, marker
            The same, under the names of the dimensions, as in xarray.

        Returns
        -------
        ArrayData
            The samples in the order given, and the markers in genome order.
        """
        rows = by_position(self.ds, "sample", either("sample", samples, sample))
        columns = by_position(self.ds, "marker", either("marker", markers, marker))
        if not isinstance(columns, slice) or columns.step is not None:
            columns = compact(np.unique(np.arange(self.n_markers)[columns]))
        changed = ["sex"] if isinstance(columns, slice) and columns == slice(None) else ["chrom"]
        part = self._with(picked(self.ds, rows, columns), changed)
        if self.whole is not None:
            return part
        # Unanalysed signal that keeps most of its markers is a cohort of its own.
        is_part = "p_loss" in self or ("baf" in self and 2 * part.n_markers <= self.n_markers)
        return part.with_whole(self) if is_part else part

    def sel(
        self,
        *,
        samples: Any = None,
        markers: Any = None,
        region: str | None = None,
        sample: Any = None,
        marker: Any = None,
    ) -> Self:
        """Select samples and markers by name.

        Parameters
        ----------
        samples, markers : name, names or mask, optional
            A mask that is a Series or DataArray is matched by name.
        region : str, optional
            Such as ``"chr3:3.9M-4.1M"``: only the markers in it.
        sample, marker
            The same as `samples` and `markers`, under the names of the dimensions, as in xarray.

        Returns
        -------
        ArrayData
            The samples in the order given, and the markers in genome order.

        Examples
        --------
        >>> from cnvlib import simulate
        >>> data = simulate.cohort(20, 200, rng=0).data
        >>> data.sel(samples=["S07", "S02"]).shape
        (2, 200)
        >>> women = data.sel(samples=data["sex"] == "female", region="chr1")
        >>> set(women.values("sex")), list(women.chromosomes)
        ({'female'}, ['1'])
        """
        samples, markers = either("sample", samples, sample), either("marker", markers, marker)
        rows = None if samples is None else self.sample_indices(samples)
        columns: Any = None if region is None else self.region_span(region)
        if markers is not None:
            named = by_name(self.ds, "marker", markers)
            columns = named if region is None else np.intersect1d(named, positions(columns))
        return self.isel(samples=rows, markers=columns)

    def sample_indices(self, names: Any) -> NDArray[np.intp]:
        """Return the positions of the named samples, or of those in a mask.

        :meta private:
        """
        return by_name(self.ds, "sample", names)

    def region_span(self, region: str) -> slice:
        """Return the range of markers in a region such as ``"chr3:3.9M-4.1M"``, never empty.

        :meta private:
        """
        return in_region(self, region)

    def marker_span(self, chrom: str, start: int, end: int) -> slice:
        """Return the range of markers in a 0-based, half-open interval.

        :meta private:
        """
        span = self.chromosomes.get(chrom, slice(0, 0))
        first, last = np.searchsorted(self.values("pos")[span], [start, end], "right") + span.start
        return slice(int(first), int(last))

    def _with(self, ds: xr.Dataset, changed: Iterable[str] = ()) -> Self:
        """Return this data with a valid `ds`, and what was cached of all but the `changed`."""
        data = copy(self)
        data.ds = ds
        for cached, inputs in _CACHED_FROM.items():
            if not inputs.isdisjoint(changed):
                vars(data).pop(cached, None)
        return data
