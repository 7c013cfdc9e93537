"""A causal forest from residuals, as a plain function."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

from liftline.errors import LiftlineError
from liftline.inference import Units
from liftline.inference.encoding import Features
from liftline.inference.nuisances import Residuals
from liftline.models.forest.centring import centred
from liftline.models.forest.grower import Grower
from liftline.models.forest.predictor import Forest
from liftline.numerics.arrays import Floats

_TRIAL_TREES = 12
_FEWEST_OF_AN_ARM = 2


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
    centre: bool = False,
) -> tuple[Forest, Floats]:
    """The forest, which is a `Predictor`, and its out-of-bag effects, (rows, offers).

    A row that every tree drew has NaN there, which takes a `max_samples` above a half, or fewer
    than three trees. The settings are those of `CausalForest`. With `centre`, the forest first
    takes out of the outcome's residual what the features still predict of it.
    """
    require_count(n_estimators=n_estimators, min_samples_leaf=min_samples_leaf)
    if isinstance(max_samples, Integral) and max_samples > 1:
        max_samples = min(max_samples / len(features), 1)
    require_share(max_samples=max_samples)
    columns = _columns_tried(max_features, features.matrix.shape[1])
    grower = Grower.of(features, residuals, units, n_jobs)
    if centre:
        grower, residuals = centred(grower, residuals, seed)
    leaf = min_samples_leaf or _leaf_size(grower, residuals, columns, n_estimators, seed)
    forest, unused = grower.forest(n_estimators, grower.limits(leaf, columns), max_samples, seed)
    return forest, forest.predict_out_of_bag(grower.table.bins, unused, n_jobs)


def require_count(**settings: Any) -> None:
    for name, value in settings.items():
        automatic = value is None and name == "min_samples_leaf"
        if not (automatic or (isinstance(value, Integral) and int(value) >= 1)):
            raise LiftlineError(f"`{name}` must be a whole number of at least 1; got {value!r}.")


def require_share(**settings: Any) -> None:
    for name, value in settings.items():
        if not (isinstance(value, Real) and 0 < float(value) <= 1):
            raise LiftlineError(f"`{name}` must be above 0 and at most 1; got {value!r}.")


def _leaf_size(grower: Grower, residuals: Residuals, columns: int, trees: int, seed: int) -> float:
    """Start from the root of the rarest arm's size, and shrink while that clearly lowers the
    out-of-bag R-loss of trial forests."""
    rarest = max(grower.arm_shares.min(), 1 / len(grower.units))

    def losses(arm_rows: float) -> Floats:
        limits, errors = grower.limits(arm_rows / rarest, columns), []
        for trial in (1, 2):
            forest, unused = grower.forest(_TRIAL_TREES, limits, 0.5, seed + trial)
            effects = forest.predict_out_of_bag(grower.table.bins, unused, grower.n_jobs)
            errors.append(residuals.outcome - (residuals.treatment * effects).sum(axis=1))
        # The product is an endless forest's loss; the difference shows what finitely many add.
        return errors[0] * errors[1] + (errors[0] - errors[1]) ** 2 * _TRIAL_TREES / (4 * trees)

    arm_rows = max(math.sqrt(rarest * len(grower.units)) / 7, 5)
    current = losses(arm_rows)
    while arm_rows > _FEWEST_OF_AN_ARM:
        fewer = max(arm_rows / 3, _FEWEST_OF_AN_ARM)
        candidate = losses(fewer)
        gain = grower.units.mean(current - candidate)
        if not gain.value > 2 * gain.std_error:
            break
        arm_rows, current = fewer, candidate
    return arm_rows / rarest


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
