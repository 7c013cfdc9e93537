import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from liftline.errors import LiftlineError
from liftline.models import load
from liftline.models.forest import CausalForest
from tests.simulate import campaign

DATA, FRESH = campaign(), campaign(1000, seed=1)


def fit(data=DATA, **settings):
    model = CausalForest(**{"control": "holdout", "n_estimators": 60} | settings)
    return model.fit(*data.data, propensity="randomized")


def trial(X, effect, **settings):
    rng = np.random.default_rng(99)
    offered = rng.integers(2, size=len(X))
    y = offered * effect + rng.normal(size=len(X))
    return CausalForest(**{"n_estimators": 60} | settings).fit(X, y, offered, propensity=0.5)


def test_the_kernels_are_not_loaded_before_a_forest_is_used():
    names = {f"liftline.models.forest.kernels.{name}" for name in ("growing", "routing")}
    code = f"import sys, liftline.models.forest; assert not {names} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_any_thread_count_gives_the_same_forest_and_another_seed_does_not():
    one, three = fit(n_jobs=1), fit(n_jobs=3)
    np.testing.assert_array_equal(one.predict_interval(FRESH.X), three.predict_interval(FRESH.X))
    np.testing.assert_array_equal(one.oob_prediction_, three.oob_prediction_)
    assert (fit(random_state=1).predict(FRESH.X) != one.predict(FRESH.X)).all()


def test_out_of_bag_effects_are_good_and_are_not_saved(tmp_path):
    model = fit()
    assert np.corrcoef(model.oob_prediction_, DATA.truth.email)[0, 1] > 0.9
    model.save(tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert not hasattr(copy, "oob_prediction_")
        np.testing.assert_array_equal(
            copy.predict_interval(FRESH.X), model.predict_interval(FRESH.X)
        )
    assert np.isnan(fit(max_samples=1.0, n_estimators=2).oob_prediction_).all()


def test_importance_goes_to_what_changes_the_effect_and_not_the_outcome():
    importance = pd.Series(fit().feature_importances_, DATA.X.columns)
    assert importance.sum() == pytest.approx(1)
    assert (
        importance[["thrift", "channel"]].min() > 5 * importance.drop(["thrift", "channel"]).max()
    )


def test_gaps_and_scattered_levels_can_carry_the_effect():
    rng = np.random.default_rng(0)
    level, value = rng.integers(60, size=8000), rng.normal(size=8000)
    value[::4] = np.nan
    X = pd.DataFrame({"shop": level.astype(str), "value": value, "noise": rng.normal(size=8000)})
    effect = 2.0 * (level % 3 == 0) + 2 * ~(value < 1)
    assert np.std(trial(X, effect).predict(X) - effect) < 0.3


def test_a_useless_category_with_many_levels_does_not_crowd_out_a_faint_effect():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"zip": rng.integers(200, size=8000).astype(str), "x": rng.normal(size=8000)})
    model = trial(X, 0.4 * (X.x > 0))
    assert np.ptp(pd.Series(model.predict(X)).groupby(X.x > 0).mean()) > 0.28


def test_an_amount_has_an_effect_for_each_unit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    amount, slope = 10 + 2 * X[:, 1] + 3 * rng.normal(size=4000), 0.3 * (X[:, 0] > 0)
    y = slope * amount + 2 * X[:, 1] + rng.normal(size=4000)
    model = CausalForest(continuous=True, n_estimators=60).fit(X, y, amount)
    assert np.abs(model.predict(X) - slope).mean() < 0.03


def test_the_outcomes_level_and_unit_do_not_matter():
    moved = CausalForest(control="holdout", n_estimators=60)
    moved.fit(DATA.X, 2.0**70 * (DATA.y + 1e6), DATA.arm, propensity="randomized")
    np.testing.assert_allclose(moved.predict(FRESH.X) / 2.0**70, fit().predict(FRESH.X), atol=0.05)


def test_default_leaves_shrink_only_for_an_effect_that_needs_them():
    X = np.random.default_rng(1).normal(size=(20_000, 3))
    step, intricate = trial(X, 3.0 * (X[:, 0] > 0)), trial(X, 5 * np.sin(2 * X).prod(axis=1))
    assert intricate.min_samples_leaf_ <= 10
    assert step.min_samples_leaf_ == 28


def test_quick_centring_narrows_intervals_as_a_careful_one_does():
    quick, careful = fit(n_estimators=200), fit(n_estimators=200, folds=5)
    assert (
        quick.predict_std_error(FRESH.X).mean() < 1.05 * careful.predict_std_error(FRESH.X).mean()
    )


def test_copies_of_a_customer_do_not_narrow_clustered_intervals():
    copies, data = np.repeat(np.arange(600), 5), campaign(600)
    inputs = data.X.iloc[copies], data.y[copies], data.arm[copies]
    model = CausalForest(control="holdout", min_samples_leaf=50, n_estimators=400)
    model.fit(*inputs, propensity="randomized", groups=copies)
    once = fit(data, min_samples_leaf=10, n_estimators=400).predict_std_error(FRESH.X).mean()
    assert model.predict_std_error(FRESH.X).mean() == pytest.approx(once, rel=0.2)


@pytest.mark.parametrize(
    "setting",
    [
        {"n_estimators": 0},
        {"min_samples_leaf": 0.5},
        {"max_samples": 1.5},
        {"max_features": "half"},
        {"max_features": 0},
    ],
)
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(LiftlineError, match=next(iter(setting))):
        fit(**setting)


@pytest.mark.parametrize("setting", [{"max_samples": 0.8}, {"n_estimators": 5}])
def test_intervals_are_refused_where_they_would_be_wrong(setting):
    with pytest.raises(LiftlineError, match="Intervals compare"):
        fit(**setting).predict_interval(FRESH.X)


@pytest.mark.parametrize("setting", [{"max_features": "sqrt"}, {"max_samples": 900}])
def test_other_forms_of_the_settings_work(setting):
    assert np.corrcoef(fit(**setting).predict(FRESH.X), FRESH.truth.email)[0, 1] > 0.9


@pytest.mark.parametrize("offers", [("a",), ("a", "b")])
def test_standard_errors_match_the_spread_over_samples(offers):
    models = [
        fit(campaign(800, seed, offers=offers, size=0), n_estimators=400, min_samples_leaf=20)
        for seed in range(15)
    ]
    spread = np.sqrt(np.mean([model.predict(FRESH.X[:100]) ** 2 for model in models]))
    stated = np.mean([model.predict_std_error(FRESH.X[:100]) for model in models])
    assert 0.9 < stated / spread < 1.5
