"""Finished tests whose truth is known, as the arguments of `analyze`."""

import numpy as np
from scipy.special import expit

from tests.simulate import customers

FEATURES = ["thrift", "activity", "age", "channel", "tier", "member"]


def arguments(table, **others):
    roles = {"treatment": "arm", "control": "holdout", "outcome": "y", "features": FEATURES}
    return {"table": table} | roles | others


def assigned(rows, rng, chance=0.5):
    table = customers(rows, rng)
    treated = rng.random(rows) < (chance(table) if callable(chance) else chance)
    return table.assign(arm=np.where(treated, "email", "holdout")), treated


def planted(rng, size=1.0, rows=4000, rule="thrift > 0.5 and channel == 'app'"):
    """The effect is 0.2, plus `size` where the rule holds. The noise has a spread of 1."""
    table, treated = assigned(rows, rng)
    table["planted"] = table.eval(rule)
    effect = 0.2 + size * table.planted
    return arguments(table.assign(y=table.activity + effect * treated + rng.normal(size=rows)))


def even(rng):
    return planted(rng, size=0)


def small(rng):
    return planted(rng, size=0, rows=400)


def three_arms_and_named_segments(rng):
    table = customers(3000, rng).assign(arm=rng.choice(["holdout", "email", "push"], 3000))
    noise = rng.normal(size=3000) * np.exp(table.thrift / 2)
    table["y"] = table.activity + table.arm.map({"holdout": 0, "email": 0.5, "push": 1}) + noise
    return arguments(table, segments=["channel", "age", "member"])


def rare_sales_and_a_small_holdout(rng):
    table, treated = assigned(20_000, rng, 0.9)
    sold = rng.random(20_000) < 0.04 * expit(table.activity) + 0.01 * treated
    return arguments(table.assign(y=sold), segments=["channel", "activity", "tier"])


def skewed_revenue_and_a_small_holdout(rng):
    table, _ = assigned(10_000, rng, 0.9)
    sold = rng.random(10_000) < 0.2 * expit(table.activity)
    revenue = sold * rng.lognormal(3, 1.2, 10_000)
    return arguments(table.assign(y=revenue), segments=["channel", "activity", "tier"])


def stores(rng, count=200):
    """Stores are assigned whole, and some of the features are the store's."""
    shops, treated = assigned(count, rng)
    shops["y"] = 0.5 * treated + rng.normal(size=count)
    table = shops.loc[shops.index.repeat(rng.integers(5, 35, count))].reset_index(names="store")
    table["activity"] = rng.normal(size=len(table))
    table["y"] += table.activity + rng.normal(size=len(table))
    return arguments(table, cluster="store", segments=["channel"])


def targeted(rng):
    table, treated = assigned(4000, rng, lambda table: expit(np.tanh(table.activity)))
    table["y"] = table.activity + 0.5 * treated + rng.normal(size=4000)
    return arguments(table, assignment="observational")


def ramped_up(rng, rows=4000):
    """The offer's share rises in the second week, when everyone buys less. Its effect is 0.3."""
    day = rng.integers(0, 14, rows)
    table, treated = assigned(rows, rng, np.where(day < 7, 0.15, 0.6))
    table["day"] = np.datetime64("2025-03-03") + day
    table["y"] = table.activity - 2 * (day >= 7) + 0.3 * treated + rng.normal(size=rows)
    return arguments(table, time="day")


SAME_FOR_ALL = {
    even: 0.2,
    small: 0.2,
    three_arms_and_named_segments: 0.5,
    rare_sales_and_a_small_holdout: 0.01,
    skewed_revenue_and_a_small_holdout: 0,
    stores: 0.5,
    targeted: 0.5,
    ramped_up: 0.3,
}
