"""All that a registered version needs in order to score, and how it answers a request."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from liftline.data import Spec
from liftline.evaluation.drift import Distribution
from liftline.inference.arrays import Floats
from liftline.inference.encoding import Features
from liftline.inference.predictors import Predictor
from liftline.inference.stored import stored
from liftline.models import UpliftModel
from liftline.models.response import Response
from liftline.targeting import Forecast, Policy
from liftline.targeting.allocation import Allocation, Plan


class Pricing(Spec):
    """A policy, and the prices of money and of each capped offer at its last allocation."""

    policy: Policy
    prices: tuple[float, ...]

    @classmethod
    def of(cls, policy: Policy, plan: Allocation | Plan) -> Pricing:
        bare = Policy.model_validate(policy.model_dump(include=set(Policy.model_fields)))
        return cls(policy=bare, prices=tuple(plan.prices))

    @property
    def marginal_return(self) -> float:
        return self.prices[0] + self.policy.min_return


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
