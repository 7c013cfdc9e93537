"""How well scores rank rows by their effect: Qini, AUTOC, uplift at k and by decile."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from liftline.errors import LiftlineError
from liftline.inference import Estimate, Scores, Units
from liftline.numerics.arrays import Floats, Ints

# With fewer rows than this from an arm, a group's interval means little.
_MIN_ARM_ROWS = 5
_THRESHOLD_WINDOW = 0.025


class Order:
    """Rows in falling order of `priority`. A level is a set of tied rows; `edges` holds the
    share of all rows that lies above each level, and then 1."""

    def __init__(self, priority: Floats, units: Units) -> None:
        order = np.argsort(-priority)
        ranked = priority[order]
        self.priority = priority
        self.level = np.empty(len(order), np.intp)
        self.level[order] = np.cumsum(np.append(0, ranked[1:] != ranked[:-1]))
        self.mass = np.bincount(self.level, units.shares).clip(1e-300)
        reached = np.cumsum(self.mass)
        self.edges = np.append(0, reached / reached[-1])

    def top(self, share: float) -> Floats:
        """How much of each row lies in the top `share`: tied rows at the cut-off lie in part."""
        return ((share - self.edges[:-1]) / self.mass).clip(0, 1)[self.level]

    def groups(self, count: int) -> Ints:
        """Each row's place among `count` groups of about one size. Tied rows stay together."""
        middle = (self.edges[:-1] + self.edges[1:]) / 2
        return np.minimum(middle * count, count - 1).astype(np.intp)[self.level]


class Ranking:
    """What is gained by going down an order, giving each row the arm in `offer`.

    Estimates from rankings of the same rows subtract into paired differences.
    """

    def __init__(self, scores: Scores, priority: Floats | Order, offer: Ints | int = 1) -> None:
        self.scores, self.units = scores, scores.units
        self.order = priority if isinstance(priority, Order) else Order(priority, self.units)
        self.offer = np.broadcast_to(offer, len(scores))
        self.gains = scores.gains(self.offer)
        self._total = np.bincount(self.order.level, self.units.shares * self.gains)

    @classmethod
    def by_best_offer(cls, scores: Scores, effects: Floats) -> Ranking:
        """Each row gets its best predicted offer, and ranks by that offer's predicted effect."""
        return cls(scores, effects.max(axis=1), effects.argmax(axis=1) + 1)

    @cached_property
    def average(self) -> Estimate:
        """The gain a row when every row is treated."""
        return self.units.mean(self.gains)

    @cached_property
    def area(self) -> Estimate:
        """The Qini area: the gain a row over random targeting, averaged over all depths."""
        edges = self.order.edges
        return self._rank_weighted(edges * (1 - edges) / 2, 0.5 - edges[1:-1])

    @cached_property
    def autoc(self) -> Estimate:
        """The area under the TOC curve, which weights the top of the ranking more than Qini."""
        edges = self.order.edges
        return self._rank_weighted(-xlogy(edges, edges), -np.log(edges[1:-1].clip(1e-12)) - 1)

    def _rank_weighted(self, integral: Floats, weight: Floats) -> Estimate:
        """The mean of weight(rank) x gain, given the weight's integral at every level's edge
        and its value at the inner ones."""
        mass, level = self.order.mass, self.order.level
        mean, level_weight = self._total / mass, np.diff(integral)
        # Ranks are estimated too: one more row at a level moves every edge below it.
        pull = weight * -np.diff(mean)
        moved = np.append(np.cumsum(pull[::-1])[::-1], 0) - pull @ self.order.edges[1:-1]
        slope = level_weight / mass
        influence = slope[level] * self.gains + (moved - slope * mean)[level]
        return self.units.estimate(level_weight @ mean, self.units.shares * influence)

    def gain_at(self, share: float) -> Estimate:
        """The gain from treating the top `share`, spread over all rows."""
        if not 0 < share <= 1:
            raise LiftlineError(f"The share to treat lies above 0 and at most 1; got {share}.")
        window = np.clip([share - _THRESHOLD_WINDOW, share + _THRESHOLD_WINDOW], 0, 1)
        gained = np.interp(window, self.order.edges, self._cumulative_gain)
        # The cut-off is estimated, so what counts is each gain's excess over the gain there.
        marginal = np.diff(gained)[0] / np.diff(window)[0]
        return self.units.mean(self.order.top(share) * (self.gains - marginal) + share * marginal)

    def uplift_at(self, share: float) -> Estimate:
        """The average effect among the top `share` of rows."""
        gain = self.gain_at(share)
        if not self._comparable(self.order.top(share) > 0):
            raise LiftlineError(
                f"The top {share:.0%} holds fewer than {_MIN_ARM_ROWS} control or treated rows, "
                "so its effect cannot be measured. Ask about a larger share."
            )
        return gain * (1 / share)

    def curve(self, points: int = 50) -> pd.DataFrame:
        """By `share` treated: the cumulative `gain`, its excess over random (`qini`), the mean
        effect so far (`uplift`) and its excess over the average (`toc`), with pointwise bands.
        The curve starts where the rows above hold both arms."""
        rows = []
        for share in np.arange(1, points + 1) / points:
            if not self._comparable(self.order.top(share) > 0):
                continue
            gain = self.gain_at(share)
            excess = gain - self.average * share
            row = {"share": share}
            for name, estimate in (("gain", gain), ("qini", excess)):
                row |= estimate.columns(name)
            for name, estimate in (("uplift", gain), ("toc", excess)):
                row |= (estimate * (1 / share)).columns(name)
            rows.append(row)
        return pd.DataFrame(rows)

    def groups(self, count: int = 10) -> pd.DataFrame:
        """The `predicted` and measured `effect` by decile, best first. A group that lacks an arm
        is merged into the next, and tied rows stay together."""
        group = self.order.groups(count)
        spans, first = [], 0
        for last in range(count):
            among, rest = (group >= first) & (group <= last), group > last
            if last == count - 1 or (self._comparable(among) and self._comparable(rest)):
                spans.append(among)
                first = last + 1
        return pd.DataFrame(
            {
                "group": place,
                "rows": int(among.sum()),
                "predicted": self.units.mean(self.order.priority, among).value,
                **self.units.mean(self.gains, among).columns("effect"),
            }
            for place, among in enumerate(spans, 1)
        )

    @cached_property
    def _cumulative_gain(self) -> Floats:
        return np.append(0, np.cumsum(self._total))

    def _comparable(self, among: Any) -> bool:
        arm = self.scores.arm
        counts = (np.count_nonzero(among & (arm == side)) for side in (0, self.offer))
        return bool(min(counts) >= _MIN_ARM_ROWS)
