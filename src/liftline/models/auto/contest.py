"""The built-in candidates, and what they share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from liftline.inference import CrossFit, Nuisances, Scores, Units
from liftline.inference.encoding import Features
from liftline.inference.nuisances import Residuals
from liftline.inference.predictors import Constant
from liftline.models.auto.boosting import try_boosting
from liftline.models.auto.candidate import Candidate
from liftline.models.auto.outcomes import blended, is_amount, try_relative
from liftline.models.auto.stacking import Judge
from liftline.models.auto.terms import SparseTerms
from liftline.models.auto.trends import try_trends
from liftline.models.auto.weighting import credited, evened, precisions
from liftline.models.outcome_learners import Differences
from liftline.numerics.arrays import Floats, Ints

_MAX_FOLDS = 3


@dataclass(frozen=True)
class Entry:
    """`prior` is the candidate's count in the weights' Dirichlet prior. One that is `informed`
    takes the predicted baseline as a further, last feature. One that is `needed` is fitted
    even when time has run out."""

    fit: Callable[[], Candidate]
    prior: float
    informed: bool = False
    needed: bool = False


@dataclass(frozen=True, eq=False)
class Contest:
    """`seconds` is the time for one fit of sparse terms."""

    crossfit: CrossFit
    seconds: float

    def entries(self) -> dict[str, Entry]:
        """The likeliest to matter come first, since time may run out."""
        entries = {"constant": Entry(self._constant, 0.1, needed=True)}
        if self._proportional:
            entries["relative terms"] = Entry(lambda: _differences(self._relative), 1, needed=True)
        return entries | {
            "additive terms": Entry(lambda: _differences(self._additive), 0.9, needed=True),
            "trends": Entry(self._trends, 0.12, informed=True),
            "residual terms": Entry(self._residual, 0.35, informed=True),
            "boosting": Entry(self._boosting, 0.06, informed=True),
        }

    @cached_property
    def fold(self) -> Ints:
        """The shared folds, merged into a few."""
        return np.unique(self.crossfit.fold, return_inverse=True)[1] % _MAX_FOLDS

    @cached_property
    def outcomes(self) -> Candidate:
        """Each arm's outcome, on the scale that predicts it better."""
        sample = self.crossfit.sample
        own = np.arange(len(sample)), sample.arm
        fits = [self._relative, self._additive] if self._proportional else [self._additive]
        return min(fits, key=lambda fit: self._weights @ (sample.outcome - fit.held_out[own]) ** 2)

    @cached_property
    def informed_features(self) -> Features:
        sample = self.crossfit.sample
        baseline = self.outcomes.held_out @ sample.arm_shares
        return sample.features.with_columns(baseline[:, None], "baseline")

    @cached_property
    def judge(self) -> Judge:
        sample = self.crossfit.sample
        units = replace(self._units, weights=self._units.weights * self._precision)
        return Judge(Residuals.of(sample, self._nuisances), units, self.fold)

    def plausible_shift(self, effects: Floats) -> Floats:
        """The least change that brings the average of `effects` into the doubly robust interval.

        The judge listens most to quiet rows, whose effects may be far from the average.
        """
        sample, overlap = self.crossfit.sample, self.crossfit.overlap
        scores = Scores.of(sample, replace(self._nuisances, propensity=overlap.propensity))
        intervals = [one.interval() for one in scores.average_effects(overlap.rows).values()]
        average = np.average(effects, axis=0, weights=sample.units.weights * overlap.rows)
        return average.clip(*np.transpose(intervals)) - average

    @cached_property
    def _proportional(self) -> bool:
        return self.crossfit.sample.binary or is_amount(self.crossfit.sample, self.fold)

    @cached_property
    def _relative(self) -> Candidate:
        return try_relative(self._terms, self._units, self._shared_residuals)

    @cached_property
    def _additive(self) -> Candidate:
        return self._terms.fit(self.crossfit.sample.outcome, self._weights, "identity")

    @cached_property
    def _first_nuisances(self) -> Nuisances:
        """The best there is before the additive fit, whose weights come from these."""
        sample, shared = self.crossfit.sample, self._evened[1]
        if not self._proportional:
            return shared
        return blended(shared, self._relative.held_out, sample, self._units.weights)

    @cached_property
    def _nuisances(self) -> Nuisances:
        sample = self.crossfit.sample
        return blended(self._first_nuisances, self._additive.held_out, sample, self._weights)

    @cached_property
    def _evened(self) -> tuple[Units, Nuisances]:
        return evened(self.crossfit.sample, self.crossfit.nuisances)

    @property
    def _units(self) -> Units:
        return self._evened[0]

    @cached_property
    def _shared_residuals(self) -> Residuals:
        return Residuals.of(self.crossfit.sample, self._evened[1])

    @cached_property
    def _precision(self) -> Floats:
        sample, seed = self.crossfit.sample, self.crossfit.seed
        return precisions(sample, self._units, self._first_nuisances, self.fold, seed)

    @cached_property
    def _weights(self) -> Floats:
        return credited(self._units, self._shared_residuals, self._precision)

    @cached_property
    def _terms(self) -> SparseTerms:
        sample = self.crossfit.sample
        return SparseTerms(sample, sample.features, self.fold, self.crossfit.seed, self.seconds)

    @cached_property
    def _informed_terms(self) -> SparseTerms:
        return replace(self._terms, features=self.informed_features)

    def _constant(self) -> Candidate:
        sample = self.crossfit.sample
        nothing = Constant(np.zeros(len(sample.offers)))
        return Candidate(nothing.predict(sample.features), lambda: nothing)

    def _residual(self) -> Candidate:
        left, propensity = self.judge.residuals.outcome, self._nuisances.propensity
        return _differences(self._informed_terms.fit(left, self._weights, "identity", propensity))

    def _trends(self) -> Candidate:
        return try_trends(self._informed_terms, self.judge, self._weights)

    def _boosting(self) -> Candidate:
        sample, propensity = self.crossfit.sample, self._nuisances.propensity
        features, seed = self.informed_features, self.crossfit.seed
        return try_boosting(sample, features, self.outcomes, propensity, self.judge, seed)


def _differences(outcomes: Candidate) -> Candidate:
    held_out = outcomes.held_out
    return Candidate(
        held_out[:, 1:] - held_out[:, :1],
        lambda: Differences(outcomes.predictor, np.zeros(held_out.shape[1])),
    )
