"""Average effects: times beside causalml and DoubleML, coverage, and LaLonde's data.

python -m benchmarks.effects [CASE ...] [--scale S]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.measure import isolated, timed
from benchmarks.results import record, show
from liftline import effects
from liftline.effects import Matching

DATA = Path(os.environ.get("LIFTLINE_PUBLIC_DATA", Path(__file__).parents[2] / "shared" / "data"))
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
        return effects.average_effect(table, **ROLES, **PAIRS, **options).matched_table()

    def theirs():
        matcher = NearestNeighborMatch(caliper=0.2, replace=False, random_state=0)
        return matcher.match(data=table, treatment_col="arm", score_cols=["chance"])

    own, peer = timed(partial(ours, propensity="chance"), repeats=5), timed(theirs)
    print(f"Pairs: Liftline {len(own.result) // 2:,}, causalml {len(peer.result) // 2:,}")
    work = f"1:1 matching, {len(table):,} rows"
    record(f"{work}, propensity given", own.seconds, peer=("causalml", peer.seconds), lead=100)
    record(f"{work}, propensity fitted", timed(ours).seconds)


def match_millions(rows):
    warnings.simplefilter("ignore")
    table = customers(rows)

    def work():
        found = effects.average_effect(table, **ROLES, **PAIRS)
        found.matched_table()
        return str(found.effect)

    return timed(work)


def millions(scale):
    rows = int(5_000_000 * scale)
    run, work = isolated(match_millions, rows).result, f"1:1 matching, {rows:,} rows"
    print(f"The effect, which is truly 1: {run.result}")
    record(f"{work}, propensity fitted", run.seconds, under=60)
    record(f"{work}, peak memory", run.peak_gb, unit="GB")


def aipw(scale):
    import doubleml
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn.linear_model import LinearRegression, LogisticRegression

    def theirs(folds, table, outcome_model, propensity_model):
        data = doubleml.DoubleMLData(table, "y", "arm", FEATURES)
        model = doubleml.DoubleMLIRM(data, outcome_model, propensity_model, n_folds=folds)
        return model.fit().coef[0]

    def ours(table, outcome_model, propensity_model):
        models = {"outcome_model": outcome_model, "propensity_model": propensity_model}
        return effects.average_effect(table, **ROLES, **models).effect.value

    boosted = {"n_estimators": 100, "num_leaves": 15, "n_jobs": 1, "verbose": -1}
    learners = {
        "linear": (LinearRegression(), LogisticRegression()),
        "LightGBM": (LGBMRegressor(**boosted), LGBMClassifier(**boosted)),
    }
    # DoubleML is given as many folds as Liftline chooses for that many rows.
    for count, folds in ((5_000, 5), (int(200_000 * scale), 2)):
        table = customers(count)
        for name, models in learners.items():
            peer, own = (
                timed(work, table, *models, repeats=2) for work in (partial(theirs, folds), ours)
            )
            print(f"Effects, truly 1: Liftline {own.result:.3f}, DoubleML {peer.result:.3f}")
            work = f"AIPW, {name} learners, {count:,} rows"
            record(work, own.seconds, peer=("DoubleML", peer.seconds), lead=1)


def every_method(rows):
    table, rng = customers(rows, seed=1), np.random.default_rng(2)
    table["used"] = table.arm * (rng.random(rows) < 0.6)
    table["push"] = rng.random(rows) < 0.5
    table["visits"] = table.arm / 2 + rng.normal(size=rows)
    nudged = ROLES | {"treatment": "used", "instrument": "arm"}
    near = ROLES | {"adjust": FEATURES[:4], "matching": Matching(distance="mahalanobis")}
    both = {"treatments": ["arm", "push"], "outcome": "y", "adjust": FEATURES}
    staggered = panel(rows // 25, 25, rows // 50, 5)
    launch = panel(rows // 100, 100, 1, 1)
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
        "did, 5 cohorts": partial(effects.difference_in_differences, staggered, **PANEL),
        **{
            name: partial(effects.synthetic_control, launch, **PANEL, method=name)
            for name in ("synthetic_control", "synthetic_did")
        },
    }


def methods(scale):
    for rows, repeats in ((2_500, 2), (int(200_000 * scale), 1)):
        for name, work in every_method(rows).items():
            record(f"{name}, {rows:,} rows", timed(work, repeats=repeats).seconds)


def command(scale):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "customers.csv"
        words = [Path(sys.executable).with_name("liftline"), "effect", path, "--treatment", "arm"]
        words += ["--outcome", "y", "--adjust", ",".join(FEATURES)]
        run = partial(subprocess.run, words, check=True, capture_output=True)
        for rows in (2_500, int(200_000 * scale)):
            customers(rows).round(4).to_csv(path, index=False)
            record(f"aipw, {rows:,} rows", timed(run).seconds, through="command line")


def coverage(scale):
    from tests.effects.simulations import FURTHER_STUDIES, SEEDS, STUDIES, coverage, default_models

    rows, levels = [], []
    for name, study in (STUDIES | FURTHER_STUDIES).items():
        seeds = SEEDS[: int((300 if study is default_models else len(SEEDS)) * scale)]
        for each in coverage(study, seeds).itertuples():
            row = {"Study": name, "Estimator": each.Index, "Tables": f"{each.runs:,}"}
            verdict = "met" if 0.93 <= each.covered <= 0.97 else "**missed**"
            spreads = {"Bias": f"{each.bias:+.2f}", "Standard error": f"{each.width:.2f}"}
            rows.append(row | spreads | {"Covered": f"{each.covered:.1%}", "93-97%": verdict})
            if pd.notna(each.rejected):
                levels.append(row | {"Rejected at 5%, with no effect": f"{each.rejected:.1%}"})
    show("Coverage of 95% intervals", rows)
    show("Level of the placebo test", levels)


def lalonde(_):
    trial, survey = (pd.read_csv(DATA / f"lalonde/{name}.csv") for name in ("nsw", "cps"))
    table = pd.concat([trial[trial.treat == 1], survey])
    question = partial(effects.average_effect, table, treatment="treat", outcome="re78")
    people = ["age", "educ", "black", "hisp", "marr", "nodegree"]
    everything = [*people, "re74", "re75"]

    def cell(value, low, high):
        return f"{value:,.0f} ({low:,.0f} to {high:,.0f})"

    found = {
        "ATT, with past earnings": question(adjust=everything, estimand="att"),
        "ATT, without them": question(adjust=people, estimand="att"),
        "ATE where the arms overlap, with them": question(adjust=everything),
    }
    cells = pd.DataFrame(
        {
            name: each.compare().droplevel("offer").apply(lambda row: cell(*row.iloc[:3]), axis=1)
            for name, each in found.items()
        }
    )
    truth = effects.average_effect(trial, treatment="treat", outcome="re78").naive[1]
    rows = cells.rename_axis("Method").reset_index().to_dict("records")
    experiment = dict.fromkeys(list(found)[:2], f"**{cell(truth.value, *truth.interval())}**")
    show("LaLonde with survey controls", [{"Method": "**the experiment**", **experiment}, *rows])
    seeded = [
        question(adjust=everything, estimand="att", random_state=seed).effect for seed in range(5)
    ]
    show(
        "LaLonde by seed",
        [{"Seed": "aipw, ATT"} | {str(n): f"{each.value:,.0f}" for n, each in enumerate(seeded)}],
    )


def main():
    cases = (matching, millions, aipw, methods, command, coverage, lalonde)
    cases = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the large tables")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.cases:
        cases[name](arguments.scale)


if __name__ == "__main__":
    main()
