"""Which features the effect goes with: SHAP values and the best linear projection."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from liftline.analysis.effects import OutcomeFit
from liftline.analysis.levels import Levels
from liftline.analysis.multiplicity import holm
from liftline.inference import Sample
from liftline.inference.arrays import Floats, Ints
from liftline.inference.boosting import BoostedTrees
from liftline.inference.predictors import Predictor

_EXPLAINED_ROWS = 5_000
_PLOTTED_FEATURES = 3
_PLOTTED_RANGES = 8
_PLOTTED_LEVELS = 12
_MAX_TERMS = 300
_UNITS_A_TERM = 10
_MIN_TERM_ROWS = 50


@dataclass(frozen=True, eq=False)
class Drivers:
    """The effect model's mean absolute SHAP values, and the leading features' by level."""

    importance: pd.Series
    dependence: dict[str, pd.DataFrame]

    @classmethod
    def of(
        cls, model: Predictor, fit: OutcomeFit, levels: list[Levels], seed: int
    ) -> Drivers | None:
        if not isinstance(model, BoostedTrees):
            return None
        rows = np.random.default_rng(seed).permutation(len(fit.rows))[:_EXPLAINED_ROWS]
        matrix = fit.sample.features.matrix[rows]
        shap = np.asarray(model.booster.predict(matrix, pred_contrib=True))[:, :-1]
        sizes = np.abs(shap).mean(axis=0)
        order = [place for place in np.argsort(-sizes, kind="stable") if sizes[place] > 0]
        dependence = {
            levels[place].name: _dependence(levels[place], fit.rows[rows], shap[:, place])
            for place in order[:_PLOTTED_FEATURES]
        }
        importance = pd.Series(sizes[order], [levels[place].name for place in order])
        return cls(importance, dependence) if order else None

    def to_dict(self) -> dict[str, Any]:
        dependence = {name: table.to_dict("records") for name, table in self.dependence.items()}
        return {"importance": self.importance.to_dict(), "dependence": dependence}


def _dependence(levels: Levels, rows: Ints, shap: Floats) -> pd.DataFrame:
    table = []
    for part in levels.parts(_PLOTTED_RANGES)[:_PLOTTED_LEVELS]:
        if len(values := shap[part[levels.codes[rows]]]):
            low, high = np.quantile(values, [0.05, 0.95])
            level = levels.wording(part, "…").removeprefix("… ").removeprefix("= ")
            table.append({"level": level, "shap": values.mean(), "low": low, "high": high})
    return pd.DataFrame(table)


def linear_projection(sample: Sample, gains: Floats) -> pd.DataFrame | None:
    """The regression of the effect on the features, or None if they are too many for the rows."""
    units, names = sample.units, sample.features.dense_names
    count = len(sample) if units.clusters is None else units.clusters.max() + 1
    if len(names) > min(_MAX_TERMS, count / _UNITS_A_TERM):
        return None
    dense = sample.features.dense
    # A term that a few rows decide would have a standard error that is far too small.
    rarer = [
        min(np.sum(values > values.min()), np.sum(values < values.max())) for values in dense.T
    ]
    terms = np.flatnonzero(np.array(rarer) >= min(_MIN_TERM_ROWS, len(sample) / 10))
    if not len(terms):
        return None
    centred = dense[:, terms]
    centred -= units.shares @ centred
    spread = np.sqrt(np.einsum("ij,ij,i->j", centred, centred, units.shares)).clip(1e-300)
    centred /= spread
    gram = (centred.T * units.shares) @ centred
    # Of terms that repeat each other, one is kept.
    triangle, order = linalg.qr(gram, mode="r", pivoting=True)
    kept = np.sort(order[np.abs(np.diag(triangle)) > 1e-8])
    inverse = np.zeros_like(gram)
    inverse[np.ix_(kept, kept)] = np.linalg.inv(gram[np.ix_(kept, kept)])
    slopes = inverse @ (centred.T @ (units.shares * gains))
    errors = units.shares * (gains - units.shares @ gains - centred @ slopes)
    table = []
    for place in kept:
        influence = centred @ inverse[place] * errors
        slope = units.estimate(float(slopes[place]), influence) * (1 / spread[place])
        table.append(
            {"term": names[terms[place]], **slope.columns("slope"), "p_value": slope.p_value}
        )
    frame = pd.DataFrame(table)
    return frame.assign(adjusted_p_value=holm(frame["p_value"].tolist()))
