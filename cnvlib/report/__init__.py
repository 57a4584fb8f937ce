"""A study, or one person, as one HTML file, which needs no network and runs no script."""

from cnvlib.report.page import write

__all__ = ["write"]
