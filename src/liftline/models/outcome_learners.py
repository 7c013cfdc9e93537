"""Learners that model the outcome under each arm and subtract: S and T."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from liftline.inference import CrossFit
from liftline.inference.encoding import Features
from liftline.inference.predictors import Columns, Predictor
from liftline.inference.regression import regress
from liftline.inference.stored import stored
from liftline.models.base import UpliftModel
from liftline.numerics.arrays import Floats, Ints


def _with_arm(features: Features, arm: Ints, arms: int) -> Features:
    indicators = arm[:, None] == np.arange(1, arms)
    return features.with_columns(indicators.astype(float), "offer")


@stored("each_arm")
@dataclass(frozen=True, eq=False)
class EachArm:
    """A model that takes the arm as a feature, asked about every arm in turn."""

    model: Predictor
    arms: int

    def predict(self, features: Features) -> Floats:
        asked = (np.full(len(features), code) for code in range(self.arms))
        return np.column_stack(
            [self.model.predict(_with_arm(features, arm, self.arms)) for arm in asked]
        )


@stored("differences")
@dataclass(frozen=True, eq=False)
class Differences:
    """Effects from `model`'s outcomes, (rows, arms), each arm's moved by its `shift`."""

    model: Predictor
    shift: Floats

    def outcomes(self, features: Features) -> Floats:
        return self.model.predict(features) + self.shift

    def predict(self, features: Features) -> Floats:
        outcomes = self.outcomes(features)
        return outcomes[:, 1:] - outcomes[:, :1]


class OutcomeLearner(UpliftModel):
    effect_: Differences

    def outcomes(self, X: Any) -> pd.DataFrame:
        """The expected outcome under each arm, control first."""
        features = self._encode(X)
        outcomes = self.effect_.outcomes(features)
        arms = (self.control_, *self.offers_)
        return self._frame(outcomes.clip(0, 1) if self.binary_ else outcomes, X, arms)

    def _fit(self, crossfit: CrossFit) -> Differences:
        """Regularisation leaves part of the effect, or of the confounding, in the residuals.
        Adding back each arm's weighted mean residual makes the average effect doubly robust."""
        sample, propensity = crossfit.sample, crossfit.overlap.propensity
        model = self._fit_outcomes(crossfit)
        shift = np.empty(len(sample.arms))
        for code, among in enumerate(sample.indicators.T):
            rows = np.flatnonzero(among)
            predicted = self._own_outcome(model, sample.features.take(rows), code)
            weights = sample.units.weights[rows] / propensity[rows, code]
            shift[code] = np.average(sample.outcome[rows] - predicted, weights=weights)
        return Differences(model, shift)

    def _regress(self, crossfit: CrossFit, features: Features, rows: Ints | None) -> Predictor:
        sample = crossfit.sample
        return regress(
            self.outcome_model,
            features,
            sample.outcome,
            sample.units,
            rows=rows,
            probability=sample.binary,
            seed=crossfit.seed,
        )

    def _fit_outcomes(self, crossfit: CrossFit) -> Predictor:
        raise NotImplementedError

    def _own_outcome(self, model: Any, features: Features, code: int) -> Floats:
        raise NotImplementedError


@stored("s_learner")
class SLearner(OutcomeLearner):
    """One outcome model, with the arm as a feature. Steady, but it understates differences."""

    def _fit_outcomes(self, crossfit: CrossFit) -> EachArm:
        sample, arms = crossfit.sample, len(crossfit.sample.arms)
        features = _with_arm(sample.features, sample.arm, arms)
        return EachArm(self._regress(crossfit, features, None), arms)

    def _own_outcome(self, model: EachArm, features: Features, code: int) -> Floats:
        return model.model.predict(_with_arm(features, np.full(len(features), code), model.arms))


@stored("t_learner")
class TLearner(OutcomeLearner):
    """One outcome model for each arm. It suits strong effects and large arms."""

    def _fit_outcomes(self, crossfit: CrossFit) -> Columns:
        sample = crossfit.sample
        arms = map(np.flatnonzero, sample.indicators.T)
        return Columns(tuple(self._regress(crossfit, sample.features, rows) for rows in arms))

    def _own_outcome(self, model: Columns, features: Features, code: int) -> Floats:
        return model.parts[code].predict(features)
