"""The pass over all rows that allocation repeats: each row's best offer at given prices."""

from functools import partial

import numpy as np
from numba import types

from liftline.numerics.arrays import Floats
from liftline.numerics.compiler import compiled

_TABLE = types.Array(types.float64, 2, "A", readonly=True)
_COLUMN = types.Array(types.float64, 1, "A", readonly=True)

_TYPES = _TABLE, _TABLE, _COLUMN, types.float64[::1], types.int8[::1], types.float32[::1]


@partial(compiled, signature=_TYPES)
def choose(
    gains: Floats, costs: Floats, sizes: Floats, prices: Floats, arm: np.ndarray, lead: np.ndarray
) -> Floats:
    """Fill `arm` with each row's best choice, and `lead` with its margin over the second best.

    `prices` are those of a unit of money and then of a place in each offer. Returns the totals:
    gain, spend, and each offer's count, with each row counted `sizes` times. The spend is NaN if
    some cost is negative or unknown.
    """
    rows, offers = gains.shape
    counts = np.zeros(offers + 1)
    gained = spent = 0.0
    sound = True
    for row in range(rows):
        best, second, choice, best_gain, best_cost = 0.0, -np.inf, 0, 0.0, 0.0
        for offer in range(offers):
            gain, cost = gains[row, offer], costs[row, offer]
            sound &= (gain != gain) | ((cost >= 0) & (cost < np.inf) & (gain < np.inf))
            net = gain - prices[0] * cost - prices[offer + 1] if gain > 0 else -np.inf
            better = net > best
            second = max(second, min(net, best))
            best = max(best, net)
            choice = offer + 1 if better else choice
            best_gain = gain if better else best_gain
            best_cost = cost if better else best_cost
        arm[row], lead[row] = choice, best - second
        counts[choice] += sizes[row]
        gained += sizes[row] * best_gain
        spent += sizes[row] * best_cost
    totals = np.empty(offers + 2)
    totals[0], totals[1] = gained, spent if sound else np.nan
    for offer in range(offers):
        totals[offer + 2] = counts[offer + 1]
    return totals
