"""A quick out-of-fold prediction of the outcome, boosted on the bins that the forest already has.

With known propensities, centring the outcome only removes noise and cannot bias the effects, so
it need not cost more than the learner itself, as a careful model for each arm would.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import special

from liftline.inference import CrossFit
from liftline.inference.nuisances import Residuals
from liftline.models.forest.binner import BINS
from liftline.models.forest.grower import MIN_MEMBERS, Grower, Rows, divide
from liftline.numerics.arrays import Floats
from liftline.numerics.threads import in_threads

_FEW_ROWS = 20_000
_TRAINING_ROWS = 30_000
_CHOOSING_ROWS = 4_000
_ROUNDS = 80
_PATIENCE = 3
_LEARNING_RATE = 0.4
_DEPTH = 3
_LEAF = 20
_LINEAR_COLUMNS = 40


class Uncentred(CrossFit):
    """Known propensities, and an outcome that has lost only its mean. Trees do the rest."""

    @classmethod
    def instead_of(cls, crossfit: CrossFit) -> CrossFit:
        """Unless propensities must be estimated, or the user has said how to fit the outcome."""
        sample = crossfit.sample
        chosen = crossfit.outcome_model is not None or crossfit.folds is not None
        if chosen or sample.propensity is None or sample.units.count() < MIN_MEMBERS:
            return crossfit
        return cls(sample, seed=crossfit.seed)

    @cached_property
    def residuals(self) -> Residuals:
        sample = self.sample
        outcome = sample.outcome - sample.units.shares @ sample.outcome
        if sample.dose is not None:
            return Residuals(outcome, self.unexplained(sample.dose)[:, np.newaxis])
        return Residuals(outcome, (sample.indicators - self.overlap.propensity)[:, 1:])


class Centred(Uncentred):
    """For a learner that has no bins of its own to share."""

    @cached_property
    def residuals(self) -> Residuals:
        plain, sample = super().residuals, self.sample
        return centred(Grower.of(sample.features, plain, sample.units), plain, self.seed)[1]


def centred(grower: Grower, residuals: Residuals, seed: int) -> tuple[Grower, Residuals]:
    """Both, less what the features still predict of the outcome."""
    expected = _expected_outcome(grower, residuals.outcome, seed)
    residuals = Residuals(residuals.outcome - expected, residuals.treatment)
    return grower.on(residuals), residuals


def _expected_outcome(grower: Grower, outcome: Floats, seed: int) -> Floats:
    count = 3 if len(outcome) < _FEW_ROWS else 2
    folds = grower.units.folds(count, seed)

    def predict(fold: int) -> Floats:
        rng = np.random.default_rng([seed, fold, 1])
        rows = np.flatnonzero((folds != fold) & (grower.units.weights > 0)).astype(np.uint32)
        return _boost(grower, outcome, divide(rows, _TRAINING_ROWS, rng)[0], rng)

    return np.choose(folds, in_threads(predict, range(count), grower.n_jobs))


def _linear(grower: Grower, outcome: Floats, rows: Rows) -> Floats:
    """A start for boosting: a line in the normal scores of the columns that clearly matter."""
    table, weights = grower.table, grower.units.weights[rows] / grower.units.weights[rows].mean()
    mean = np.mean(weights * outcome[rows])
    target, seen = outcome[rows] - mean, table.bins.take(rows, axis=1)
    noise = np.sum((weights * target) ** 2)
    scores, evidence = np.zeros((len(seen), BINS)), np.zeros(len(seen))
    for column in np.flatnonzero(table.levels == 0):
        counts = np.bincount(seen[column], weights, BINS)[1:]
        ranks = special.ndtri((counts.cumsum() - counts / 2 + 1) / (counts.sum() + 2))
        scores[column, 1:] = ranks - counts @ ranks / (counts.sum() or 1)
        chance = noise * (counts @ scores[column, 1:] ** 2) / len(rows)
        evidence[column] = (scores[column].take(seen[column]) @ (weights * target)) ** 2 / (
            chance or 1
        )
    columns = np.argsort(-evidence)[: min(np.count_nonzero(evidence > 9), _LINEAR_COLUMNS)]
    design = scores[columns[:, None], seen[columns]]
    slopes = np.linalg.solve(
        design * weights @ design.T + np.eye(len(columns)), design @ (weights * target)
    )
    expected = np.full(len(outcome), mean)
    for column, slope in zip(columns, slopes, strict=True):
        expected += (slope * scores[column]).take(table.bins[column])
    return expected


def _boost(grower: Grower, outcome: Floats, rows: Rows, rng: np.random.Generator) -> Floats:
    """Every row's prediction, learned from `rows`. Each step is measured on rows that did not
    choose its splits, and shrunk by the share of it that noise explains (James-Stein)."""
    weights = grower.units.weights
    if len(rows) < _LEAF:
        return np.zeros(len(outcome))
    expected = _linear(grower, outcome, rows)
    # A coin's effect on (coin x target) is the target's mean, so causal trees can regress.
    coin = rng.integers(2, size=len(outcome)) * 2.0 - 1
    regressor = grower.on(Residuals(coin * outcome, coin[:, None]))
    values, spread = regressor.table.values, regressor.scale[0]
    limits, idle = regressor.limits(_LEAF, len(grower.table.bins), _DEPTH), 0
    for _ in range(_ROUNDS):
        choosing, measuring = divide(rows, min(len(rows) // 2, _CHOOSING_ROWS), rng)
        values[choosing, 2] = (
            values[choosing, 1] * (outcome[choosing] - expected[choosing]) / spread
        )
        tree = regressor.tree(choosing, choosing.copy(), limits, rng)
        leaf = regressor.assemble([tree], limits, 1.0).only_leaves(grower.table.bins)
        own, left, weight = leaf[measuring], (outcome - expected)[measuring], weights[measuring]
        totals = np.bincount(own, weight * left, len(tree.moments))
        means = totals / (np.bincount(own, weight, len(totals)) + _LEAF / 4 * weight.mean())
        gain, by_chance = means @ totals, len(totals) * np.mean(weight * left**2)
        if gain > by_chance:
            expected += (_LEARNING_RATE * (1 - by_chance / gain) * means)[leaf]
        idle = 0 if gain > 1.5 * by_chance else idle + 1
        if idle == _PATIENCE:
            break
    return expected
