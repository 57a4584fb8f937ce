"""Steps: what makes lazy variables, so that a saved study keeps the step and not the values."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import xarray as xr

from cnvlib._core import tiles
from cnvlib._core.data import ArrayData
from cnvlib._core.fitted import Savable


class Step(Savable, ABC):
    """A frozen dataclass of all that some lazy variables need, besides the variables in `inputs`.

    It is saved with a study but never with a reference, so it may hold terms by sample. Its fields
    may also be the sparse blocks of a `cnvlib.blocks.Sink`.
    """

    inputs: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def variables(self, data: ArrayData) -> Mapping[str, xr.Variable]:
        """Return variables from `tiles.derived`, by name, without reading any signal.

        `data` has only its coordinates and those of `inputs` that exist, and carries no model.
        """

    def attach(self, data: ArrayData) -> ArrayData:
        """Return data with this step's variables, each of which knows that the step made it."""
        return data.assign(**self.tagged(data))

    def tagged(self, data: ArrayData) -> dict[str, xr.Variable]:
        """Return what `attach` adds."""
        given = data.ds.drop_vars([name for name in data.ds if name not in self.inputs])
        origin = _Origin(self, {str(name): variable for name, variable in given.variables.items()})
        made = self.variables(ArrayData(given))
        return {
            name: tiles.with_origin(variable, (origin, name)) for name, variable in made.items()
        }


@dataclass(frozen=True, eq=False)
class _Origin:
    step: Step
    inputs: dict[str, xr.Variable]

    def holds_in(self, data: ArrayData) -> bool:
        """Return whether `data` still has the variables that the step was given."""
        return all(
            name in data and tiles.same_values(variable, data.ds.variables[name])
            for name, variable in self.inputs.items()
        )


@dataclass(frozen=True, eq=False)
class Derivation(Savable):
    """A step, the variables that it was given, and its outputs under their `names` in the data."""

    step: Step
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    names: tuple[str, ...]

    @classmethod
    def all_in(cls, data: ArrayData) -> tuple[Self, ...]:
        """Return what gives back lazy variables of `data` from the rest, in the order to apply it.

        A variable that was selected from, or whose inputs have changed since, has no derivation.
        """
        made: dict[_Origin, dict[str, str]] = {}

        def note(name: str) -> None:
            origin, output = tiles.origin_of(data.ds.variables[name]) or (None, "")
            if origin and origin not in made and origin.holds_in(data):
                for given in origin.inputs:
                    note(given)
                made[origin] = {}
            if origin in made:
                made[origin][name] = output

        for name in data.ds:
            note(str(name))
        return tuple(
            cls(origin.step, tuple(origin.inputs), tuple(names.values()), tuple(names))
            for origin, names in made.items()
        )

    def apply(self, data: ArrayData) -> ArrayData:
        """Return data with the variables again."""
        made = self.step.tagged(data.drop(*{*self.step.inputs} - {*self.inputs}))
        return data.assign(**{n: made[o] for n, o in zip(self.names, self.outputs, strict=True)})
