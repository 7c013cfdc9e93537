"""The causal forest as a learner."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from liftline.errors import LiftlineError
from liftline.inference import CrossFit, Sample
from liftline.inference.encoding import Features
from liftline.inference.predictors import Predictor
from liftline.inference.stored import stored
from liftline.models.forest.centring import Uncentred
from liftline.models.forest.ensemble import grow_forest
from liftline.models.forest.predictor import Forest
from liftline.models.intervals import IntervalModel
from liftline.numerics.arrays import Floats

_MIN_TREES_FOR_INTERVALS = 20


@stored("causal_forest")
@dataclass(eq=False, repr=False, kw_only=True)
class CausalForest(IntervalModel):
    """An honest generalised random forest (Athey, Tibshirani and Wager, 2019).

    Each tree draws `max_samples` of the rows, a share or a count. Half of them choose its splits,
    leaving `min_samples_leaf` in a leaf, with each arm's share of that; the others fill the leaves.
    Left out, the leaf size follows the data. `n_jobs` is all cores by default, and never changes
    the result. With `continuous=True` the treatment is an amount, and the effect is per unit.
    """

    n_estimators: int = 500
    min_samples_leaf: int | None = None
    max_samples: float = 0.5
    max_features: Any = "auto"
    n_jobs: int | None = None
    continuous: bool = False

    def _own_cross_fit(self, sample: Sample) -> CrossFit:
        return Uncentred.instead_of(self._cross_fit(sample))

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
            centre=isinstance(crossfit, Uncentred),
        )
        return forest

    def predict_encoded(self, features: Features) -> Floats:
        return self._possible(self._forest.predict(features, self.n_jobs))

    @property
    def oob_prediction_(self) -> Floats:
        """Each training row's effect, from the trees that never saw it. It is not saved."""
        self._require_fitted()
        if not hasattr(self, "_out_of_bag"):
            raise AttributeError("Out-of-bag predictions are not saved. Read them after `fit`.")
        return self._as_predicted(self._possible(self._out_of_bag))

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the splits' gains beyond chance; a split counts by its rows."""
        return self._forest.importance

    @property
    def min_samples_leaf_(self) -> int:
        return self._forest.leaf_size

    def __getstate__(self) -> dict[str, Any]:
        return {key: item for key, item in super().__getstate__().items() if key != "_out_of_bag"}

    @property
    def _forest(self) -> Forest:
        self._require_fitted()
        assert isinstance(self.effect_, Forest)
        return self.effect_

    def _effects_errors_and_freedom(self, features: Features) -> tuple[Floats, Floats, Any]:
        forest = self._forest
        if forest.bag_share > 0.5 or len(forest.roots) < _MIN_TREES_FOR_INTERVALS:
            raise LiftlineError(
                "Intervals compare trees grown on different halves of the rows. Fit with "
                f"max_samples of at most 0.5 and at least {_MIN_TREES_FOR_INTERVALS} trees."
            )
        effects, errors = forest.predict_with_errors(features, self.n_jobs)
        return effects, errors, forest.members - 1
