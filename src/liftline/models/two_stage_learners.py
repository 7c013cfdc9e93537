"""Learners that regress a stand-in for each row's effect: X, R, DR and the transformed outcome."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from liftline.inference import CrossFit, Nuisances, Scores, Units
from liftline.inference.boosting import effect_boosting
from liftline.inference.predictors import Columns, Predictor
from liftline.inference.regression import regress
from liftline.inference.stored import stored
from liftline.models.base import UpliftModel
from liftline.numerics.arrays import Floats, Mask


@dataclass(eq=False, repr=False, kw_only=True)
class TwoStageLearner(UpliftModel):
    """`effect_model` is the second stage: `Boosting` settings or a scikit-learn regressor."""

    effect_model: Any = None

    def _fit(self, crossfit: CrossFit) -> Predictor:
        sample = crossfit.sample
        model = effect_boosting() if self.effect_model is None else self.effect_model
        fitted = []
        for code in range(1, len(sample.arms)):
            target, weights = self._stand_in(crossfit, code)
            units = Units(sample.units.weights * weights, sample.units.clusters)
            fitted.append(regress(model, sample.features, target, units, seed=crossfit.seed))
        return Columns(tuple(fitted))

    def _stand_in(self, crossfit: CrossFit, code: int) -> tuple[Floats, Floats | float]:
        """Each row's stand-in for the effect of the arm `code`, and its weight."""
        raise NotImplementedError


def _head_to_head(crossfit: CrossFit, code: int) -> tuple[Mask, Mask, Floats]:
    """The rows in an offer, those in it or in control, and its chance among those two arms."""
    arm, propensity = crossfit.sample.arm, crossfit.overlap.propensity
    chance = propensity[:, code] / (propensity[:, 0] + propensity[:, code])
    return arm == code, (arm == code) | (arm == 0), chance


@stored("x_learner")
class XLearner(TwoStageLearner):
    """Regresses each row's outcome less the other arm's predicted one. It suits unequal arms.

    The textbook form fits one model an arm and blends them by the propensity. Weighting the rows
    gives that same blend from one model, which then needs no propensity to predict.
    """

    def _stand_in(self, crossfit: CrossFit, code: int) -> tuple[Floats, Floats]:
        offered, compared, chance = _head_to_head(crossfit, code)
        observed, expected = crossfit.sample.outcome, crossfit.nuisances.outcome
        imputed = np.where(offered, observed - expected[:, 0], expected[:, code] - observed)
        return imputed, compared * (offered - chance) ** 2


@stored("r_learner")
@dataclass(eq=False, repr=False, kw_only=True)
class RLearner(TwoStageLearner):
    """Non-parametric DML: regresses the outcome's residual on the treatment's.

    With `continuous=True` the treatment is an amount, and the effect is that of one more unit.
    """

    continuous: bool = False

    def _stand_in(self, crossfit: CrossFit, code: int) -> tuple[Floats, Floats]:
        if crossfit.sample.dose is not None:
            outcome, treatment = crossfit.residuals.outcome, crossfit.residuals.treatment[:, 0]
        else:
            offered, compared, chance = _head_to_head(crossfit, code)
            expected = crossfit.nuisances.outcome
            baseline = (1 - chance) * expected[:, 0] + chance * expected[:, code]
            outcome, treatment = crossfit.sample.outcome - baseline, compared * (offered - chance)
        ratio = np.divide(outcome, treatment, out=np.zeros(len(outcome)), where=treatment != 0)
        return ratio, treatment**2


@stored("dr_learner")
class DRLearner(TwoStageLearner):
    """Regresses the doubly robust score: right if either the propensity or the outcome model is."""

    def _stand_in(self, crossfit: CrossFit, code: int) -> tuple[Floats, float]:
        return crossfit.scores.effects[:, code - 1], 1.0


@stored("transformed_outcome")
class TransformedOutcome(TwoStageLearner):
    """Regresses the inverse-propensity score. It needs no outcome model, and is the noisiest."""

    def _stand_in(self, crossfit: CrossFit, code: int) -> tuple[Floats, float]:
        sample, propensity = crossfit.sample, crossfit.overlap.propensity
        # Centring changes no expectation, and keeps the outcome's level out of the noise.
        level = np.broadcast_to(sample.units.shares @ sample.outcome, propensity.shape)
        return Scores.of(sample, Nuisances(propensity, level)).effects[:, code - 1], 1.0
