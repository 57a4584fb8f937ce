"""`ArrayData`: the signal of many samples at many markers, and all that is known of both."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from cnvlib import genome, schema
from cnvlib._core import concat, display
from cnvlib._core.tables import table_along, tidy_markers, tidy_samples
from cnvlib._core.tiles import Mask, Source, compact
from cnvlib._version import __version__
from cnvlib.errors import InputError, some


class ArrayData(display.Described):
    """An `xarray.Dataset` (`ds`) that follows `cnvlib.schema`, with markers in genome order.

    It is never changed in place: every method and stage returns a new one, which shares the arrays
    that it did not touch. `model` is the HMM that the data has been through, if any.
    """

    def __init__(self, ds: xr.Dataset, model: Any = None) -> None:
        schema.validate(ds)
        self.ds = ds
        self.model = model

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
        """Build from `markers` (name, chrom, pos), `samples` (sample) and sample x marker arrays.

        Further columns of both frames become variables. Markers are put in genome order; unplaced
        ones are left out, and counted in `left_out`.
        """
        markers, species = tidy_markers(markers, species)
        samples = tidy_samples(samples)
        if shared := (set(markers) | {"marker", *variables}) & set(samples):
            raise InputError(
                f"The samples' column {some(shared)} clashes with a variable: rename it."
            )
        ds = xr.Dataset(
            {name: _variable(name, column, schema.MARKER) for name, column in markers.items()}
            | {name: _variable(name, column, schema.SAMPLE) for name, column in samples.items()},
            coords={"sample": samples.index, "marker": markers.index},
            attrs={"species": species, "build": genome.name_build(build), "left_out": {}},
        ).set_coords(["chrom", "pos"])
        given = {name: values for name, values in variables.items() if values is not None}
        data = cls(ds).assign(**given)
        chrom, pos = ds["chrom"].values, ds["pos"].values
        order = genome.order(chrom, pos, markers.index)
        placed = order[((chrom != genome.UNPLACED) & (pos > 0))[order]]
        if not len(placed):
            raise InputError("No marker has a chromosome and a position.")
        if not np.array_equal(placed, np.arange(len(pos))):
            data = data._pick(marker=placed)
        return data.leaving_out({"unplaced markers": len(pos) - len(placed)})

    @classmethod
    def concat(
        cls,
        cohorts: "Iterable[ArrayData] | Mapping[str, ArrayData]",
        *,
        markers: Literal["shared", "all"] = "shared",
    ) -> Self:
        """Join cohorts before their analysis, matching markers by name. No signal is read.

        Samples get a `cohort`, its key or else its number, and each cohort has batches of its own.
        Only the "shared" `markers` are kept, or "all", with NaN where a cohort lacks one. A few
        markers whose positions disagree are left out; many mean another build, and are refused.
        """
        if not isinstance(cohorts, Mapping):
            listed = enumerate(cohorts if isinstance(cohorts, Iterable) else (), start=1)
            cohorts = {str(number): part for number, part in listed}
        parts = {str(label): part for label, part in cohorts.items()}
        if not parts or not all(isinstance(part, ArrayData) for part in parts.values()):
            raise InputError("Expected a list or a dict of ArrayData, as from io.read_signal.")
        joined = cls(concat.join({label: part.ds for label, part in parts.items()}, markers))
        return joined.record("ArrayData.concat", cohorts=list(parts), markers=markers)

    def __getitem__(self, name: str) -> xr.DataArray:
        if name not in self:
            raise KeyError(self._lacks(name))
        return self.ds[name]

    def __contains__(self, name: object) -> bool:
        return name in self.ds.variables

    def _describe(self) -> tuple[str, dict[str, str]]:
        def names(wanted: Callable[[tuple[Hashable, ...]], bool], limit: int) -> str:
            return display.listed((n for n, v in self.ds.items() if wanted(v.dims)), limit)

        return f"ArrayData: {display.size(*self.shape)}", {
            "Samples": display.listed(self.ds.indexes["sample"], 4),
            "Genome": f"{self.species}, {self.build or 'build not given'}",
            "Chromosomes": display.listed(self.chromosomes, 26),
            "Signal": names(lambda dims: len(dims) > 1, 16),
            "By sample": names(schema.SAMPLE.__eq__, 10),
            "By marker": names(schema.MARKER.__eq__, 10),
            "Probes": f"{self.ds.sizes['probe']:,}" if "probe" in self.ds.sizes else "",
            "Stages": display.listed((step["stage"] for step in self.history), 12),
            "Model": "" if self.model is None else type(self.model).__name__,
            "Left out": display.tallied(self.left_out),
        }

    @property
    def n_samples(self) -> int:
        return self.ds.sizes["sample"]

    @property
    def n_markers(self) -> int:
        return self.ds.sizes["marker"]

    @property
    def shape(self) -> tuple[int, int]:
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
        return str(self.ds.attrs.get("species", "human"))

    @property
    def build(self) -> str | None:
        return self.ds.attrs.get("build")

    @property
    def left_out(self) -> dict[str, int]:
        """How much of the input is not in this data, by reason."""
        return dict(self.ds.attrs.get("left_out", {}))

    @property
    def history(self) -> list[dict[str, Any]]:
        """The stages that made this data, each with its parameters and cnvlib's version."""
        return list(self.ds.attrs.get("history", []))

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
    def stretches(self) -> list[tuple[slice, NDArray[np.int8]]]:
        """Ranges of markers, in order, each with every sample's expected copies there.

        A range is a chromosome, or the part of X inside or outside a pseudoautosomal region.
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
        """Return a variable as an array; with ``default=``, an absent one is filled with that."""
        if name not in self and "default" in fallback:
            shape = [self.ds.sizes[dim] for dim in schema.VARIABLES[name].dims]
            return np.full(shape, fallback["default"])
        self.require(name)
        return self.ds.variables[name].values

    def require(self, *names: str) -> None:
        """Refuse data that lacks one of the variables, and say what supplies it."""
        for name in names:
            if name not in self:
                raise InputError(self._lacks(name))

    def source(self, *names: str, optional: Iterable[str] = ()) -> Source:
        """Return the named variables for a task to read by tile."""
        self.require(*names)
        present = [*names, *(name for name in optional if name in self)]
        return Source({name: self.ds.variables[name] for name in present})

    def assign(self, **variables: Any) -> Self:
        """Return data with these variables added or replaced.

        A value is an array, an `xarray.Variable` or ``(dims, array)``. A bare array that the schema
        does not declare is per sample, per marker or sample x marker, as its shape says.
        """
        new = {}
        for name, values in variables.items():
            variable = _variable(
                name, values, None if isinstance(values, tuple) else self._dims(name, values)
            )
            expected = tuple(self.ds.sizes.get(d, n) for d, n in variable.sizes.items())
            if variable.shape != expected:
                sides = " x ".join(map(str, variable.dims))
                raise InputError(
                    f"{name!r} has shape {variable.shape}; expected {sides}, {expected}."
                )
            new[name] = variable
        return type(self)(self.ds.assign(new), self.model)

    def drop(self, *names: str) -> Self:
        """Return data without these variables; absent ones are ignored."""
        return type(self)(self.ds.drop_vars(names, errors="ignore"), self.model)

    def uncalibrated(self) -> Self:
        """Return data with the input `lrr` and `baf` again, and nothing that calibration added."""
        inputs = {name: f"{name}_input" for name in ("lrr", "baf") if f"{name}_input" in self}
        restored = self.assign(**{name: self.ds.variables[kept] for name, kept in inputs.items()})
        return restored.drop(*schema.CALIBRATED, *(["noise"] if inputs else []))

    def with_model(self, model: Any) -> Self:
        """Return data that carries `model`."""
        return type(self)(self.ds, model)

    def record(self, stage: str, **parameters: Any) -> Self:
        """Return data with a stage, and its parameters as JSON values, added to `history`."""
        step = {"stage": stage, "cnvlib": __version__, **parameters}
        return type(self)(self.ds.assign_attrs(history=[*self.history, step]), self.model)

    def leaving_out(self, counts: Mapping[str, int]) -> Self:
        """Return data with `counts` added to `left_out`."""
        total = self.left_out
        total |= {reason: total.get(reason, 0) + int(n) for reason, n in counts.items() if n}
        return type(self)(self.ds.assign_attrs(left_out=total), self.model)

    def isel(self, *, samples: Any = slice(None), markers: Any = slice(None)) -> Self:
        """Select by position or mask. Markers stay in genome order."""
        if not isinstance(markers, slice) or markers.step is not None:
            markers = compact(np.unique(np.arange(self.n_markers)[markers]))
        samples = samples if isinstance(samples, slice) else np.atleast_1d(samples)
        return self._pick(sample=samples, marker=markers)

    def sel(self, *, samples: str | Iterable[str] | None = None, region: str | None = None) -> Self:
        """Select samples by name, and markers by a region such as ``"chr3:3.9M-4.1M"``."""
        rows = slice(None) if samples is None else self.sample_indices(samples)
        span = slice(None) if region is None else self.region_span(region)
        return self.isel(samples=rows, markers=span)

    def sample_indices(self, names: str | Iterable[str]) -> NDArray[np.intp]:
        """Return the positions of the named samples."""
        wanted = pd.Index([names] if isinstance(names, str) else names)
        found = self.ds.indexes["sample"].get_indexer(wanted)
        if (found < 0).any():
            raise InputError(self._unknown_samples(wanted[found < 0].unique()))
        return found

    def region_span(self, region: str) -> slice:
        """Return the range of markers in a region such as ``"chr3:3.9M-4.1M"``, never empty."""
        chrom, start, end = genome.parse_region(region, self.species)
        span = self.marker_span(chrom, start, end)
        if span.start < span.stop:
            return span
        if chrom not in self.chromosomes:
            remedy = f"the chromosomes are {some(self.chromosomes, 30)}"
        else:
            first, last = self.values("pos")[self.chromosomes[chrom]][[0, -1]]
            remedy = f"that chromosome's are from {first:,} to {last:,}"
        raise InputError(f"No marker lies in {region!r}; {remedy}.")

    def marker_span(self, chrom: str, start: int, end: int) -> slice:
        """Return the range of markers in a 0-based, half-open interval."""
        span = self.chromosomes.get(chrom, slice(0, 0))
        first, last = np.searchsorted(self.values("pos")[span], [start, end], "right") + span.start
        return slice(int(first), int(last))

    def _pick(self, **indexers: Any) -> Self:
        ds = self.ds.isel(indexers)
        if "probe_marker" in self:
            renumbered = np.full(self.n_markers, -1, np.int32)
            renumbered[indexers["marker"]] = np.arange(ds.sizes["marker"])
            owner = renumbered[self.values("probe_marker")]
            ds = ds.assign(probe_marker=("probe", owner)).isel(
                probe=compact(np.flatnonzero(owner >= 0))
            )
        return type(self)(ds, self.model)

    def _dims(self, name: str, values: Any) -> tuple[Hashable, ...]:
        if isinstance(values, xr.Variable | xr.DataArray):
            return values.dims
        spec = schema.VARIABLES.get(name)
        per_sample = "probe" not in self.ds.dims and np.shape(values) == (self.n_samples,)
        if spec and not (spec.dims == schema.PROBE and per_sample):
            return spec.dims
        if name in self:
            return self.ds.variables[name].dims
        if np.ndim(values) == 2:
            return schema.CELL
        return schema.MARKER if len(values) == self.n_markers != self.n_samples else schema.SAMPLE

    def _unknown_samples(self, unknown: pd.Index) -> str:
        names = self.values("sample")
        hint = f"the samples are {some(names)}"
        if "file" in self:
            files = pd.Series(self.values("file")).astype(str)
            if (own := files.str.startswith(f"{unknown[0]}.") | (files == unknown[0])).any():
                hint = f"the file {files[own].iloc[0]!r} holds {some(names[own])}"
        return f"No sample is called {some(unknown)}; {hint}."

    def _lacks(self, name: str) -> str:
        if name in schema.VARIABLES:
            return f"The data has no {name!r}; it comes from {schema.VARIABLES[name].origin}."
        if alike := [other for other in self.ds if str(other).lower() == str(name).lower()]:
            return f"The data has no {name!r}. Did you mean {some(alike)}?"
        return f"The data has no {name!r}; it has {some(self.ds.data_vars, 40)}."


def _variable(name: Any, values: Any, dims: tuple[Hashable, ...] | None) -> xr.Variable:
    """Return `values` as a variable, in the schema's type if it has one."""
    if isinstance(values, xr.Variable | xr.DataArray):
        return values if isinstance(values, xr.Variable) else values.variable
    if dims is None:
        dims, values = values
        dims = (dims,) if isinstance(dims, str) else tuple(dims)
    spec = schema.spec_of(name, dims)
    try:
        array = np.asarray(values, spec.dtype if spec and spec.dtype != "text" else None)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name!r} is not an array of numbers: {error}") from error
    if array.ndim != len(dims):
        raise InputError(f"{name!r} has shape {array.shape}; expected dimensions {dims}.")
    if name == "sex":
        array = genome.name_sexes(array)
    if name == "chrom":
        array = array.astype(str, copy=False)
    return xr.Variable(dims, array, fastpath=True)
