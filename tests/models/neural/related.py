"""A large earlier experiment and a small new one, shared by the tests and the benchmark."""

import numpy as np
import pandas as pd

from liftline.models import (
    EarlierExperiment,
    JointTLearner,
    NeuralTLearner,
    TARNet,
    WarmStartTLearner,
)

TRANSFERS = {
    "T-learner from scratch": lambda earlier: NeuralTLearner(),
    "TARNet from scratch": lambda earlier: TARNet(),
    "Warm start": WarmStartTLearner,
    "Joint training": JointTLearner,
}


def experiment(rows, rng, *, strength=1.0, bonus=0.0):
    """A table with the columns `treatment` and `outcome`, and its true effects."""
    X = pd.DataFrame(rng.normal(size=(rows, 10))).add_prefix("x")
    effects = strength * (np.tanh(X.x0 + X.x1) + 0.8 * np.abs(X.x2) - 0.5 * X.x3) + bonus
    treatment = rng.integers(0, 2, rows)
    outcome = np.sin(X.x4) + X.x5 * X.x6 / 2 + X.x0 + treatment * effects + rng.normal(size=rows)
    return X.assign(treatment=treatment, outcome=outcome), effects.to_numpy()


def features(table):
    return table.drop(columns=["treatment", "outcome"])


def fit(model, table):
    return model.fit(features(table), table.outcome, table.treatment, propensity="randomized")


def transfer_errors(seed, *, related=True):
    """Each method's error on the new experiment, whose effects are larger and moved."""
    rng = np.random.default_rng(seed)
    earlier = EarlierExperiment(experiment(4000, rng, strength=1 if related else -1)[0])
    (new, _), (test, truth) = (experiment(n, rng, strength=1.2, bonus=0.4) for n in (200, 2000))
    models = {name: make(earlier=earlier) for name, make in TRANSFERS.items()}
    return {
        name: float(np.sqrt(np.mean((fit(model, new).predict(features(test)) - truth) ** 2)))
        for name, model in models.items()
    }
