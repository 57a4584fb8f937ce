"""The whole analysis in one call, and its result."""

from cnvlib.pipeline.methods import METHODS
from cnvlib.pipeline.recipe import analyze, check_test
from cnvlib.pipeline.study import Study

__all__ = ["METHODS", "Study", "analyze", "check_test"]
