"""Small campaigns whose true effects are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit


@dataclass
class Campaign:
    X: pd.DataFrame
    y: np.ndarray
    arm: np.ndarray
    truth: pd.DataFrame
    propensity: pd.DataFrame

    @property
    def data(self):
        return self.X, self.y, self.arm


def customers(rows, rng):
    return pd.DataFrame(
        {
            "thrift": rng.normal(size=rows),
            "activity": rng.normal(size=rows),
            "age": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(40, 10, rows)),
            "channel": rng.choice(["app", "web", "store"], rows),
            "tier": pd.Categorical(rng.choice(["gold", "basic", None], rows)),
            "member": rng.random(rows) < 0.4,
        }
    )


def campaign(
    rows=3000, seed=0, *, offers=("email",), outcome="normal", treated=None, confounding=0, size=1
):
    """The k-th offer's effect is k times the first's, which grows with thrift and on the app."""
    rng = np.random.default_rng(seed)
    X = customers(rows, rng)
    lift = size * (0.5 + 0.6 * np.tanh(2 * X.thrift) + 1.5 * (X.channel == "app")).to_numpy()
    index = X.activity.to_numpy()[:, None] + lift[:, None] * np.arange(len(offers) + 1)
    means = {
        "normal": index,
        "binary": expit(index - 3.5),
        "count": np.exp(index / 3),
        "revenue": 50 * expit(index - 2),
    }[outcome]
    odds = 1 if treated is None else treated / (1 - treated) / len(offers)
    odds = odds * np.exp(confounding * np.tanh(X.activity.to_numpy()))
    chances = np.column_stack([np.ones(rows), *[odds] * len(offers)])
    chances /= chances.sum(axis=1, keepdims=True)
    code = (rng.random((rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    mean = means[np.arange(rows), code]
    y = {
        "normal": lambda: mean + rng.normal(size=rows),
        "binary": lambda: rng.binomial(1, mean),
        "count": lambda: rng.poisson(mean),
        "revenue": lambda: rng.binomial(1, mean / 50) * rng.gamma(5, 10, rows),
    }[outcome]()
    arms = ["holdout", *offers]
    truth = pd.DataFrame(means[:, 1:] - means[:, :1], columns=list(offers))
    return Campaign(X, y, np.array(arms)[code], truth, pd.DataFrame(chances, columns=arms))
