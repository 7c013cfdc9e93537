"""Fitting sparse terms: one chain a fold, which then carries on with every row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from liftline.inference import Sample
from liftline.inference.encoding import Features
from liftline.models.auto.candidate import Candidate
from liftline.models.auto.columns import Table
from liftline.models.auto.sampler import Chain, Draw, Problem
from liftline.models.auto.shapes import Shapes
from liftline.models.auto.surface import Surface, binned
from liftline.numerics.arrays import Floats, Ints
from liftline.numerics.threads import in_threads, thread_count

# A chain finds the large terms on few rows, where sweeps are cheap, and then needs fewer sweeps.
_WARMING_ROWS, _MANY_ROWS = 20_000, 100_000
_MAX_DRAWS = 50
_SWEEPS = 24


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
        bins = binned(self.features.matrix, shapes.column, shapes.edges)
        return Table(bins, shapes.values, shapes.prior, shapes.starts, shapes.feature)

    def fit(
        self, target: Floats, weights: Floats, link: str, propensity: Floats | None = None
    ) -> Candidate:
        """With the "log" link, `target` is already a logarithm. With a `propensity`, it is the
        outcome's residual, and only the differences between arms are modelled."""
        exposure = self.sample.indicators - (0.0 if propensity is None else propensity)
        centre, unit = 0.0, 1.0
        if link != "logit":
            centre = float(np.average(target, weights=weights)) if propensity is None else 0.0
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
        held_out, used = np.empty(problem.exposure.T.shape), problem.weights > 0
        folds = range(self.fold.max() + 1)
        # One thread a chain: two cores finish three chains sooner by sharing than by queueing.
        threads = len(folds) if thread_count(None) > 1 else 1
        seconds = self.seconds * threads / len(folds)
        # Short tables can afford more sweeps, and wide ones need them.
        effort = np.sqrt(800 * len(self.table.bins) / len(self.sample))
        sweeps = int(_SWEEPS * np.clip(effort, 1, 4))

        def start(fold: int) -> tuple[Chain, Surface]:
            held, rng = self.fold == fold, np.random.default_rng([self.seed, fold])
            rows = rng.permutation(np.flatnonzero(used & ~held))
            chain = Chain(problem, self.sample.arm_shares, rng)
            chain.run(problem.take(rows[:_WARMING_ROWS]), sweeps, seconds / 5)
            if len(rows) > 2 * _MANY_ROWS:
                chain.run(problem.take(rows[:_MANY_ROWS]), sweeps, seconds / 5)
            draws = chain.run(problem.take(rows), _fewer(sweeps, len(rows)), seconds / 3)
            surface = average(_settled(draws))
            held_out[held] = surface.predict(self.features.take(held))
            return chain, surface

        def finish() -> Surface:
            everyone = problem.take(np.flatnonzero(used))
            count = _fewer(1.5 * sweeps, used.sum())
            runs = in_threads(lambda one: one.run(everyone, count, seconds / 2), chains, threads)
            return average([draw for draws in runs for draw in _settled(draws)])

        chains, trials = zip(*in_threads(start, folds, threads), strict=True)
        return Candidate(held_out, finish, trials)


def _fewer(sweeps: float, rows: int) -> int:
    return int(sweeps * np.clip(np.sqrt(_MANY_ROWS / rows), 1 / 3, 1))


def _settled(draws: list[Draw]) -> list[Draw]:
    """Draws after the chain has adjusted to its rows, and few enough to keep the model small."""
    later = draws[len(draws) // 5 :]
    return later[:: -(1 + len(later) // _MAX_DRAWS)]
