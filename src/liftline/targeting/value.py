"""What a policy would earn, measured on rows that had no part in making it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from liftline.inference import Estimate, Units
from liftline.numerics.arrays import Floats, Ints
from liftline.targeting.allocation import plan_for
from liftline.targeting.menu import Menu

_CURVE_POINTS = 12


@dataclass(frozen=True, eq=False)
class Valuation:
    """`predicted` gains and costs make the plans, and `measured` ones (doubly robust scores) value
    them. The rows stand for an audience of `customers`, to which limits and totals refer."""

    predicted: Menu
    measured: Menu
    units: Units
    customers: int

    @property
    def audience(self) -> Menu:
        """The predictions, with each row standing for its share of the customers."""
        return replace(self.predicted, sizes=self.units.shares * self.customers)

    def plan(self, limits: Floats) -> tuple[Ints, Floats]:
        """Each row's arm, and the prices at which rows would choose it."""
        plan = plan_for(audience := self.audience, limits)
        return plan.arms(audience), plan.prices

    def total(self, values: Floats) -> Estimate:
        return self.units.mean(values) * self.customers

    def value(self, arm: Ints) -> tuple[Estimate, Estimate]:
        """The gain over making no offers, and the spend."""
        gains, costs = self.measured.of(arm)
        return self.total(gains), self.total(costs)

    def at_random(self, arm: Ints) -> tuple[Estimate, Estimate]:
        """The value of the same mix of offers and the same spend, given out blindly."""
        offers = self.measured.gains.shape[1]
        mix: Floats = np.bincount(arm, self.units.shares, offers + 1)[1:].astype(float)
        blind = self.units.shares @ self.predicted.costs @ mix
        if blind > 0:
            mix *= min(self.units.shares @ self.predicted.of(arm)[1] / blind, 1 / mix.sum())
        return self.total(self.measured.gains @ mix), self.total(self.measured.costs @ mix)

    def by_response(self, arm: Ints, response: Floats) -> Ints:
        """The plan's commonest offer for the likeliest buyers, at the plan's spend."""
        offer = np.bincount(arm, minlength=2)[1:].argmax() + 1
        order = np.argsort(-response, kind="stable")
        costs, shares = self.predicted.costs[:, offer - 1], self.units.shares
        if costs.any():
            within = np.cumsum((shares * costs)[order]) <= shares @ self.predicted.of(arm)[1]
        else:
            within = np.cumsum(shares[order]) <= shares @ (arm > 0)
        chosen = np.zeros(len(arm), np.intp)
        chosen[order[within]] = offer
        return chosen

    def best_budget(self, limits: Floats) -> float:
        """Where the predicted return runs out. The peak of the measured curve would flatter."""
        unlimited, _ = self.plan(np.append(np.inf, limits[1:]))
        return self.total(self.predicted.of(unlimited)[1]).value

    def budget_curve(self, limits: Floats) -> pd.DataFrame:
        """The measured and the predicted gain, from no budget up to the best one."""
        rows = []
        for budget in np.linspace(0, self.best_budget(limits), _CURVE_POINTS + 1):
            arm, _ = self.plan(np.append(budget, limits[1:]))
            predicted = self.total(self.predicted.of(arm)[0]).value
            rows.append(
                {"budget": budget, **self.value(arm)[0].columns("gain"), "predicted": predicted}
            )
        return pd.DataFrame(rows)
