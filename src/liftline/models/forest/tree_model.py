"""What the forest and the single tree share as learners."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

import numpy as np

from liftline.inference import CrossFit
from liftline.inference.nuisances import Residuals
from liftline.models.intervals import IntervalModel


class TreeModel(IntervalModel):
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
        """As `UpliftModel.fit`, with a quicker default centring if the propensity is known."""
        sample = self._sample(X, y, treatment, propensity, sample_weight, groups)
        crossfit = self._cross_fit(sample)
        if sample.propensity is not None and self.outcome_model is None and self.folds is None:
            crossfit = Uncentred(sample, seed=crossfit.seed)
        return self.fit_shared(crossfit)


class Uncentred(CrossFit):
    """Known propensities, and an outcome that has lost only its mean. Trees do the rest."""

    @cached_property
    def residuals(self) -> Residuals:
        sample = self.sample
        outcome = sample.outcome - sample.units.shares @ sample.outcome
        if sample.dose is not None:
            return Residuals(outcome, self.unexplained(sample.dose)[:, np.newaxis])
        return Residuals(outcome, (sample.indicators - self.overlap.propensity)[:, 1:])
