"""The shapes that a dose-response curve is built from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from liftline.errors import LiftlineError
from liftline.inference import Sample
from liftline.inference.labels import as_numbers
from liftline.inference.stored import stored
from liftline.numerics.arrays import Floats

_MAX_KNOTS = 8
_GRID_POINTS = 21


@stored("dose_spline")
@dataclass(frozen=True, eq=False)
class DoseSpline:
    """A cubic spline through `knots`. `grid` holds the amounts that a curve shows by default."""

    knots: Floats
    grid: Floats

    @classmethod
    def of(cls, sample: Sample) -> DoseSpline:
        """A few distinct amounts are each a knot. Otherwise, more rows get more knots."""
        assert sample.dose is not None
        dose = sample.dose[sample.units.weights > 0]
        distinct, counts = np.unique(dose, return_counts=True)
        if len(distinct) <= _MAX_KNOTS and counts.min() >= 10:
            return cls(distinct, distinct)
        count = int(np.clip(round(len(dose) ** 0.2), 2, _MAX_KNOTS))
        # The lowest amount is often a large control group, which must not use up the knots.
        upper = np.quantile(dose[dose > distinct[0]], np.linspace(0, 1, count)[1:], method="lower")
        grid = np.quantile(
            dose[dose > distinct[0]], np.linspace(0, 1, _GRID_POINTS), method="lower"
        )
        return cls(np.union1d(distinct[:1], upper), np.union1d(distinct[:1], grid))

    def shapes(self, amounts: Floats) -> Floats:
        """The amount itself, then for each inner knot a bend that is 1 there and 0 at the rest."""
        bends = CubicSpline(self.knots, np.eye(len(self.knots)))(amounts)[:, 1:-1]
        return np.column_stack([amounts, bends])

    def checked(self, amounts: Any) -> Floats:
        numbers = as_numbers(np.atleast_1d(amounts), "amount")
        if len(outside := numbers[(numbers < self.knots[0]) | (numbers > self.knots[-1])]):
            raise LiftlineError(
                f"Amounts from {self.knots[0]:g} to {self.knots[-1]:g} were tried, so the data say "
                f"nothing of {outside[0]:g}. Keep within that range."
            )
        return numbers
