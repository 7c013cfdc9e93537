"""Each study draws one table and gives, for each estimator, its estimate and the truth."""

import warnings
from functools import cache, partial

import pandas as pd

from liftline import effects
from liftline.effects.adjustment import METHODS, Method
from liftline.errors import LiftlineWarning
from tests.effects import worlds
from tests.effects.worlds import CHEAP, PANEL, ROLES

RUNS = 1000


def matched(**settings):
    return Method("matching", effects.Matching(**settings))


EVERY = {name: Method(name) for name in METHODS}
VARIANTS = {
    "Mahalanobis matching": matched(distance="mahalanobis"),
    "1:3 matching": matched(neighbours=3),
    "matching, no bias correction": matched(bias_correction=False),
    "matching, no replacement": matched(replace=False),
}
UNMATCHED = {name: method for name, method in EVERY.items() if name != "matching"}


@cache
def population_effect(estimand, weighted, **world):
    table = worlds.targeted(1_000_000, 12345, **world)
    return worlds.truth(table, estimand, 2 + table.a if weighted else 1)


def adjusting(seed, estimand, methods, *, weighted=False, rows=600, clusters=None, **world):
    table = worlds.targeted(rows, seed, clusters=clusters, **world)
    study = effects.average_effect(
        table.assign(w=2 + table.a),
        **ROLES,
        **CHEAP,
        control=0,
        method="ipw",
        estimand=estimand,
        cluster=clusters and "group",
        weight="w" if weighted else None,
    ).study
    truth = population_effect(estimand, weighted, **world)
    return {name: (method.effects(study)[1], truth) for name, method in methods.items()}


def instruments(seed):
    def found(table, instrument="sent", **options):
        roles = {"treatment": "used", "outcome": "y", "adjust": "a", "instrument": instrument}
        return effects.instrumented_effect(table, **roles, **CHEAP, **options).effect, 2

    strong = worlds.nudged(seed=seed)
    return {
        "2SLS": found(strong, method="2sls"),
        "2SLS, two instruments": found(worlds.nudged(seed=seed, instruments=2), ["sent", "also"]),
        "2SLS, weak instrument": found(worlds.nudged(seed=seed, strength=0.25), method="2sls"),
        "doubly robust local effect": found(strong),
    }


def front_door(seed):
    roles = {"treatment": "arm", "outcome": "y", "mediator": "visits", "adjust": "a"}
    return {
        "front door": (
            effects.front_door_effect(worlds.mediated(seed=seed), **roles, **CHEAP).effect,
            1.2,
        )
    }


def interaction(seed):
    roles = {"treatments": ["mail", "push"], "outcome": "y", "adjust": "a"}
    found = effects.interaction(worlds.paired(seed=seed), **roles, **CHEAP)
    return {"interaction": (found.excess, 0.15), "RERI": (found.reri, 0.75)}


def panels(seed):
    def did(table, **options):
        return effects.difference_in_differences(table, **PANEL, **options)

    staggered = did(
        worlds.cities(seed=seed, periods=4, drift=0.5), adjust="size", comparison="not_yet"
    )
    return {
        "two periods": (did(worlds.cities(seed=seed, periods=2, starts=[1])).effect, 1),
        "staggered, with a feature": (staggered.effect, 1.25),
        "staggered, by event time": (staggered.by_event_time, 1.5),
        "one treated unit": (did(worlds.cities(30, 3, seed, starts=[2], treated=1)).effect, 1),
        "four treated units": (did(worlds.cities(30, 3, seed, starts=[2], treated=4)).effect, 1),
    }


def twin(seed, method, lift=1.0):
    table = worlds.cities(20, 15, seed, starts=[12], treated=1, factors=0.5, lift=lift)
    return effects.synthetic_control(table, **PANEL, method=method)


def twins(seed):
    return {name: (twin(seed, name).effect, 2) for name in ("synthetic_control", "synthetic_did")}


STUDIES = {
    "ATE": partial(adjusting, estimand="ate", methods=EVERY),
    "ATT": partial(adjusting, estimand="att", methods=EVERY | VARIANTS),
    "ATC, yes/no outcome": partial(adjusting, estimand="atc", methods=EVERY, binary=True),
    "overlap weights": partial(
        adjusting,
        estimand="overlap",
        methods={name: EVERY[name] for name in ("ipw", "aipw", "dml")},
    ),
    "ATE, 150 clusters": partial(adjusting, estimand="ate", methods=EVERY, clusters=150),
    "ATE, two offers, weights": partial(
        adjusting, estimand="ate", methods=UNMATCHED, offers=2, weighted=True, rows=900
    ),
    "instruments": instruments,
    "front door": front_door,
    "interaction": interaction,
    "difference in differences": panels,
    "synthetic twins": twins,
}


def coverage(study, runs=RUNS):
    """For each estimator, the share of 95% intervals that hold the truth, and the bias and the
    mean standard error, both over the estimates' real spread."""
    rows = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LiftlineWarning)
        for seed in range(runs):
            for name, (estimate, truth) in STUDIES[study](seed).items():
                low, high = estimate.interval()
                rows.append(
                    (name, low <= truth <= high, estimate.value - truth, estimate.std_error)
                )
    found = pd.DataFrame(rows, columns=["estimator", "covered", "error", "std_error"]).groupby(
        "estimator", sort=False
    )
    return pd.DataFrame(
        {
            "covered": found.covered.mean(),
            "bias": found.error.mean() / found.error.std(),
            "width": found.std_error.mean() / found.error.std(),
        }
    )
