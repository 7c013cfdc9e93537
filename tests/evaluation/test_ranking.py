import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liftline.errors import LiftlineError
from liftline.evaluation import Ranking, calibration_slope, effect_loss, qini, scikit_uplift_scores
from liftline.inference import Scores, Units
from tests.simulate import campaign


def scores_of(gains, weights=None):
    gains = np.asarray(gains, float)
    units = Units(np.ones(len(gains)) if weights is None else np.asarray(weights, float))
    arm = np.arange(len(gains)) % 2
    return Scores(np.column_stack([0 * gains, gains]), arm, (0, 1), units)


def test_a_worked_example():
    ranking = Ranking(scores_of([4, 2, 0, -2]), np.array([4.0, 3, 2, 1]))
    assert ranking.area.value == pytest.approx(0.625)
    assert [ranking.gain_at(q).value for q in (0.25, 0.5, 0.75, 1)] == [1, 1.5, 1.5, 1]


ROWS = st.lists(
    st.tuples(st.integers(0, 6), st.integers(-9, 9), st.integers(1, 4)), min_size=3, max_size=25
)


@settings(derandomize=True, deadline=None)
@given(ROWS)
def test_the_area_equals_a_sum_over_all_pairs(rows):
    priority, gains, weights = np.array(rows, float).T
    shares = weights / weights.sum()
    pairs = np.sign(priority[:, None] - priority) * (gains[:, None] - gains) / 4
    area = Ranking(scores_of(gains, weights), priority).area
    assert area.value == pytest.approx(shares @ pairs @ shares, abs=1e-12)
    np.testing.assert_allclose(
        area.influence, 2 * shares * (pairs @ shares - area.value), atol=1e-12
    )


@settings(derandomize=True, deadline=None, max_examples=30)
@given(ROWS)
def test_autoc_is_the_area_under_the_toc_curve_and_its_influence_is_its_derivative(rows):
    priority, gains, weights = np.array(rows, float).T
    ranking = Ranking(scores_of(gains, weights), priority)
    shares = (np.arange(400) + 0.5) / 400
    toc = [ranking.gain_at(share).value / share - ranking.average.value for share in shares]
    assert ranking.autoc.value == pytest.approx(np.mean(toc), abs=0.01)
    nudged = weights * np.append(1 + 1e-6, np.ones(len(rows) - 1))
    change = Ranking(scores_of(gains, nudged), priority).autoc.value - ranking.autoc.value
    assert change / 1e-6 == pytest.approx(ranking.autoc.influence[0], abs=1e-4)


def test_ties_are_pooled_whatever_the_row_order():
    data = campaign()
    coarse = data.truth.email.round().to_numpy()
    areas = []
    for order in (np.argsort(data.arm), np.argsort(data.arm)[::-1], np.argsort(data.y)):
        y, arm = data.y[order], data.arm[order]
        constant = qini(y, np.ones(len(y)), arm, control="holdout")
        assert constant.area.interval() == constant.autoc.interval() == (0, 0)
        assert len(constant.groups()) == 1
        areas.append(qini(y, coarse[order], arm, control="holdout").area.value)
    assert np.ptp(areas) < 1e-12


@pytest.mark.parametrize("shift", [0, -1, -3])
def test_the_area_is_in_outcome_units_whatever_the_average_effect(shift):
    data = campaign(20_000)
    truth = data.truth.email
    y = data.y + shift * (data.arm == "email")
    area = qini(y, truth, data.arm, control="holdout").area
    assert area.value == pytest.approx(((truth.rank(pct=True) - 0.5) * truth).mean(), abs=0.02)
    rescaled = qini(100 * y + 7, truth, data.arm, control="holdout").area
    assert rescaled.interval() == pytest.approx(100 * np.array(area.interval()))


def test_confounding_without_an_effect_scores_about_zero():
    data = campaign(6000, confounding=2, size=0)
    given = data.y**2, data.X.activity, data.arm
    for keywords in ({"propensity": data.propensity}, {"features": data.X}):
        low, high = qini(*given, control="holdout", **keywords).area.interval()
        assert -0.25 < low < 0 < high < 0.25
    with pytest.raises(LiftlineError, match="score predicts the arm"):
        qini(*given, control="holdout")


def test_a_top_decile_without_control_rows_is_merged_or_named():
    data = campaign(400, treated=0.8)
    score = np.arange(400.0)
    arm = np.where(score >= 360, "email", data.arm)
    ranking = qini(data.y, score, arm, control="holdout", propensity="randomized")
    groups = ranking.groups()
    assert groups.rows[0] >= 80
    assert groups.rows.sum() == 400
    assert np.isfinite(groups.to_numpy()).all()
    assert ranking.curve().share.min() > 0.1
    with pytest.raises(LiftlineError, match="top 10% holds fewer than 5"):
        ranking.uplift_at(0.1)


def test_deciles_and_uplift_at_k_equal_a_difference_of_means():
    data = campaign(40_000, outcome="revenue")
    ranking = qini(data.y, data.truth.email, data.arm, control="holdout")
    top = data.truth.email.rank(pct=True) > 0.9
    means = pd.Series(data.y)[top].groupby(data.arm[top]).mean()
    assert ranking.uplift_at(0.1).value == pytest.approx(means.email - means.holdout)
    assert ranking.groups().effect[0] == pytest.approx(ranking.uplift_at(0.1).value)
    assert ranking.curve().iloc[-1].gain == pytest.approx(ranking.average.value)


def test_several_offers_are_matched_by_label():
    data = campaign(offers=("a", "b"))
    given = {"treatment": data.arm, "control": "holdout"}
    best = qini(data.y, data.truth[["b", "a"]], **given)
    assert best.area.value == qini(data.y, data.truth.to_numpy(), **given).area.value
    one = qini(data.y, data.truth.a, offer="a", **given)
    assert one.area.value == qini(data.y, data.truth, offer="a", **given).area.value
    assert (best.area - one.area).interval()[0] > 0
    with pytest.raises(LiftlineError, match="several offers"):
        qini(data.y, data.truth.a, **given)


def test_calibration_sees_overstated_effects():
    data = campaign(20_000)
    truth = data.truth.to_numpy()
    scores = qini(data.y, truth, data.arm, control="holdout").scores
    assert calibration_slope(scores, truth).value == pytest.approx(1, abs=0.06)
    assert calibration_slope(scores, 2 * truth).value == pytest.approx(0.5, abs=0.03)
    assert calibration_slope(scores, np.ones_like(truth)) is None
    excess = effect_loss(scores, truth + 0.5) - effect_loss(scores, truth)
    assert excess.value == pytest.approx(0.25, abs=0.06)


def test_scikit_uplifts_scores_favour_the_true_ranking():
    data = campaign(outcome="binary")
    truth, treated = data.truth.email.to_numpy(), data.arm == "email"
    good, bad = (scikit_uplift_scores(data.y, sign * truth, treated) for sign in (1, -1))
    assert all(good[name] > 0 > bad[name] for name in good)
