"""A causal forest from residuals, as a plain function."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

from liftline.errors import LiftlineError
from liftline.inference import Units
from liftline.inference.arrays import Floats
from liftline.inference.encoding import Features
from liftline.inference.nuisances import Residuals
from liftline.models.forest.grower import Grower
from liftline.models.forest.predictor import Forest


def grow_forest(
    features: Features,
    residuals: Residuals,
    units: Units,
    *,
    n_estimators: int = 500,
    min_samples_leaf: int | None = None,
    max_samples: float = 0.5,
    max_features: Any = "auto",
    n_jobs: int | None = None,
    seed: int = 0,
) -> tuple[Forest, Floats]:
    """The forest, which is a `Predictor`, and its out-of-bag effects, (rows, offers)."""
    grower = Grower.of(features, residuals, units, n_jobs)
    columns = _columns_tried(max_features, features.matrix.shape[1])
    leaf = min_samples_leaf or int(max(10, len(features) / 1000) / 2 / grower.arm_shares.min())
    forest, unused = grower.forest(n_estimators, grower.limits(leaf, columns), max_samples, seed)
    return forest, forest.predict_out_of_bag(grower.table.bins, unused, n_jobs)


def _columns_tried(setting: Any, columns: int) -> int:
    named = {"auto": columns**0.5 + 20, "sqrt": columns**0.5, "log2": math.log2(columns)}
    if setting is None:
        return columns
    if isinstance(setting, str) and setting in named:
        return min(max(math.ceil(named[setting]), 1), columns)
    if isinstance(setting, Integral) and int(setting) >= 1:
        return min(int(setting), columns)
    if isinstance(setting, Real) and 0 < float(setting) <= 1:
        return max(int(float(setting) * columns), 1)
    raise LiftlineError(
        f"`max_features` is a count, a share, None for all, or one of {list(named)}; "
        f"got {setting!r}."
    )
