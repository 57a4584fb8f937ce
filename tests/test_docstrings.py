"""Everything in the API reference has a whole numpydoc docstring."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
from numpydoc.validate import validate

import cnvlib

API = (Path(__file__).resolve().parents[1] / "docs" / "api.rst").read_text(encoding="utf-8")
# Each module of the reference, with the members that it names, if it does not take all.
MODULES = dict(re.findall(r"automodule:: (\S+)\n +:members: *(.*)", API))

# A summary, known sections in order, each parameter described in order, and the result.
# Types are left to the annotations.
CHECKS = {"GL06", "GL07", "GL08", "SS01", "PR01", "PR02", "PR03", "PR07", "PR10", "RT01", "YD01"}


def documented(module_name):
    """Yield the full name of each function, class and method that a module's page shows."""
    module = import_module(module_name)
    own = [n for n, item in vars(module).items() if getattr(item, "__module__", "") == module_name]
    for name in re.findall(r"\w+", MODULES[module_name]) or getattr(module, "__all__", own):
        item = getattr(module, name)
        if name.startswith("_") or not callable(item):
            continue
        yield f"{module_name}.{name}", item
        for member in vars(item) if inspect.isclass(item) else ():
            method = getattr(item, member)
            is_function = inspect.isfunction(method) or inspect.ismethod(method)
            is_override = any(hasattr(base, member) for base in item.__bases__)
            if is_function and member[0] != "_" and not is_override and not is_for_stages(method):
                yield f"{module_name}.{name}.{member}", method


def is_for_stages(method):
    return ":meta private:" in (method.__doc__ or "")


@pytest.mark.parametrize("module_name", MODULES)
def test_docstrings_are_whole(module_name):
    faults = []
    for name, item in documented(module_name):
        # Few classes are built by hand, so theirs may list attributes instead of parameters.
        checks = CHECKS - {"PR01"} if inspect.isclass(item) else CHECKS
        faults += [f"{name}: {text}" for code, text in validate(name)["errors"] if code in checks]
    assert not faults, "\n".join(faults)


def test_the_package_shows_only_what_the_reference_has():
    modules = {name.removeprefix("cnvlib.") for name in MODULES} - {"cnvlib"}
    assert set(dir(cnvlib)) == {*modules, *MODULES["cnvlib"].split(", "), "__version__"}
