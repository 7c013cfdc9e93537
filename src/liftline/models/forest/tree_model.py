"""What the forest and the single tree share as learners."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from liftline.inference import CrossFit, Sample
from liftline.inference.nuisances import Residuals
from liftline.models.intervals import IntervalModel


class TreeModel(IntervalModel):
    def _own_cross_fit(self, sample: Sample) -> CrossFit:
        """A quicker default centring, if the propensity is known."""
        crossfit = self._cross_fit(sample)
        if sample.propensity is not None and self.outcome_model is None and self.folds is None:
            return Uncentred(sample, seed=crossfit.seed)
        return crossfit


class Uncentred(CrossFit):
    """Known propensities, and an outcome that has lost only its mean. Trees do the rest."""

    @cached_property
    def residuals(self) -> Residuals:
        sample = self.sample
        outcome = sample.outcome - sample.units.shares @ sample.outcome
        if sample.dose is not None:
            return Residuals(outcome, self.unexplained(sample.dose)[:, np.newaxis])
        return Residuals(outcome, (sample.indicators - self.overlap.propensity)[:, 1:])
