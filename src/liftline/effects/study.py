"""One sample's fitted models, made when a method first needs them and shared by the rest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from liftline.effects.estimands import Target, clipped, overlap_for
from liftline.effects.linear import logit_fit
from liftline.errors import LiftlineError
from liftline.inference import CrossFit, Estimate, Sample
from liftline.inference.nuisances import Overlap
from liftline.numerics.arrays import Floats, Ints, Mask
from liftline.numerics.linear import LogitFit, design_of

_SCREEN_ROWS = 20_000
_SCREEN_ARM_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Study(CrossFit):
    """Cross-fitting whose overlap is judged for the population that was asked about.

    `cells` numbers the groups within which matching must be exact.
    """

    estimand: str = "ate"
    trim: float | None = None
    cells: Ints | None = None

    @cached_property
    def overlap(self) -> Overlap:
        return overlap_for(self.sample, self._unclipped_propensity(), self.estimand, self.trim)

    @cached_property
    def rows(self) -> Mask:
        """The rows that overlap. Part of a large table is enough to show that all of them do."""
        unfitted = self.sample.propensity is None and "overlap" not in vars(self)
        if unfitted and not self.trim and (part := self.thinned()) is not self:
            try:
                if replace(part, folds=2).overlap.rows.all():
                    return np.ones(len(self.sample), bool)
            except LiftlineError:
                pass  # the whole table decides, and words the refusal
        return self.overlap.rows

    @cached_property
    def targets(self) -> list[Target]:
        return Target.each(self.estimand, self.sample, self.overlap.propensity)

    @cached_property
    def parametric(self) -> Parametric:
        kept = self if self.rows.all() else self.take(np.flatnonzero(self.rows))
        return Parametric(kept.sample, self.estimand, kept.cells, self.seed)

    @property
    def smooths(self) -> bool:
        return True

    def expected(self, target: Floats, among: Mask) -> Floats:
        """An out-of-fold fit of something other than the outcome, by the outcome's model if that
        can fit it."""
        from sklearn.base import is_classifier  # slow to load, and panels need none of it

        binary, model = bool(np.isin(target, (0, 1)).all()), self.outcome_model
        unsuited = model is not None and is_classifier(model) and not binary
        return self.out_of_fold(None if unsuited else model, target, among, probability=binary)

    def take(self, rows: Ints) -> Study:
        cells = None if self.cells is None else self.cells[rows]
        return replace(self, sample=self.sample.take(rows), cells=cells)

    def thinned(self) -> Study:
        """Enough rows, drawn at random, to learn how the arms were assigned."""
        count = len(self.sample)
        share = max(_SCREEN_ROWS / count, _SCREEN_ARM_ROWS / np.bincount(self.sample.arm).min())
        if share > 0.5:
            return self
        return self.take(np.flatnonzero(np.random.default_rng(self.seed).random(count) < share))


@dataclass(frozen=True, eq=False)
class Parametric:
    """The textbook models, linear in the features. Intervals can allow for fitting them."""

    sample: Sample
    estimand: str
    cells: Ints | None = None
    seed: int = 0

    @cached_property
    def design(self) -> Floats:
        return design_of(self.sample.features.dense)

    @cached_property
    def logit(self) -> LogitFit:
        sample = self.sample
        return logit_fit(self.design, sample.arm, len(sample.arms), sample.units.weights)

    @property
    def chances(self) -> Floats:
        """The propensity, not clipped."""
        known = self.sample.propensity
        return self.logit.chances.T if known is None else known

    @cached_property
    def overlap(self) -> Overlap:
        return clipped(self.sample, self.chances, self.estimand)

    @cached_property
    def targets(self) -> list[Target]:
        return Target.each(self.estimand, self.sample, self.overlap.propensity)

    @cached_property
    def unclipped_targets(self) -> list[Target]:
        """For methods that only rank by the propensity, where clipping would make false ties."""
        return Target.each(self.estimand, self.sample, self.chances.clip(1e-200))

    def shares(self, weights: Floats | Mask) -> Floats:
        counted = self.sample.units.weights * weights
        return counted / counted.sum()

    def reweighting_influence(self, target: Target, influence: Floats) -> Floats:
        """The influence of weighted residuals, with what fitting the propensity takes from it."""
        if self.sample.propensity is not None:
            return influence
        return influence + self.logit.influence(target.weight_slopes * influence)


@dataclass(frozen=True, eq=False)
class Contrast:
    """One offer against control, and the row weights that make the two alike.

    Matching adds its `pairs`, as row, match and distance, and the rows left `unmatched`.
    """

    effect: Estimate
    weights: Floats
    pairs: tuple[Ints, Ints, Floats] | None = None
    unmatched: Mask | None = None
