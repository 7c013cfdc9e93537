"""Learners that give an interval for each row's effect."""

from __future__ import annotations

from typing import Any

import numpy as np

from liftline.inference import Estimate
from liftline.inference.encoding import Features
from liftline.models.base import UpliftModel
from liftline.numerics.arrays import Floats


class IntervalModel(UpliftModel):
    def predict_std_error(self, X: Any) -> Floats:
        """The effects' standard errors, in the shape that `predict` gives."""
        return self._as_predicted(self._effects_errors_and_freedom(self._encode(X))[1])

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """The low and the high end of each effect's confidence interval."""
        effects, errors, freedom = self._effects_errors_and_freedom(self._encode(X))
        reach = errors * errors_to_cover(level, freedom)
        low, high = self._possible(effects - reach), self._possible(effects + reach)
        return self._as_predicted(low), self._as_predicted(high)

    def _effects_errors_and_freedom(self, features: Features) -> tuple[Floats, Floats, Any]:
        """Each is (rows, offers), though the degrees of freedom may be one number."""
        raise NotImplementedError

    def _possible(self, effects: Floats) -> Floats:
        return effects.clip(-1, 1) if self.binary_ else effects

    def _as_predicted(self, values: Floats) -> Floats:
        return values[:, 0] if len(self.offers_) == 1 else values


def errors_to_cover(level: float, degrees_of_freedom: Any) -> Floats:
    """How many standard errors an interval reaches on each side."""
    distinct, place = np.unique(degrees_of_freedom, return_inverse=True)
    return np.array([Estimate(0, 1, freedom).interval(level)[1] for freedom in distinct])[place]
