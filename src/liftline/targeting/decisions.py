"""One run's decisions: the plan, a random holdout and exploration, and every arm's probability."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from liftline.inference.arrays import Floats, Ints, Mask, Rows
from liftline.targeting.allocation import Allocation, Menu, solve

# Exploration is scaled down where it would take more than this share of the budget or of a cap.
_EXPLORATION_LIMIT = 0.1


def draws(ids: pd.Series, salt: str) -> Floats:
    """A uniform number for each id, the same on every machine for the same salt."""
    key = hashlib.sha256(salt.encode()).hexdigest()[:16]
    if pd.api.types.is_float_dtype(ids) and (ids % 1 == 0).all():
        ids = ids.astype("int64")
    hashes = pd.util.hash_array(ids.astype(str).to_numpy(object), hash_key=key, categorize=False)
    return (hashes >> 11) / 2.0**53


@dataclass(frozen=True, eq=False)
class Lottery:
    """The share of rows that is held out, and the share that is given each offer at random."""

    holdout: float
    explore: Floats

    @property
    def planned(self) -> float:
        return float(1 - self.holdout - self.explore.sum())

    def forced(self, draw: Floats) -> Ints:
        """The arm that each draw forces, or -1 where the plan holds."""
        arm = np.searchsorted(np.cumsum([self.holdout, *self.explore]), draw, side="right")
        return np.where(arm > len(self.explore), -1, arm)

    def probabilities(self, planned: Ints, eligible: Mask) -> Floats:
        """(n, K): each row's chance of each arm, given the arm that the plan has for it."""
        shares = np.append(self.holdout, self.explore)
        certain = np.eye(len(shares))
        return np.where(eligible[:, None], shares + self.planned * certain[planned], certain[0])


@dataclass(frozen=True, eq=False)
class Decisions:
    """`arm` is what each row gets: the plan's choice, unless the lottery `forced` another."""

    arm: Ints
    forced: Ints
    eligible: Mask
    plan: Allocation
    lottery: Lottery

    def probabilities(self, rows: Rows = slice(None)) -> Floats:
        return self.lottery.probabilities(self.plan.arm[rows], self.eligible[rows])


def decide(
    menu: Menu, limits: Floats, draw: Floats, eligible: Mask, holdout: float, explore: float
) -> Decisions:
    """Plan for everyone, then let the lottery overrule, so that no row's plan depends on its own
    draw and the probabilities are true. Should the draws overshoot a limit, plan for less."""
    if not eligible.all():
        menu = Menu(np.where(eligible[:, None], menu.gains, np.nan), menu.costs, menu.min_return)
    offers = menu.gains.shape[1]
    everyone = eligible @ menu.costs, np.full(offers, eligible.sum())
    lottery = Lottery(holdout, _affordable(np.full(offers, explore / offers), *everyone, limits))
    while True:
        forced = np.where(eligible, lottery.forced(draw), 0)
        explored = menu.used(forced.clip(0))
        if (explored <= limits).all():
            break
        lottery = Lottery(holdout, lottery.explore / 2)
    room = (limits - explored) / lottery.planned
    for caution in 1.5 ** np.arange(1, 200):
        plan = solve(menu, room)
        arm = np.where(forced < 0, plan.arm, forced)
        excess = menu.used(arm) - limits
        if (excess <= 0).all():
            break
        room = np.where(excess > 0, menu.used(plan.arm) - caution * excess, room).clip(0)
    return Decisions(arm, forced, eligible, plan, lottery)


def _affordable(shares: Floats, spend: Floats, count: Floats, limits: Floats) -> Floats:
    """`shares` scaled down to fit; `spend` and `count` are those of each offer for everyone."""
    allowed = _EXPLORATION_LIMIT * limits
    shares = np.minimum(shares, allowed[1:] / count.clip(1))
    expected = shares @ spend
    return shares * allowed[0] / expected if expected > allowed[0] else shares
