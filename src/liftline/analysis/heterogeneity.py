"""Whether an offer's effect differs between customers at all, and along what."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from liftline.analysis.contrast import Contrast
from liftline.analysis.drivers import Drivers, linear_projection
from liftline.analysis.effects import OutcomeFit, summary
from liftline.analysis.levels import Levels
from liftline.evaluation import Ranking, calibration_slope
from liftline.inference import Estimate
from liftline.inference.boosting import effect_boosting
from liftline.inference.predictors import Predictor
from liftline.inference.regression import regress
from liftline.numerics.arrays import Floats, Ints

_PARTS = 4
_MIN_ROOM = 4
_MAX_TRAINING_ROWS = 250_000
_DECILE_ROOM = 100
_CURVE_POINTS = 25


@dataclass(frozen=True, eq=False)
class Heterogeneity:
    """`slope` is that of measured on predicted effects: the overall test asks if it is above 0."""

    offer: Any
    rows: int
    slope: Estimate | None
    qini: Estimate
    autoc: Estimate
    groups: pd.DataFrame
    curve: pd.DataFrame
    projection: pd.DataFrame | None
    drivers: Drivers | None
    adjusted_p_value: float = 1.0
    differs: bool = False

    @property
    def p_value(self) -> float:
        if self.slope is None:
            return 1.0
        return self.slope.p_value / 2 if self.slope.value > 0 else 1 - self.slope.p_value / 2

    def to_dict(self) -> dict[str, Any]:
        tables = {"groups": self.groups, "curve": self.curve, "projection": self.projection}
        return {
            "differs": self.differs,
            "p_value": self.p_value,
            "adjusted_p_value": self.adjusted_p_value,
            "rows": self.rows,
            "slope": self.slope and self.slope.to_dict(),
            "qini": self.qini.to_dict(),
            "autoc": self.autoc.to_dict(),
            **{name: None if t is None else t.to_dict("records") for name, t in tables.items()},
            "drivers": self.drivers and self.drivers.to_dict(),
        }


def heterogeneity(
    fit: OutcomeFit, code: int, levels: list[Levels], seed: int
) -> Heterogeneity | None:
    """None if there are too few rows, clusters or events to tell."""
    contrast = Contrast(fit, code)
    if (room := contrast.room()) < _MIN_ROOM:
        return None
    part = fit.sample.folds(_PARTS, seed + 1)
    predicted, model = _predict_in_sequence(fit, contrast.gains, part, seed)
    scores = fit.scores.take(part > 0)
    ranking = Ranking(scores, predicted, code)
    this_offer = np.arange(1, len(scores.arms)) == code
    slope = calibration_slope(scores, np.outer(predicted, this_offer))
    if slope:
        centred = predicted - scores.units.shares @ predicted
        loadings = scores.units.shares * centred / (scores.units.shares @ centred**2)
        slope = Contrast(fit, code, part > 0).steadied(slope, loadings)
    return Heterogeneity(
        fit.sample.arms[code],
        len(scores),
        slope,
        summary(ranking.area),
        summary(ranking.autoc),
        ranking.groups(10 if room > _DECILE_ROOM else int(min(5, room // 2))),
        ranking.curve(_CURVE_POINTS),
        linear_projection(fit.sample, contrast.gains, levels),
        Drivers.of(model, fit, levels, seed),
    )


def _predict_in_sequence(
    fit: OutcomeFit, gains: Floats, part: Ints, seed: int
) -> tuple[Floats, Predictor]:
    """Predicted effects for every part but the first, each from the parts before it.

    Folds that predict each other share their luck, and a test on them rejects too often.
    """
    features, units = fit.sample.features, fit.sample.units
    predicted, centres = np.zeros(len(part)), []
    for turn in range(1, _PARTS):
        earlier, now = np.flatnonzero(part < turn), part == turn
        if len(earlier) > _MAX_TRAINING_ROWS:
            earlier = np.sort(np.random.default_rng(seed).permutation(earlier)[:_MAX_TRAINING_ROWS])
        model = regress(effect_boosting(), features, gains, units, rows=earlier, seed=seed)
        predicted[now] = model.predict(features.take(now))
        # The models disagree on the average by chance, which must not rank the parts.
        centres.append(predicted[now].mean())
        predicted[now] -= centres[-1]
    return predicted[part > 0] + np.mean(centres), model
