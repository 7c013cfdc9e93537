"""The blend of columns, with weights that are non-negative and sum to one, nearest a target."""

import numpy as np
from scipy import optimize

from liftline.numerics.arrays import Floats

# Below this Newton's method zigzags, while few enough weights are positive to add them one by one.
_SLIGHT_RIDGE = 1e-3


def nearest_blend(columns: Floats, target: Floats, ridge: float = 0.0) -> Floats:
    """Minimises `|columns @ weights - target|^2 + ridge * |weights|^2`, exactly."""
    gaps = columns - target[:, None]
    scale = np.sqrt((gaps**2).sum(axis=0).mean())
    if not scale:
        return np.full(gaps.shape[1], 1 / gaps.shape[1])
    gaps, ridge = gaps / scale, ridge / scale**2
    if ridge > _SLIGHT_RIDGE:
        return _with_ridge(gaps, ridge)
    return _without_ridge(np.vstack([gaps, ridge**0.5 * np.eye(gaps.shape[1])]) if ridge else gaps)


def _without_ridge(gaps: Floats) -> Floats:
    # The loss grows with the square of the weights' sum, so holding that sum only loosely near
    # one changes their size and not their proportions.
    system = np.vstack([gaps, np.ones(gaps.shape[1])])
    goal = np.append(np.zeros(len(gaps)), 1)
    weights = optimize.nnls(system, goal, maxiter=30 * max(system.shape))[0]
    return weights / weights.sum()


def _with_ridge(gaps: Floats, ridge: float) -> Floats:
    """Newton's method on the dual, which has one unknown for each row however many columns."""

    def at(prices: Floats) -> tuple[Floats, float]:
        weights = _onto_simplex(-(prices @ gaps) / ridge)
        loss = prices @ (prices / 2 - gaps @ weights) - ridge * (weights @ weights) / 2
        return weights, float(loss)

    prices = np.zeros(len(gaps))
    weights, loss = at(prices)
    for _ in range(500):
        gradient, used = prices - gaps @ weights, gaps[:, weights > 0]
        used = used - used.mean(axis=1, keepdims=True)
        step = np.linalg.solve(np.eye(len(gaps)) + used @ used.T / ridge, gradient)
        if gradient @ step < 1e-14 * abs(loss):
            break
        for size in 0.5 ** np.arange(50):
            weights, trial_loss = at(prices - size * step)
            if trial_loss < loss - 1e-4 * size * (gradient @ step):
                break
        else:
            break
        prices, loss = prices - size * step, trial_loss
    return weights


def _onto_simplex(point: Floats) -> Floats:
    ordered = np.sort(point)[::-1]
    shift = ((ordered.cumsum() - 1) / np.arange(1, len(point) + 1)).max()
    return np.maximum(point - shift, 0)
