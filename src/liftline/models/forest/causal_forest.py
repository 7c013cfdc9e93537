"""The causal forest as a learner."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from liftline.inference import CrossFit
from liftline.inference.predictors import Predictor
from liftline.inference.stored import stored
from liftline.models.base import UpliftModel
from liftline.models.forest.ensemble import grow_forest


@stored("causal_forest")
@dataclass(eq=False, repr=False, kw_only=True)
class CausalForest(UpliftModel):
    """An honest generalised random forest (Athey, Tibshirani and Wager, 2019)."""

    n_estimators: int = 500
    min_samples_leaf: int | None = None
    max_samples: float = 0.5
    max_features: Any = "auto"
    n_jobs: int | None = None
    continuous: bool = False

    def _fit(self, crossfit: CrossFit) -> Predictor:
        forest, self._out_of_bag = grow_forest(
            crossfit.sample.features,
            crossfit.residuals,
            crossfit.sample.units,
            n_estimators=self.n_estimators,
            min_samples_leaf=self.min_samples_leaf,
            max_samples=self.max_samples,
            max_features=self.max_features,
            n_jobs=self.n_jobs,
            seed=crossfit.seed,
        )
        return forest
