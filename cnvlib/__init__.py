"""From SNP-array intensities to copy-number calls and disease associations.

Modules load on first use, so ``import cnvlib`` is quick and ``cnvlib.io`` needs no import.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from cnvlib._version import __version__
from cnvlib.errors import InputError

if TYPE_CHECKING:
    from cnvlib._core.data import ArrayData
    from cnvlib.pipeline import Study, analyze

__all__ = ["ArrayData", "InputError", "Study", "__version__", "analyze"]

_HOMES = {"ArrayData": "_core.data", "Study": "pipeline", "analyze": "pipeline"}
_DOCUMENTED_MODULES = (
    *("alleles", "assoc", "blocks", "calibrate", "errors", "evaluate", "family", "haplotypes"),
    *("hmm", "hybridization", "io", "mosaic", "normalize", "plot", "qc", "report", "segments"),
    "simulate",
)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"cnvlib.{_HOMES[name]}"), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"cnvlib.{name}"):
        return import_module(f"cnvlib.{name}")
    raise AttributeError(f"module 'cnvlib' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_DOCUMENTED_MODULES])
