import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liftline.errors import LiftlineError
from liftline.inference import Sample
from liftline.inference.encoding import Features
from liftline.inference.labels import encode_outcome
from tests.simulate import campaign

DATA = campaign(600, outcome="binary")


def sample(X=DATA.X, y=DATA.y, arm=DATA.arm, control="holdout", **keywords):
    return Sample.of(X, y, arm, control=control, **keywords)


@pytest.mark.parametrize(
    ("yes", "no"), [("Yes", "no"), ("TRUE", "False"), (True, False), ("1", "0")]
)
def test_plain_words_for_an_outcome_are_understood(yes, no):
    np.testing.assert_array_equal(sample(y=np.where(DATA.y, yes, no)).outcome, DATA.y)


def test_other_words_need_the_positive_one_named():
    words = np.where(DATA.y, "bought", "left")
    with pytest.raises(LiftlineError, match="which is positive"):
        sample(y=words)
    np.testing.assert_array_equal(encode_outcome(words, positive="Bought"), DATA.y)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"control": None}, "Say which arm is the `control`"),
        ({"control": "hold-out"}, "Did you mean 'holdout'"),
        ({"arm": ["email"] * 600}, "none has 'holdout'"),
        ({"arm": ["holdout"] * 600}, "none has an offer"),
        ({"arm": ["emial", *DATA.arm[1:]]}, "'emial' has 1 usable"),
        ({"arm": [None, *DATA.arm[1:]]}, "treatment is missing in 1 rows"),
        ({"arm": np.arange(600), "control": 0}, "limit is 50 arms"),
        ({"y": np.zeros(600)}, "outcome is 0 in every row"),
        ({"y": [np.inf, *DATA.y[1:]]}, "row 1 is"),
        ({"y": DATA.y[1:]}, "600 rows; the outcome, 599"),
        ({"y": pd.Series(DATA.y)[::-1]}, "different orders"),
        ({"sample_weight": -np.ones(600)}, "not be negative"),
        ({"propensity": [0.5, 0.6]}, "sum to 1"),
        ({"propensity": {"email": 0.9}}, "but it has"),
        ({"X": DATA.X.assign(ratio=np.inf)}, "'ratio' holds infinite"),
    ],
)
def test_bad_input_is_refused_with_its_cause(keywords, message):
    with pytest.raises(LiftlineError, match=message):
        sample(**keywords)


def test_an_arm_is_one_arm_in_any_letter_case():
    untidy = sample(
        arm=[f" {arm.upper()}" if row < 50 else arm for row, arm in enumerate(DATA.arm)]
    )
    assert untidy.arms == ("holdout", "email")
    np.testing.assert_array_equal(untidy.arm, sample().arm)


@pytest.mark.parametrize(
    "given",
    [
        0.52,
        [0.48, 0.52],
        {"email": 0.52},
        pd.Series({"email": 0.52, "holdout": 0.48}),
        np.full(600, 0.52),
        pd.DataFrame({"email": [0.52] * 600, "holdout": 0.48}),
    ],
)
def test_every_way_to_give_propensities_agrees(given):
    np.testing.assert_allclose(sample(propensity=given).propensity, [[0.48, 0.52]] * 600)


@pytest.mark.parametrize(
    ("copy", "of"),
    [
        (DATA.y, "outcome"),
        (np.where(DATA.y, "sold", "unsold"), "outcome"),
        (DATA.y * np.linspace(5, 90, 600), "outcome"),
        (np.where(DATA.y, np.linspace(5, 90, 600), np.nan), "outcome"),
        (DATA.arm, "treatment"),
        (5 * (DATA.arm == "holdout"), "treatment"),
        (np.where(DATA.arm == "email", 10, np.nan), "treatment"),
    ],
)
def test_a_copy_of_the_outcome_or_arm_is_refused_by_name(copy, of):
    with pytest.raises(LiftlineError, match=f"'leak' is the {of}"):
        sample(X=DATA.X.assign(leak=copy))


def test_a_rescaled_revenue_or_a_rare_outcome_is_still_a_copy():
    data = campaign(30_000, outcome="revenue")
    rare = np.arange(30_000) % 1000 == 7
    for y, copy in ((data.y, np.log1p(data.y)), (rare, rare * 3.0)):
        sample(data.X, y, data.arm)
        with pytest.raises(LiftlineError, match="'leak' is the outcome"):
            sample(data.X.assign(leak=copy), y, data.arm)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 1000), st.integers(5, 200))
def test_a_customer_is_never_on_both_sides_of_a_fold_or_split(seed, customers):
    groups = np.random.default_rng(seed).integers(customers, size=600)
    rows = sample(X=None, groups=groups)
    assert pd.Series(rows.folds(5, seed)).groupby(groups).nunique().max() == 1
    parts = rows.split([0.6, 0.15, 0.25], seed)
    assert sorted(np.concatenate(parts)) == list(range(600))
    assert sum(len(set(groups[part])) for part in parts) == len(set(groups))


def test_a_column_reads_the_same_whatever_type_it_arrives_in():
    training = pd.DataFrame(
        {
            "count": [1, 2, 3],
            "flag": [True, False, True],
            "store": pd.Categorical([7, 8, 7]),
            "since": pd.to_datetime(["2024-01-01", "2024-02-01", None]),
        }
    )
    sent = pd.DataFrame(
        {
            "count": pd.array([1, 2, 3], "Int64"),
            "flag": ["true", "False", 1],
            "store": [7.0, "8", 7],
            "since": ["2024-01-01", "2024-02-01T00:00:00", None],
        }
    )
    features = Features.learn(training)
    np.testing.assert_array_equal(features.encoder.transform(sent).matrix, features.matrix)
    with pytest.raises(LiftlineError, match="'count' must be a number"):
        features.encoder.transform(sent.assign(count="many"))


def test_accents_and_full_width_letters_do_not_tell_labels_apart():
    cities = ["Z\u00fcrich", "Zu\u0308rich", "Paris", "\uff30aris."]
    sample = Sample.of(pd.DataFrame({"city": cities}), [1, 2, 3, 5], [0, 1, 0, 1])
    assert sample.features.encoder.columns[0].levels == ("paris", "z\u00fcrich")


def test_a_yes_no_feature_takes_the_words_that_a_table_would_hold():
    encoder = Features.learn(pd.DataFrame({"app": [True, False], "age": [1, 2]})).encoder
    asked = pd.DataFrame({"app": ["Yes", "no ", None], "age": 3})
    np.testing.assert_array_equal(encoder.transform(asked).matrix[:, 0], [1, 0, np.nan])
    with pytest.raises(LiftlineError, match="'age' must be a number"):
        encoder.transform(asked.assign(age="n"))


def test_spellings_of_a_group_are_one_cluster():
    stores = np.resize(["Leeds", "leeds ", "York", "YORK."], len(DATA.y))
    sample = Sample.of(None, DATA.y, DATA.arm, control="holdout", groups=stores)
    assert sample.units.count() == 2
