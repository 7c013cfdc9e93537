"""What every candidate hands in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from liftline.inference.predictors import Predictor
from liftline.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Candidate:
    """`held_out` has each row's prediction by a fit that left out its fold.

    `finish` fits on every row, which only those that earn a weight need to do. A model of
    the outcomes also hands in its `trials`: for each fold, the fit that left it out.
    """

    held_out: Floats
    finish: Callable[[], Predictor]
    trials: tuple[Predictor, ...] = ()

    @cached_property
    def predictor(self) -> Predictor:
        return self.finish()
