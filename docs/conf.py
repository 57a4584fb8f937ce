"""Sphinx settings, and the directives that derive pages from the code."""

from docutils.nodes import Node
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

import cnvlib
from cnvlib import calls, schema

project = "cnvlib"
author = "the cnvlib developers"
copyright = author
release = cnvlib.__version__

extensions = ["sphinx.ext.autodoc", "sphinx.ext.doctest", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
doctest_test_doctest_blocks = ""  # pytest runs the docstrings' examples, each in an empty folder
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_attr_annotations = False  # as for parameters; NumPy's object_ would be read as a link
napoleon_custom_sections = [("Attributes", "params_style")]  # allows "a, b" as one entry
html_theme_options = {"page_width": "1180px", "sidebar_width": "250px", "body_max_width": "none"}


def _table(*rows: tuple[str, ...]) -> str:
    body = "".join("   * - " + "\n     - ".join(row) + "\n" for row in rows)
    return f".. list-table::\n   :header-rows: 1\n\n{body}"


class Variables(SphinxDirective):
    """The declared variables that have the given dimensions."""

    required_arguments = 1
    final_argument_whitespace = True

    def run(self) -> list[Node]:
        dims = tuple(self.arguments[0].split())
        rows = [
            (f"``{name}``", spec.dtype, spec.meaning, spec.origin)
            for name, spec in (schema.VARIABLES | schema.SAMPLE_RESULTS).items()
            if spec.dims == dims
        ]
        return self.parse_text_to_nodes(_table(("Name", "Type", "Meaning", "From"), *rows))


class CallColumns(SphinxDirective):
    """The columns of a table of calls."""

    def run(self) -> list[Node]:
        rows = [(f"``{name}``", meaning) for name, meaning in calls.COLUMNS.items()]
        return self.parse_text_to_nodes(_table(("Column", "Meaning"), *rows))


def setup(app: Sphinx) -> None:
    app.add_directive("variables", Variables)
    app.add_directive("call-columns", CallColumns)
