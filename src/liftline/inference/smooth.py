"""The outcome model of measurements: a smooth curve in each feature, then boosting on what is left.

Boosting alone flattens strong trends. The propensity model errs in the same direction, and the
two errors together bias a doubly robust effect by most of a standard error.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import RidgeCV

from liftline.inference.boosting import Boosting
from liftline.inference.encoding import Features
from liftline.inference.estimate import Units
from liftline.inference.predictors import Predictor
from liftline.numerics.arrays import Floats, Ints

_KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
# Scaled down, a bend is penalised more than a slope.
_BEND_SCALE = 0.2
_PENALTIES = np.logspace(-2, 4, 13)
_MAX_TERMS = 400
_MIN_ROWS, _MAX_ROWS = 10, 20_000
_BLOCK_ROWS = 4_000


class SplineThenBoosting(Boosting):
    def train(
        self,
        features: Features,
        rows: Ints,
        target: Floats,
        units: Units,
        *,
        probability: bool,
        seed: int,
    ) -> Predictor:
        """A yes/no target is fitted as a number, like any other."""
        spline = _Spline.of(features.dense, rows, target, units.weights)
        left = target - spline.at(features.dense, rows)
        rest = super().train(features, rows, left, units, probability=False, seed=seed)
        return _Fitted(spline, rest, target.min(), target.max())


@dataclass(frozen=True, eq=False)
class _Fitted:
    spline: _Spline
    rest: Predictor
    low: float
    high: float

    def predict(self, features: Features) -> Floats:
        smooth = self.spline.at(features.dense, np.arange(len(features)))
        return (smooth + self.rest.predict(features)).clip(self.low, self.high)


@dataclass(frozen=True, eq=False)
class _Spline:
    """A penalised linear spline. With too few rows it has no `basis`, and is zero."""

    basis: _Basis | None
    slopes: Floats
    level: float = 0.0

    @classmethod
    def of(cls, dense: Floats, rows: Ints, target: Floats, weights: Floats) -> _Spline:
        """`target` and `weights` describe those rows alone."""
        if len(rows) < _MIN_ROWS or not dense.shape[1]:
            return cls(None, np.empty(0))
        if len(rows) > _MAX_ROWS:
            few = np.random.default_rng(0).choice(len(rows), _MAX_ROWS, replace=False)
            rows, target, weights = rows[few], target[few], weights[few]
        basis = _Basis.of(dense[rows], target)
        model = RidgeCV(_PENALTIES).fit(basis.at(dense[rows]), target, weights / weights.mean())
        return cls(basis, model.coef_, model.intercept_)

    def at(self, dense: Floats, rows: Ints) -> Floats:
        if self.basis is None:
            return np.zeros(len(rows))
        parts = np.array_split(rows, 1 + len(rows) // _BLOCK_ROWS)
        values = [self.basis.at(dense[part]) @ self.slopes for part in parts]
        return np.concatenate(values) + self.level


@dataclass(frozen=True, eq=False)
class _Basis:
    """A slope for each of `columns`, and bends at the `knots` of those that are `bent`."""

    columns: Ints
    centre: Floats
    spread: Floats
    bent: Ints
    knots: Floats

    @classmethod
    def of(cls, dense: Floats, target: Floats) -> _Basis:
        centre = dense.mean(axis=0)
        spread = np.where(np.ptp(dense, axis=0) > 0, dense.std(axis=0), np.inf)
        scaled = (dense - centre) / spread
        # In a wide table, the terms go to the columns that are most related to the target.
        columns = np.argsort(-np.abs(target @ scaled), kind="stable")[:_MAX_TERMS]
        scaled = scaled[:, columns]
        between = (scaled > scaled.min(axis=0)) & (scaled < scaled.max(axis=0))
        room = (_MAX_TERMS - len(columns)) // len(_KNOT_QUANTILES)
        bent = np.flatnonzero(between.any(axis=0))[:room]
        knots = np.quantile(scaled[:, bent], _KNOT_QUANTILES, axis=0)
        return cls(columns, centre[columns], spread[columns], bent, knots)

    def at(self, dense: Floats) -> Floats:
        # Capping keeps one huge value from becoming a huge prediction.
        scaled = ((dense[:, self.columns] - self.centre) / self.spread).clip(-6, 6)
        bending = scaled[:, self.bent]
        return np.hstack([scaled, *(_BEND_SCALE * np.abs(bending - knot) for knot in self.knots)])
