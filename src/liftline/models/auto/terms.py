"""Fitting sparse terms: one chain a fold, which then carries on with every row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from joblib import Parallel, delayed

from liftline.inference import Sample
from liftline.inference.arrays import Floats, Ints
from liftline.inference.encoding import Features
from liftline.models.auto.candidate import Candidate
from liftline.models.auto.gibbs import Table
from liftline.models.auto.sampler import Chain, Draw, Problem
from liftline.models.auto.shapes import Shapes
from liftline.models.auto.surface import Surface, binned

# A chain warms up on few rows, is judged on more, and ends on all. These cap the first two.
_WARMING_ROWS, _TRIAL_ROWS = 20_000, 150_000
SW = dict(sweeps=24)


@dataclass(frozen=True, eq=False)
class SparseTerms:
    """Fits each arm's surface over `features`. One fit is meant to take `seconds` at most."""

    sample: Sample
    features: Features
    fold: Ints
    seed: int
    seconds: float = np.inf

    @cached_property
    def shapes(self) -> Shapes:
        return Shapes.of(self.features)

    @cached_property
    def table(self) -> Table:
        shapes = self.shapes
        bins = binned(self.features.matrix, shapes.edges)
        return Table(bins, shapes.values, shapes.prior, shapes.starts, shapes.feature)

    def fit(
        self, target: Floats, weights: Floats, link: str, propensity: Floats | None = None
    ) -> Candidate:
        """With the "log" link, `target` is already a logarithm. With a `propensity`, it is the
        outcome's residual, and only the differences between arms are modelled."""
        exposure = self.sample.indicators - (0.0 if propensity is None else propensity)
        centre, unit = 0.0, 1.0
        if link != "logit":
            centre = np.average(target, weights=weights) if propensity is None else 0.0
            unit = np.sqrt(np.average((target - centre) ** 2, weights=weights)) or 1.0
        problem = Problem(
            self.table,
            (target - centre) / unit,
            np.ascontiguousarray(exposure.T, np.float32),
            weights,
            logistic=link == "logit",
            baseline=propensity is None,
        )

        def average(draws: list[Draw]) -> Surface:
            terms, coefficients = map(np.vstack, zip(*draws, strict=True))
            surface = Surface.of(self.shapes, terms, coefficients * unit / len(draws), link)
            surface.single[0] += centre
            return surface

        return self._cross_fit(problem, average)

    def _cross_fit(self, problem: Problem, average: Callable[[list[Draw]], Surface]) -> Candidate:
        held_out = np.empty(problem.exposure.T.shape)
        used, sweeps, seconds = problem.weights > 0, SW["sweeps"], self.seconds

        def start(fold: int) -> Chain:
            held, rng = self.fold == fold, np.random.default_rng([self.seed, fold])
            rows = rng.permutation(np.flatnonzero(used & ~held))
            chain = Chain(problem, self.sample.arm_shares, rng)
            chain.run(problem.take(rows[:_WARMING_ROWS]), sweeps, seconds / 5)
            draws = chain.run(problem.take(rows[:_TRIAL_ROWS]), sweeps, seconds / 3)
            held_out[held] = average(_settled(draws)).predict(self.features.take(held))
            return chain

        def finish() -> Surface:
            everyone = problem.take(np.flatnonzero(used))
            count = int(sweeps * np.clip(1.5 * (_TRIAL_ROWS / used.sum()) ** 0.5, 0.5, 1.5))
            runs = threads(delayed(chain.run)(everyone, count, seconds / 2) for chain in chains)
            return average([draw for draws in runs for draw in _settled(draws)])

        folds = range(self.fold.max() + 1)
        threads = Parallel(len(folds), backend="threading")
        chains = threads(delayed(start)(fold) for fold in folds)
        return Candidate(held_out, finish)


def _settled(draws: list[Draw]) -> list[Draw]:
    return draws[len(draws) // 5 :]
