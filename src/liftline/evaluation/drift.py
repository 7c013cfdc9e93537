"""How far today's values have moved from those that a model was trained on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from liftline.inference.stored import stored
from liftline.numerics.arrays import Floats

_REFERENCE_ROWS = 100_000
# The usual reading of the population stability index: above this, a shift is large.
LARGE_SHIFT = 0.25


@stored("distribution")
@dataclass(frozen=True, eq=False)
class Distribution:
    """One column at training. Its bins: far below, the deciles, far above, and then gaps."""

    edges: Floats
    shares: Floats

    @classmethod
    def of(cls, values: Floats) -> Distribution:
        present = values[~np.isnan(values)]
        edges = np.zeros(2)
        if len(present):
            low, high = present.min(), present.max()
            reach = 2 * (high - low) or np.inf
            some = present[:: 1 + len(present) // _REFERENCE_ROWS]
            deciles = np.quantile(some, np.arange(1, 10) / 10, method="lower")
            edges = np.unique([low - reach, *deciles, high + reach])
        return cls(edges, cls(edges, np.empty(0)).count(values) / len(values))

    def count(self, values: Floats) -> Floats:
        """Rows in each bin. Counts of batches add up."""
        bins = np.where(np.isnan(values), len(self.edges) + 1, np.searchsorted(self.edges, values))
        return np.bincount(bins, minlength=len(self.edges) + 2).astype(float)

    def shift(self, counts: Floats) -> float:
        """The population stability index."""
        then, now = self.shares + 1e-4, counts / counts.sum() + 1e-4
        return float((now - then) @ np.log(now / then))

    def fault(self, counts: Floats) -> str | None:
        """What is wrong, if the change looks like a broken feed more than like other customers."""
        now = counts / counts.sum()
        if counts.sum() < 50:
            return None
        if now[-1] - self.shares[-1] > 0.5:
            return f"is missing or unknown in {now[-1]:.0%} of rows ({self.shares[-1]:.0%} before)"
        if self.shares[-1] < 1 and now[0] + now[-2] > 0.25:
            return f"lies far outside its earlier range in {now[0] + now[-2]:.0%} of rows"
        if now[1] == 1 and self.shares[1] < 0.8:
            return "is at its lowest in every row"
        return None
