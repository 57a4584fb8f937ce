"""Data of several chips, in which not assayed is not missing.

The attribute `chips` maps each chip to the variables that only other chips have. The variable
`chip` names each sample's, ``"gsa: assayed"`` flags the markers of the chip "gsa", and one such as
``"gsa: pfb"`` holds a chip's own values where they are not those of the whole.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import wraps
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from cnvlib import schema
from cnvlib._core import joined
from cnvlib._core.fitted import Savable
from cnvlib._core.joined import ABSENT, Flanks, Joined, Placed
from cnvlib._core.tiles import Mask, compact, computed_by
from cnvlib.errors import InputError, some

if TYPE_CHECKING:
    from cnvlib._core.data import ArrayData

Stage = TypeVar("Stage", bound=Callable[..., Any])

INTERPOLATED = ("p_loss", "p_gain", "dosage", "p_state")
# A chip cannot tell what lies in a gap between its markers if another chip has enough markers there
# for a sure call of its own, or if the gap is longer than nearly all CNVs.
MAX_UNSEEN_MARKERS = 4
MAX_GAP = 500_000  # bases
# Versions of one chip share nearly all their markers, so overlap cannot choose between them.
_SAME_CHIP_OVERLAP = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class ByChip(Savable):
    """What was learned from each of several chips; ``fitted["gsa"]`` is one chip's."""

    chips: tuple[str, ...]
    markers: tuple[NDArray[np.object_], ...]
    fitted: tuple[Any, ...]

    holds: ClassVar[type] = Savable

    def __repr__(self) -> str:
        return "\n".join(f"{chip}: {self[chip]!r}" for chip in self.chips)

    def __getitem__(self, chip: str) -> Any:
        if chip not in self.chips:
            raise InputError(f"There is no chip {chip!r}; the chips are {some(self.chips)}.")
        return self.fitted[self.chips.index(chip)]

    def matching(self, data: "ArrayData", chip: str | None = None) -> Any:
        """Return that of the chip whose markers are most like those of `data`."""
        wanted = data.ds.indexes["marker"]
        common = np.array([(wanted.get_indexer(own) >= 0).sum() for own in self.markers])
        jaccard = common / (np.array([*map(len, self.markers)]) + len(wanted) - common)
        best = [self.chips[i] for i in np.flatnonzero(jaccard >= _SAME_CHIP_OVERLAP * max(jaccard))]
        if chip not in best and len(best) > 1:
            raise InputError(
                f"The markers do not tell which of the chips {some(best)} this is. "
                f"Choose one, as in reference[{best[0]!r}]."
            )
        return self[chip if chip in best else best[0]]


def names(data: "ArrayData") -> list[str]:
    """Return the chips that have samples in `data`; none unless it was joined from several."""
    if not (known := data.attributes.get("chips")):
        return []
    present = set(data.values("chip"))
    if unknown := present - set(known):
        raise InputError(f"'chip' holds {some(unknown)}, but the chips are {some(known)}.")
    return [chip for chip in known if chip in present]


def assayed(data: "ArrayData", chip: str) -> Mask:
    """Tell which markers are on `chip`."""
    return data.values(f"{chip}: assayed")


def shared(data: "ArrayData") -> Mask:
    """Tell which markers are on every sample's chip."""
    return np.all([np.ones(data.n_markers, bool), *(assayed(data, c) for c in names(data))], axis=0)


def covered(data: "ArrayData", chip: str) -> Mask:
    """Tell at which markers the samples of `chip` have probabilities."""
    return _flanks(data, chip).left != ABSENT


def _flanks(data: "ArrayData", chip: str) -> Flanks:
    """Return, for every marker, those of `chip` from which its probabilities are interpolated."""
    pos, own = data.values("pos"), assayed(data, chip)
    others = [assayed(data, other) for other in data.attributes["chips"] if other != chip]
    left, right = np.full((2, data.n_markers), ABSENT)
    weight = np.zeros(data.n_markers, np.float32)
    for span, _ in data.ploidy_ranges:
        here, own_pos = pos[span], pos[span][own[span]]
        if not len(own_pos):
            continue
        gap = own_pos.searchsorted(here, "right")
        low, high = (gap - 1).clip(0), gap.clip(max=len(own_pos) - 1)
        low[own[span]] = np.arange(len(own_pos))
        coincident = own_pos[low] == here
        high[coincident] = low[coincident]
        distance, width = np.abs(here - own_pos[low]), own_pos[high] - own_pos[low]
        unseen = [np.bincount(gap, other[span] & ~coincident)[gap] for other in others]
        crowded = np.max([np.zeros(len(gap)), *unseen], axis=0) > MAX_UNSEEN_MARKERS
        known = coincident | (~crowded & (np.maximum(width, distance) <= MAX_GAP))
        before = own[: span.start].sum()
        left[span], right[span] = np.where(known, before + np.array([low, high]), ABSENT)
        weight[span] = np.where(width > 0, distance / width.clip(1), 0)
    return Flanks(left, right, weight)


def split(data: "ArrayData") -> dict[str, "ArrayData"]:
    """Return each chip's samples at its own markers, as they would be alone."""
    return {chip: _part(data, chip) for chip in names(data) if assayed(data, chip).any()}


def _part(data: "ArrayData", chip: str) -> "ArrayData":
    known = data.attributes["chips"]
    rows, columns = np.flatnonzero(data.values("chip") == chip), np.flatnonzero(assayed(data, chip))
    ds = data.ds.isel(sample=compact(rows), marker=compact(columns))
    own, foreign = {}, []
    for name, variable in ds.variables.items():
        owner, _, base = str(name).rpartition(": ")
        whole = computed_by(data.ds.variables[name]) if variable.ndim > 1 else None
        if owner in known and variable.dims == schema.MARKER:
            foreign.append(name)
            if owner == chip and base in ds:
                own[base] = variable
        elif name in known[chip] and (variable.dims != schema.SAMPLE or variable.isnull().all()):
            foreign.append(name)
        elif isinstance(whole, Joined) and chip in whole.pieces:
            # The chip's own variable reads faster than a selection, and says which step made it.
            piece = whole.pieces[chip]
            if piece.variable.shape == variable.shape and (piece.rows[rows] != ABSENT).all():
                own[str(name)] = piece.variable
    ds = ds.assign(own).drop_vars(foreign)
    model = data.model[chip] if isinstance(data.model, ByChip) else data.model
    return type(data)(ds, model).with_attributes(chips={}, left_out={})


def skeleton(data: "ArrayData") -> "ArrayData":
    """Return what `merge` needs beside the parts: `data` without its signal and its model."""
    signal = [str(name) for name, v in data.ds.variables.items() if v.dims[:2] == schema.CELL]
    return data.drop(*signal).with_model(None)


def merge(frame: "ArrayData", parts: Mapping[str, "ArrayData"]) -> "ArrayData":
    """Return the chips' data as one, with the samples and markers of `frame`."""
    data = joined.assemble(frame, parts)
    lacking = {
        chip: [str(name) for name in data.ds if name not in part and name != "chip"]
        for chip, part in parts.items()
    }
    own = {
        f"{chip}: {name}": (schema.MARKER, values)
        for chip, part in parts.items()
        for name, values in _own_values(data.ds, joined.place(data.ds, part.ds))
    }
    data = data.assign(**own, chip=frame.ds.variables["chip"]).with_attributes(chips=lacking)
    return _interpolated(data).with_model(_by_chip(parts, [part.model for part in parts.values()]))


def _own_values(ds: xr.Dataset, part: Placed) -> Iterable[tuple[str, NDArray[Any]]]:
    """Yield which markers a chip has, and each variable by marker in which it differs from `ds`."""
    has = part.marker != ABSENT
    yield "assayed", has
    for name, variable in part.ds.data_vars.items():
        if variable.dims == schema.MARKER:
            values, own = ds.variables[name].values.copy(), variable.values[part.marker[has]]
            if not ((values[has] == own) | (pd.isna(values[has]) & pd.isna(own))).all():
                values[has] = own
                yield str(name), values


def _interpolated(data: "ArrayData") -> "ArrayData":
    """Return data whose probabilities reach the markers that a sample's chip lacks."""
    found = {name: computed_by(data.ds.variables[name]) for name in INTERPOLATED if name in data}
    flanks = {chip: _flanks(data, chip) for chip in names(data) if found}
    return data.assign(
        **{
            name: joined.join_pieces(
                {chip: replace(own, columns=flanks[chip]) for chip, own in whole.pieces.items()}
            )
            for name, whole in found.items()
            if isinstance(whole, Joined)
        }
    )


def _by_chip(parts: Mapping[str, "ArrayData"], fitted: list[Any]) -> ByChip | None:
    kinds: list[type[ByChip]] = [*ByChip.__subclasses__(), ByChip]
    for kind in kinds:
        if all(isinstance(own, kind.holds) for own in fitted):
            markers = tuple(part.values("marker") for part in parts.values())
            return kind(tuple(parts), markers, tuple(fitted))
    return None


def each_chip(stage: Stage) -> Stage:
    """Make ``stage(data, ...)`` run on each chip alone, and join what it returns.

    Among the other arguments, a table with the column `sample` is cut to the chip's samples, and
    data or fitted objects of several chips to that chip's.
    """

    @wraps(stage)
    def run(data: "ArrayData", *arguments: Any, **options: Any) -> Any:
        def on(part: "ArrayData", chip: str | None) -> Any:
            given = [_argument(value, data, part, chip) for value in arguments]
            named = {key: _argument(value, data, part, chip) for key, value in options.items()}
            return stage(part, *given, **named)

        if not isinstance(getattr(data, "ds", None), xr.Dataset):
            return stage(data, *arguments, **options)  # for the stage to refuse
        if not names(data):
            return on(data, None)
        parts, results = split(data), []
        for chip in names(data):
            if chip not in parts:
                raise InputError(f"The chip {chip!r} has no marker here: leave its samples out.")
            try:
                results.append(on(parts[chip], chip))
            except InputError as error:
                raise InputError(f"Chip {chip!r}: {error}") from error
        return join_results(data, parts, results)

    return cast(Stage, run)


def _argument(value: Any, data: "ArrayData", part: "ArrayData", chip: str | None) -> Any:
    if isinstance(value, ByChip):
        return part.model if value is data.model else value.matching(part, chip)
    if chip is not None and isinstance(value, pd.DataFrame) and "sample" in value:
        return value[data.values("chip")[data.sample_indices(value["sample"])] == chip]
    if isinstance(value, type(data)) and chip in names(value):
        return _part(value, str(chip))
    return value


def join_results(frame: "ArrayData", parts: Mapping[str, Any], results: list[Any]) -> Any:
    """Return one result from each chip's: data, a table, a fitted object, or a tuple of these."""
    first = next((result for result in results if result is not None), None)
    if first is None:
        return None
    if isinstance(first, type(frame)):
        return merge(frame, dict(zip(parts, results, strict=True)))
    if isinstance(first, tuple):
        joined_items = [join_results(frame, parts, list(own)) for own in zip(*results, strict=True)]
        return getattr(first, "_make", tuple)(joined_items)
    if isinstance(first, pd.DataFrame):
        return _join_tables(frame, dict(zip(parts, results, strict=True)))
    return _by_chip(parts, results)


def _join_tables(frame: "ArrayData", tables: Mapping[str, pd.DataFrame | None]) -> pd.DataFrame:
    """Return the chips' tables as one, in the samples' order; one without samples gains `chip`."""
    given = {chip: table for chip, table in tables.items() if table is not None}
    first = next(iter(given.values()))
    if "sample" not in first and first.index.name != "sample":
        given = {chip: table.assign(chip=table.get("chip", chip)) for chip, table in given.items()}
    table = pd.concat([own for own in given.values() if len(own)] or given.values())
    table.attrs = first.attrs
    if "sample" in table or table.index.name == "sample":
        order = frame.sample_indices(table.get("sample", table.index)).argsort(kind="stable")
        table = table.iloc[order]
    return table if table.index.name else table.reset_index(drop=True)
