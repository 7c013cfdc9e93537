"""All that a registered version needs in order to score, and how it answers a request."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftline.evaluation.drift import Distribution
from liftline.inference.encoding import Features
from liftline.inference.predictors import Predictor
from liftline.inference.stored import load, stored
from liftline.models import UpliftModel
from liftline.models.response import Response
from liftline.numerics.arrays import Floats
from liftline.targeting import Forecast
from liftline.targeting.policy import Pricing


@stored("deployment")
@dataclass(frozen=True, eq=False)
class Deployment:
    """`features` is the feature set that the model was trained on, and `question` its outcome and
    control. `held_out` says which rows it never saw. `distributions` describe each feature, then
    the best offer's effect. `support` tells whether a row is like those where the arms overlapped.
    """

    model: UpliftModel
    response: Response
    features: dict[str, Any]
    question: dict[str, Any]
    held_out: dict[str, Any]
    distributions: tuple[Distribution, ...]
    support: Predictor | None = None

    @staticmethod
    def load(path: str | Path) -> Deployment:
        """The registry is trusted, as it is by any MLflow client that runs a model's code."""
        deployment: Deployment = load(path, allow_pickle=True)
        return deployment

    @property
    def offers(self) -> tuple[Any, ...]:
        return self.model.offers_

    def forecast(self, features: Features, effects: Floats | None = None) -> Forecast:
        effects = self.model.predict_encoded(features) if effects is None else effects
        baseline, purchase = self.response.predict(features, effects)
        return Forecast(baseline, effects, purchase)

    def extrapolated(self, features: Features) -> Any:
        """Rows whose effect the experiment could not show. They are given no offer."""
        if self.support is None:
            return np.zeros(len(features), bool)
        return self.support.predict(features) < 0.5

    def score_columns(self, effects: Floats) -> dict[str, Any]:
        columns = {f"effect_{offer}": effects[:, at] for at, offer in enumerate(self.offers)}
        return columns | {"best_offer": self.labels(effects.argmax(axis=1) + 1)}

    def labels(self, arm: Any) -> Any:
        return np.array([self.model.control_, *self.offers], object)[arm]

    def answer(self, table: Any, pricing: Pricing | None = None) -> pd.DataFrame:
        """Effects for a table of raw features and, given prices, the offer worth making."""
        features = self.model.encoder_.transform(table)
        effects = self.model.predict_encoded(features)
        columns = self.score_columns(effects)
        extrapolated = self.extrapolated(features)
        if self.support is not None:
            columns["extrapolated"] = extrapolated
        if pricing is not None:
            menu = pricing.policy.menu(self.offers, self.forecast(features, effects))
            arm = menu.at(np.array(pricing.prices)).arm
            columns["offer"] = self.labels(np.where(extrapolated, 0, arm))
        return pd.DataFrame(columns, table.index if isinstance(table, pd.DataFrame) else None)
