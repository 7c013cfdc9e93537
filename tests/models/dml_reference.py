"""Writes dml_reference.json: DoubleML's answers on the data and folds that test_dml.py uses.

Run: .peers/python/bin/python -m tests.models.dml_reference
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

REFERENCE = Path(__file__).with_suffix(".json")
ROWS = 1500
FOLDS = np.arange(ROWS) % 3
LEARNERS = {
    "linear": LinearRegression(),
    "tree": DecisionTreeRegressor(min_samples_leaf=40, random_state=0),
}


def sample(treatment):
    rng = np.random.RandomState(7)  # this generator's stream is fixed across numpy versions
    X = rng.normal(size=(ROWS, 3))
    amount = np.sin(X[:, 0]) + 0.5 * X[:, 1] + rng.normal(size=ROWS)
    given = amount if treatment == "amount" else (amount > 0).astype(float)
    y = given * (0.7 + 0.4 * X[:, 2]) + X[:, 0] ** 2 + X[:, 1] + rng.normal(size=ROWS)
    return X, y, given


def doubleml_answers(treatment, learner):
    import doubleml

    X, y, given = sample(treatment)
    data = doubleml.DoubleMLData.from_arrays(X, y, given)
    model = doubleml.DoubleMLPLR(data, learner, learner, draw_sample_splitting=False)
    model.set_sample_splitting(
        [(np.flatnonzero(fold != FOLDS), np.flatnonzero(fold == FOLDS)) for fold in range(3)]
    )
    model.fit()
    basis = pd.DataFrame(np.column_stack([np.ones(ROWS), X - X.mean(axis=0)]))
    linear = model.cate(basis, cov_type="HC3").summary
    return {
        "constant": {"value": model.coef.tolist(), "std_error": model.se.tolist()},
        "linear": {"value": linear["coef"].tolist(), "std_error": linear["std err"].tolist()},
    }


if __name__ == "__main__":
    answers = {
        treatment: {name: doubleml_answers(treatment, model) for name, model in LEARNERS.items()}
        for treatment in ("amount", "yes_no")
    }
    REFERENCE.write_text(json.dumps(answers, indent=1) + "\n")
