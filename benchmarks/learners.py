"""The five meta-learners, and Qini with its interval, beside causalml and scikit-uplift."""

import sys
import warnings

import numpy as np
import pandas as pd
from causalml.inference import meta
from causalml.metrics import qini_score
from lightgbm import LGBMRegressor
from sklift.metrics import qini_auc_score

from benchmarks.measure import timed
from benchmarks.results import record, show
from liftline import models
from liftline.evaluation import qini
from tests.evaluation.coverage import DESIGNS, coverage

NAMES = ("S", "T", "X", "R", "DR")

# LightGBM's own defaults, for both sides.
SAME = models.Boosting(
    rounds=100,
    leaves=31,
    min_leaf=20,
    min_leaf_share=0,
    column_share=1,
    patience=None,
    options={"lambda_l2": 0},
)


def experiment(rows, seed=0):
    rng = np.random.default_rng(seed)
    X, treated = rng.normal(size=(rows, 20)), rng.integers(2, size=rows)
    effect = 0.3 * np.tanh(X[:, 0]) + 0.3 * (X[:, 1] > 0)
    y = np.sin(X[:, 2]) + X[:, 3] * X[:, 4] / 2 + treated * effect + rng.normal(size=rows)
    return X, y, treated, effect


def unfitted():
    shared = {"outcome_model": SAME}
    five = [models.SLearner(**shared), models.TLearner(**shared)]
    five += [
        learner(**shared, effect_model=SAME)
        for learner in (models.XLearner, models.RLearner, models.DRLearner)
    ]
    return five


def one_by_one(X, y, treated):
    return [model.fit(X, y, treated, propensity="randomized") for model in unfitted()]


def together(X, y, treated):
    return models.fit_together(unfitted(), X, y, treated, propensity="randomized")


def theirs(X, y, treated):
    five = [
        getattr(meta, f"Base{name}Regressor")(learner=LGBMRegressor(verbose=-1)) for name in NAMES
    ]
    for learner in five:
        learner.fit(X=X, treatment=treated, y=y, p=np.full(len(y), 0.5))
    return five


def learners(rows=500_000):
    data, (fresh, _, _, truth) = experiment(rows)[:3], experiment(20_000, seed=1)
    peer, ours = timed(theirs, *data), timed(one_by_one, *data)
    beside = {"peer": ("causalml", peer.seconds), "lead": 2}
    record(f"Five meta-learners, {rows:,} x 20, one by one", ours.seconds, **beside)
    record(f"Five meta-learners, {rows:,} x 20, together", timed(together, *data).seconds, **beside)

    def error(model):
        halves = {"p": np.full(len(fresh), 0.5)} if isinstance(model, meta.BaseXRegressor) else {}
        return float(np.sqrt(np.mean((model.predict(fresh, **halves).ravel() - truth) ** 2)))

    errors = [
        {"Library": name, **dict(zip(NAMES, map(error, run.result), strict=True))}
        for name, run in (("causalml", peer), ("Liftline", ours))
    ]
    show(f"Error of the effects, {rows:,} rows", errors)


def curves(rows=1_000_000):
    _, y, treated, effect = experiment(rows)
    y, score = (y > 1).astype(int), effect + np.random.default_rng(1).normal(size=rows)
    frame = pd.DataFrame({"y": y, "w": treated, "model": score})
    work = f"Qini with its interval, {rows:,} rows"
    ours = timed(lambda: qini(y, score, treated).area.interval(), repeats=3).seconds
    bare = timed(qini_auc_score, y, score, treated, repeats=3).seconds
    record(work, ours, peer=("scikit-uplift, no interval", bare), lead=1)
    resampled = timed(lambda: qini_score(frame, return_ci=True)).seconds
    record(work, ours, peer=("causalml", resampled), lead=50 if rows >= 1_000_000 else 2)


def intervals():
    rows = [{"Design": name, "Runs": DESIGNS[name]["runs"], **coverage(name)} for name in DESIGNS]
    show("Coverage of 95% intervals", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cases = {
        "small": lambda: (learners(5_000), curves(5_000)),
        "learners": learners,
        "qini": curves,
        "coverage": intervals,
    }
    for case in sys.argv[1:] or cases:
        cases[case]()
