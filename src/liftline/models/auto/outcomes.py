"""Each arm's outcome on the scale that suits it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from liftline.inference import Nuisances, Sample, Units
from liftline.inference.encoding import Features
from liftline.inference.nuisances import Residuals
from liftline.inference.predictors import Predictor
from liftline.inference.stored import stored
from liftline.models.auto.candidate import Candidate
from liftline.models.auto.terms import SparseTerms
from liftline.models.auto.weighting import buyers, credited
from liftline.numerics.arrays import Floats, Ints

_MIN_POSITIVE_ROWS = 30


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


def try_relative(terms: SparseTerms, evened: Units, residuals: Residuals) -> Candidate:
    """Outcomes on which an offer acts in proportion: the odds of any, times how much if any."""
    outcome, own = terms.sample.outcome, (np.arange(len(evened)), terms.sample.arm)
    positive, weights = outcome > 0, credited(evened, residuals)
    if terms.sample.binary:
        return terms.fit(outcome, weights, "logit")
    of_buyers = credited(buyers(terms.sample), residuals)
    size = terms.fit(np.log(np.where(positive, outcome, 1)), of_buyers, "log")
    parts = [size] if positive.all() else [size, terms.fit(positive * 1.0, weights, "logit")]
    # The mean of a logarithm understates the mean.
    scale = weights @ outcome / (weights * positive @ size.held_out[own])
    trials = zip(*(part.trials for part in parts), strict=True)
    return Candidate(
        scale * np.prod([part.held_out for part in parts], axis=0),
        lambda: Product(tuple(part.predictor for part in parts), float(scale)),
        tuple(Product(fits, float(scale)) for fits in trials),
    )


def blended(nuisances: Nuisances, outcomes: Floats, sample: Sample, weights: Floats) -> Nuisances:
    """The mix of two out-of-fold predictions that has the least squared error."""
    own = np.arange(len(sample)), sample.arm
    gap = nuisances.outcome[own] - outcomes[own]
    weighted = gap * weights
    share = np.clip(weighted @ (sample.outcome - outcomes[own]) / (weighted @ gap or 1), 0, 1)
    return Nuisances(nuisances.propensity, outcomes + share * (nuisances.outcome - outcomes))
