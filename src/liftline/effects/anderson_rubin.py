"""Intervals for a ratio of effects that stay valid however weak the denominator is."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import linalg, special

from liftline.effects.uncertainty import correlation
from liftline.inference import Estimate
from liftline.numerics.arrays import Floats

# Above this first-stage F, the usual interval needs no allowance (Lee et al., 2022).
_STRONG = 104.7


@dataclass(frozen=True, eq=False)
class Stages:
    """Each instrument's effect on the outcome (`reduced`) and on the treatment (`first`).

    If the treatment's effect is b, then `reduced - b * first` is zero but for noise.
    """

    reduced: list[Estimate]
    first: list[Estimate]

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """Values (2, L) and covariances (2, 2, L, L), in units that leave the instruments alike."""
        both, count = [*self.reduced, *self.first], len(self.first)
        sizes = np.tile([each.std_error + abs(each.value) or 1 for each in self.first], 2)
        errors = np.array([each.std_error for each in both]) / sizes
        covariance = (correlation(both) * np.outer(errors, errors)).reshape(2, count, 2, count)
        values = np.array([each.value for each in both]) / sizes
        return values.reshape(2, count), covariance.transpose(0, 2, 1, 3)

    @property
    def freedom(self) -> float:
        return min(each.degrees_of_freedom for each in self.reduced)

    @property
    def strength(self) -> float:
        """The first stage's F statistic, robust to uneven noise and clusters."""
        if min(each.std_error / (abs(each.value) or 1) for each in self.first) < 1e-9:
            return np.inf
        return self._statistic(0, 1) / len(self.first)

    def p_value(self, effect: float) -> float:
        count = len(self.first)
        return float(special.fdtrc(count, self.freedom, self._statistic(1, -effect) / count))

    def disagreement(self, effect: float) -> float | None:
        """Hansen's p-value that several instruments point to one effect, starting from `effect`."""
        if len(self.first) == 1:
            return None
        (reduced, first), (_, covariance) = self._moments[0], self._combined(1, -effect)
        pull = np.linalg.pinv(covariance) @ first
        least = self._statistic(1, -(pull @ reduced) / (pull @ first))
        return float(special.chdtrc(len(self.first) - 1, least))

    def confidence_set(self, level: float) -> list[tuple[float, float]]:
        """The effects that are not rejected. Its ends solve a quadratic eigenvalue problem."""
        (values, covariance), count = self._moments, len(self.first)
        limit = count * special.fdtri(count, self.freedom, level)
        unit = np.sqrt(covariance[0, 0].trace() + values[0] @ values[0]) or 1.0
        form = limit * covariance - np.einsum("ai,bj->abij", values, values)
        constant, linear, square = (
            form[0, 0] / unit**2,
            -(form[0, 1] + form[1, 0]) / unit,
            form[1, 1],
        )
        zero, one = np.zeros((count, count)), np.eye(count)
        roots = linalg.eigvals(
            np.block([[zero, one], [-constant, -linear]]), linalg.block_diag(one, square)
        )
        ends = np.sort(roots[np.isfinite(roots) & (roots.imag == 0)].real) * unit
        far = 2 * np.abs(ends).max(initial=unit)
        return [
            (float(low), float(high))
            for low, high in pairwise([-np.inf, *ends, np.inf])
            if self._statistic(1, -np.clip([low, high], -far, far).mean()) <= limit
        ]

    def _combined(self, *loadings: float) -> tuple[Floats, Floats]:
        values, covariance = self._moments
        return loadings @ values, np.einsum("a,b,abij->ij", loadings, loadings, covariance)

    def _statistic(self, *loadings: float) -> float:
        gap, covariance = self._combined(*loadings)
        return float(gap @ np.linalg.pinv(covariance) @ gap)


@dataclass(frozen=True, eq=False)
class RatioEstimate(Estimate):
    """`std_error` is the usual one. The interval and p-value hold even for a weak instrument,
    and the interval is then wide or endless."""

    stages: Stages = field(kw_only=True, repr=False)

    @property
    def _several(self) -> bool:
        return len(self.stages.first) > 1

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        usual = super().interval(level)
        pieces = self.stages.confidence_set(level)
        # Instruments that disagree shrink the set, even to nothing, which is not precision.
        if self._several or not pieces:
            pieces = [usual] if self.stages.strength > _STRONG else [usual, *pieces]
        return min(low for low, _ in pieces), max(high for _, high in pieces)

    @property
    def p_value(self) -> float:
        if not self._several:
            return self.stages.p_value(0)
        usual = super().p_value
        return usual if self.stages.strength > _STRONG else max(usual, self.stages.p_value(0))
