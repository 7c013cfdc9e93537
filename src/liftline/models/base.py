"""The contract that every learner keeps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from liftline.errors import LiftlineError
from liftline.inference import CrossFit, Sample, stored
from liftline.inference.encoding import Features
from liftline.inference.predictors import Predictor
from liftline.numerics.arrays import Floats


@dataclass(eq=False, repr=False, kw_only=True)
class UpliftModel(BaseEstimator):
    """Predicts what each offer adds to a row's outcome, compared with `control`.

    `outcome_model` and `propensity_model` are `Boosting` settings or scikit-learn estimators;
    the latter may also be "auto", "logistic" or "lightgbm". `folds` is a count, or a fold for
    each row. A learner adds its own settings as fields and implements `_fit`.
    """

    control: Any = None
    outcome_model: Any = None
    propensity_model: Any = "auto"
    folds: Any = None
    random_state: Any = 0

    __metadata_request__fit: ClassVar = dict.fromkeys(
        ("treatment", "propensity", "sample_weight", "groups"), True
    )
    __metadata_request__score: ClassVar = __metadata_request__fit

    def fit(
        self,
        X: Any,
        y: Any,
        treatment: Any,
        *,
        propensity: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn from features `X`, outcomes `y` and the arm that each row was in.

        `propensity` is estimated if left out; "randomized" uses the arms' shares; or give the
        known probabilities, per arm or per row. Rows of one of the `groups` stay in one fold.
        """
        sample = self._sample(X, y, treatment, propensity, sample_weight, groups)
        return self.fit_shared(self._own_cross_fit(sample))

    def fit_shared(self, crossfit: CrossFit) -> Self:
        """Learn from a sample whose nuisances other models may be using too."""
        sample = crossfit.sample
        if not sample.features.matrix.shape[1]:
            raise LiftlineError("An uplift model needs at least one feature.")
        self.effect_ = self._fit(crossfit)
        self.encoder_ = sample.features.encoder
        self.control_, self.offers_ = sample.arms[0], sample.offers
        self.binary_ = sample.binary and sample.dose is None
        return self

    def _fit(self, crossfit: CrossFit) -> Predictor:
        """Return what predicts the effects, (rows, offers). It must hold no training rows."""
        raise NotImplementedError

    def predict(self, X: Any) -> Floats:
        """The effects: (rows,) for one offer, (rows, offers) for several."""
        effects = self.predict_encoded(self._encode(X))
        return effects[:, 0] if len(self.offers_) == 1 else effects

    def effects(self, X: Any) -> pd.DataFrame:
        """The effects, in one column per offer."""
        return self._frame(self.predict_encoded(self._encode(X)), X, self.offers_)

    def predict_encoded(self, features: Features) -> Floats:
        """The effects, (rows, offers), for features from this model's `encoder_`."""
        if not len(features):
            return np.empty((0, len(self.offers_)))
        effects = self.effect_.predict(features)
        return effects.clip(-1, 1) if self.binary_ else effects

    def score(
        self,
        X: Any,
        y: Any,
        treatment: Any = None,
        *,
        propensity: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> float:
        """On held-out rows, the share of the R-loss of "no effect" that the model removes."""
        if treatment is None:
            raise LiftlineError(
                "Scoring needs `treatment`. For GridSearchCV to pass it on, first call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        sample = self._sample(X, y, treatment, propensity, sample_weight, groups)
        if sample.dose is None and sample.offers != self.offers_:
            raise LiftlineError(f"The model's offers are {self.offers_}; got {sample.offers}.")
        # Fixed nuisances, so that every model under comparison meets the same yardstick.
        residuals, shares = CrossFit(sample).residuals, sample.units.shares
        loss = shares @ residuals.squared_errors(self.predict_encoded(self._encode(X)))
        return float(1 - loss / (shares @ residuals.outcome**2))

    def save(self, path: str | Path) -> None:
        """Write the model to one file, which `liftline.models.load` opens."""
        self._require_fitted()
        stored.save(self, path)

    @property
    def n_features_in_(self) -> int:
        return len(self.encoder_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self.encoder_.names, object)

    def _sample(
        self, X: Any, y: Any, treatment: Any, propensity: Any, sample_weight: Any, groups: Any
    ) -> Sample:
        return Sample.of(
            X,
            y,
            treatment,
            control=self.control,
            propensity=propensity,
            sample_weight=sample_weight,
            groups=groups,
            continuous=getattr(self, "continuous", False),
        )

    def _cross_fit(self, sample: Sample) -> CrossFit:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        return CrossFit(sample, self.outcome_model, self.propensity_model, self.folds, int(seed))

    def _own_cross_fit(self, sample: Sample) -> CrossFit:
        """Nuisances that no other model will use, so a learner may settle for less."""
        return self._cross_fit(sample)

    def _encode(self, X: Any) -> Features:
        self._require_fitted()
        return self.encoder_.transform(X)

    def _require_fitted(self) -> None:
        if not hasattr(self, "encoder_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call `fit`.")

    @staticmethod
    def _frame(values: Floats, X: Any, columns: Sequence[Any]) -> pd.DataFrame:
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(values, index, list(columns), copy=False)


def fit_together(
    models: Sequence[UpliftModel],
    X: Any,
    y: Any,
    treatment: Any,
    *,
    propensity: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
) -> Sequence[UpliftModel]:
    """Fit several models on one set of nuisances. They must agree on the shared settings."""
    first = models[0]
    for name in (*UpliftModel._get_param_names(), "continuous"):
        if len({repr(getattr(model, name, False)) for model in models}) > 1:
            raise LiftlineError(f"Models that are fitted together need the same `{name}`.")
    sample = first._sample(X, y, treatment, propensity, sample_weight, groups)
    crossfit = first._cross_fit(sample)
    return [model.fit_shared(crossfit) for model in models]


def load(path: str | Path, *, allow_pickle: bool = False) -> UpliftModel:
    """Open a saved model. `allow_pickle` is needed only if it holds an estimator of your own."""
    model: UpliftModel = stored.load(path, allow_pickle=allow_pickle)
    return model
