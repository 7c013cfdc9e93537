"""Keeping the chance of any false claim, among many tests, at the level of one."""

from collections.abc import Sequence

import numpy as np

from liftline.inference import Estimate

LEVEL = 0.05


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, which hold however the tests depend on each other."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)].tolist()


def p_above_zero(estimate: Estimate) -> float:
    return estimate.p_value / 2 if estimate.value > 0 else 1 - estimate.p_value / 2
