"""Each study draws one table and gives, for each estimator, its estimate and the truth."""

import warnings
from contextlib import suppress
from functools import cache, partial

import pandas as pd

from liftline import effects
from liftline.effects.adjustment import METHODS, Method
from liftline.errors import LiftlineError, LiftlineWarning
from tests.effects import worlds
from tests.effects.worlds import CHEAP, PANEL, ROLES

SEEDS = range(1000, 2000)
# A weak instrument's set may be two rays. One interval that spans them holds more than 95%.
EXACT_SET, SPANNED_SET = "2SLS, weak, exact set", "2SLS, weak, as one interval"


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


def one_wrong_model(seed):
    table, truth = worlds.targeted(600, seed), population_effect("ate", False)
    blind = {"outcome_model": worlds.Line(0), "propensity_model": worlds.Logistic(0)}
    return {
        f"aipw, blind {name.replace('_', ' ')}": (
            effects.average_effect(table, **ROLES, **CHEAP | {name: model}).effect,
            truth,
        )
        for name, model in blind.items()
    }


def default_models(seed):
    found = effects.average_effect(worlds.curved(seed=seed), **ROLES | {"adjust": list("abcde")})
    return {"aipw": (found.effect, 1), "dml": (EVERY["dml"].effects(found.study)[1], 1)}


def instruments(seed):
    def found(table, instrument="sent", **options):
        roles = {"treatment": "used", "outcome": "y", "adjust": "a", "instrument": instrument}
        return effects.instrumented_effect(table, **roles, **CHEAP, **options).effect, 2

    strong = worlds.nudged(seed=seed)
    weak = found(worlds.nudged(seed=seed, strength=0.25), method="2sls")
    return {
        "2SLS": found(strong, method="2sls"),
        "2SLS, two instruments": found(worlds.nudged(seed=seed, instruments=2), ["sent", "also"]),
        EXACT_SET: weak,
        SPANNED_SET: weak,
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


def did(table, **options):
    return effects.difference_in_differences(table, **PANEL, **options)


def panels(seed):
    staggered = did(
        worlds.cities(seed=seed, periods=4, drift=0.5), adjust="size", comparison="not_yet"
    )
    return {
        "two periods": (did(worlds.cities(seed=seed, periods=2, starts=[1])).effect, 1),
        "staggered, with a feature": (staggered.effect, 1.25),
        "staggered, by event time": (staggered.by_event_time, 1.5),
    }


def few_treated(seed):
    return {
        "one treated unit": (did(worlds.cities(30, 3, seed, starts=[2], treated=1)).effect, 1),
        "four treated units": (did(worlds.cities(30, 3, seed, starts=[2], treated=4)).effect, 1),
    }


def twins(seed, lift=0):
    """By default no effect, so that the placebo test's level shows too. Refusals are skipped."""
    table = worlds.cities(20, 15, seed, starts=[12], treated=1, factors=0.5, lift=lift)
    found = {}
    for name in ("synthetic_control", "synthetic_did"):
        with suppress(LiftlineError):
            fit = effects.synthetic_control(table, **PANEL, method=name)
            found[name] = fit.effect, 2 * lift, fit.placebo_p_value <= 0.05
    return found


STUDIES = {
    "ATE": partial(adjusting, estimand="ate", methods=EVERY),
    "ATT": partial(adjusting, estimand="att", methods=EVERY | VARIANTS),
    "ATC, yes/no outcome": partial(adjusting, estimand="atc", methods=EVERY, binary=True),
    "instruments": instruments,
    "front door": front_door,
    "interaction": interaction,
    "difference in differences": panels,
    "synthetic twins": twins,
}
# Too long for the tests; the benchmark runs these as well.
FURTHER_STUDIES = {
    "overlap weights": partial(
        adjusting,
        estimand="overlap",
        methods={name: EVERY[name] for name in ("ipw", "aipw", "dml")},
    ),
    "ATE, 150 clusters": partial(adjusting, estimand="ate", methods=EVERY, clusters=150),
    "ATE, two offers, weights": partial(
        adjusting, estimand="ate", methods=UNMATCHED, offers=2, weighted=True, rows=900
    ),
    "difference in differences, 30 units": few_treated,
    "one model wrong": one_wrong_model,
    "default models, curved world": default_models,
}


def coverage(study, seeds=SEEDS):
    """For each estimator, the share of 95% intervals that hold the truth; the bias and the mean
    standard error, both over the estimates' real spread; and how often a placebo test rejects."""
    rows = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LiftlineWarning)
        for seed in seeds:
            for name, (estimate, truth, *rejected) in study(seed).items():
                exact = name == EXACT_SET
                pieces = estimate.stages.confidence_set(0.95) if exact else [estimate.interval()]
                covered = any(low <= truth <= high for low, high in pieces)
                error, placebo = estimate.value - truth, float(rejected[0]) if rejected else None
                rows.append((name, covered, error, estimate.std_error, placebo))
    columns = ["estimator", "covered", "error", "std_error", "rejected"]
    found = pd.DataFrame(rows, columns=columns).groupby("estimator", sort=False)
    return pd.DataFrame(
        {
            "runs": found.size(),
            "covered": found.covered.mean(),
            "bias": found.error.mean() / found.error.std(),
            "width": found.std_error.mean() / found.error.std(),
            "rejected": found.rejected.mean(),
        }
    )
