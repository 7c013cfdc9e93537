"""The allocation problem handed whole to a general solver."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog


def optimum(gains, costs, budget, caps):
    """The best total gain when offers may be divided, and the budget's shadow price."""
    rows, offers = gains.shape
    one_each = sparse.kron(sparse.eye(rows), np.ones((1, offers)))
    counts = sparse.kron(np.ones((1, rows)), sparse.eye(offers))
    result = linprog(
        -gains.to_numpy().ravel(),
        A_ub=sparse.vstack([sparse.csr_array(costs.to_numpy().reshape(1, -1)), counts, one_each]),
        b_ub=[budget, *(caps.get(offer, rows) for offer in gains), *np.ones(rows)],
        method="highs-ipm",
    )
    return -result.fun, -result.ineqlin.marginals[0]


def problem(rows, offers, seed, shape="smooth"):
    rng = np.random.default_rng(seed)
    size = np.arange(1, offers + 1)
    costs = size * rng.gamma(3, 1 / 3, (rows, offers))
    gains = np.sqrt(size) * (rng.normal(0.5, 1, (rows, 1)) + rng.normal(0, 0.5, (rows, offers)))
    if shape == "tied":
        gains, costs = gains.round(), np.tile(size * 1.0, (rows, 1))
    elif shape == "constant":
        gains = np.tile(np.sqrt(size), (rows, 1))
    elif shape == "free":
        costs[:, 0] = 0
    names = [f"offer_{each}" for each in size]
    return pd.DataFrame(gains, columns=names), pd.DataFrame(costs, columns=names)


def total(table, chosen):
    return sum(table[offer][chosen == offer].sum() for offer in table)
