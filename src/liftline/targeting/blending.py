"""The linear programme, by cutting planes that need only totals; and whole offers from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from liftline.numerics.arrays import Floats, Ints, Mask
from liftline.targeting.menu import Choices, Menu, Parts, totals_at

_RELATIVE_GAP = 1e-7
_MAX_CUTS = 1_000
_MAX_TOP_UPS = 100
# Multiples of this fill the unit interval more evenly than any others.
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Blend:
    """`shares` of the plans that rows choose at each of `tried`; None is the plan of no offers.
    `prices` are what a unit more of each limit would add, and `gain` is the optimum, if known."""

    tried: tuple[Floats | None, ...]
    shares: Floats
    prices: Floats
    gain: float | None = None

    @classmethod
    def at(cls, prices: Floats) -> Blend:
        return cls((prices,), np.ones(1), prices)

    def plans(self, menu: Menu) -> np.ndarray:
        """(rows, plans)."""
        nothing = np.zeros(len(menu), np.int8)
        return np.column_stack([nothing if at is None else menu.at(at).arm for at in self.tried])

    def deal(self, menu: Menu, positions: Ints | None = None) -> Choices:
        """Each row follows one plan, picked by its position alone: so parts need not confer, and
        the totals come near the blend's."""
        chosen = menu.at(self.prices)
        if len(self.tried) == 1 and self.tried[0] is self.prices:
            return chosen
        plans, rows = self.plans(menu), np.arange(len(menu))
        turn = (menu.start + rows if positions is None else positions) * _GOLDEN % 1
        arm = plans[rows, np.searchsorted(np.cumsum(self.shares)[:-1], turn)]
        undecided = (plans != chosen.arm[:, None]).any(axis=1)
        return Choices(arm, np.where(undecided, 0, chosen.lead), menu.totals(arm))


def best_blend(parts: Parts, limits: Floats) -> Blend:
    from scipy.optimize import linprog  # slow to load, and a campaign is read without it

    prices = np.zeros(len(limits))
    free = totals_at(parts, prices)
    if (free.used <= limits).all():
        return Blend((prices,), np.ones(1), prices, free.gain)
    bound: Mask = np.isfinite(limits)
    scale = np.maximum(limits, 1e-6 * np.append(free.used[0], [len(parts)] * len(limits[1:])))
    scale = scale[bound].clip(1e-300)
    # Each cut is the plan that some prices give; the first is to make no offers.
    tried, gains, used = [None, prices], [0.0, free.gain], [0 * free.used, free.used]
    for _ in range(_MAX_CUTS):
        blend = linprog(
            -np.array(gains) / free.gain,
            A_ub=(np.array(used)[:, bound] / scale).T,
            b_ub=limits[bound] / scale,
            A_eq=np.ones((1, len(gains))),
            b_eq=[1],
            options={"dual_feasibility_tolerance": 1e-10, "presolve": False},
        )
        reached = -blend.fun * free.gain
        prices = np.zeros(len(limits))
        prices[bound] = np.maximum(-blend.ineqlin.marginals, 0) * free.gain / scale
        cut = totals_at(parts, prices)
        if cut.ceiling(prices, limits) - reached <= _RELATIVE_GAP * reached + 1e-10 * free.gain:
            break
        tried, gains, used = [*tried, prices], [*gains, cut.gain], [*used, cut.used]
    mixed = np.flatnonzero(blend.x > 1e-12)
    shares = blend.x[mixed]
    return Blend(tuple(tried[at] for at in mixed), shares, prices, shares @ np.array(gains)[mixed])


def rounded(menu: Menu, limits: Floats, blend: Blend) -> np.ndarray:
    """One plan within the limits, from the best blend for them."""
    plans = blend.plans(menu)
    arm = plans[:, 0].copy()
    split = np.flatnonzero(np.ptp(plans, axis=1))
    arm[split] = 0
    if (menu.used(arm) > limits).any():  # only by rounding error
        split, arm = np.arange(len(arm)), 0 * arm
    elif not (len(split) or blend.prices.any()):
        return arm
    # Rows on which the plans differ in the same way are dealt out among the plans.
    sizes = pd.Series(menu.customers[split])
    pattern = sizes.groupby(list(plans[split].T))
    position = ((pattern.cumsum() - sizes / 2) / pattern.transform("sum")).fillna(0)
    dealt = np.searchsorted(np.cumsum(blend.shares)[:-1], position)
    _admit(menu, limits, arm, split, plans[split, dealt])
    for _ in range(_MAX_TOP_UPS):
        if not _admit(menu, limits, arm, *_affordable_steps(menu, limits, arm)):
            break
    return arm


def _returns(menu: Menu, extra_gain: Floats, extra_cost: Floats) -> Floats:
    """The gain a unit of extra cost, above the least allowed. Free steps come first."""
    with np.errstate(over="ignore"):
        return (extra_gain - menu.min_return * extra_cost) / extra_cost.clip(1e-100)


def _affordable_steps(menu: Menu, limits: Floats, arm: np.ndarray) -> tuple[Ints, Ints]:
    """The rows that could still move to a better offer, and the best such move of each."""
    left, (gain, cost), sizes = limits - menu.used(arm), menu.of(arm), menu.customers[:, None]
    extra_cost = menu.costs - cost[:, None]
    returns = _returns(menu, menu.gains - gain[:, None], extra_cost)
    returns[~((returns > 0) & (extra_cost * sizes <= left[0]) & (sizes <= left[1:]))] = 0
    rows = np.flatnonzero(returns.any(axis=1))
    return rows, returns[rows].argmax(axis=1) + 1


def _admit(menu: Menu, limits: Floats, arm: np.ndarray, rows: Ints, wanted: Ints) -> bool:
    """Move `rows` to their `wanted` arms, best return first, while the limits allow."""
    left, part = limits - menu.used(arm), menu.take(rows)
    extra_gain, extra_cost = np.subtract(part.of(wanted), part.of(arm[rows]))
    order = np.argsort(-_returns(menu, extra_gain, extra_cost), kind="stable")
    place = pd.Series(part.customers[order]).groupby(wanted[order]).cumsum().to_numpy()
    order = order[(wanted[order] > 0) & (place <= left[wanted[order]])]
    order = order[np.cumsum((extra_cost * part.customers)[order]) <= left[0]]
    arm[rows[order]] = wanted[order]
    return bool(len(order))
