"""The built-in candidates, and what they share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from liftline.inference import Boosting, CrossFit, Nuisances, Units
from liftline.inference.arrays import Floats, Ints
from liftline.inference.encoding import Features
from liftline.inference.nuisances import Residuals
from liftline.inference.predictors import Columns, Constant
from liftline.inference.regression import cross_fit, regress
from liftline.models.auto.candidate import Candidate
from liftline.models.auto.outcomes import blended, is_amount, precisions, try_relative
from liftline.models.auto.stacking import Judge
from liftline.models.auto.terms import SparseTerms
from liftline.models.auto.trends import try_trends
from liftline.models.outcome_learners import Differences

_MAX_FOLDS = 3
_BOOSTING = Boosting(rounds=200, learning_rate=0.07, leaves=8, min_leaf_share=0.01, patience=12)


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
        units = replace(sample.units, weights=sample.units.weights * self._precision)
        return Judge(Residuals.of(sample, self._nuisances), units, self.fold)

    @cached_property
    def _proportional(self) -> bool:
        return self.crossfit.sample.binary or is_amount(self.crossfit.sample, self.fold)

    @cached_property
    def _relative(self) -> Candidate:
        return try_relative(self._terms, self._credit(1.0))

    @cached_property
    def _additive(self) -> Candidate:
        return self._terms.fit(self.crossfit.sample.outcome, self._weights, "identity")

    @cached_property
    def _first_nuisances(self) -> Nuisances:
        """The best there is before the additive fit, whose weights come from these."""
        sample, shared = self.crossfit.sample, self.crossfit.nuisances
        if not self._proportional:
            return shared
        return blended(shared, self._relative.held_out, sample, sample.units.weights)

    @cached_property
    def _nuisances(self) -> Nuisances:
        sample = self.crossfit.sample
        return blended(self._first_nuisances, self._additive.held_out, sample, self._weights)

    @cached_property
    def _precision(self) -> Floats:
        return precisions(
            self.crossfit.sample, self._first_nuisances, self.fold, self.crossfit.seed
        )

    @cached_property
    def _weights(self) -> Floats:
        return self._credit(self._precision)

    def _credit(self, precision: Floats | float) -> Floats:
        """Row weights, scaled so that a likelihood claims the information a sandwich would."""
        units, residuals = self.crossfit.sample.units, self.crossfit.residuals
        scores = residuals.treatment.T * (residuals.outcome * precision)
        claimed, weighted = (scores**2 @ units.weights).sum(), scores * units.weights
        variance = (weighted**2).sum()
        if units.clusters is not None:
            totals = np.array([np.bincount(units.clusters, score) for score in weighted])
            variance = max(variance, (totals**2).sum())
        return units.weights * precision * (claimed / variance if variance else 1)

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
        """An X-learner on the improved nuisances, for whatever sums of products cannot express."""
        features, seed = self.informed_features, self.crossfit.seed
        problems = [self._imputed(code) for code in range(1, len(self.crossfit.sample.arms))]
        held_out = [cross_fit(_BOOSTING, features, *one, self.fold, seed=seed) for one in problems]
        return Candidate(
            np.column_stack(held_out),
            lambda: Columns(
                tuple(regress(_BOOSTING, features, *one, seed=seed) for one in problems)
            ),
        )

    def _imputed(self, code: int) -> tuple[Floats, Units]:
        sample, expected = self.crossfit.sample, self._nuisances.outcome
        offered, other = sample.arm == code, np.where(sample.arm == code, 0, code)
        rows, propensity = np.arange(len(sample)), self._nuisances.propensity
        imputed = (sample.outcome - expected[rows, other]) * np.where(offered, 1, -1)
        chance = propensity[rows, other] / (propensity[:, 0] + propensity[:, code])
        weights = self.judge.units.weights * (offered | (sample.arm == 0)) * chance**2
        return imputed, replace(sample.units, weights=weights)


def _differences(outcomes: Candidate) -> Candidate:
    held_out = outcomes.held_out
    return Candidate(
        held_out[:, 1:] - held_out[:, :1],
        lambda: Differences(outcomes.predictor, np.zeros(held_out.shape[1])),
    )
