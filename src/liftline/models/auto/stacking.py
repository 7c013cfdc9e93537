"""Judging candidates on out-of-fold orthogonal loss, and weighting them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from liftline.inference import Estimate, Units
from liftline.inference.nuisances import Residuals
from liftline.numerics.arrays import Floats, Ints

# A lighter candidate changes next to nothing, and would still have to be stored and run.
_LEAST_WEIGHT = 0.07
_PRIOR_CHANCE_OF_VARIATION = 0.85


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

    def _centred(self, effects: Floats) -> Floats:
        centred = np.array(effects)
        for fold in np.unique(self.fold):
            held = self.fold == fold
            centred[held] -= effects[held].mean(axis=0)
        return centred

    def errors(self, effects: Floats) -> Floats:
        """What is left of each outcome, given out-of-fold `effects`."""
        centred = self._centred(effects)
        explained = self.residuals.treatment * (centred + self.level(centred))
        return self.residuals.outcome - explained.sum(axis=1)

    @cached_property
    def constant_errors(self) -> Floats:
        return self.errors(np.zeros(self.residuals.treatment.shape))

    def gain(self, effects: Floats) -> Estimate:
        """The share of a constant effect's loss that `effects` remove."""
        constant = self.constant_errors**2
        loss = float(self.units.shares @ constant) or 1.0
        return self.units.mean((constant - self.errors(effects) ** 2) / loss)

    def weights(self, candidates: list[Floats], prior: Floats) -> Floats:
        """Weights that sum to 1, for candidates of which the first is the constant.

        Differences in loss are noisy, so the weights follow them only as far as they are sure:
        `prior` holds the counts of a Dirichlet distribution. The constant also takes the
        posterior chance that effects do not vary at all.
        """
        deviance = self._deviance(candidates)
        alone = (deviance[0, 0] - deviance.diagonal()[1:]) / 2
        evidence = special.logsumexp(alone, b=prior[1:] / prior[1:].sum())
        varies = special.expit(evidence + special.logit(_PRIOR_CHANCE_OF_VARIATION))
        weights = varies * _most_probable(deviance, prior)
        weights[0] += 1 - varies
        weights[weights < min(_LEAST_WEIGHT, weights.max())] = 0
        return weights / weights.sum()

    def _deviance(self, candidates: list[Floats]) -> Floats:
        """A blend's loss, as a quadratic form in its weights and in units of its own noise."""
        errors = np.column_stack([self.errors(effects) for effects in candidates])
        loss = (errors.T * self.units.shares) @ errors
        best = errors[:, loss.diagonal().argmin()]
        gaps = errors - best[:, None]
        noise = sum(self.units.mean(gap * best).std_error ** 2 for gap in gaps.T)
        scale = (self.units.shares @ gaps**2).sum() / noise if noise > 0 else 0.0
        return (loss - loss.diagonal().min()) * scale


def _most_probable(deviance: Floats, prior: Floats) -> Floats:
    """The posterior mode of the weights' logarithms, which lies near the weights' mean."""
    weights, count = prior / prior.sum(), len(prior)
    for _ in range(200):
        # Newton's method on relative changes, which keep the sum at 1 and stop short of zero.
        system = np.zeros((count + 1, count + 1))
        system[:count, :count] = deviance * np.outer(weights, weights) + np.diag(prior)
        system[count, :count] = system[:count, count] = weights
        slope = prior - weights * (deviance @ weights)
        change = np.linalg.solve(system, np.append(slope, 0))[:count]
        weights = weights * (1 + change / max(1, -change.min() / 0.7))
        if np.abs(change).max() < 1e-6:
            break
    return weights
