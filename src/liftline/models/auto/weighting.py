"""How much each row should count, given its noise, its sampling weight and its cluster."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from liftline.inference import Nuisances, Sample, Units
from liftline.inference.boosting import Boosting
from liftline.inference.nuisances import Residuals
from liftline.inference.regression import cross_fit
from liftline.numerics.arrays import Floats, Ints

_VARIANCE_MODEL = Boosting(
    learning_rate=0.2,
    leaves=4,
    min_leaf=50,
    min_leaf_share=0.02,
    patience=6,
    options={"objective": "gamma", "max_delta_step": 1.0},
)


def precisions(sample: Sample, units: Units, nuisances: Nuisances, fold: Ints, seed: int) -> Floats:
    """Each row's inverse variance, given its features and not its arm. Their mean is 1."""
    if sample.binary:
        chance = nuisances.outcome.clip(1e-4, 1 - 1e-4)
        variance = (nuisances.propensity * chance * (1 - chance)).sum(axis=1)
    else:
        squares = (sample.outcome - nuisances.outcome[np.arange(len(sample)), sample.arm]) ** 2
        squares = squares.clip(max=np.quantile(squares, 0.999))
        squares = squares / (units.shares @ squares or 1) + 0.01
        features = sample.features.with_columns(nuisances.baseline[:, None], "baseline")
        variance = cross_fit(_VARIANCE_MODEL, features, squares, units, fold, seed=seed)
    # The floor keeps rows that merely seem quiet from deciding for all the others.
    inverse = 1 / (variance + 0.1 * np.median(variance))
    return inverse / (units.shares @ inverse)


def evened(sample: Sample, nuisances: Nuisances) -> tuple[Units, Nuisances]:
    """The weights, over the factor by which they raise the variance at each row's features and
    arm; and the nuisances of the population that these new weights describe.

    Where few non-buyers were kept, each with a large weight, likely buyers are known far less
    well than their total weight suggests. The factor does not depend on the row's outcome, so it
    adds no bias, and it makes a logistic fit as precise as one with a case-control offset.
    """
    if np.ptp(sample.units.weights) == 0:
        return sample.units, nuisances
    factor = _inflation(sample, nuisances.outcome)
    weights = sample.units.weights / factor[np.arange(len(sample)), sample.arm]
    chances = nuisances.propensity / factor
    return (
        replace(sample.units, weights=weights / weights.mean()),
        replace(nuisances, propensity=chances / chances.sum(axis=1, keepdims=True)),
    )


def _inflation(sample: Sample, expected: Floats) -> Floats:
    """(rows, arms): the typical weight of the rows that an arm's variance comes from."""
    weights, bought, arms = sample.units.weights, sample.outcome > 0, len(sample.arms)
    cell = 2 * sample.arm + bought
    if sample.outcome.min() < 0 or not np.bincount(cell, weights, 2 * arms).all():
        squares = (sample.outcome - expected[np.arange(len(sample)), sample.arm]) ** 2
        typical = _typical(weights, sample.arm, squares + 1e-9 * sample.outcome.var())
        return np.broadcast_to(typical, expected.shape)
    of_zeros, of_buyers = _typical(weights, cell).reshape(arms, 2).T
    chance = (expected / np.average(sample.outcome, weights=weights * bought)).clip(0, 1)
    return chance * of_zeros + (1 - chance) * of_buyers


def buyers(sample: Sample) -> Units:
    """The rows whose outcome is above zero, with their weights evened between the arms."""
    weights = sample.units.weights * (sample.outcome > 0)
    return replace(sample.units, weights=weights / _typical(weights, sample.arm)[sample.arm])


def _typical(weights: Floats, cell: Ints, importance: Floats | float = 1.0) -> Floats:
    """Each cell's weighted mean weight, or 1 if it has no weight."""
    mass, total = (np.bincount(cell, weights**power * importance) for power in (1, 2))
    return np.divide(total, mass, out=np.ones(len(mass)), where=mass > 0)


def credited(units: Units, residuals: Residuals, precision: Floats | float = 1.0) -> Floats:
    """Row weights, scaled so that a likelihood claims the information a sandwich would."""
    scores = residuals.treatment.T * (residuals.outcome * precision)
    claimed, weighted = (scores**2 @ units.weights).sum(), scores * units.weights
    variance = (weighted**2).sum()
    if units.clusters is not None:
        totals = np.array([np.bincount(units.clusters, score) for score in weighted])
        variance = max(variance, (totals**2).sum())
    return units.weights * precision * (claimed / variance if variance else 1)
