"""AutoUplift against known truths. The shared contract is in ../test_contract.py."""

import time

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklift.models import TwoModels

from liftline.errors import LiftlineError
from liftline.inference import CrossFit, Sample
from liftline.models import AutoUplift, TARNet, TLearner, XLearner, load
from liftline.models.auto.guests import try_guest
from tests.simulate import campaign


def fit(X, y, arm, propensity="randomized", weights=None, groups=None, **settings):
    model = AutoUplift(control="holdout", **settings)
    return model.fit(X, y, arm, propensity=propensity, sample_weight=weights, groups=groups)


def error(predicted, truth):
    return np.sqrt(np.mean((np.ravel(predicted) - np.ravel(truth)) ** 2))


def trial(rows, columns=4, seed=0):
    rng = np.random.default_rng(seed)
    offered = rng.random(rows) < 0.5
    return rng.normal(size=(rows, columns)), offered, np.where(offered, "email", "holdout"), rng


@pytest.mark.parametrize("outcome", ["normal", "binary", "revenue"])
def test_it_beats_the_x_learner_and_predicts_each_arms_outcome(outcome):
    data, fresh = campaign(4000, outcome=outcome), campaign(2000, seed=1, outcome=outcome)
    model = fit(*data.data)
    rival = XLearner(control="holdout").fit(*data.data, propensity="randomized")
    assert error(model.predict(fresh.X), fresh.truth) < error(rival.predict(fresh.X), fresh.truth)
    outcomes = model.outcomes(data.X)
    np.testing.assert_allclose(outcomes.email - outcomes.holdout, model.predict(data.X))
    observed = pd.Series(data.y).groupby(data.arm)
    assert ((outcomes.mean() - observed.mean()).abs() < 3 * observed.sem()).all()
    if outcome != "normal":
        assert outcomes.min().min() >= 0
    if outcome == "binary":
        assert outcomes.max().max() <= 1


def test_with_nothing_to_find_it_is_all_but_constant():
    X, offered, arm, rng = trial(4000)
    model = fit(X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.5 * offered + rng.normal(size=4000), arm)
    # The average effect's own standard error is 2 / sqrt(4000), or 0.032.
    assert model.predict(X).std() < 0.032
    assert model.predict(X).mean() == pytest.approx(0.5, abs=0.1)
    board = model.leaderboard_
    assert model.weights_.sum() == pytest.approx(1)
    assert board.gain.is_monotonic_decreasing
    assert board.gain["constant"] == 0
    assert (board.gain <= 3 * board.std_error).all()


def test_offers_borrow_strength_from_each_other():
    rng = np.random.default_rng(0)
    X, code = rng.normal(size=(4200, 5)), rng.integers(0, 7, 4200)
    lift = 0.5 * (X[:, 0] > 0) + 0.2 * X[:, 1]
    y, arm = lift * (code > 0) + rng.normal(size=4200), np.array(["holdout", *"abcdef"])[code]
    together, alone = fit(X, y, arm), fit(X[code < 2], y[code < 2], arm[code < 2])
    assert error(together.effects(X).a, lift) < 0.8 * error(alone.predict(X), lift)


def test_monotone_offers_never_cross():
    X, _, _, rng = trial(1500)
    arm = rng.choice(["holdout", "small", "large"], 1500)
    y = (arm == "small") * X[:, 0] + (arm == "large") * 0.5 + 0.3 * rng.normal(size=1500)
    effects = fit(X, y, arm, monotone=["small", "large"]).effects(X)
    assert (effects.large >= effects.small).all()
    in_order = X[:, 0] < 0
    assert error(effects.small[in_order], X[in_order, 0]) < 0.15


def test_a_decision_log_with_uneven_known_propensities():
    X, _, _, rng = trial(6000)
    chance = np.where(X[:, 0] > 0, 0.95, 0.05)
    offered, lift = rng.random(6000) < chance, 0.5 + 0.5 * X[:, 1]
    y = 3 * (X[:, 0] > 0) + X[:, 0] + lift * offered + rng.normal(size=6000)
    assert error(fit(X, y, np.where(offered, "email", "holdout"), chance).predict(X), lift) < 0.2


def test_repeating_a_customer_is_no_evidence():
    """Noise shows chance patterns, so the yardstick is a fit that sees each customer once."""
    X, _, arm, rng = trial(300)
    y, copies = rng.normal(size=300), np.repeat(np.arange(300), 8)
    once, grouped, ungrouped = (
        fit(X[rows], y[rows], arm[rows], groups=groups).predict(X).std()
        for rows, groups in ((slice(None), None), (copies, copies), (copies, None))
    )
    # The average effect's own standard error is 2 / sqrt(300), or 0.115.
    assert grouped < once + 0.115 / 2
    assert ungrouped > once + 0.115 * 3


def test_sampled_non_buyers_with_weights_give_the_populations_effects():
    X, offered, arm, rng = trial(60_000)
    chances = expit(-4 + 0.5 * X[:, 0] + np.outer([0, 1], X[:, 1] > 0))
    y = rng.binomial(1, np.where(offered, chances[1], chances[0]))
    kept, truth = (y == 1) | (rng.random(60_000) < 0.05), chances[1] - chances[0]
    model = fit(X[kept], y[kept], arm[kept], 0.5, weights=np.where(y, 1, 20)[kept])
    assert error(model.predict(X), truth) < 0.4 * truth.std()


def test_a_rare_and_predictable_outcome_sampled_by_arm_and_outcome():
    rng = np.random.default_rng(1)
    X, offered = rng.normal(size=(300_000, 4)), rng.random(300_000) < 0.85
    chances = expit(-5 + 2 * X[:, 0] + np.outer([0, 0.5], X[:, 1] > 0))
    y = rng.binomial(1, np.where(offered, chances[1], chances[0]))
    share = np.where(y, 1, 0.05) * np.where(offered, 0.2, 1)
    kept, truth = rng.random(300_000) < share, chances[1] - chances[0]
    arm = np.where(offered, "email", "holdout")
    model = fit(X[kept], y[kept], arm[kept], weights=1 / share[kept])
    assert error(model.predict(X[:30_000]), truth[:30_000]) < 0.5 * truth.std()
    assert model.outcomes(X[:30_000]).mean().tolist() == pytest.approx(chances.mean(1), rel=0.15)


def test_every_level_of_a_large_category_gets_its_own_effect():
    _, offered, arm, rng = trial(4000)
    store, lift = rng.integers(0, 130, 4000), rng.normal(size=130)
    X = pd.DataFrame({"store": pd.Categorical(store)})
    model = fit(X, lift[store] * offered + rng.normal(size=4000), arm)
    # A difference of means in each store would have an error of 0.36.
    assert error(model.predict(X), lift[store]) < 0.36


def test_a_few_huge_outcomes_give_nobody_a_huge_effect():
    X, offered, arm, rng = trial(3000)
    y = offered + rng.normal(size=3000)
    y[:3] = 60
    assert np.abs(fit(X, y, arm).predict(X) - 1).max() < 0.6


def test_the_outcomes_unit_changes_nothing():
    data = campaign(800)
    effects = fit(*data.data).predict(data.X)
    scaled = fit(data.X, 1e6 * data.y, data.arm).predict(data.X) / 1e6
    assert error(scaled, effects) < 0.1 * effects.std()


@pytest.mark.parametrize(
    "change",
    [
        lambda X, y: (X.assign(same=1.0, empty=np.nan, word="a")[["same", "empty", "word"]], y),
        lambda X, y: (X.assign(code=[f"c{row % 150}" for row in range(len(X))]), y),
        lambda X, y: (X.assign(thrift=np.append(X.thrift[1:], 1e18)), y),
        lambda X, y: (X, np.arange(len(y)) < 2),
        lambda X, y: (X, np.where(np.arange(len(y)) < 3, 40.0, 0)),
        lambda X, y: (X, np.exp(y)),
    ],
    ids=["no information", "many levels", "a wild value", "two events", "three sales", "no zeros"],
)
def test_awkward_tables_give_effects_within_the_outcomes_range(change):
    data = campaign(400)
    X, y = change(data.X, data.y)
    assert np.abs(fit(X, y, data.arm).predict(X)).max() < np.ptp(y.astype(float))


class Oracle:
    """Knows an effect that no sum of smooth terms finds."""

    def fit(self, X, y, treatment):
        return self

    def predict(self, X):
        return np.sin(40 * X[:, 0] * X[:, 1])


def test_a_users_candidates_compete_and_are_saved(tmp_path):
    X, offered, arm, rng = trial(1200)
    truth = Oracle().predict(X)
    two_models = TwoModels(LinearRegression(), LinearRegression())
    candidates = {"oracle": Oracle(), "two models": two_models, "t": TLearner()}
    model = fit(X, truth * offered + rng.normal(size=1200), arm, candidates=candidates)
    assert set(candidates) < set(model.leaderboard_.index)
    assert model.leaderboard_.index[0] == model.weights_.idxmax() == "oracle"
    assert error(model.predict(X), truth) < 0.3
    model.save(tmp_path / "model")
    copy = load(tmp_path / "model", allow_pickle=True)
    np.testing.assert_array_equal(copy.predict(X), model.predict(X))
    pd.testing.assert_frame_equal(copy.leaderboard_, model.leaderboard_)


class Forgetful(Oracle):
    """Keeps its prediction on itself for a moment, as scikit-uplift's models do."""

    def predict(self, X):
        self.last = super().predict(X)
        time.sleep(0.05)
        return self.last


def test_a_users_candidate_is_never_called_from_two_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    (X, offered, arm, rng), many = trial(300), trial(65_536, seed=1)[0]
    y = Oracle().predict(X) * offered + 0.1 * rng.normal(size=300)
    model = fit(X, y, arm, candidates=[Forgetful()])
    assert error(model.predict(many), Oracle().predict(many)) < 0.1


def test_a_candidate_that_takes_no_weights_still_learns_the_population():
    X, offered, _, rng = trial(20_000, columns=1)
    y = rng.binomial(1, np.where(offered, 0.1, 0.05))
    kept = (y == 1) | (rng.random(20_000) < 0.1)
    sample = Sample.of(
        X[kept], y[kept], offered[kept], propensity=0.5, sample_weight=np.where(y, 1, 10)[kept]
    )
    guest = TwoModels(LogisticRegression(), LogisticRegression())
    tried = try_guest(guest, CrossFit(sample), sample.folds(3, 0))
    # Among the kept rows the difference is 0.18.
    assert tried.held_out.mean() == pytest.approx(0.05, abs=0.02)


@pytest.mark.slow
def test_a_neural_learner_competes_and_is_saved_without_pickle(tmp_path):
    data = campaign(1000)
    model = fit(*data.data, candidates={"network": TARNet()})
    board = model.leaderboard_
    assert board.gain["network"] > 2 * board.std_error["network"]
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(data.X), model.predict(data.X))


def test_a_spent_budget_leaves_a_usable_model():
    data = campaign()
    model = fit(*data.data, time_budget=1e-9)
    assert set(model.leaderboard_.index) == {"constant", "additive terms"}
    assert model.predict(data.X).mean() == pytest.approx(data.truth.email.mean(), abs=0.15)


def test_threads_and_blocks_change_nothing(monkeypatch):
    data, many = campaign(600), campaign(40_000, seed=1).X
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    serial = fit(*data.data).predict(many[-100:])
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    np.testing.assert_allclose(fit(*data.data).predict(many)[-100:], serial, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone": ["email", "sms"]}, "lists some of the offers"),
        ({"monotone": ["email", "email"]}, "once each"),
        ({"monotone": "email"}, "lists some of the offers"),
        ({"time_budget": 0}, "seconds above zero"),
        ({"time_budget": "5m"}, "seconds above zero"),
        ({"candidates": [TLearner]}, "not a learner"),
        ({"candidates": TLearner()}, "a list of learners"),
        ({"candidates": {"constant": TLearner()}}, "another name"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(LiftlineError, match=message):
        fit(*campaign(100).data, **settings)


@pytest.mark.slow
def test_acic_error_is_well_below_the_best_peers(public_data):
    X = pd.read_csv(public_data / "acic2016" / "x.csv")
    table = pd.read_csv(public_data / "acic2016" / "zymu_1.csv")
    y, test = np.where(table.z, table.y1, table.y0), np.arange(len(X)) % 10 == 0
    model = AutoUplift().fit(X[~test], y[~test], table.z[~test])
    # causalml's X-learner, the best of twelve peer set-ups, has an error of 0.75.
    assert error(model.predict(X[test]), (table.mu1 - table.mu0)[test]) < 0.7 * 0.75
