"""At most one offer a row, for the largest total gain within a budget and caps.

Put a price on money and on each capped offer, and every row can choose for itself. The right
prices are the linear programme's dual. On many rows, a sample's prices settle all but the close
calls. Only the totals of the settled rows are needed to solve those exactly, and to prove the
result optimal, so the rows can stay in parts.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError
from liftline.names import offer_place
from liftline.numerics.arrays import Floats, Ints
from liftline.targeting.blending import Blend, best_blend, rounded
from liftline.targeting.menu import Menu, Parts, Totals, totals_at

_DIRECT_ROWS = 50_000
_SAMPLE_ROWS = 400_000
_ACCEPTED_GAP = 2e-5


@dataclass(frozen=True, eq=False)
class Plan:
    """Small enough to send to every part: `rows` get their `arm`, and the rest what `blend` deals
    them. At `prices`, rows would choose the same."""

    blend: Blend
    rows: Ints
    arm: np.ndarray
    prices: Floats

    def arms(self, menu: Menu) -> np.ndarray:
        arm, own = self.blend.deal(menu).arm, menu.own(self.rows)
        arm[self.rows[own] - menu.start] = self.arm[own]
        return arm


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
    if not min_return >= 0:
        raise LiftlineError("`min_return` must be zero or more.")
    menu = Menu(gains.to_numpy(float), _aligned(costs, gains), min_return)
    plan = plan_for(menu, limits_of(budget, caps or {}, list(offers)))
    labels = offers.array if offers.dtype == "str" else offers.astype(object).array
    chosen = pd.Series(labels.take(plan.arms(menu) - 1, allow_fill=True), gains.index, name="offer")
    chosen.attrs["marginal_return"] = float(plan.prices[0] + min_return)
    return chosen


def limits_of(budget: float | None, caps: Mapping[Any, int], offers: list[Any]) -> Floats:
    places = np.full(len(offers), np.inf)
    for offer, cap in caps.items():
        places[offer_place(offer, offers)] = np.floor(cap)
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


def plan_for(parts: Parts, limits: Floats) -> Plan:
    """The same rows give the same plan however they are divided, but for rounding in sums."""
    count = len(parts)
    if count > _DIRECT_ROWS:
        size = min(count // 25, max(_SAMPLE_ROWS, int(count ** (2 / 3))))
        rows = np.sort(np.random.default_rng(0).integers(count, size=size))
        sample = _gathered(parts, rows)
        guess = plan_for(sample, limits * size / count).prices
        for blend, share in _attempts(parts, limits, guess, 4 / np.sqrt(size)):
            lead, turn = blend.deal(sample, rows).lead, _turn(rows)
            last = np.lexsort([turn, lead])[int(share * size)]
            if plan := _solve_close_calls(parts, limits, blend, (lead[last], turn[last])):
                return plan
    rows = np.arange(count)
    menu = _gathered(parts, rows)
    blend = best_blend(menu, limits)
    return Plan(Blend.at(blend.prices), rows, rounded(menu, limits, blend), blend.prices)


def _gathered(parts: Parts, rows: Ints) -> Menu:
    return Menu.joined(parts.map(lambda menu: menu.take(rows[menu.own(rows)] - menu.start)))


def _attempts(
    parts: Parts, limits: Floats, guess: Floats, share: float
) -> Iterator[tuple[Blend, float]]:
    """What settles the clear rows, and the share of rows to treat as close calls. A sample's
    prices fail where very many rows tie, or very few get an offer."""
    shares = [each for each in share * 4.0 ** np.arange(20) if each < 1]
    yield from ((Blend.at(guess), each) for each in shares[:2])
    exact = best_blend(parts, limits)
    yield from ((exact, each) for each in shares)


def _turn(positions: Ints) -> Floats:
    """An even order among tied rows, unrelated to that in which a blend deals them."""
    return positions * 2**0.5 % 1


def _close_calls(menu: Menu, blend: Blend, last: tuple[float, float]) -> tuple[Ints, Menu, Totals]:
    """The rows whose lead and turn are at most `last`, and the totals of the others."""
    dealt = blend.deal(menu)
    close = np.flatnonzero(dealt.lead <= last[0])
    close = close[(dealt.lead[close] < last[0]) | (_turn(menu.start + close) <= last[1])]
    core = menu.take(close)
    return menu.start + close, core, dealt.totals - core.totals(dealt.arm[close])


def _solve_close_calls(
    parts: Parts, limits: Floats, blend: Blend, last: tuple[float, float]
) -> Plan | None:
    """Choose again for the close calls alone. None if that proves not to be the optimum."""
    rows, cores, totals = zip(
        *parts.map(partial(_close_calls, blend=blend, last=last)), strict=True
    )
    settled, core = sum(totals[1:], totals[0]), Menu.joined(cores)
    left = limits - settled.used
    if (left < 0).any():
        return None
    best = best_blend(core, left)
    if blend.gain is None:
        prices, ceiling = best.prices, totals_at(parts, best.prices).ceiling(best.prices, limits)
    else:
        prices, ceiling = blend.prices, blend.gain
    if settled.gain + (best.gain or 0) < (1 - _ACCEPTED_GAP) * ceiling:
        return None
    return Plan(blend, np.concatenate(rows), rounded(core, left, best), prices)
