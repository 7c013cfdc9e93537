"""Boosted effects, for whatever sums of products cannot express."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from liftline.inference import Sample
from liftline.inference.boosting import Boosting
from liftline.inference.encoding import Features
from liftline.inference.predictors import Columns, Predictor
from liftline.inference.regression import regress
from liftline.models.auto.candidate import Candidate
from liftline.models.auto.stacking import Judge
from liftline.numerics.arrays import Floats, Mask

_BOOSTING = Boosting(rounds=200, learning_rate=0.07, leaves=8, min_leaf_share=0.01, patience=12)


def try_boosting(
    sample: Sample,
    informed: Features,
    outcomes: Candidate,
    propensity: Floats,
    judge: Judge,
    seed: int,
) -> Candidate:
    """An X-learner on `outcomes`.

    Each fold's fit imputes with the outcome model that left out that same fold. Out-of-fold
    outcomes would carry the fold's own noise into its prediction, and the judge would reward it.
    """

    def fit(outcome_model: Predictor, among: Mask) -> Columns:
        expected, parts = outcome_model.predict(sample.features), []
        for code in range(1, len(sample.arms)):
            offered = sample.arm == code
            imputed = np.where(
                offered, sample.outcome - expected[:, 0], expected[:, code] - sample.outcome
            )
            chance = propensity[:, code] / (propensity[:, 0] + propensity[:, code])
            weights = (offered - chance) ** 2 * (among & (offered | (sample.arm == 0)))
            units = replace(judge.units, weights=judge.units.weights * weights)
            parts.append(regress(_BOOSTING, informed, imputed, units, seed=seed))
        return Columns(tuple(parts))

    held_out = np.empty((len(sample), len(sample.offers)))
    for fold, trial in enumerate(outcomes.trials):
        held = judge.fold == fold
        held_out[held] = fit(trial, ~held).predict(informed.take(held))
    return Candidate(held_out, lambda: fit(outcomes.predictor, np.ones(len(sample), bool)))
