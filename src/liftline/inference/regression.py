"""Fitting one base model, be it the default boosting or any scikit-learn estimator."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from liftline.errors import LiftlineError
from liftline.inference.boosting import Boosting
from liftline.inference.encoding import Features
from liftline.inference.estimate import Units
from liftline.inference.predictors import Constant, Predictor
from liftline.inference.stored import stored
from liftline.numerics.arrays import Floats, Ints, Mask
from liftline.numerics.threads import sharing_cores

_CHECKED_ROWS = 1_000
_CLASS_WEIGHTING = {"class_weight", "scale_pos_weight", "is_unbalance", "auto_class_weights"}


@stored("fitted_estimator")
@dataclass(frozen=True, eq=False)
class FittedEstimator:
    estimator: Any

    def predict(self, features: Features) -> Floats:
        if not len(features):
            return np.empty(0)
        if is_classifier(self.estimator):
            return np.asarray(self.estimator.predict_proba(features.dense)[:, 1], float)
        return np.asarray(self.estimator.predict(features.dense), float).ravel()


def regress(
    model: Any,
    features: Features,
    target: Floats,
    units: Units,
    *,
    rows: Ints | None = None,
    probability: bool = False,
    seed: int = 0,
) -> Predictor:
    """Estimate the mean of `target` given the features, from `rows` (ascending) or from all.

    `target` and `units` cover every row. `probability` says that the target is 0 or 1.
    """
    rows = np.flatnonzero(units.weights) if rows is None else rows[units.weights[rows] > 0]
    if not len(rows):
        raise LiftlineError("An arm has too few rows, or too few groups, to hold any of them out.")
    target, units = target[rows], units.take(rows)
    if np.ptp(target) == 0 or not features.matrix.shape[1]:
        return Constant(float(units.shares @ target))
    model = Boosting() if model is None else model
    if isinstance(model, Boosting):
        return model.train(features, rows, target, units, probability=probability, seed=seed)
    estimator = _seeded_clone(model, seed)
    if is_classifier(estimator):
        _refuse_unsuitable_classifier(estimator, probability)
    labels = target.astype(int) if is_classifier(estimator) else target
    estimator.fit(features.dense[rows], labels, **_weight_argument(estimator, units.weights))
    fitted = FittedEstimator(estimator)
    if is_classifier(estimator):
        _refuse_uncalibrated(fitted, features, rows, target, units)
    return fitted


def cross_fit(
    model: Any,
    features: Features,
    target: Floats,
    units: Units,
    folds: Ints,
    *,
    among: Mask | None = None,
    probability: bool = False,
    seed: int = 0,
) -> Floats:
    """Each row's prediction by a model fitted on the other folds' rows that are `among`.

    If that is (rows, groups), so is the result: each group has a model of its own.
    """
    among = np.ones(len(target), bool) if among is None else among
    groups, predictions = among.reshape(len(target), -1).T, np.empty(among.shape)

    def predict(task: tuple[int, int]) -> None:
        group, held = task[0], folds == task[1]
        rows = np.flatnonzero(~held & groups[group])
        fitted = regress(
            model, features, target, units, rows=rows, probability=probability, seed=seed
        )
        predictions.reshape(len(target), -1)[held, group] = fitted.predict(features.take(held))

    tasks = list(product(range(len(groups)), np.unique(folds)))
    if model is None or (isinstance(model, Boosting) and not model.sets_threads):
        if features.matrix.shape[1]:
            _ = features.binned  # once, and on all cores
        sharing_cores(predict, tasks)
    else:  # a user's estimator may not be safe in threads
        for task in tasks:
            predict(task)
    return predictions


def _seeded_clone(model: Any, seed: int) -> Any:
    estimator = clone(model)
    unset = [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unset, seed))


def _weight_argument(estimator: Any, weights: Floats) -> dict[str, Floats]:
    if np.ptp(weights) <= 1e-9 * weights.max():
        return {}
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    if not (has_fit_parameter(estimator, "sample_weight") or hasattr(estimator, "refit")):
        raise LiftlineError(
            f"This fit weights its rows, and {type(estimator).__name__} takes no sample_weight. "
            "Choose an estimator that does."
        )
    return {f"{prefix}sample_weight": weights / weights.mean()}


def _refuse_unsuitable_classifier(estimator: Any, probability: bool) -> None:
    name = type(estimator).__name__
    if not probability:
        raise LiftlineError(f"{name} is a classifier, and this target is not 0/1. Use a regressor.")
    if not hasattr(estimator, "predict_proba"):
        raise LiftlineError(f"{name} gives no probabilities. Wrap it in CalibratedClassifierCV.")
    if "Calibrated" in name:
        return
    for setting, value in estimator.get_params().items():
        if setting.rpartition("__")[2] in _CLASS_WEIGHTING and value not in (None, False, 1):
            raise LiftlineError(
                f"{name} has {setting}={value!r}. Class weights distort probabilities, and "
                "effects are differences of probabilities. Remove that setting."
            )


def _refuse_uncalibrated(
    fitted: FittedEstimator, features: Features, rows: Ints, target: Floats, units: Units
) -> None:
    """Catches resampling and margin losses, which no setting gives away."""
    observed = units.mean(target)
    few = np.random.default_rng(0).choice(len(rows), _CHECKED_ROWS, p=units.shares)
    chances = fitted.predict(features.take(rows[few]))
    predicted, noise = chances.mean(), observed.std_error + chances.std() / np.sqrt(len(few))
    if abs(predicted - observed.value) > 4 * noise + 0.2 * min(observed.value, 1 - observed.value):
        raise LiftlineError(
            f"{type(fitted.estimator).__name__} predicts a rate of {predicted:.3f} where it is "
            f"{observed.value:.3f}, so its effects would be wrong. Remove any rebalancing, or "
            "wrap it in CalibratedClassifierCV."
        )
