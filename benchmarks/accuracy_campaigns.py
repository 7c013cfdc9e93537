"""Campaigns whose true effects are known: the shared scenarios, further ones, and ACIC 2016."""

import importlib.util
import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

SHARED = Path(__file__).parents[2] / "shared"
DATA = Path(os.environ.get("LIFTLINE_PUBLIC_DATA", SHARED / "data"))
SCENARIOS = Path(os.environ.get("LIFTLINE_SCENARIOS", SHARED / "bench"))
TEST_ROWS = 10_000


@dataclass(frozen=True)
class Campaign:
    """`propensity` is "randomized", each row's known chances, or None. The control is "control"."""

    X: pd.DataFrame
    y: np.ndarray
    arm: np.ndarray
    propensity: object
    test: pd.DataFrame
    truth: pd.DataFrame | None = None

    @property
    def offers(self):
        return sorted(set(self.arm) - {"control"})

    def error(self, effects):
        """Root mean squared error of `effects`, whose columns follow `offers`."""
        return float(np.sqrt(np.mean((effects - self.truth[self.offers].to_numpy()) ** 2)))


def baseline_errors(name):
    """Each peer set-up's error on a scenario at seed 0, or on an ACIC instance."""
    return (
        pd.read_csv(SCENARIOS / "peer_errors.csv", index_col=0).drop(columns="constant").loc[name]
    )


@cache
def scenarios():
    spec = importlib.util.spec_from_file_location("scenarios", SCENARIOS / "scenarios.py")
    module = sys.modules["scenarios"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def scenario(name, seed):
    train, test, truth = scenarios().draw(name, seed)
    chances = pd.DataFrame(scenarios().SCENARIOS[name].assignment(test))
    propensity = "randomized" if (chances.nunique() == 1).all() else None
    y, arm = train.outcome.to_numpy(float), train.arm.to_numpy(str)
    return Campaign(train[test.columns], y, arm, propensity, test, truth)


def acic(instance):
    X = pd.read_csv(DATA / "acic2016" / "x.csv")
    table = pd.read_csv(DATA / "acic2016" / f"zymu_{instance}.csv")
    test = np.arange(len(X)) % 10 == 0
    y, arm = np.where(table.z, table.y1, table.y0), np.where(table.z, "offer", "control")
    truth = pd.DataFrame({"offer": table.mu1 - table.mu0})
    return Campaign(X[~test], y[~test], arm[~test], None, X[test], truth[test])


def subscribers(rows, rng):
    """Three hidden traits behind usage figures, with 40 cities of very unequal size."""
    traits = rng.normal(size=(rows, 3))
    mixing = np.random.default_rng(0).normal(size=(3, 14)) * 0.45
    table = pd.DataFrame(traits @ mixing + rng.normal(size=(rows, 14)) * 0.7).add_prefix("usage_")
    sizes = 1 / np.arange(2, 42)
    return table.assign(
        months=rng.geometric(0.04, rows),
        bill=np.exp(3.6 + 0.4 * traits[:, 0] + 0.3 * rng.normal(size=rows)),
        complaints=rng.poisson(np.exp(-0.7 + 0.5 * traits[:, 1])),
        score=np.where(rng.random(rows) < expit(traits[:, 2] - 1), np.nan, rng.beta(4, 2, rows)),
        hour=rng.integers(0, 24, rows),
        autopay=(rng.random(rows) < 0.35).astype(int),
        plan=pd.Categorical(rng.choice(["basic", "plus", "family", "pro"], rows)),
        city=pd.Categorical(rng.choice(40, rows, p=sizes / sizes.sum()), range(40)),
    )


def warehouse(rows, rng):
    """Subscribers with 120 more columns, each a blurred copy of a usage figure."""
    table = subscribers(rows, rng)
    copies = np.tile(table.filter(like="usage_").iloc[:, :12], 10) + rng.normal(size=(rows, 120))
    return table.join(pd.DataFrame(np.exp(copies / 2)).add_prefix("total_"))


def shoppers(rows, rng):
    """Subscribers of 200 equally large stores."""
    stores = pd.Categorical(rng.integers(0, 200, rows), range(200))
    return subscribers(rows, rng).assign(store=stores)


def _index(c, seed):
    """Every usage figure matters a little."""
    weights = np.random.default_rng(seed).normal(size=14)
    return c.filter(like="usage_").to_numpy() @ weights / np.linalg.norm(weights)


def _risk(c):
    return 0.5 * _index(c, 1) + 0.35 * c.complaints - 0.3 * np.log(c.months) - 0.5 * c.autopay


def _many_small_causes(c):
    return [_risk(c), _risk(c) + 0.1 + 0.2 * _index(c, 2)]


def _sleeping_dogs(c):
    saved = 0.9 * np.exp(-((c.usage_0 - 0.5) ** 2 + c.usage_3**2) / 1.5)
    woken = 0.6 * (c.months > 24) * (1 - c.autopay)
    return [expit(_risk(c) - 0.5), expit(_risk(c) - 0.5 - saved + woken)]


def _cities(c):
    local = np.random.default_rng(3).normal(size=(2, 40))[:, c.city.cat.codes]
    base = 0.1 + 0.4 * expit(_risk(c) + 0.4 * local[0])
    return [base, base + 0.03 + 0.03 * local[1] + 0.03 * np.sin(c.hour * np.pi / 12)]


def _rare_upgrade(c):
    base = 0.015 * np.exp(0.5 * c.usage_1.clip(-3, 3) + 0.6 * (c.plan == "plus"))
    return [base, base * (1.15 + 0.9 * (c.bill > 50) + 0.4 * c.score.isna())]


def _unlike_offers(c):
    base = np.exp(0.3 + 0.4 * np.tanh(_risk(c)) + 0.15 * c.usage_2)
    data = 0.35 * expit(2 * c.usage_4)
    call = 0.3 * (c.complaints > 0) - 0.2 * (c.plan == "pro")
    return [base, base * np.exp(data), base * np.exp(call), base + 0.05]


def _deep_rules(c):
    base = _risk(c) + 0.6 * c.usage_5 * c.usage_6 + np.abs(c.usage_7)
    young = np.where(c.usage_8 > 0, 1.0 * c.plan.isin(["basic", "family"]), -0.3)
    old = np.where(c.bill > 35, 0.25 * c.usage_9 * c.usage_2, 0.5 * (c.score > 0.7))
    return [base, base + np.where(c.months < 15, young, old)]


def _profit(c):
    base = c.bill * (0.3 - 0.15 * _risk(c))
    return [base, base + 0.2 * c.bill * expit(2 * c.usage_10 - c.complaints) - 2]


def _hidden_segments(c):
    """No boundary between the segments follows any one feature."""
    segment = np.argmax([_index(c, seed) for seed in range(10, 15)], axis=0)
    base = expit(_risk(c) + np.array([0.4, -0.3, 0, -0.8, 0.2])[segment] - 0.5)
    return [base, 0.1 + 0.7 * base + np.array([0.15, -0.08, 0, 0.1, -0.03])[segment]]


def _network(c):
    units = np.tanh([1.5 * _index(c, seed) + seed % 3 - 1 for seed in range(20, 26)])
    base = _risk(c) + units[0] * units[1] + units[2]
    return [base, base + units[3] * units[4] + 0.5 * np.abs(units[5])]


def _waves(c):
    base = 2 * np.sin(c.usage_0 * c.usage_1) + (c.usage_2 - 0.5) ** 2 + _risk(c)
    return [base, base + 0.5 * (c.usage_3 + c.usage_4 + c.usage_5).clip(0) - 0.3 * c.usage_6.abs()]


def _stores(c):
    local = np.random.default_rng(4).normal(size=(2, 200))[:, c.store.cat.codes]
    base = _risk(c) + 0.5 * local[0]
    return [base, base + 0.2 + 0.3 * local[1] + 0.2 * c.autopay]


def _by_risk(c):
    return np.column_stack([np.zeros(len(c)), 1.2 * _risk(c) + 0.5 * c.usage_8 + 0.6])


def _by_earlier_model(c):
    return np.log(np.where((c.usage_0 > 0).to_numpy()[:, None], [0.1, 0.9], [0.9, 0.1]))


def _normal(mean, c, rng):
    return mean + rng.normal(size=len(mean))


def _binary(mean, c, rng):
    return rng.binomial(1, mean)


def _overdispersed_count(mean, c, rng):
    return rng.poisson(mean * rng.gamma(3, 1 / 3, len(mean)))


def _heavy_tailed(mean, c, rng):
    return mean + 0.4 * c.bill.to_numpy() * rng.standard_t(4, len(mean))


# Rows, each arm's mean, the noise, and each arm's log-odds where the arms are not equally likely.
FURTHER = {
    "many_small_causes": (12_000, _many_small_causes, _normal, None),
    "sleeping_dogs": (25_000, _sleeping_dogs, _binary, _by_earlier_model),
    "cities": (30_000, _cities, _binary, None),
    "rare_upgrade": (40_000, _rare_upgrade, _binary, None),
    "unlike_offers": (16_000, _unlike_offers, _overdispersed_count, None),
    "deep_rules": (10_000, _deep_rules, _normal, _by_risk),
    "profit": (15_000, _profit, _heavy_tailed, None),
    "hidden_segments": (20_000, _hidden_segments, _binary, None),
    "network": (12_000, _network, _normal, None),
    "waves": (3_000, _waves, _normal, _by_risk),
    "wide": (8_000, _profit, _heavy_tailed, None),
    "stores": (20_000, _stores, _normal, None),
}
_POPULATIONS = {"wide": warehouse, "stores": shoppers}


def further(name, seed):
    rows, means_of, noise, log_odds = FURTHER[name]
    rng = np.random.default_rng(seed)
    population = _POPULATIONS.get(name, subscribers)
    X, test = population(rows, rng), population(TEST_ROWS, rng)
    means, truth = np.column_stack(means_of(X)), np.column_stack(means_of(test))
    arms = ["control", *(f"offer_{code}" for code in range(1, means.shape[1]))]
    chances = softmax(np.zeros(means.shape) if log_odds is None else log_odds(X), axis=1)
    code = (rng.random((rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    y = noise(means[np.arange(rows), code], X, rng).astype(float)
    known = {None: "randomized", _by_earlier_model: pd.DataFrame(chances, columns=arms)}
    effects = pd.DataFrame(truth[:, 1:] - truth[:, :1], columns=arms[1:])
    return Campaign(X, y, np.array(arms)[code], known.get(log_odds), test, effects)


def hillstrom(seed):
    """A random half to train on, and the other half's outcomes and arms."""
    table = pd.read_csv(DATA / "hillstrom.csv")
    X = table[["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]]
    y, arm = (
        table.visit.to_numpy(float),
        table.segment.replace("No E-Mail", "control").to_numpy(str),
    )
    test = np.random.default_rng(seed).permutation(len(table)) % 2 == 0
    return Campaign(X[~test], y[~test], arm[~test], "randomized", X[test]), test, y, arm
