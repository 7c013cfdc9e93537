"""At most one offer a row, for the largest total gain within a budget and caps.

Put a price on money and on each capped offer, and every row can choose for itself. The right
prices are the linear programme's dual, found by cutting planes. On many rows, a sample's prices
settle all but the close calls, and only those are solved exactly.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from liftline.errors import LiftlineError, suggestion
from liftline.inference.arrays import Floats, Ints, Mask, Rows

_DIRECT_ROWS = 50_000
_RELATIVE_GAP = 1e-7
_ACCEPTED_GAP = 2e-5
_MAX_CUTS = 1_000
_MAX_TOP_UPS = 100


@dataclass(frozen=True, eq=False)
class Choices:
    """Each row's `arm` at some prices, its `lead` over the next best, and the totals."""

    arm: np.ndarray
    lead: np.ndarray
    gain: float
    used: Floats


@dataclass(frozen=True, eq=False)
class Menu:
    """`gains` and `costs` are (rows, offers); a NaN gain bars that offer.

    Limits, amounts used and prices all list money first and then each offer's places.
    """

    gains: Floats
    costs: Floats
    min_return: float = 0.0

    def __len__(self) -> int:
        return len(self.gains)

    def take(self, rows: Rows) -> Menu:
        return Menu(self.gains[rows], self.costs[rows], self.min_return)

    def at(self, prices: Floats) -> Choices:
        from liftline.targeting.pricing import choose  # numba is slow to import

        arm, lead = np.empty(len(self), np.int8), np.empty(len(self), np.float32)
        charged = np.append(prices[0] + self.min_return, prices[1:])
        totals = choose(self.gains, self.costs, charged, arm, lead)
        if np.isnan(totals[1]):
            raise LiftlineError("Costs must be known and not negative, and gains must be finite.")
        return Choices(arm, lead, totals[0] - self.min_return * totals[1], totals[1:])

    def of(self, arm: Ints) -> tuple[Floats, Floats]:
        """Each row's gain and cost under `arm`."""
        own = np.arange(len(self)), arm - 1
        return np.where(arm > 0, self.gains[own], 0), np.where(arm > 0, self.costs[own], 0)

    def used(self, arm: Ints) -> Floats:
        counts = np.bincount(arm, minlength=self.gains.shape[1] + 1)[1:]
        return np.append(self.of(arm)[1].sum(), counts)


@dataclass(frozen=True, eq=False)
class Allocation:
    """Each row's `arm` (0 is no offer), and the `prices` at which rows would choose it."""

    arm: np.ndarray
    prices: Floats


def allocate(
    gains: pd.DataFrame,
    costs: Any,
    budget: float | None,
    *,
    caps: Mapping[Any, int] | None = None,
    min_return: float = 0.0,
) -> pd.Series:
    """Each row's offer, or a gap for none, for the largest total gain at a cost within `budget`.

    `gains` has a column per offer, net of its cost if profit is the aim; a gap bars that offer.
    `costs` is alike, or one number per offer. `caps` limit how many rows get an offer. No money
    is spent that gains less than `min_return` a unit. `attrs["marginal_return"]` of the result
    is what the last unit of the budget gained.
    """
    gains = pd.DataFrame(gains)
    offers = gains.columns
    if not 0 < len(offers) < 128 or not offers.is_unique:
        raise LiftlineError("`gains` needs one column for each offer, 127 at most.")
    menu = Menu(gains.to_numpy(float), _aligned(costs, gains), min_return)
    plan = solve(menu, limits_of(budget, caps or {}, list(offers)))
    labels = offers.array if offers.dtype == "str" else offers.astype(object).array
    chosen = pd.Series(labels.take(plan.arm - 1, allow_fill=True), gains.index, name="offer")
    chosen.attrs["marginal_return"] = float(plan.prices[0] + min_return)
    return chosen


def limits_of(budget: float | None, caps: Mapping[Any, int], offers: list[Any]) -> Floats:
    for offer in caps:
        if offer not in offers:
            raise LiftlineError(f"No offer is named {offer!r}. {suggestion(offer, offers)}")
    places = np.floor([caps.get(offer, np.inf) for offer in offers])
    limits = np.append(np.inf if budget is None else budget, places)
    if not (limits >= 0).all():
        raise LiftlineError("The budget and the caps must be zero or more.")
    return limits


def _aligned(costs: Any, gains: pd.DataFrame) -> Floats:
    if isinstance(costs, Mapping | pd.Series | pd.DataFrame):
        if missing := [offer for offer in gains.columns if offer not in costs]:
            raise LiftlineError(f"`costs` has nothing for the offers {missing}.")
        if not isinstance(costs, pd.DataFrame):
            costs = [costs[offer] for offer in gains.columns]
        elif costs.index.equals(gains.index):
            costs = costs[gains.columns]
        elif costs.index.is_unique and gains.index.isin(costs.index).all():
            costs = costs.loc[gains.index, gains.columns]
        else:
            raise LiftlineError("`costs` must have a row for every row of `gains`, by index.")
    if np.shape(costs) not in ((), gains.shape[1:], gains.shape):
        raise LiftlineError(f"`costs` has shape {np.shape(costs)}, and `gains` {gains.shape}.")
    return np.broadcast_to(np.asarray(costs, float), gains.shape)


def solve(menu: Menu, limits: Floats) -> Allocation:
    if not menu.min_return >= 0:
        raise LiftlineError("`min_return` must be zero or more.")
    if len(menu) <= _DIRECT_ROWS:
        return _solve_directly(menu, limits)
    rows = np.sort(np.random.default_rng(0).integers(len(menu), size=len(menu) // 25))
    guess = solve(menu.take(rows), limits * len(rows) / len(menu)).prices
    first = menu.at(guess)
    if not guess.any() and (first.used <= limits).all():
        return Allocation(first.arm, guess)
    close_share = 4 / np.sqrt(len(rows))
    while close_share < 0.5:
        close = np.flatnonzero(
            first.lead <= np.quantile(first.lead[rows], close_share, method="lower")
        )
        if plan := _solve_close_calls(menu, limits, first, close):
            return plan
        close_share *= 4
    return _solve_directly(menu, limits)


def _solve_close_calls(
    menu: Menu, limits: Floats, first: Choices, close: Ints
) -> Allocation | None:
    """Choose again for the `close` rows alone. None if that proves not to be the optimum."""
    core = menu.take(close)
    left = limits - first.used + core.used(first.arm[close])
    if (left < 0).any():
        return None
    plan = _solve_directly(core, left)
    # At the optimum, no settled row would gain by choosing again at the final prices.
    again = menu.at(plan.prices)
    moved = np.setdiff1d(np.flatnonzero(again.arm != first.arm), close, assume_unique=True)
    settled = menu.take(moved)
    regret = _surplus(settled, again.arm[moved], plan) - _surplus(settled, first.arm[moved], plan)
    if regret > _ACCEPTED_GAP * again.gain:
        return None
    arm = first.arm.copy()
    arm[close] = plan.arm
    return Allocation(arm, plan.prices)


def _surplus(menu: Menu, arm: Ints, plan: Allocation) -> float:
    used = menu.used(arm)
    return float(menu.of(arm)[0].sum() - menu.min_return * used[0] - plan.prices @ used)


def _solve_directly(menu: Menu, limits: Floats) -> Allocation:
    prices = np.zeros(len(limits))
    free = menu.at(prices)
    if (free.used <= limits).all():
        return Allocation(free.arm, prices)
    bound: Mask = np.isfinite(limits)
    scale = np.maximum(limits, 1e-6 * np.append(free.used[0], [len(menu)] * len(limits[1:])))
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
        cut = menu.at(prices)
        ceiling = cut.gain + prices[bound] @ (limits - cut.used)[bound]
        if ceiling - reached <= _RELATIVE_GAP * reached + 1e-10 * free.gain:
            break
        tried, gains, used = [*tried, prices], [*gains, cut.gain], [*used, cut.used]
    mixed = np.flatnonzero(blend.x > 1e-12)
    plans = [0 * free.arm if tried[at] is None else menu.at(tried[at]).arm for at in mixed]
    return Allocation(_round(menu, limits, np.column_stack(plans), blend.x[mixed]), prices)


def _round(menu: Menu, limits: Floats, plans: np.ndarray, shares: Floats) -> np.ndarray:
    """One plan within the limits from a blend of `plans`, (rows, plans), in these shares."""
    split = np.flatnonzero(np.ptp(plans, axis=1))
    arm = plans[:, 0].copy()
    arm[split] = 0
    if (menu.used(arm) > limits).any():  # only by rounding error
        split, arm = np.arange(len(arm)), 0 * arm
    # Rows on which the plans differ in the same way are dealt out among the plans.
    pattern = pd.DataFrame(plans[split]).groupby(list(range(len(shares))))
    position = (pattern.cumcount() + 0.5) / pattern[0].transform("size")
    dealt = np.searchsorted(np.cumsum(shares)[:-1], position)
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
    left, (gain, cost) = limits - menu.used(arm), menu.of(arm)
    extra_cost = menu.costs - cost[:, None]
    returns = _returns(menu, menu.gains - gain[:, None], extra_cost)
    returns[~((returns > 0) & (extra_cost <= left[0]) & (left[1:] >= 1))] = 0
    rows = np.flatnonzero(returns.any(axis=1))
    return rows, returns[rows].argmax(axis=1) + 1


def _admit(menu: Menu, limits: Floats, arm: np.ndarray, rows: Ints, wanted: Ints) -> bool:
    """Move `rows` to their `wanted` arms, best return first, while the limits allow."""
    left, part = limits - menu.used(arm), menu.take(rows)
    extra_gain, extra_cost = np.subtract(part.of(wanted), part.of(arm[rows]))
    order = np.argsort(-_returns(menu, extra_gain, extra_cost), kind="stable")
    place = pd.Series(wanted[order]).groupby(wanted[order]).cumcount().to_numpy() + 1
    order = order[(wanted[order] > 0) & (place <= left[wanted[order]])]
    order = order[np.cumsum(extra_cost[order]) <= left[0]]
    arm[rows[order]] = wanted[order]
    return bool(len(order))
