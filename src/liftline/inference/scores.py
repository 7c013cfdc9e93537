"""Doubly robust scores: per-row values whose means are causal."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from liftline.inference.estimate import Estimate, Units
from liftline.inference.nuisances import Nuisances
from liftline.inference.sample import Sample
from liftline.numerics.arrays import Floats, Ints, Mask, Rows


@dataclass(frozen=True, eq=False)
class Scores:
    """`values` is (n, K): a noisy but unbiased stand-in for each row's outcome under each arm.

    `arm` is the one that the row was in.
    """

    values: Floats
    arm: Ints
    arms: tuple[Any, ...]
    units: Units

    @classmethod
    def of(cls, sample: Sample, nuisances: Nuisances) -> Scores:
        values = np.array(nuisances.outcome)
        own = np.arange(len(sample)), sample.arm
        values[own] += (sample.outcome - values[own]) / nuisances.propensity[own]
        return cls(values, sample.arm, sample.arms, sample.units)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def offers(self) -> tuple[Any, ...]:
        return self.arms[1:]

    @property
    def effects(self) -> Floats:
        """(n, offers): each offer's score minus control's."""
        return self.values[:, 1:] - self.values[:, :1]

    def gains(self, arm: Ints) -> Floats:
        """Each row's score for what the given arm adds over control."""
        return self.values[np.arange(len(self)), arm] - self.values[:, 0]

    def take(self, rows: Rows) -> Scores:
        return Scores(self.values[rows], self.arm[rows], self.arms, self.units.take(rows))

    def average_effects(self, among: Mask | None = None) -> dict[Any, Estimate]:
        effects = zip(self.offers, self.effects.T, strict=True)
        return {offer: self.units.mean(effect, among) for offer, effect in effects}
