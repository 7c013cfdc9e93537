"""Tables whose true effects are known, and learners cheap enough to fit thousands of times."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator


class Line(BaseEstimator):
    """Least squares on the first `columns` columns."""

    def __init__(self, columns=None):
        self.columns = columns

    # scikit-learn's own versions of these two cost more than the fit.
    def get_params(self, deep=True):
        return {"columns": self.columns}

    def __sklearn_clone__(self):
        return type(self)(self.columns)

    def design(self, X):
        return np.column_stack([np.ones(len(X)), X[:, : self.columns]])

    def fit(self, X, y, sample_weight=None):
        root = np.ones(len(y)) if sample_weight is None else np.sqrt(sample_weight)
        self.slopes_ = np.linalg.lstsq(self.design(X) * root[:, None], y * root)[0]
        return self

    def predict(self, X):
        return self.design(X) @ self.slopes_


class Logistic(Line):
    def fit(self, X, y, sample_weight=None):
        design, weights = self.design(X), 1 if sample_weight is None else sample_weight
        self.slopes_ = np.zeros(design.shape[1])
        for _ in range(4):
            chance = expit(design @ self.slopes_)
            curvature = design.T * (weights * chance * (1 - chance)) @ design
            self.slopes_ += np.linalg.solve(curvature, weights * (y - chance) @ design)
        return self

    def predict(self, X):
        return expit(super().predict(X))


CHEAP = {"outcome_model": Line(), "propensity_model": Logistic()}
ROLES = {"treatment": "arm", "outcome": "y", "adjust": ["a", "b"]}


def targeted(rows=600, seed=0, *, offers=1, clusters=None, binary=False, bend=0.0):
    """Offers go to rows high in `a` and `b`, which also raise the outcome and the effect.

    With `clusters`, whole ones share `a`, the arm and some noise.
    """
    rng = np.random.default_rng(seed)
    group = np.arange(rows) % (clusters or rows)
    a, b = rng.uniform(-1.7, 1.7, (2, rows))
    a, steps = a[group], np.arange(offers + 1)
    pull = 0.6 * a + (0 if clusters else 0.3 * b) - 0.6
    chances = softmax(pull[:, None] * steps / offers, axis=1)
    arm = (rng.random(rows)[group, None] > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    means = (a + b + bend * b**2)[:, None] + (1 + a)[:, None] * steps
    means = expit(means / 2 - 1) if binary else means
    mean = means[np.arange(rows), arm]
    noise = rng.normal(size=rows) * (1 + 0.3 * arm) + (
        rng.normal(size=rows)[group] if clusters else 0
    )
    y = rng.binomial(1, mean) if binary else mean + noise
    table = {"a": a, "b": b, "arm": arm, "y": y, "group": group, "lift": means[:, 1] - means[:, 0]}
    return pd.DataFrame(table | {"chance": chances[:, 1], "spread": 1 / (1 / chances).sum(axis=1)})


def truth(table, estimand="ate", weight=1.0):
    """The first offer's."""
    tilts = {
        "ate": 1.0 + 0 * table.a,
        "att": table.arm == 1,
        "atc": table.arm == 0,
        "overlap": table.spread,
    }
    return np.average(table.lift, weights=tilts[estimand] * weight)


def curved(rows=2000, seed=0):
    """Neither the arm nor the outcome is linear in the features. The average effect is 1."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    a, b, c = table.a, table.b, table.c
    arm = rng.binomial(1, expit(0.5 * a + 0.7 * b.abs() + 0.5 * (c > 0.5) - 1.2))
    y = 2 * a + b**2 / 2 + np.sin(c) + (1 + a / 2) * arm + rng.normal(size=rows)
    return table.assign(arm=arm, y=y)


def nudged(rows=600, seed=0, *, strength=1.5, instruments=1):
    """A coupon `sent` raises its use, as does a hidden keenness. Using it adds 2."""
    rng = np.random.default_rng(seed)
    a, keen, noise = rng.normal(size=(3, rows))
    sent, also = rng.binomial(1, expit(0.4 * a)), rng.normal(size=rows)
    push = strength * (sent + (instruments > 1) * also / 2)
    used = (keen + 0.3 * a + push > 0.7).astype(int)
    y = 2 * used + a + 1.5 * keen + noise
    return pd.DataFrame({"a": a, "sent": sent, "also": also, "used": used, "y": y})


def mediated(rows=800, seed=0):
    """Something hidden drives arm and outcome. The effect is 0.6 x 2, all through `visits`."""
    rng = np.random.default_rng(seed)
    a, hidden = rng.uniform(-1, 1, rows), rng.normal(size=rows)
    arm = rng.binomial(1, expit(hidden + 0.3 * a))
    visits = 0.6 * arm + 0.5 * a + rng.normal(size=rows)
    y = 2 * visits + a + 2 * hidden + rng.normal(size=rows)
    return pd.DataFrame({"a": a, "arm": arm, "visits": visits, "y": y})


def paired(rows=1200, seed=0):
    """The rate is 0.2 under neither; `mail` adds 0.1, `push` 0.05, and both a further 0.15."""
    rng = np.random.default_rng(seed)
    a = rng.uniform(-1, 1, rows)
    mail, push = rng.binomial(1, expit(0.6 * a), (2, rows))
    y = rng.binomial(1, 0.2 + 0.15 * a + 0.1 * mail + 0.05 * push + 0.15 * mail * push)
    return pd.DataFrame({"a": a, "mail": mail, "push": push, "y": y})


PANEL = {"unit": "city", "time": "week", "outcome": "y", "treatment": "on"}


def cities(
    units=150, periods=5, seed=0, *, starts=(2, 3), treated=None, drift=0.0, factors=0.0, lift=1.0
):
    """The effect is `lift` times one more than the weeks since the start. Large cities begin more
    often, and grow by `drift` a week. `treated` fixes how many begin, at random."""
    rng = np.random.default_rng(seed)
    size, week = rng.uniform(-1.5, 1.5, (units, 1)), np.arange(periods)
    begins = rng.random((units, 1)) < expit(0.8 * size - 0.3)
    begins = begins if treated is None else np.arange(units)[:, None] < treated
    start = np.where(begins, rng.choice(starts, (units, 1)), np.inf)
    effect = lift * np.maximum(week - start + 1, 0)
    y = 2 * size + np.sin(week) + drift * size * week + effect + rng.normal(size=(units, periods))
    y += factors * rng.normal(size=(units, 2)) @ rng.normal(size=(2, periods)).cumsum(axis=1)
    grids = {"city": np.arange(units)[:, None], "week": week + 1, "y": y, "size": size}
    grids |= {"on": (week >= start).astype(int), "start": np.where(begins, start + 1, np.nan)}
    return pd.DataFrame(
        {name: np.broadcast_to(grid, y.shape).ravel() for name, grid in grids.items()}
    )
