"""Estimates with intervals. Weights, clusters and paired differences are handled here alone."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special

from liftline.errors import LiftlineError
from liftline.numerics.arrays import Floats, Ints, Mask, Rows


@dataclass(frozen=True, eq=False)
class Units:
    """How rows count: their weights, and the clusters (codes from 0) that vary independently."""

    weights: Floats
    clusters: Ints | None = None

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def shares(self) -> Floats:
        return self.weights / self.weights.sum()

    def take(self, rows: Rows) -> Units:
        if self.clusters is None:
            return Units(self.weights[rows])
        return Units(self.weights[rows], np.unique(self.clusters[rows], return_inverse=True)[1])

    def count(self, among: Mask | None = None) -> int:
        """How many of these rows, or of their clusters, have weight and vary independently."""
        counted = self.weights > 0 if among is None else among & (self.weights > 0)
        return int(np.count_nonzero(self.totals(counted)))

    def totals(self, values: Floats | Mask) -> np.ndarray:
        """Per-row values, added up in each cluster if there are any."""
        return values if self.clusters is None else np.bincount(self.clusters, values)

    def folds(self, count: int, seed: int, strata: Ints | Mask | None = None) -> Ints:
        """A random fold for each row, even within strata. A cluster is never divided."""
        strata = np.zeros(len(self), np.intp) if strata is None else strata
        if self.clusters is not None:
            strata = strata[np.unique(self.clusters, return_index=True)[1]]
        order = np.random.default_rng(seed).permutation(len(strata))
        order = order[np.argsort(strata[order].astype(np.int16), kind="stable")]
        fold = np.empty(len(order), np.intp)
        fold[order] = np.arange(len(order)) % count
        return fold if self.clusters is None else fold[self.clusters]

    def mean(self, values: Floats, among: Floats | Mask | None = None) -> Estimate:
        """The weighted mean of per-row values, over all rows or those (partly) in `among`."""
        shares = self.shares if among is None else self.weights * among / (self.weights @ among)
        value = float(shares @ values)
        return self.estimate(value, shares * (values - value), shares > 0)

    def estimate(self, value: float, influence: Floats, among: Mask | None = None) -> Estimate:
        """An estimate whose error is, to first order, the sum of `influence`."""
        totals, count = self.totals(influence), self.count(among)
        variance = totals @ totals * count / (count - 1) if count > 1 else np.inf
        return Estimate(float(value), float(np.sqrt(variance)), max(count - 1, 1), influence, self)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A number and its uncertainty. Arithmetic on estimates from the same rows is paired."""

    value: float
    std_error: float
    degrees_of_freedom: float = np.inf
    influence: Floats | None = field(default=None, repr=False)
    units: Units | None = field(default=None, repr=False)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        if not 0 < level < 1:
            raise LiftlineError(f"A confidence level lies between 0 and 1, as 0.95; got {level}.")
        reach = float(special.stdtrit(self.degrees_of_freedom, (1 + level) / 2)) * self.std_error
        return self.value - reach, self.value + reach

    @property
    def p_value(self) -> float:
        """Two-sided, against zero."""
        if self.std_error == 0:
            return float(self.value == 0)
        return float(2 * special.stdtr(self.degrees_of_freedom, -abs(self.value) / self.std_error))

    def to_dict(self, level: float = 0.95) -> dict[str, float]:
        low, high = self.interval(level)
        return {"value": self.value, "low": low, "high": high}

    def columns(self, name: str) -> dict[str, float]:
        """The value and its 95% interval, as cells of a table row or as metrics."""
        low, high = self.interval()
        return {name: self.value, f"{name}_low": low, f"{name}_high": high}

    def __str__(self) -> str:
        low, high = self.interval()
        return f"{self.value:.4g} (95% interval {low:.4g} to {high:.4g})"

    def __add__(self, other: Estimate) -> Estimate:
        return self._joined(other, self.value + other.value, 1, 1)

    def __sub__(self, other: Estimate) -> Estimate:
        return self._joined(other, self.value - other.value, 1, -1)

    def __truediv__(self, other: Estimate) -> Estimate:
        ratio = self.value / other.value
        return self._joined(other, ratio, 1 / other.value, -ratio / other.value)

    def __mul__(self, factor: float) -> Estimate:
        influence = None if self.influence is None else self.influence * factor
        value, std_error = self.value * factor, self.std_error * abs(factor)
        return Estimate(value, std_error, self.degrees_of_freedom, influence, self.units)

    def _joined(self, other: Estimate, value: float, slope: float, other_slope: float) -> Estimate:
        """The delta method for a function of two estimates, given its two derivatives."""
        if (
            self.units is None
            or self.influence is None
            or other.influence is None
            or len(self.influence) != len(other.influence)
        ):
            raise LiftlineError("Only estimates made on the same rows can be paired.")
        influence = slope * self.influence + other_slope * other.influence
        known = np.isfinite(self.std_error + other.std_error)
        std_error = self.units.estimate(value, influence).std_error if known else np.inf
        freedom = min(self.degrees_of_freedom, other.degrees_of_freedom)
        return Estimate(value, std_error, freedom, influence, self.units)
