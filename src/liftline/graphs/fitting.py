"""Fit each node's mechanism on its parents."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError
from liftline.graphs.columns import is_numeric, numbers
from liftline.graphs.mechanisms import Additive, Choice, Mechanism, codes
from liftline.graphs.table import MAX_CATEGORIES
from liftline.names import joined
from liftline.numerics.linear import LinearFit

_BOOSTING_ROWS = 100


@dataclass(frozen=True)
class _Regressors:
    """Parents as a matrix: a number as it is, a category as indicators of its later levels."""

    levels: dict[str, pd.Index | None]

    def labels(self) -> list[tuple[str, Any]]:
        return [
            (name, level)
            for name, levels in self.levels.items()
            for level in ([None] if levels is None else levels[1:])
        ]

    def matrix(self, *parents: np.ndarray) -> np.ndarray:
        blocks = [
            values if levels is None else np.eye(len(levels))[codes(values, levels, name), 1:]
            for (name, levels), values in zip(self.levels.items(), parents, strict=True)
        ]
        return np.column_stack(blocks).astype(float)


def fit_mechanism(
    frame: pd.DataFrame, node: str, parents: tuple[str, ...], boosted: bool, random_state: int
) -> tuple[Mechanism, list[dict[str, Any]]]:
    """The mechanism and, if it is linear, its path coefficients."""
    levels = _levels(frame[node])
    target = numbers(frame[node]) if levels is None else codes(frame[node].to_numpy(), levels, node)
    if not parents:
        if levels is None:
            return Additive((), float, partial(_resampled, target)), []
        return Choice((), (np.bincount(target) / len(target)).copy, levels), []
    regressors = _Regressors(
        {name: None if is_numeric(frame[name]) else _levels(frame[name]) for name in parents}
    )
    design = regressors.matrix(*(frame[name].to_numpy() for name in parents))
    coefficients: list[dict[str, Any]] = []
    if boosted:
        predict, residuals = _boosted(design, target, levels is not None, random_state)
    else:
        targets = target[:, None] if levels is None else np.eye(len(levels))[target]
        slopes, errors, residuals = _least_squares(design, targets, node, parents)
        predict = partial(_line if levels is None else _linear_chances, slopes)
        if targets.shape[1] <= 2:
            step = (
                float(np.diff(levels)[0]) if is_numeric(frame[node]) and levels is not None else 1
            )
            coefficients = [
                {"cause": name, "level": level, "effect": node, "value": value, "std_error": error}
                for (name, level), value, error in zip(
                    regressors.labels(), step * slopes[1:, -1], step * errors[1:], strict=True
                )
            ]
    function = partial(_predicted, predict, regressors)
    if levels is not None:
        return Choice(parents, function, levels), coefficients
    return Additive(parents, function, partial(_resampled, residuals)), coefficients


def _levels(column: pd.Series) -> pd.Index | None:
    """The values of a column of categories or of just two numbers; None for other numbers."""
    if column.dtype.kind in "mM":
        raise LiftlineError(f"{column.name!r} holds times. Turn them into numbers, such as days.")
    levels = pd.Index(pd.factorize(column.to_numpy(), sort=True)[1])
    if len(levels) < 2:
        raise LiftlineError(f"{column.name!r} never varies. Drop it from the graph.")
    if is_numeric(column) and len(levels) > 2:
        return None
    if len(levels) > MAX_CATEGORIES:
        raise LiftlineError(
            f"{column.name!r} has {len(levels):,} categories, over the limit of {MAX_CATEGORIES}. "
            "Merge the rare ones."
        )
    return levels


def _least_squares(
    design: np.ndarray, targets: np.ndarray, node: str, parents: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Intercepts and slopes; and for the last target, robust standard errors and residuals."""
    centre = design.mean(axis=0)
    design = np.column_stack([np.ones(len(design)), design - centre])
    kept, fit = LinearFit.without_repeats(design, targets[:, -1], np.ones(len(design)), leading=1)
    if len(kept) < design.shape[1] or len(design) <= len(kept):
        raise LiftlineError(
            f"The effects of {joined(parents)} on {node!r} cannot be told apart: there are too few "
            "rows, or some of them determine another. Drop one from the graph, or add rows."
        )
    slopes = fit.inverse @ (design.T @ targets)
    slopes[0] -= centre @ slopes[1:]
    errors = [np.linalg.norm(fit.influence(pick)) for pick in np.eye(len(kept))[1:]]
    return slopes, np.array([np.nan, *errors]), fit.errors


def _boosted(
    design: np.ndarray, target: np.ndarray, discrete: bool, random_state: int
) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    if len(target) < _BOOSTING_ROWS:
        raise LiftlineError(f"Boosting needs {_BOOSTING_ROWS} rows. Fit a linear model instead.")
    held = np.random.default_rng(random_state).random(len(target)) < 0.2
    if discrete:
        held[np.unique(target, return_index=True)[1]] = False  # Every level must be learnt.
    learner = HistGradientBoostingClassifier if discrete else HistGradientBoostingRegressor
    model = learner(max_iter=500, max_leaf_nodes=8, early_stopping=True, random_state=random_state)
    model.fit(design[~held], target[~held], X_val=design[held], y_val=target[held])
    # Residuals of the rows that were fitted would understate the noise.
    residuals = target[held] - model.predict(design[held])
    return model.predict_proba if discrete else model.predict, residuals - residuals.mean()


def _predicted(predict: Callable[..., Any], regressors: _Regressors, *parents: np.ndarray) -> Any:
    return predict(regressors.matrix(*parents))


def _line(slopes: np.ndarray, design: np.ndarray) -> np.ndarray:
    return slopes[0, 0] + design @ slopes[1:, 0]


def _linear_chances(slopes: np.ndarray, design: np.ndarray) -> np.ndarray:
    chances = (slopes[0] + design @ slopes[1:]).clip(0)
    return chances / chances.sum(axis=1, keepdims=True)


def _resampled(values: np.ndarray, random: np.random.Generator, rows: int) -> np.ndarray:
    return random.choice(values, rows)
