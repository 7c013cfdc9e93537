"""The fitted blend, held to what is possible."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from liftline.inference.encoding import Features
from liftline.inference.predictors import Predictor
from liftline.inference.stored import stored
from liftline.models.auto.candidate import Candidate
from liftline.models.auto.contest import Contest
from liftline.numerics.arrays import Floats
from liftline.numerics.threads import in_threads

_BLOCK_ROWS = 32_768


@stored("auto_ensemble")
@dataclass(frozen=True, eq=False)
class Ensemble:
    """Effects are `level` plus the weighted `members`, each (informed, predictor, weight).

    The baseline is `surface`'s outcomes mixed by the arms' `shares`; informed members take it as
    a last feature. Effects never fall along the offers at the positions `ladder`.
    """

    surface: Predictor
    shares: Floats
    members: tuple[tuple[bool, Predictor, float], ...]
    level: Floats
    ladder: tuple[int, ...]
    bounds: Floats

    @classmethod
    def of(
        cls, contest: Contest, chosen: list[tuple[bool, Candidate, float]], ladder: tuple[int, ...]
    ) -> Ensemble:
        sample, judge = contest.crossfit.sample, contest.judge
        members = tuple((informed, one.predictor, weight) for informed, one, weight in chosen)
        bounds = [0 if sample.outcome.min() >= 0 else -np.inf, 1 if sample.binary else np.inf]
        level: Floats = np.zeros(len(sample.offers))
        surface = contest.outcomes.predictor
        raw = cls(surface, sample.arm_shares, members, level, ladder, np.array(bounds, float))
        # The orthogonal loss sets the level, whatever the members made of it.
        effects = _in_blocks(raw._effects, sample.features)
        level = judge.level(effects)
        return replace(raw, level=level + contest.plausible_shift(effects + level))

    def outcomes(self, features: Features) -> Floats:
        if not len(features):
            return np.empty((0, len(self.shares)))
        return _in_blocks(self._outcomes, features)

    def _effects(self, features: Features) -> Floats:
        return self._blend(features)[1]

    def _blend(self, features: Features) -> tuple[Floats, Floats]:
        baseline = (self.surface.predict(features) * self.shares).sum(axis=1)
        extended = features.with_columns(baseline[:, None], "baseline")
        effects = np.tile(self.level, (len(features), 1))
        for informed, predictor, weight in self.members:
            effects += weight * predictor.predict(extended if informed else features)
        return baseline, effects

    def _outcomes(self, features: Features) -> Floats:
        baseline, effects = self._blend(features)
        if self.ladder:
            effects[:, self.ladder] = rising(effects[:, self.ladder])
        control = baseline - (effects * self.shares[1:]).sum(axis=1)
        return np.column_stack([control, control[:, None] + effects]).clip(*self.bounds)

    def predict(self, features: Features) -> Floats:
        outcomes = self.outcomes(features)
        return outcomes[:, 1:] - outcomes[:, :1]


def _in_blocks(work: Callable[[Features], Floats], features: Features) -> Floats:
    starts = range(0, len(features), _BLOCK_ROWS)
    blocks = [features.take(slice(start, start + _BLOCK_ROWS)) for start in starts]
    return np.vstack(in_threads(work, blocks, None))


def rising(values: Floats) -> Floats:
    """The nearest rows that never fall from left to right, by the max-min formula."""
    result = np.full(values.shape, -np.inf)
    for start in range(values.shape[1]):
        means = values[:, start:].cumsum(axis=1) / np.arange(1, values.shape[1] - start + 1)
        lowest = np.minimum.accumulate(means[:, ::-1], axis=1)[:, ::-1]
        result[:, start:] = np.maximum(result[:, start:], lowest)
    return result
