"""Matching beside causalml, AIPW beside DoubleML, and every method on a small and a large table.

python -m benchmarks.effects [matching] [millions] [aipw] [methods] [coverage] [--scale S]
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.measure import isolated, timed
from benchmarks.results import show
from liftline import effects
from liftline.effects import Matching

FEATURES = [f"x{place}" for place in range(10)]
ROLES = {"treatment": "arm", "outcome": "y", "adjust": FEATURES}
PANEL = {"unit": "unit", "time": "period", "outcome": "y", "treatment": "on"}
PAIRS = {"method": "matching", "estimand": "att", "matching": Matching(caliper=0.2, replace=False)}


def customers(rows, seed=0):
    """Three in ten get the offer, which adds 1. `chance` is the true propensity."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, len(FEATURES))), columns=FEATURES)
    table["chance"] = expit(0.6 * table.x0 - 0.4 * table.x1 - 1)
    table["arm"] = (rng.random(rows) < table.chance).astype(int)
    table["y"] = table.arm + table.x0 + np.sin(table.x1) + table.x2 / 2 + rng.normal(size=rows)
    return table


def panel(units, periods, treated, cohorts):
    rng = np.random.default_rng(0)
    start = np.full((units, 1), periods)
    start[:treated, 0] = periods * 2 // 3 + np.arange(treated) % cohorts
    on = np.arange(periods) >= start
    trends = rng.normal(size=(units, 2)) @ rng.normal(size=(2, periods)).cumsum(axis=1) / 4
    y = on + trends + rng.normal(size=(units, periods))
    unit, period = np.indices(y.shape).reshape(2, -1)
    return pd.DataFrame({"unit": unit, "period": period, "on": on.ravel(), "y": y.ravel()})


def matching(scale):
    from causalml.match import NearestNeighborMatch

    table = customers(int(100_000 * scale))

    def ours(**options):
        found = effects.average_effect(table, **ROLES, **PAIRS, **options)
        return found.matched_table()

    def theirs():
        matcher = NearestNeighborMatch(caliper=0.2, replace=False, random_state=0)
        return matcher.match(data=table, treatment_col="arm", score_cols=["chance"])

    peer = timed(theirs)
    runs = {
        "causalml, given the propensity": peer,
        "Liftline, given the propensity": timed(partial(ours, propensity="chance"), repeats=3),
        "Liftline, also fitting it and checking overlap": timed(ours, repeats=3),
    }
    rows = [
        {"tool": name, "seconds": run.seconds, "times faster": peer.seconds / run.seconds}
        | {"pairs": f"{len(run.result) // 2:,}"}
        for name, run in runs.items()
    ]
    rows[1]["target"] = "100"
    show(f"1:1 matching without replacement, caliper 0.2, {len(table):,} rows", rows)


def match_millions(rows, options):
    table = customers(rows)
    effects.average_effect(table[:2000], **ROLES, **options)

    def work():
        found = effects.average_effect(table, **ROLES, **options)
        found.matched_table()
        return str(found.effect)

    return timed(work)


def millions(scale):
    count, rows = int(5_000_000 * scale), []
    for name, options in (
        ("ATT, without replacement", PAIRS),
        ("ATE, with replacement", {"method": "matching"}),
    ):
        run = isolated(match_millions, count, options).result
        rows.append(
            {"matching": name, "seconds": run.seconds, "target": "60", "peak GB": run.peak_gb}
            | {"effect (truth 1)": run.result}
        )
    show(f"Matching {count:,} rows: propensity, matches, effect and matched table", rows)


def aipw(scale):
    import doubleml
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn.linear_model import LinearRegression, LogisticRegression

    def theirs(table, outcome_model, propensity_model):
        data = doubleml.DoubleMLData(table, "y", "arm", FEATURES)
        model = doubleml.DoubleMLIRM(data, outcome_model, propensity_model, n_folds=folds)
        return model.fit().coef[0]

    def ours(table, outcome_model, propensity_model):
        models = {"outcome_model": outcome_model, "propensity_model": propensity_model}
        return effects.average_effect(table, **ROLES, **models).effect.value

    boosted = {"n_estimators": 100, "num_leaves": 15, "verbose": -1}
    learners = {
        "linear": (LinearRegression(), LogisticRegression()),
        "LightGBM": (LGBMRegressor(**boosted), LGBMClassifier(**boosted)),
    }
    rows = []
    # DoubleML is given as many folds as Liftline chooses for that many rows.
    for count, folds in ((5_000, 5), (int(200_000 * scale), 2)):
        table = customers(count)
        for name, models in learners.items():
            peer, own = (timed(work, table, *models, repeats=3) for work in (theirs, ours))
            rows.append(
                {"rows": f"{count:,}", "folds": folds, "learners": name}
                | {"DoubleML s": peer.seconds, "Liftline s": own.seconds}
                | {"times faster": peer.seconds / own.seconds, "target": "1"}
                | {"DoubleML effect": peer.result, "Liftline effect": own.result}
            )
    show("AIPW with the same learners (the true effect is 1)", rows)


def every_method(rows):
    table, rng = customers(rows, seed=1), np.random.default_rng(2)
    table["used"] = table.arm * (rng.random(rows) < 0.6)
    table["push"] = rng.random(rows) < 0.5
    table["visits"] = table.arm / 2 + rng.normal(size=rows)
    nudged = ROLES | {"treatment": "used", "instrument": "arm"}
    near = ROLES | {"adjust": FEATURES[:4], "matching": Matching(distance="mahalanobis")}
    both = {"treatments": ["arm", "push"], "outcome": "y", "adjust": FEATURES}
    staggered = panel(rows // 25, 25, rows // 50, 5)
    launch = panel(int(rows**0.5), min(int(rows**0.5), 100), 1, 1)
    average = partial(effects.average_effect, table)
    return {
        **{
            name: partial(average, **ROLES, method=name)
            for name in ("regression", "ipw", "stratification", "matching", "aipw", "dml")
        },
        "matching, Mahalanobis on 4 features": partial(average, **near, method="matching"),
        "aipw, with placebo and sensitivity": lambda: average(**ROLES).checks(),
        "2sls": partial(effects.instrumented_effect, table, **nudged, method="2sls"),
        "late": partial(effects.instrumented_effect, table, **nudged),
        "front_door": partial(effects.front_door_effect, table, **ROLES, mediator="visits"),
        "interaction": partial(effects.interaction, table, **both),
        "did, 25 periods and 5 cohorts": partial(
            effects.difference_in_differences, staggered, **PANEL
        ),
        **{
            f"{name}, 50 x 50 or 1,000 x 100": partial(
                effects.synthetic_control, launch, **PANEL, method=name
            )
            for name in ("synthetic_control", "synthetic_did")
        },
    }


def methods(scale):
    small, large = every_method(2_500), every_method(int(1_000_000 * scale))
    rows = [
        {
            "method": name,
            "small": timed(work, repeats=2).seconds,
            "large": timed(large[name]).seconds,
        }
        for name, work in small.items()
    ]
    show(f"Seconds for 2,500 rows and for {int(1_000_000 * scale):,}, with ten features", rows)


def coverage(scale):
    from tests.effects import simulations

    runs, rows = int(simulations.RUNS * scale), []
    for study in simulations.STUDIES:
        shares = simulations.coverage(study, runs)["covered"]
        cells = "; ".join(f"{name} {share:.1%}" for name, share in shares.items())
        rows.append({"study": study, "coverage (target 93-97%)": cells})
    show(f"Coverage of 95% intervals in {runs:,} seeded tables", rows)


def main():
    cases = {case.__name__: case for case in (matching, millions, aipw, methods, coverage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the large tables")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.cases:
        cases[name](arguments.scale)


if __name__ == "__main__":
    main()
