"""One offer against control within groups of rows, and which groups are too small for that."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from liftline.analysis.effects import OutcomeFit, summary
from liftline.inference import Estimate
from liftline.numerics.arrays import Floats, Mask, Rows

# With fewer than this in an arm, on either side, a difference is too far from normal to test.
MIN_UNITS = 20
MIN_EVENTS = 10


class Contrast:
    """One offer against control, on some of a fit's rows."""

    def __init__(self, fit: OutcomeFit, code: int, rows: Rows = slice(None)) -> None:
        sample = fit.sample
        self.rows, self.units = rows, sample.units.take(rows)
        self.gains = fit.scores.values[rows, code] - fit.scores.values[rows, 0]
        self._arms = [(sample.arm[rows] == arm) & (self.units.weights > 0) for arm in (0, code)]
        # An event is any outcome but the usual one: a sale, where most rows have none.
        self._events = sample.outcome[rows] != np.median(sample.outcome[rows])
        self._unseen = _unseen_variance(fit, code)[rows]

    def smallest_arm(self, among: Mask) -> int:
        """The independent units of the smaller arm."""
        return min(self.units.count(among & arm) for arm in self._arms)

    def room(self, among: Mask | None = None) -> float:
        """How many times over these rows hold the least that can be tested."""
        among = np.ones(len(self.gains), bool) if among is None else among
        sizes = [np.count_nonzero(among & arm) for arm in self._arms]
        # The arms' events are pooled, so that the effect does not decide what is tested.
        events = sum(np.count_nonzero(among & arm & self._events) for arm in self._arms)
        expected = events * min(sizes) / max(sum(sizes), 1)
        return min(self.smallest_arm(among) / MIN_UNITS, expected / MIN_EVENTS)

    def measure(self, inside: Mask) -> dict[str, Any]:
        """The effect inside and outside, and their difference, if both sides are large enough."""
        sides = inside, ~inside
        measured = {"rows": int(inside.sum())}
        if min(map(self.room, sides)) < 1:
            return measured
        effect, rest = (self.units.mean(self.gains, side) for side in sides)
        freedom = [self.smallest_arm(side) - 1 for side in sides]
        loadings = [self.units.weights * side / (self.units.weights @ side) for side in sides]
        return measured | {
            "effect": self.steadied(summary(effect, freedom[0]), loadings[0]),
            "rest": self.steadied(summary(rest, freedom[1]), loadings[1]),
            "difference": self.steadied(summary(effect - rest, min(freedom)), *loadings),
        }

    def steadied(self, estimate: Estimate, *loadings: Floats) -> Estimate:
        """An estimate that sums `loadings` times the gains, made no surer than it would be if
        each arm were as noisy as the two together.

        A small arm that happens to hold no big spender looks both poor and quiet, and so would
        give a false difference with a narrow interval.
        """
        extra = sum(max(0.0, float(each**2 @ self._unseen)) for each in loadings)
        return replace(summary(estimate), std_error=(estimate.std_error**2 + extra) ** 0.5)


def _unseen_variance(fit: OutcomeFit, code: int) -> Floats:
    """What each row would add to a gain's variance if it could have been in either arm, less
    what it adds in its own."""
    sample, chances = fit.sample, fit.nuisances.propensity
    own = np.arange(len(sample)), sample.arm
    squares = (sample.outcome - fit.nuisances.outcome[own]) ** 2 * np.isin(sample.arm, (0, code))
    return squares * (1 / (chances[:, 0] * chances[:, code]) - 1 / chances[own] ** 2)
