import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

from liftline.errors import LiftlineError, LiftlineWarning
from liftline.inference import CrossFit, Sample, Units
from liftline.inference.balance import balance, refuse_predictable_arms
from tests.simulate import campaign


def sample_of(data, **keywords):
    return Sample.of(*data.data, control="holdout", **keywords)


def test_a_weighted_clustered_mean_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    clusters, weights = rng.integers(30, size=400), rng.random(400)
    values = rng.normal(size=400) + rng.normal(size=30)[clusters]
    twin = sm.WLS(values, np.ones(400), weights).fit(
        cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True
    )
    assert Units(weights, clusters).mean(values).interval() == pytest.approx(twin.conf_int()[0])


def test_scores_equal_a_plain_loop():
    data = campaign(300, confounding=1)
    X, treated = data.X[["thrift", "activity"]].to_numpy(), data.arm == "email"
    chance, folds = data.propensity.email.to_numpy(), np.arange(300) % 3
    sample = Sample.of(X, data.y, treated, propensity=chance)
    found = CrossFit(sample, LinearRegression(), folds=folds).scores.effects[:, 0]
    for row in range(0, 300, 23):
        without, offered = (
            LinearRegression().fit(X[rows], data.y[rows]).predict(X[[row]])[0]
            for rows in ((folds != folds[row]) & (treated == side) for side in (False, True))
        )
        correction = (
            (data.y[row] - offered) / chance[row]
            if treated[row]
            else (without - data.y[row]) / (1 - chance[row])
        )
        assert found[row] == pytest.approx(offered - without + correction)


def test_a_rows_own_outcome_never_reaches_its_nuisances():
    data = campaign(900)
    before = CrossFit(sample_of(data, propensity="randomized")).nuisances.outcome
    data.y[0] += 1000
    after = CrossFit(sample_of(data, propensity="randomized")).nuisances.outcome
    np.testing.assert_array_equal(before[0], after[0])
    assert (before != after).any()


@pytest.mark.parametrize("model", ["auto", "logistic", "lightgbm"])
def test_estimated_propensities_are_near_the_truth_and_restore_balance(model):
    data = campaign(5000, offers=("a", "b"), confounding=1.5)
    sample = sample_of(data)
    propensity = CrossFit(sample, propensity_model=model).overlap.propensity
    assert np.abs(propensity - data.propensity.to_numpy()).mean() < 0.035
    gaps = balance(sample, propensity).query("feature == 'activity'")
    assert (gaps.before > 0.6).all()
    assert (gaps.after.abs() < 0.1).all()


def test_without_confounding_propensities_shrink_to_the_shares():
    propensity = CrossFit(sample_of(campaign(treated=0.8))).overlap.propensity
    assert np.abs(propensity[:, 1] - 0.8).mean() < 0.02


def test_partial_overlap_is_answered_for_the_overlapping_rows_and_labelled():
    data = campaign(6000, size=0)
    store = (data.X.channel == "store").to_numpy()
    data.arm[store] = "holdout"
    data.y[store] += 5
    crossfit = CrossFit(sample_of(data))
    with pytest.warns(LiftlineWarning, match=r"'channel'.*describe the other"):
        low, high = crossfit.average_effects()["email"].interval()
    assert -0.15 < low < 0 < high < 0.15
    np.testing.assert_array_equal(crossfit.overlap.rows, ~store)


def test_a_false_claim_of_randomisation_is_refused_and_true_ones_pass():
    with pytest.raises(LiftlineError, match="above all 'activity'"):
        refuse_predictable_arms(sample_of(campaign(confounding=0.6), propensity="randomized"), 0)
    for seed in range(10):
        refuse_predictable_arms(sample_of(campaign(1000, seed), propensity="randomized"), seed)
    targeted = campaign(confounding=2)
    refuse_predictable_arms(sample_of(targeted, propensity=targeted.propensity), 0)


def test_a_small_chance_that_many_rows_share_is_not_clipped_but_none_at_all_is_set_aside():
    rng = np.random.default_rng(0)
    chance = np.resize([0.001, 0.95, 0.001, 0], 20_000)
    sample = Sample.of(
        None, rng.normal(size=20_000), rng.random(20_000) < chance, propensity=chance
    )
    with pytest.warns(LiftlineWarning, match="25% of rows"):
        overlap = CrossFit(sample).overlap
    np.testing.assert_array_equal(overlap.rows, chance > 0)
    np.testing.assert_array_equal(overlap.propensity[chance > 0, 1], chance[chance > 0])
