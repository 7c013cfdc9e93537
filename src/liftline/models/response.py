"""What customers do under each arm, which is what offers cost, for any model of their effects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from liftline.inference import Sample
from liftline.inference.encoding import Features
from liftline.inference.predictors import Constant, Predictor
from liftline.inference.regression import regress
from liftline.inference.stored import stored
from liftline.numerics.arrays import Floats


@stored("response")
@dataclass(frozen=True, eq=False)
class Response:
    """An offer's outcome is the `baseline` plus its effect, and its chance of a purchase is that
    outcome over the size of an `order`. Costs built so rise with the very effects that attract the
    budget; a separate model of them would understate the spend on exactly those rows."""

    baseline: Predictor
    order: Predictor
    scale: Floats
    smallest_order: float

    @classmethod
    def fit(cls, sample: Sample, effects: Floats, seed: int) -> Response:
        """`effects`, (n, offers), are a model's predictions for the sample."""
        features, units, bought = sample.features, sample.units, sample.outcome > 0
        own = np.where(sample.arm > 0, effects[np.arange(len(sample)), sample.arm - 1], 0)
        baseline = regress(None, features, sample.outcome - own, units, seed=seed)
        buyers = np.flatnonzero(bought & (units.weights > 0))
        if not len(buyers):
            return cls(baseline, Constant(1.0), np.zeros(len(sample.offers)), 1.0)
        order = regress(None, features, sample.outcome, units, rows=buyers, seed=seed)
        smallest = float(np.quantile(sample.outcome[buyers], 0.05))
        unscaled = cls(baseline, order, np.ones(len(sample.offers)), smallest)
        weights = units.weights[:, None] * sample.indicators[:, 1:]
        expected = (weights * unscaled.predict(features, effects)[1]).sum(axis=0)
        return cls(baseline, order, bought @ weights / expected.clip(1e-12), smallest)

    def predict(self, features: Features, effects: Floats) -> tuple[Floats, Floats]:
        """The outcome without an offer (n,), and each offer's chance of a purchase (n, offers)."""
        baseline = self.baseline.predict(features)
        order = self.order.predict(features).clip(self.smallest_order)
        return baseline, (self.scale * (baseline[:, None] + effects) / order[:, None]).clip(0, 1)
