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
from benchmarks.results import show
from liftline import models
from liftline.evaluation import qini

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


def ours(X, y, treated, settings):
    shared = {"outcome_model": settings}
    five = [models.SLearner(**shared), models.TLearner(**shared)]
    five += [
        learner(**shared, effect_model=settings)
        for learner in (models.XLearner, models.RLearner, models.DRLearner)
    ]
    return models.fit_together(five, X, y, treated, propensity="randomized")


def theirs(X, y, treated):
    five = [
        getattr(meta, f"Base{name}Regressor")(learner=LGBMRegressor(verbose=-1))
        for name in ("S", "T", "X", "R", "DR")
    ]
    for learner in five:
        learner.fit(X=X, treatment=treated, y=y, p=np.full(len(y), 0.5))
    return five


def learners(rows=500_000):
    data, (fresh, _, _, truth) = experiment(rows)[:3], experiment(20_000, seed=1)
    runs = {
        "causalml": timed(theirs, *data),
        "Liftline, same settings": timed(ours, *data, SAME),
        "Liftline, its defaults": timed(ours, *data, None),
    }

    def error(model):
        halves = {"p": np.full(len(fresh), 0.5)} if isinstance(model, meta.BaseXRegressor) else {}
        return float(np.sqrt(np.mean((model.predict(fresh, **halves).ravel() - truth) ** 2)))

    show(
        f"Five meta-learners, {rows:,} x 20 (target: 2x with the same settings)",
        [
            {
                "library": name,
                "seconds": run.seconds,
                "speed-up": runs["causalml"].seconds / run.seconds,
            }
            | {
                f"error {key}": error(m)
                for key, m in zip(("S", "T", "X", "R", "DR"), run.result, strict=True)
            }
            for name, run in runs.items()
        ],
    )


def curves(rows=1_000_000):
    _, y, treated, effect = experiment(rows)
    y, score = (y > 1).astype(int), effect + np.random.default_rng(1).normal(size=rows)
    frame = pd.DataFrame({"y": y, "w": treated, "model": score})
    runs = {
        "Liftline, with an interval": timed(
            lambda: qini(y, score, treated).area.interval(), repeats=3
        ),
        "scikit-uplift, without": timed(qini_auc_score, y, score, treated, repeats=3),
        "causalml, with an interval": timed(lambda: qini_score(frame, return_ci=True)),
    }
    least = runs["Liftline, with an interval"].seconds
    show(
        f"Qini, {rows:,} rows (target: 50x causalml, 1x scikit-uplift)",
        [
            {"library": name, "seconds": run.seconds, "times ours": run.seconds / least}
            for name, run in runs.items()
        ],
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cases = {
        "learners": learners,
        "qini": curves,
        "small": lambda: (learners(5_000), curves(5_000)),
    }
    for case in sys.argv[1:] or cases:
        cases[case]()
