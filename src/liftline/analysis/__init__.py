"""The deep-dive of a finished test: can it be trusted, what happened, and for whom."""

from liftline.analysis.result import Analysis
from liftline.analysis.run import analyze

__all__ = ["Analysis", "analyze"]
