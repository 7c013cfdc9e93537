"""One run's decisions: the plan, a random holdout and exploration, and every arm's probability."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from liftline.numerics.arrays import Floats, Ints, Mask
from liftline.targeting.allocation import Plan, plan_for
from liftline.targeting.menu import Menu, Parts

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


@dataclass(frozen=True, eq=False, kw_only=True)
class Entrants(Menu):
    """A menu with each row's `draw`. Rows that are not `eligible` must have NaN gains."""

    draw: Floats
    eligible: Mask

    def forced(self, lottery: Lottery) -> Ints:
        return np.where(self.eligible, lottery.forced(self.draw), 0)


@dataclass(frozen=True, eq=False)
class Decisions:
    """`arm` is what each row gets: the `planned` one, unless the lottery `forced` another."""

    arm: Ints
    planned: Ints
    forced: Ints


@dataclass(frozen=True, eq=False)
class Rule:
    """All that a part of the audience needs in order to make its own decisions."""

    plan: Plan
    lottery: Lottery

    def apply(self, rows: Entrants) -> Decisions:
        planned, forced = self.plan.arms(rows), rows.forced(self.lottery)
        return Decisions(np.where(forced < 0, planned, forced), planned, forced)


def decide(entrants: Parts, limits: Floats, holdout: float, explore: float) -> Rule:
    """Plan for everyone, then let the lottery overrule, so that no row's plan depends on its own
    draw and the probabilities are true. Should the draws overshoot a limit, plan for less."""
    offers = len(limits) - 1
    spend, count = np.sum(entrants.map(_for_everyone), axis=0)
    lottery = Lottery(holdout, _affordable(np.full(offers, explore / offers), spend, count, limits))
    while True:
        explored = np.sum(entrants.map(partial(_explored, lottery=lottery)), axis=0)
        if (explored <= limits).all():
            break
        lottery = Lottery(holdout, lottery.explore / 2)
    room = (limits - explored) / lottery.planned
    for caution in 1.5 ** np.arange(1, 200):
        rule = Rule(plan_for(entrants, room), lottery)
        used, planned = np.sum(entrants.map(partial(_used, rule=rule)), axis=0)
        excess = used - limits
        if (excess <= 0).all():
            break
        room = np.where(excess > 0, planned - caution * excess, room).clip(0)
    return rule


def _for_everyone(rows: Entrants) -> list[Floats]:
    return [rows.eligible @ rows.costs, np.full(rows.costs.shape[1], rows.eligible.sum())]


def _explored(rows: Entrants, lottery: Lottery) -> Floats:
    return rows.used(rows.forced(lottery).clip(0))


def _used(rows: Entrants, rule: Rule) -> list[Floats]:
    decisions = rule.apply(rows)
    return [rows.used(decisions.arm), rows.used(decisions.planned)]


def _affordable(shares: Floats, spend: Floats, count: Floats, limits: Floats) -> Floats:
    """`shares` scaled down to fit; `spend` and `count` are those of each offer for everyone."""
    allowed = _EXPLORATION_LIMIT * limits
    shares = np.minimum(shares, allowed[1:] / count.clip(1))
    expected = shares @ spend
    return shares * allowed[0] / expected if expected > allowed[0] else shares
