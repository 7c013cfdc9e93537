"""What each offer would gain and cost for each row, and what rows choose at given prices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from liftline.errors import LiftlineError
from liftline.numerics.arrays import Floats, Ints, Rows

Summary = TypeVar("Summary")


class Parts(Protocol):
    """A menu that may lie in parts, on disk or on other machines. Only summaries come back."""

    def __len__(self) -> int: ...

    def map(self, work: Callable[[Any], Summary]) -> list[Summary]:
        """`work` on each part's menu, in the order of their rows."""


@dataclass(frozen=True, eq=False)
class Totals:
    """A plan's `gain` above the least return, and what it has `used` of each limit."""

    gain: float
    used: Floats

    def __add__(self, other: Totals) -> Totals:
        return Totals(self.gain + other.gain, self.used + other.used)

    def __sub__(self, other: Totals) -> Totals:
        return Totals(self.gain - other.gain, self.used - other.used)

    def ceiling(self, prices: Floats, limits: Floats) -> float:
        """If rows chose these totals at `prices`, no plan within `limits` gains more."""
        charged = prices > 0
        return float(self.gain + prices[charged] @ (limits - self.used)[charged])


@dataclass(frozen=True, eq=False)
class Choices:
    """Each row's `arm`, its `lead` over the next best, and the totals."""

    arm: np.ndarray
    lead: np.ndarray
    totals: Totals


@dataclass(frozen=True, eq=False)
class Menu:
    """`gains` and `costs` are (rows, offers); a NaN gain bars that offer. In a weighted sample, a
    row stands for `sizes` customers. A part of a larger menu has its first row at `start`.

    Limits, amounts used and prices all list money first and then each offer's places.
    """

    gains: Floats
    costs: Floats
    min_return: float = 0.0
    sizes: Floats | None = None
    start: int = 0

    @staticmethod
    def joined(menus: Sequence[Menu]) -> Menu:
        return Menu(
            np.concatenate([menu.gains for menu in menus]),
            np.concatenate([menu.costs for menu in menus]),
            menus[0].min_return,
            np.concatenate([menu.customers for menu in menus]),
        )

    def __len__(self) -> int:
        return len(self.gains)

    @property
    def customers(self) -> Floats:
        return np.broadcast_to(1.0, len(self)) if self.sizes is None else self.sizes

    def map(self, work: Callable[[Any], Summary]) -> list[Summary]:
        return [work(self)]

    def take(self, rows: Rows) -> Menu:
        sizes = None if self.sizes is None else self.sizes[rows]
        return Menu(self.gains[rows], self.costs[rows], self.min_return, sizes)

    def own(self, positions: Ints) -> slice:
        """Which of these sorted `positions` in the whole menu are in this part."""
        return slice(*np.searchsorted(positions, [self.start, self.start + len(self)]))

    def at(self, prices: Floats) -> Choices:
        from liftline.targeting.pricing import choose  # numba is slow to import

        arm, lead = np.empty(len(self), np.int8), np.empty(len(self), np.float32)
        charged = np.append(prices[0] + self.min_return, prices[1:])
        sums = choose(self.gains, self.costs, self.customers, charged, arm, lead)
        if np.isnan(sums[1]):
            raise LiftlineError("Costs must be known and not negative, and gains must be finite.")
        return Choices(arm, lead, Totals(sums[0] - self.min_return * sums[1], sums[1:]))

    def of(self, arm: Ints) -> tuple[Floats, Floats]:
        """Each row's gain and cost under `arm`, for one customer."""
        own = np.arange(len(self)), arm - 1
        return np.where(arm > 0, self.gains[own], 0), np.where(arm > 0, self.costs[own], 0)

    def totals(self, arm: Ints) -> Totals:
        gain, spend = ((values * self.customers).sum() for values in self.of(arm))
        counts = np.bincount(arm, self.sizes, self.gains.shape[1] + 1)[1:]
        return Totals(gain - self.min_return * spend, np.append(spend, counts))

    def used(self, arm: Ints) -> Floats:
        return self.totals(arm).used


def totals_at(parts: Parts, prices: Floats) -> Totals:
    first, *others = parts.map(lambda menu: menu.at(prices).totals)
    return sum(others, first)
