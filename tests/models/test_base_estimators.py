"""Learners on the user's own scikit-learn estimators."""

import json
import zipfile

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from liftline.errors import LiftlineError
from liftline.models import DRLearner, RLearner, SLearner, TLearner, XLearner, fit_together, load
from tests.simulate import campaign

RARE = campaign(6000, outcome="binary", size=0.6)


def fit(learner, data=RARE, **settings):
    return learner(control="holdout", **settings).fit(*data.data, propensity="randomized")


@pytest.mark.parametrize("learner", [SLearner, TLearner, XLearner, RLearner, DRLearner])
def test_a_classifier_gives_probabilities_and_takes_gaps_and_text(learner):
    assert RARE.y.mean() < 0.09
    model = fit(learner, outcome_model=make_pipeline(StandardScaler(), LogisticRegression()))
    effects = model.predict(RARE.X)
    assert effects.mean() == pytest.approx(RARE.truth.email.mean(), abs=0.015)
    assert np.corrcoef(effects, RARE.truth.email)[0, 1] > 0.5


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(class_weight="balanced"), "Class weights distort"),
        (DummyClassifier(strategy="uniform"), "predicts a rate of 0.500"),
        (LinearSVC(), "gives no probabilities"),
    ],
)
def test_a_classifier_without_true_probabilities_is_refused(model, message):
    with pytest.raises(LiftlineError, match=message):
        fit(TLearner, outcome_model=model)


def test_the_t_learner_equals_two_plain_regressions():
    data = campaign(500)
    data.X = data.X[["thrift", "activity"]]
    holdout, email = (
        LinearRegression().fit(data.X[data.arm == arm], data.y[data.arm == arm]).predict(data.X)
        for arm in ("holdout", "email")
    )
    model = fit(TLearner, data, outcome_model=LinearRegression())
    np.testing.assert_allclose(model.predict(data.X), email - holdout)
    np.testing.assert_allclose(model.outcomes(data.X), np.column_stack([holdout, email]))


def test_fitting_together_equals_fitting_apart():
    learners = (XLearner, DRLearner)
    models = [learner(control="holdout") for learner in learners]
    fit_together(models, *RARE.data, propensity="randomized")
    for learner, model in zip(learners, models, strict=True):
        np.testing.assert_array_equal(model.predict(RARE.X), fit(learner).predict(RARE.X))
    with pytest.raises(LiftlineError, match="same `folds`"):
        fit_together([XLearner(), XLearner(folds=7)], *RARE.data)


def test_a_pickled_estimator_opens_only_with_consent(tmp_path):
    model = fit(DRLearner, effect_model=LinearRegression())
    model.save(tmp_path / "model")
    with pytest.raises(LiftlineError, match="allow_pickle=True"):
        load(tmp_path / "model")
    copy = load(tmp_path / "model", allow_pickle=True)
    np.testing.assert_array_equal(copy.predict(RARE.X), model.predict(RARE.X))


def test_a_damaged_or_newer_file_is_named_as_such(tmp_path):
    path = tmp_path / "model"
    fit(TLearner).save(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(LiftlineError, match="damaged"):
        load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps({"format_version": 99}))
    with pytest.raises(LiftlineError, match="Upgrade Liftline"):
        load(path)
