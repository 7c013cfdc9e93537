"""The default base model: LightGBM, stopped early on rows that it holds out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from sklearn.base import BaseEstimator

from liftline.inference.encoding import Features
from liftline.inference.estimate import Units
from liftline.inference.predictors import Predictor
from liftline.inference.stored import stored
from liftline.numerics.arrays import Floats, Ints

_STOPPING_FOLDS = 6
_MIN_STOPPING_ROWS = 30


@stored("boosted_trees")
@dataclass(frozen=True, eq=False)
class BoostedTrees:
    booster: lightgbm.Booster

    def predict(self, features: Features) -> Floats:
        if not len(features):
            return np.empty(0)
        return np.asarray(self.booster.predict(features.matrix))


@stored("boosting")
@dataclass(eq=False, repr=False)
class Boosting(BaseEstimator):
    """Settings for LightGBM. Any learner takes them in place of a scikit-learn estimator.

    A leaf holds at least `min_leaf` rows and `min_leaf_share` of all rows. `patience=None` runs
    all `rounds`; otherwise a sixth of the rows decide when to stop, and `refit` then fits that
    many rounds on every row. `options` go to LightGBM as they are.
    """

    rounds: int = 500
    learning_rate: float = 0.1
    leaves: int = 12
    min_leaf: int = 15
    min_leaf_share: float = 0.002
    column_share: float = 0.8
    patience: int | None = 15
    refit: bool = False
    options: dict[str, Any] | None = None

    @property
    def sets_threads(self) -> bool:
        """LightGBM holds that setting for the whole process, so such fits must take turns."""
        return any("thread" in name or name == "n_jobs" for name in self.options or ())

    def train(
        self,
        features: Features,
        rows: Ints,
        target: Floats,
        units: Units,
        *,
        probability: bool,
        seed: int,
    ) -> Predictor:
        """Fit on `rows`, which ascend. `target` and `units` describe those rows alone."""
        settings = self._settings(len(rows), probability, seed)
        weights = units.weights / units.weights.mean()

        def dataset(chosen: Any) -> lightgbm.Dataset:
            subset = features.binned.subset(rows[chosen].tolist()).construct()
            return subset.set_label(target[chosen]).set_weight(weights[chosen])

        rounds = self.rounds
        if self.patience is not None:
            held = units.folds(_STOPPING_FOLDS, seed, target > 0 if probability else None) == 0
            if len(rows) < _MIN_STOPPING_ROWS or held.all():
                rounds = min(rounds, self.patience)
            else:
                stop = lightgbm.early_stopping(self.patience, verbose=False)
                booster = lightgbm.train(
                    settings, dataset(~held), rounds, [dataset(held)], callbacks=[stop]
                )
                if not self.refit:
                    return BoostedTrees(booster)
                rounds = max(booster.best_iteration, 1)
        return BoostedTrees(lightgbm.train(settings, dataset(slice(None)), rounds))

    def _settings(self, rows: int, probability: bool, seed: int) -> dict[str, Any]:
        return {
            "objective": "binary" if probability else "regression",
            "learning_rate": self.learning_rate,
            "num_leaves": self.leaves,
            "min_data_in_leaf": max(self.min_leaf, int(self.min_leaf_share * rows)),
            "feature_fraction": self.column_share,
            "lambda_l2": 1.0,
            "seed": seed,
            "verbosity": -1,
            # Left to itself LightGBM picks a layout by timing both, which changes the rounding.
            "force_col_wise": True,
            "deterministic": True,
            **(self.options or {}),
        }


def effect_boosting() -> Boosting:
    """Effects are fainter than outcomes, so their model takes smaller steps on larger leaves."""
    return Boosting(learning_rate=0.05, leaves=6, min_leaf_share=0.01, patience=20, refit=True)
