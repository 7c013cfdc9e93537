"""The outcome model of measurements: a smooth curve in each feature, then boosting on what is left.

Boosting alone flattens strong trends. The propensity model errs in the same direction, and the
two errors together bias a doubly robust effect by most of a standard error.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import RidgeCV

from liftline.inference.regression import regress
from liftline.inference.sample import Sample
from liftline.numerics.arrays import Floats, Ints

_KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
# Scaled down, a bend is penalised more than a slope.
_BEND_SCALE = 0.2
_PENALTIES = np.logspace(-2, 4, 13)
_MAX_TERMS = 400
_MIN_ROWS, _MAX_ROWS = 10, 20_000


def smooth_then_boosted(
    sample: Sample, target: Floats, folds: Ints, among: np.ndarray | bool, seed: int
) -> Floats:
    """Each row's prediction by a model fitted on the other folds' rows that are `among`."""
    predictions = np.empty(len(target))
    for fold in np.unique(folds):
        held = folds == fold
        rows = np.flatnonzero(~held & among & (sample.units.weights > 0))
        smooth = _smooth(sample, target, rows)
        rest = regress(None, sample.features, target - smooth, sample.units, rows=rows, seed=seed)
        predictions[held] = smooth[held] + rest.predict(sample.features.take(held))
    return predictions.clip(target.min(), target.max())


def _smooth(sample: Sample, target: Floats, rows: Ints) -> Floats:
    """A penalised linear spline, fitted on `rows` and evaluated on all."""
    dense = sample.features.dense
    if len(rows) < _MIN_ROWS or not dense.shape[1] or np.ptp(target[rows]) == 0:
        return np.zeros(len(target))
    if len(rows) > _MAX_ROWS:
        rows = np.random.default_rng(0).choice(rows, _MAX_ROWS, replace=False)
    basis, weights = _Basis.of(dense[rows], target[rows]), sample.units.weights[rows]
    model = RidgeCV(_PENALTIES).fit(basis.at(dense[rows]), target[rows], weights / weights.mean())
    parts = np.array_split(dense, 1 + len(dense) // _MAX_ROWS)
    return np.concatenate([basis.at(part) @ model.coef_ for part in parts]) + model.intercept_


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
