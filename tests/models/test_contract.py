"""What every learner must do. A new learner joins by entering `LEARNERS`."""

import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from liftline.errors import LiftlineError, LiftlineWarning
from liftline.models import BLR, LEARNERS, load
from liftline.models.neural import NEURAL_LEARNERS
from tests.simulate import campaign

TRAINING, FRESH = campaign(), campaign(1000, seed=1)


NAMES = [
    pytest.param(name, marks=pytest.mark.slow if name in NEURAL_LEARNERS else ())
    for name in LEARNERS
]


@pytest.fixture(scope="module", params=NAMES)
def learner(request):
    model = LEARNERS[request.param](control="holdout")
    # The neural learners share their averaging, so only TARNet pays for it here.
    if request.param in NEURAL_LEARNERS.keys() - {"tarnet"}:
        model.set_params(networks=1)
    return model


@pytest.fixture(scope="module")
def fitted(learner):
    return fit(learner, TRAINING)


def fit(learner, data, propensity="randomized", **keywords):
    return clone(learner).fit(*data.data, propensity=propensity, **keywords)


def assert_follows(model, predicted, truth, correlation):
    if isinstance(model, BLR):  # by its definition
        assert np.ptp(predicted) < 1e-6
    else:
        assert np.corrcoef(predicted, truth)[0, 1] > correlation


def test_effects_are_against_the_named_control_and_labelled_by_offer(fitted):
    X = FRESH.X.set_axis(range(5000, 6000))
    effects = fitted.effects(X)
    assert list(effects.columns) == ["email"]
    assert effects.index.equals(X.index)
    assert effects.email.mean() == pytest.approx(FRESH.truth.email.mean(), abs=0.15)
    assert_follows(fitted, effects.email, FRESH.truth.email, 0.8)
    np.testing.assert_array_equal(fitted.predict(X), effects.email)


def test_several_offers_stand_in_natural_order(learner):
    data = campaign(4000, offers=("off_5", "off_10"))
    if getattr(learner, "two_arms_only", False):
        with pytest.raises(LiftlineError, match="defined for two arms, and there are 3"):
            fit(learner, data)
        return
    model = fit(learner, data)
    assert model.predict(data.X).shape == (4000, 2)
    assert list(model.effects(data.X).columns) == ["off_5", "off_10"]
    np.testing.assert_allclose(model.effects(data.X).mean(), data.truth.mean(), atol=0.2)


@pytest.mark.parametrize("size", [0, 1])
def test_a_lopsided_split_gives_the_same_answer(learner, size):
    data = campaign(5000, treated=0.88, size=size)
    assert fit(learner, data).predict(data.X).mean() == pytest.approx(size, abs=0.2)


@pytest.mark.parametrize("outcome", ["binary", "count", "revenue"])
def test_each_kind_of_outcome_gets_effects_in_its_own_units(learner, outcome):
    data = campaign(6000, outcome=outcome)
    fresh = campaign(1000, seed=1, outcome=outcome)
    effects = fit(learner, data).predict(fresh.X)
    assert effects.mean() == pytest.approx(fresh.truth.email.mean(), rel=0.25)
    assert_follows(learner, effects, fresh.truth.email, 0.6)


def test_confounding_is_not_taken_for_an_effect(learner):
    data = campaign(4000, confounding=2, size=0)
    assert data.y[data.arm == "email"].mean() - data.y[data.arm == "holdout"].mean() > 0.8
    assert abs(fit(learner, data, propensity=None).predict(data.X).mean()) < 0.15


def test_assignment_fixed_by_a_feature_is_refused_by_name(learner):
    arm = np.where(TRAINING.X.activity > 0, "email", "holdout")
    with pytest.raises(LiftlineError, match=r"do not overlap.*'activity'"):
        clone(learner).fit(TRAINING.X, TRAINING.y, arm)


def test_one_tiny_propensity_is_clipped_and_counted(learner):
    chance = np.full(len(TRAINING.y), 0.5)
    chance[np.argmax(TRAINING.arm == "email")] = 1e-6
    with pytest.warns(LiftlineWarning, match="clipped in 1 of"):
        model = fit(learner, TRAINING, propensity=chance)
    assert model.predict(FRESH.X).mean() == pytest.approx(1, abs=0.25)


def test_weights_decide_which_rows_count(learner):
    ignored = np.arange(len(TRAINING.y)) % 2 == 0
    y = TRAINING.y - 5 * (ignored & (TRAINING.arm == "email"))
    weights = np.where(ignored, 1e-4, 1)
    groups = np.arange(len(y)) // 3
    model = clone(learner).fit(
        TRAINING.X, y, TRAINING.arm, propensity="randomized", sample_weight=weights, groups=groups
    )
    assert model.predict(FRESH.X).mean() == pytest.approx(1, abs=0.25)


def test_columns_are_matched_by_name(fitted):
    shuffled = FRESH.X.iloc[:, ::-1].assign(extra="ignored")
    np.testing.assert_array_equal(fitted.predict(shuffled), fitted.predict(FRESH.X))
    with pytest.raises(LiftlineError, match="missing: thrift"):
        fitted.predict(FRESH.X.drop(columns="thrift"))


def test_an_unseen_category_is_a_counted_gap(fitted):
    with pytest.warns(LiftlineWarning, match="1,000 in 'channel'"):
        unseen = fitted.predict(FRESH.X.assign(channel="phone"))
    np.testing.assert_array_equal(unseen, fitted.predict(FRESH.X.assign(channel=None)))


def test_one_row_and_no_rows(fitted):
    assert fitted.predict(FRESH.X[:1]) == pytest.approx(fitted.predict(FRESH.X)[:1])
    assert fitted.effects(FRESH.X[:0]).shape == (0, 1)


def test_the_same_seed_gives_the_same_model(learner, fitted):
    np.testing.assert_array_equal(fit(learner, TRAINING).predict(FRESH.X), fitted.predict(FRESH.X))


def test_a_saved_model_holds_no_pickle_and_predicts_the_same(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    assert b'"pickle"' not in zipfile.ZipFile(tmp_path / "model").read("model.json")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        pd.testing.assert_frame_equal(copy.effects(FRESH.X), fitted.effects(FRESH.X))
        assert repr(copy) == repr(fitted)


def test_an_unfitted_model_says_so(learner):
    with pytest.raises(NotFittedError):
        learner.predict(FRESH.X)


def test_a_tiny_sample_still_fits(learner):
    data = campaign(60)
    assert np.isfinite(fit(learner, data).predict(FRESH.X)).all()


def test_arrays_and_zero_one_arms_in_a_pipeline_under_grid_search(learner):
    X = TRAINING.X[["thrift", "activity"]].to_numpy()[:1200]
    y, offered = TRAINING.y[:1200], (TRAINING.arm == "email").astype(int)[:1200]
    steps = [("same", FunctionTransformer()), ("model", clone(learner).set_params(control=None))]
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(Pipeline(steps), {"model__folds": [2]}, cv=2, error_score="raise")
        search.fit(X, y, treatment=offered, propensity="randomized")
    assert search.best_score_ > 0.05
    assert search.predict(X).shape == (1200,)
