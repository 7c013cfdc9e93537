"""The fitted blend, held to what is possible."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from liftline.inference.arrays import Floats
from liftline.inference.encoding import Features
from liftline.inference.predictors import Predictor
from liftline.inference.stored import stored


@stored("auto_ensemble")
@dataclass(frozen=True, eq=False)
class Ensemble:
    """`effect` gives (rows, offers), and `baseline` the outcome over arms mixed by `shares`.

    Effects never fall along the offers at the positions `ladder`.
    """

    effect: Predictor
    baseline: Predictor
    shares: Floats
    ladder: tuple[int, ...]
    binary: bool

    def outcomes(self, features: Features) -> Floats:
        effects = self.effect.predict(features)
        if self.ladder:
            effects[:, self.ladder] = rising(effects[:, self.ladder])
        control = self.baseline.predict(features) - effects @ self.shares[1:]
        outcomes = np.column_stack([control, control[:, None] + effects])
        return outcomes.clip(0, 1) if self.binary else outcomes

    def predict(self, features: Features) -> Floats:
        outcomes = self.outcomes(features)
        return outcomes[:, 1:] - outcomes[:, :1]


def rising(values: Floats) -> Floats:
    """The nearest rows that never fall from left to right, by the max-min formula."""
    result = np.full(values.shape, -np.inf)
    for start in range(values.shape[1]):
        means = values[:, start:].cumsum(axis=1) / np.arange(1, values.shape[1] - start + 1)
        lowest = np.minimum.accumulate(means[:, ::-1], axis=1)[:, ::-1]
        result[:, start:] = np.maximum(result[:, start:], lowest)
    return result
