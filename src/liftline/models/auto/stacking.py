"""Judging candidates on out-of-fold orthogonal loss, and weighting them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize, special

from liftline.inference import Estimate, Units
from liftline.inference.arrays import Floats, Ints
from liftline.inference.nuisances import Residuals

# A lighter candidate changes next to nothing, and would still have to be stored and run.
_LEAST_WEIGHT = 0.04


@dataclass(frozen=True, eq=False)
class Judge:
    """The R-loss, with the rows weighted by `units`.

    Only the way effects vary is judged. Every candidate's average is replaced by one common
    estimate, since a fold's average runs against that of the other folds.
    """

    residuals: Residuals
    units: Units
    fold: Ints

    def level(self, effects: Floats | float = 0.0) -> Floats:
        """The constant for each offer that is best added to `effects`."""
        treatment = self.residuals.treatment
        left = self.residuals.outcome - (treatment * effects).sum(axis=1)
        weighted = treatment.T * self.units.weights
        return np.linalg.lstsq(weighted @ treatment, weighted @ left)[0]

    def centred(self, effects: Floats) -> Floats:
        centred = np.array(effects)
        for fold in np.unique(self.fold):
            held = self.fold == fold
            centred[held] -= effects[held].mean(axis=0)
        return centred

    def errors(self, effects: Floats) -> Floats:
        """What is left of each outcome, given out-of-fold `effects`."""
        centred = self.centred(effects)
        explained = self.residuals.treatment * (centred + self.level(centred))
        return self.residuals.outcome - explained.sum(axis=1)

    @cached_property
    def constant_errors(self) -> Floats:
        return self.errors(np.zeros(self.residuals.treatment.shape))

    def gain(self, effects: Floats) -> Estimate:
        """The share of a constant effect's loss that `effects` remove."""
        constant = self.constant_errors**2
        loss = max(self.units.shares @ constant, np.finfo(float).tiny)
        return self.units.mean((constant - self.errors(effects) ** 2) / loss)

    def weights(self, candidates: list[Floats], prior: Floats) -> Floats:
        """Weights that sum to 1. `prior` holds the counts of a Dirichlet distribution.

        Differences in loss are noisy, so the weights follow them only as far as they are sure.
        """
        errors = np.column_stack([self.errors(effects) for effects in candidates])
        loss = (errors.T * self.units.shares) @ errors
        best = errors[:, loss.diagonal().argmin()]
        gaps = errors - best[:, None]
        noise = sum(self.units.mean(gap * best).std_error ** 2 for gap in gaps.T)
        if not noise > 0:
            return np.eye(len(prior))[loss.diagonal().argmin()]
        deviance = (loss - loss.diagonal().min()) * (self.units.shares @ gaps**2).sum() / noise
        weights = _most_probable(deviance, prior)
        weights[weights < min(_LEAST_WEIGHT, weights.max())] = 0
        return weights / weights.sum()


def _most_probable(deviance: Floats, prior: Floats) -> Floats:
    """The posterior mode of the weights' logarithms, which lies near the weights' mean."""

    def objective(logits: Floats) -> tuple[float, Floats]:
        logs = special.log_softmax(logits)
        weights = np.exp(logs)
        slope = weights * (deviance @ weights) - prior
        return weights @ deviance @ weights / 2 - prior @ logs, slope - weights * slope.sum()

    best = optimize.minimize(objective, np.log(prior), jac=True, method="BFGS")
    return special.softmax(best.x)
