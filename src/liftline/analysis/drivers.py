"""Which features the effect goes with: SHAP values and the best linear projection."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from liftline.analysis.effects import OutcomeFit
from liftline.analysis.levels import Levels
from liftline.inference import Sample
from liftline.inference.boosting import BoostedTrees
from liftline.inference.predictors import Predictor
from liftline.numerics.arrays import Floats, Ints
from liftline.numerics.linear import LinearFit
from liftline.numerics.multiplicity import holm
from liftline.text import spelling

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


def linear_projection(
    sample: Sample, gains: Floats, levels: Sequence[Levels] = ()
) -> pd.DataFrame | None:
    """The regression of the effect on the features, or None if they are too many for the rows."""
    units, names = sample.units, sample.features.dense_names
    if len(names) > min(_MAX_TERMS, units.count() / _UNITS_A_TERM):
        return None
    dense = sample.features.dense
    # A term that a few rows decide would have a standard error that is far too small.
    rarer = [
        min(np.sum(values > values.min()), np.sum(values < values.max())) for values in dense.T
    ]
    terms = np.flatnonzero(np.array(rarer) >= min(_MIN_TERM_ROWS, len(sample) / 10))
    if not len(terms):
        return None
    design = np.ones((len(sample), 1 + len(terms)), order="F")
    np.subtract(dense[:, terms], (units.shares @ dense)[terms], out=design[:, 1:])
    kept, fit = LinearFit.without_repeats(design, gains, units.weights, leading=1)
    table = []
    for term, pick in zip(terms[kept[1:] - 1], np.eye(len(kept))[1:], strict=True):
        slope = units.estimate(float(pick @ fit.coefficients), fit.influence(pick))
        table.append({"term": names[term], **slope.columns("slope"), "p_value": slope.p_value})
    spelt = {
        f"{each.name}={spelling(label)}": f"{each.name} = {label}, against {each.labels[0]}"
        for each in levels
        for label in each.labels
    }
    frame = pd.DataFrame(table).replace({"term": spelt})
    return frame.assign(adjusted_p_value=holm(frame["p_value"].tolist()))
