"""Refusing features that give away the outcome or the arm."""

import numpy as np

from liftline.errors import LiftlineError
from liftline.inference.encoding import Features
from liftline.numerics.arrays import Floats

# Fewer rows than this on either side can agree by chance.
_ENOUGH = 15
_SCREEN_ROWS = 2_000


def refuse_copies(features: Features, target: Floats, what: str, *, thresholds: bool) -> None:
    """Refuse a feature that is `target` relabelled, rescaled, or shown by where its gaps are.

    With `thresholds`, also one that splits a yes/no target without error, as spend does a sale.
    """
    screen = slice(None, None, 1 + len(target) // _SCREEN_ROWS)
    for column, values in zip(features.encoder.columns, features.matrix.T, strict=True):
        ordered = thresholds and not column.codes
        if _varies_without_copying(values[screen], target[screen], ordered):
            continue
        if _gives_away(values, target, ordered):
            raise LiftlineError(
                f"The feature {column.name!r} is the {what}, or a copy of it. Remove it: features "
                "must be known before the treatment is assigned."
            )


def _enough(side: np.ndarray) -> bool:
    return _ENOUGH <= int(np.count_nonzero(side)) <= len(side) - _ENOUGH


def _varies_without_copying(values: Floats, target: Floats, thresholds: bool) -> bool:
    """Whether these few rows already clear the feature, which spares sorting all of them."""
    if _enough(target == target.min()) or np.unique(target).size > _ENOUGH:
        return not _gives_away(values, target, thresholds)
    # A rare outcome: a copy would be nearly constant, or mostly gaps, on these rows too.
    return False


def _gives_away(values: Floats, target: Floats, thresholds: bool) -> bool:
    present, lowest = ~np.isnan(values), target == target.min()
    if _enough(present) and ((present == lowest).all() or (present != lowest).all()):
        return True
    values, target, lowest = values[present], target[present], lowest[present]
    if len(target) < 2 * _ENOUGH:
        return False
    if thresholds and _enough(lowest) and np.ptp(target[~lowest]) == 0:
        low, high = values[lowest], values[~lowest]
        return bool(low.max() < high.min() or high.max() < low.min())
    order = np.argsort(values)
    steps, target_steps = np.diff(values[order]), np.diff(target[order])
    if (target_steps[steps == 0] != 0).any() or not target_steps.any():
        return False
    changes = target_steps[steps != 0]
    if (changes > 0).all() or (changes < 0).all():
        return True
    levels = len(changes) + 1
    return levels == len(np.unique(target)) and len(target) >= _ENOUGH * levels
