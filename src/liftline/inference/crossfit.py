"""One sample's nuisances, fitted when first needed and shared by all who need them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from liftline.errors import LiftlineError
from liftline.inference.estimate import Estimate
from liftline.inference.nuisances import Nuisances, Overlap, Residuals
from liftline.inference.sample import Sample
from liftline.inference.scores import Scores
from liftline.numerics.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class CrossFit:
    """`folds` is a count, or each row's fold. By default large samples get fewer folds.
    `measuring` says that the scores will become estimates with intervals."""

    sample: Sample
    outcome_model: Any = None
    propensity_model: Any = "auto"
    folds: int | Ints | None = None
    seed: int = 0
    measuring: bool = field(default=False, kw_only=True)

    @property
    def smooths(self) -> bool:
        """With a known propensity, no error of the outcome model can bias an estimate. With
        clusters, leaving out one row at a time would choose too weak a penalty for the spline."""
        sample = self.sample
        return self.measuring and sample.propensity is None and sample.units.clusters is None

    @cached_property
    def fold(self) -> Ints:
        """Each row's fold."""
        rows = len(self.sample)
        folds = self.folds
        if folds is None:
            folds = 5 if rows < 20_000 else 3 if rows < 200_000 else 2
        if isinstance(folds, int | np.integer):
            folds = self.sample.folds(max(int(folds), 1), self.seed)
        if np.shape(folds) != (rows,) or np.ptp(folds) == 0:
            raise LiftlineError("`folds` is a count of at least 2, or a fold number for each row.")
        return np.asarray(folds)

    @cached_property
    def overlap(self) -> Overlap:
        return Overlap.of(self.sample, self._unclipped_propensity())

    def _unclipped_propensity(self) -> Floats:
        if self.sample.propensity is not None:
            return self.sample.propensity
        from liftline.inference.propensity import estimate_propensity

        return estimate_propensity(self.sample, self.fold, self.propensity_model, self.seed)

    @cached_property
    def nuisances(self) -> Nuisances:
        sample, propensity = self.sample, self.overlap.propensity
        if not sample.features.matrix.shape[1]:
            return Nuisances.by_stratum(sample, propensity, np.zeros(len(sample), np.intp))
        outcomes = self.out_of_fold(
            self.outcome_model, sample.outcome, sample.indicators, probability=sample.binary
        )
        return Nuisances(propensity, outcomes)

    @cached_property
    def scores(self) -> Scores:
        return Scores.of(self.sample, self.nuisances)

    @cached_property
    def residuals(self) -> Residuals:
        sample = self.sample
        if sample.dose is None:
            return Residuals.of(sample, self.nuisances)
        baseline = self.out_of_fold(self.outcome_model, sample.outcome, probability=sample.binary)
        return Residuals(sample.outcome - baseline, self.unexplained(sample.dose)[:, None])

    def unexplained(self, amount: Floats) -> Floats:
        """A continuous treatment, or a function of it, less what the features predict of it."""
        if self.sample.propensity is not None:  # randomized
            return amount - self.sample.units.shares @ amount
        model = None if isinstance(self.propensity_model, str) else self.propensity_model
        left = amount - self.out_of_fold(model, amount)
        if left.var() < 0.01 * amount.var():
            raise LiftlineError(
                "The features all but fix the amount of the treatment, so its effect cannot be "
                "told from theirs. Vary the amount at random for some customers."
            )
        return left

    def average_effects(self) -> dict[Any, Estimate]:
        """Each offer's average effect, on the rows where the arms overlap."""
        return self.scores.average_effects(self.overlap.rows)

    def out_of_fold(
        self, model: Any, target: Floats, among: Mask | None = None, *, probability: bool = False
    ) -> Floats:
        from liftline.inference.regression import cross_fit
        from liftline.inference.smooth import SplineThenBoosting

        if model is None and self.smooths:
            model = SplineThenBoosting()
        return cross_fit(
            model,
            self.sample.features,
            target,
            self.sample.units,
            self.fold,
            among=among,
            probability=probability,
            seed=self.seed,
        )
