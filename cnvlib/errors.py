"""What cnvlib raises and warns of."""

import sys
import warnings
from collections.abc import Iterable
from itertools import islice, takewhile
from traceback import walk_stack


class InputError(ValueError):
    """Input was refused. The message gives the culprit, what was expected and the remedy."""


class CnvlibWarning(UserWarning):
    """The base of every warning from cnvlib."""


class LeftOutWarning(CnvlibWarning):
    """Some markers or samples of the input are not in the result."""


class ConvergenceWarning(CnvlibWarning):
    """A fit reached its limit of rounds while still changing."""


def some(items: Iterable[object], limit: int = 5) -> str:
    """Quote the first few of `items` for a message."""
    shown = [repr(str(item)) for item in islice(items, limit + 1)]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")


def warn(message: str, category: type[Warning] = LeftOutWarning) -> None:
    """Warn at the line of the user's program, however deep in cnvlib the cause was found."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    depth = len(list(takewhile(lambda name: name.startswith("cnvlib."), modules)))
    warnings.warn(message, category, stacklevel=depth + 1)
