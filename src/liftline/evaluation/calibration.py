"""Whether predicted effects are the right size, not only in the right order."""

from __future__ import annotations

import numpy as np

from liftline.inference import Estimate, Scores
from liftline.numerics.arrays import Floats


def calibration_slope(scores: Scores, effects: Floats) -> Estimate | None:
    """The slope of measured on predicted effects, (n, offers), within offers.

    It is 1 when differences between rows are as large as predicted, and 0 when they are noise.
    A constant prediction has none.
    """
    if np.ptp(effects, axis=0).max() <= 1e-9 * np.abs(effects).max():
        return None
    units = scores.units
    predicted = effects - units.shares @ effects
    measured = scores.effects - units.shares @ scores.effects
    return units.mean((predicted * measured).sum(axis=1)) / units.mean((predicted**2).sum(axis=1))


def effect_loss(scores: Scores, effects: Floats) -> Estimate:
    """The mean squared error of `effects`, (n, offers), less that of predicting no effect."""
    return scores.units.mean((effects * (effects - 2 * scores.effects)).mean(axis=1))
