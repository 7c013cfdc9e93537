"""Whole learners as candidates: Liftline's own, or any with scikit-uplift's interface."""

from __future__ import annotations

import threading
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from liftline.errors import LiftlineError
from liftline.inference import CrossFit
from liftline.inference.encoding import Features
from liftline.inference.predictors import Predictor
from liftline.inference.stored import stored
from liftline.models.auto.candidate import Candidate
from liftline.models.base import UpliftModel
from liftline.numerics.arrays import Floats, Ints

# scikit-uplift's models keep their last predictions on themselves, so threads would mix them up.
_ONE_AT_A_TIME = threading.RLock()


@stored("auto_guest")
@dataclass(frozen=True, eq=False)
class OneLearnerAnOffer:
    learners: tuple[Any, ...]

    def predict(self, features: Features) -> Floats:
        with _ONE_AT_A_TIME:
            effects = np.column_stack([one.predict(features.dense) for one in self.learners])
        if effects.shape != (len(features), len(self.learners)) or not np.isfinite(effects).all():
            name = type(self.learners[0]).__name__
            raise LiftlineError(f"The candidate {name} must predict one finite number a row.")
        return effects


def named_guests(given: Any, taken: Container[str]) -> dict[str, Any]:
    """A user's candidates by name. Those in a list are named by their class and position."""
    if given is None:
        return {}
    if isinstance(given, list | tuple):
        given = {f"{type(guest).__name__} {place}": guest for place, guest in enumerate(given, 1)}
    if not isinstance(given, dict):
        raise LiftlineError("`candidates` is a list of learners, or a dict of them by name.")
    for name, guest in given.items():
        if name in taken:
            raise LiftlineError(f"A built-in candidate is named {name!r}. Choose another name.")
        if isinstance(guest, type) or not (hasattr(guest, "fit") and hasattr(guest, "predict")):
            raise LiftlineError(
                f"The candidate {name!r} is not a learner. Give an instance with "
                "fit(X, y, treatment) and predict(X)."
            )
    return given


def try_guest(guest: Any, crossfit: CrossFit, folds: Ints) -> Candidate:
    sample = crossfit.sample
    held_out = np.empty((len(sample), len(sample.offers)))
    for fold in np.unique(folds):
        held = folds == fold
        rest = replace(sample, propensity=crossfit.overlap.propensity).take(~held)
        fitted = _fit(guest, replace(crossfit, sample=rest, folds=None))
        held_out[held] = fitted.predict(sample.features.take(held))
    return Candidate(held_out, lambda: _fit(guest, crossfit))


def _fit(guest: Any, crossfit: CrossFit) -> Predictor:
    if isinstance(guest, UpliftModel):
        if guest.outcome_model is not None:
            crossfit = replace(crossfit, outcome_model=guest.outcome_model)
        return clone(guest).fit_shared(crossfit).effect_
    sample = crossfit.sample
    outcome = sample.outcome.astype(int) if sample.binary else sample.outcome
    learners = tuple(clone(guest, safe=False) for _ in sample.offers)
    # That interface has no weights, so rows are repeated or left out in proportion to theirs.
    luck = np.random.default_rng(crossfit.seed).random(len(sample))
    copies = (sample.units.weights / sample.units.weights.mean() + luck).astype(int)
    for code, learner in enumerate(learners, 1):
        rows = np.repeat(np.arange(len(sample)), copies * np.isin(sample.arm, (0, code)))
        learner.fit(sample.features.dense[rows], outcome[rows], sample.arm[rows] // code)
    return OneLearnerAnOffer(learners)
