"""Each arm's outcome on the scale that suits it, and how noisy each row is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from liftline.inference import Boosting, Nuisances, Sample
from liftline.inference.arrays import Floats, Ints
from liftline.inference.encoding import Features
from liftline.inference.predictors import Predictor
from liftline.inference.regression import cross_fit
from liftline.inference.stored import stored
from liftline.models.auto.candidate import Candidate
from liftline.models.auto.terms import SparseTerms

_MIN_POSITIVE_ROWS = 30
_VARIANCE_MODEL = Boosting(
    learning_rate=0.2,
    leaves=4,
    min_leaf=50,
    min_leaf_share=0.02,
    patience=6,
    options={"objective": "gamma", "max_delta_step": 1.0},
)


@stored("auto_product")
@dataclass(frozen=True, eq=False)
class Product:
    parts: tuple[Predictor, ...]
    scale: float | Floats

    def predict(self, features: Features) -> Floats:
        return self.scale * np.prod([part.predict(features) for part in self.parts], axis=0)


def is_amount(sample: Sample, fold: Ints) -> bool:
    """Whether the outcome is never negative, and often enough above zero without any one fold."""
    positive = np.bincount(fold, (sample.outcome > 0) & (sample.units.weights > 0))
    return bool(sample.outcome.min() >= 0 and positive.sum() - positive.max() >= _MIN_POSITIVE_ROWS)


def try_relative(terms: SparseTerms, weights: Floats) -> Candidate:
    """Outcomes on which an offer acts in proportion: the odds of any, times how much if any."""
    outcome, own = terms.sample.outcome, (np.arange(len(weights)), terms.sample.arm)
    positive = outcome > 0
    if terms.sample.binary:
        return terms.fit(outcome, weights, "logit")
    size = terms.fit(np.log(np.where(positive, outcome, 1)), weights * positive, "log")
    parts = [size] if positive.all() else [size, terms.fit(positive * 1.0, weights, "logit")]
    # The mean of a logarithm understates the mean.
    scale = weights @ outcome / (weights * positive @ size.held_out[own])
    return Candidate(
        scale * np.prod([part.held_out for part in parts], axis=0),
        lambda: Product(tuple(part.predictor for part in parts), float(scale)),
    )


def blended(nuisances: Nuisances, outcomes: Floats, sample: Sample, weights: Floats) -> Nuisances:
    """The mix of two out-of-fold predictions that has the least squared error."""
    own = np.arange(len(sample)), sample.arm
    gap = nuisances.outcome[own] - outcomes[own]
    weighted = gap * weights
    share = np.clip(weighted @ (sample.outcome - outcomes[own]) / (weighted @ gap or 1), 0, 1)
    return Nuisances(nuisances.propensity, outcomes + share * (nuisances.outcome - outcomes))


def precisions(sample: Sample, nuisances: Nuisances, fold: Ints, seed: int) -> Floats:
    """Each row's inverse variance, given its features and not its arm. Their mean is 1."""
    if sample.binary:
        chance = nuisances.outcome.clip(1e-4, 1 - 1e-4)
        variance = (nuisances.propensity * chance * (1 - chance)).sum(axis=1)
    else:
        squares = (sample.outcome - nuisances.outcome[np.arange(len(sample)), sample.arm]) ** 2
        squares = squares.clip(max=np.quantile(squares, 0.999))
        squares = squares / (squares.mean() or 1) + 0.01
        features = sample.features.with_columns(nuisances.baseline[:, None], "baseline")
        variance = cross_fit(_VARIANCE_MODEL, features, squares, sample.units, fold, seed=seed)
    # The floor keeps rows that merely seem quiet from deciding for all the others.
    inverse = 1 / (variance + 0.1 * np.median(variance))
    return inverse / (sample.units.shares @ inverse)
