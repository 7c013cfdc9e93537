import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from liftline.inference.encoding import Features
from liftline.models.forest import CausalTree
from liftline.models.forest.binner import BINS, Binner
from liftline.models.forest.rules import Rule
from tests.simulate import campaign


def fit(X, effect, seed=0, **settings):
    rng = np.random.default_rng(seed)
    offered = rng.integers(2, size=len(X))
    y = offered * effect + rng.normal(size=len(X))
    return CausalTree(folds=2, **settings).fit(X, y, offered, propensity=0.5)


def test_planted_segments_are_printed_as_rules():
    rng = np.random.default_rng(5)
    X = pd.DataFrame(
        {
            "orders": rng.integers(10, size=4000),
            "channel": rng.choice(["app", "web", "store"], 4000),
        }
    )
    tree = fit(X, (X.orders > 3) * (3 + 2.0 * (X.channel == "app")), split_p_value=0.01)
    leaves = tree.leaves().set_index("rule")
    assert len(leaves) == 3
    assert leaves.value["orders <= 3"] == pytest.approx(0, abs=0.25)
    assert leaves.value["orders > 3 and channel = app"] == pytest.approx(5, abs=0.4)
    assert leaves.share["orders <= 3"] == pytest.approx((X.orders <= 3).mean())
    assert "orders <= 3: " in str(tree)
    assert str(tree).count("95% interval") == 3


def test_a_printed_rule_selects_exactly_its_leaf():
    rng = np.random.default_rng(5)
    X = pd.DataFrame({"a": rng.lognormal(size=4000), "b": rng.normal(size=4000) / 1000})
    tree = fit(X, np.log(X.a) + 1000 * X.b, split_p_value=1, max_depth=4)
    assert len(tree.leaves()) > 8
    for leaf in tree.leaves().itertuples():
        np.testing.assert_array_equal(X.eval(leaf.rule), tree.apply(X) == leaf.leaf)
        assert np.unique(tree.predict_interval(X.query(leaf.rule))).tolist() == [
            leaf.low,
            leaf.high,
        ]


def test_rules_speak_of_gaps_ranges_and_dates():
    days = pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-03"])
    features = Features.learn(pd.DataFrame({"age": [20, 30, 40, None], "joined": days}))

    def text(column, bins):
        rule = Rule().narrowed(column, np.isin(np.arange(BINS), bins))
        return rule.text(Binner.learn(features), features.encoder)

    assert text(0, [0]) == "age is missing"
    assert text(0, [1, 2, 3]) == "age is known"
    assert text(0, [0, 2]) == "20 < age <= 30 (or missing)"
    assert text(1, [0, 3]) == "joined > 2024-01-02"


def test_leaves_chosen_from_noise_still_cover_the_truth():
    covered = []
    for seed in range(30):
        X = np.random.default_rng(100 + seed).normal(size=(1000, 4))
        leaves = fit(X, 0.5, seed, split_p_value=1).leaves()
        covered += ((leaves.low < 0.5) & (leaves.high > 0.5)).tolist()
    assert len(covered) > 120
    assert 0.91 < np.mean(covered) < 0.99


def test_a_constant_effect_is_split_no_more_often_than_the_p_value_says():
    tree = CausalTree(control="holdout", outcome_model=LinearRegression(), folds=2)
    samples = (campaign(1500, seed, size=0, offers=("a", "b")) for seed in range(40))
    tables = [tree.fit(*data.data, propensity="randomized").leaves() for data in samples]
    unsplit = [table for table in tables if table.rule.tolist() == ["everyone"] * 2]
    assert len(unsplit) >= 0.8 * len(tables)
    assert unsplit[0].offer.tolist() == ["a", "b"]


def test_a_leaf_without_both_arms_has_no_bounded_interval():
    X = np.random.default_rng(5).normal(size=(300, 2))
    leaves = fit(X, 0.5, split_p_value=1, min_samples_leaf=2, max_depth=12).leaves()
    assert np.isfinite(leaves.value).all()
    assert np.isinf(leaves.high).any()


def test_a_leaf_without_a_sale_is_not_certain_of_no_effect():
    rng = np.random.default_rng(5)
    active, offered = rng.integers(2, size=(2, 2000))
    sale = active * (rng.random(2000) < 0.1 + 0.6 * offered)
    tree = CausalTree(folds=2).fit(active[:, None], sale, offered, propensity=0.5)
    assert 0.008 < tree.leaves().set_index("rule").high["x0 <= 0"] < 0.02
