import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from liftline.errors import LiftlineError
from liftline.models import load
from liftline.models.dml import LinearDML
from tests.models import dml_reference
from tests.simulate import campaign


def linear_dml(**settings):
    """Linear nuisances keep simulations quick."""
    return LinearDML(**{"outcome_model": LinearRegression(), "folds": 2} | settings)


def trial(rows, columns, seed):
    """The effect is 1 + 0.8 x0 - 0.5 x1."""
    rng = np.random.default_rng(seed)
    X, offered = rng.normal(size=(rows, columns)), rng.integers(2, size=rows)
    return X, X[:, 2] + offered * true_effect(X) + rng.normal(size=rows), offered


def true_effect(X):
    return 1 + 0.8 * X[:, 0] - 0.5 * X[:, 1]


@pytest.mark.parametrize("treatment", ["amount", "yes_no"])
@pytest.mark.parametrize("name", dml_reference.LEARNERS)
@pytest.mark.parametrize(("shape", "features"), [("constant", []), ("linear", None)])
def test_it_equals_doubleml_on_the_same_folds(treatment, name, shape, features):
    expected = json.loads(dml_reference.REFERENCE.read_text())[treatment][name][shape]
    learner, rows = dml_reference.LEARNERS[name], dml_reference.ROWS
    model = LinearDML(
        outcome_model=learner,
        propensity_model=learner,
        folds=dml_reference.FOLDS,
        effect_features=features,
        continuous=True,
    )
    table = model.fit(*dml_reference.sample(treatment)).coefficients()
    np.testing.assert_allclose(table.value, expected["value"], rtol=1e-9)
    # DoubleML divides the variance by n, and Liftline by n - 1.
    errors = table.std_error * np.sqrt((rows - 1) / rows)
    np.testing.assert_allclose(errors, expected["std_error"], rtol=1e-9)


def test_coefficients_are_named_and_in_the_features_units():
    data = campaign(6000, offers=("off_5", "off_10"))
    model = LinearDML(control="holdout", effect_features=["channel", "member"])
    table = model.fit(*data.data, propensity="randomized").coefficients()
    assert table.index.unique("offer").tolist() == ["off_5", "off_10"]
    terms = table.loc["off_10"].value
    assert len(terms) == 4
    assert terms["average"] == pytest.approx(2, abs=0.15)
    assert terms["member"] == pytest.approx(0, abs=0.25)
    assert terms.get("channel=app", 0) - terms.get("channel=web", 0) == pytest.approx(3, abs=0.3)
    low, high = model.predict_interval(data.X)
    np.testing.assert_allclose((low + high) / 2, model.predict(data.X))


def test_repeated_constant_and_huge_columns_change_nothing():
    X, y, offered = trial(800, 3, 0)
    X = pd.DataFrame(X, columns=list("abc"))
    messy = X.assign(b=X.b * 1e6 + 1.7e9, twin=X.a, total=X.a + X.c, same=3.0)
    plain, other = (
        linear_dml(outcome_model=None).fit(table, y, offered, propensity=0.5)
        for table in (X, messy)
    )
    assert len(other.coefficients()) == 4
    assert (1, "twin") not in other.coefficients().index
    np.testing.assert_allclose(other.predict(messy), plain.predict(X), atol=0.15)
    np.testing.assert_allclose(
        other.predict_std_error(messy), plain.predict_std_error(X), rtol=0.15
    )


def test_a_category_of_one_row_gets_no_confident_effect():
    X, y, offered = trial(800, 3, 0)
    X = pd.DataFrame(X).assign(kind=["odd"] + ["usual"] * 799)
    model = linear_dml().fit(X, y, offered, propensity=0.5)
    assert model.predict_std_error(X[:1]) > 2 > 10 * np.median(model.predict_std_error(X))


def test_sparse_finds_the_few_features_among_more_than_there_are_rows():
    X, y, offered = trial(600, 700, 0)
    with pytest.raises(LiftlineError, match="sparse=True"):
        linear_dml(outcome_model=dml_reference.LEARNERS["tree"]).fit(X, y, offered, propensity=0.5)
    model = linear_dml(sparse=True, outcome_model=dml_reference.LEARNERS["tree"])
    terms = model.fit(X, y + offered * X[:, 0], offered, propensity=0.5).coefficients().loc[1]
    assert terms.low["x0"] < 1.8 < terms.high["x0"]
    assert len(terms) < 8


@pytest.mark.parametrize("sparse", [False, True])
def test_row_intervals_cover(sparse):
    fresh, covered = trial(50, 8, 999)[0], []
    for seed in range(40):
        model = linear_dml(sparse=sparse).fit(*trial(1500, 8, seed), propensity=0.5)
        low, high = model.predict_interval(fresh)
        covered.append((low < true_effect(fresh)) & (true_effect(fresh) < high))
    assert 0.9 < np.mean(covered) < 0.985


def test_copies_of_a_customer_do_not_narrow_a_clustered_interval():
    X, y, offered = trial(400, 3, 0)
    folds, copies = np.arange(400) % 2, np.repeat(np.arange(400), 4)
    once = linear_dml(folds=folds).fit(X, y, offered, propensity=0.5)
    copied = linear_dml(folds=folds[copies])
    copied.fit(X[copies], y[copies], offered[copies], propensity=0.5, groups=copies)
    pd.testing.assert_frame_equal(copied.coefficients(), once.coefficients())


def test_an_unknown_effect_feature_is_refused_with_the_nearest_name():
    with pytest.raises(LiftlineError, match="Did you mean 'thrift'"):
        LinearDML(control="holdout", effect_features=["thrif"]).fit(*campaign(200).data)


def subsidy(rows, seed, targeted=False):
    """Returns diminish, and are larger where x0 is. A fifth of the customers get nothing."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 3))
    amount = 20 * rng.beta(1.5 + targeted * X[:, 0], 1.5) * (rng.random(rows) > 0.2)
    y = 2 * X[:, 0] + X[:, 1] + returns(amount) * (1 + 0.5 * X[:, 0]) + rng.normal(size=rows)
    return X, y, amount


def returns(amount):
    return 2 * (1 - np.exp(-np.asarray(amount) / 5))


def test_the_curve_bends_despite_targeting_and_survives_saving(tmp_path):
    X, y, amount = subsidy(6000, 0, targeted=True)
    model = LinearDML(continuous=True, folds=3).fit(X, y, amount)
    curve = model.dose_response([0, 5, 10, 15])
    np.testing.assert_allclose(curve.value, returns(curve.index), atol=0.15)
    assert curve.loc[0].tolist() == [0, 0, 0, 0]
    assert model.dose_response(15, baseline=10).high.item() < curve.low[5]
    keen = model.dose_response(10, X=X[X[:, 0] > 0.5]).value.item()
    assert keen == pytest.approx(returns(10) * 1.375, abs=0.25)
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(load(tmp_path / "model").dose_response(), model.dose_response())


def test_curve_intervals_cover():
    covered = []
    for seed in range(60):
        model = linear_dml(continuous=True).fit(*subsidy(2000, seed), propensity="randomized")
        curve = model.dose_response([2, 5, 10, 18])
        covered.append((curve.low < returns(curve.index)) & (returns(curve.index) < curve.high))
    assert 0.9 < np.mean(covered) < 0.99


def test_a_few_amounts_each_get_their_own_effect():
    rng = np.random.default_rng(0)
    X, step = rng.normal(size=(3000, 2)), rng.integers(4, size=3000)
    amount, effects = np.array([0, 5, 10, 50])[step], np.array([0, 2, 0.5, 1])
    y = effects[step] + X[:, 0] + 0.3 * rng.normal(size=3000)
    curve = linear_dml(continuous=True).fit(X, y, amount, propensity="randomized").dose_response()
    assert curve.index.tolist() == [0, 5, 10, 50]
    np.testing.assert_allclose(curve.value, effects, atol=0.06)


def test_a_curve_is_refused_outside_the_amounts_tried_and_for_arms():
    model = linear_dml(continuous=True).fit(*subsidy(300, 0), propensity="randomized")
    with pytest.raises(LiftlineError, match="nothing of 25"):
        model.dose_response([5, 25])
    with pytest.raises(LiftlineError, match="continuous=True"):
        linear_dml().fit(*trial(300, 3, 0), propensity=0.5).dose_response()


@pytest.mark.slow
def test_curve_intervals_cover_under_targeting():
    covered = []
    for seed in range(30):
        model = LinearDML(continuous=True, folds=3).fit(*subsidy(4000, seed, targeted=True))
        curve = model.dose_response([2, 5, 10, 18])
        covered.append((curve.low < returns(curve.index)) & (returns(curve.index) < curve.high))
    assert np.mean(covered) > 0.88


@pytest.mark.slow
@pytest.mark.parametrize("effect_features", [[], None])
def test_pension_eligibility_is_in_the_published_range(public_data, effect_features):
    """Chernozhukov et al. (2018) find about 7,000 to 9,300, by method; the raw gap is 19,559."""
    table = pd.read_csv(public_data / "pension.csv")
    features = ["age", "inc", "fsize", "educ", "db", "marr", "twoearn", "pira", "hown"]
    model = LinearDML(effect_features=effect_features)
    average = model.fit(table[features], table.net_tfa, table.e401).coefficients().iloc[0]
    assert 7_000 < average.value < 9_300
    assert 1_000 < average.std_error < 1_600
