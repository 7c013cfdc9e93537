import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

from liftline.analysis import analyze
from liftline.analysis.drivers import linear_projection
from liftline.analysis.levels import Levels
from liftline.inference import Sample
from liftline.inference.encoding import Features
from liftline.numerics.multiplicity import holm
from tests.analysis import scenarios

quickly = settings(derandomize=True, deadline=None, max_examples=40)


@quickly
@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_agrees_with_statsmodels(p_values):
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@quickly
@given(st.integers(0, 999), st.sampled_from([1e-5, 1, 3e7]), st.sampled_from([2, 12, 5000]))
def test_a_printed_condition_selects_exactly_the_rows_that_were_measured(seed, scale, distinct):
    rng = np.random.default_rng(seed)
    x = pd.Series(scale * (rng.integers(0, distinct, 300) - 1)).round(9).mask(rng.random(300) < 0.1)
    features = Features.learn(x.to_frame("x"))
    levels = Levels.of(features.encoder.columns[0], features.matrix[:, 0], x)
    for condition in [*levels.conditions[::5], *levels.parts(4)]:
        text = levels.wording(condition)
        if text.startswith("x is"):
            met = x.isna() == text.endswith("missing")
        else:
            met = pd.eval(text.removesuffix(" (or missing)").replace(" = ", " == "))
            met |= x.isna() & text.endswith("(or missing)")
        assert (met == condition[levels.codes]).all(), text


def test_a_planted_rule_is_found_and_measured_on_other_rows():
    found = analyze(**scenarios.planted(np.random.default_rng(0), size=2))
    (segment,) = found.segments
    conditions = sorted(segment.rule.split(" and "))
    assert conditions[0] == "channel = app"
    assert float(conditions[1].removeprefix("thrift > ")) == pytest.approx(0.5, abs=0.15)
    assert segment.rows == pytest.approx(segment.share * 4000 / 2, rel=0.15)
    assert segment.difference.value == pytest.approx(2, abs=0.4)
    overall = found.heterogeneity["email"]
    assert overall.differs
    assert overall.qini.interval()[0] > 0
    assert set(overall.drivers.importance.index[:2]) == {"thrift", "channel"}
    assert overall.drivers.dependence["channel"].set_index("level").shap.idxmax() == "app"


def test_a_stray_spelling_does_not_enter_a_rule():
    test = scenarios.planted(np.random.default_rng(0), 2, 1500, "channel == 'app'")
    table = test["table"]
    strays = table.index[table.planted & (table.arm == "email")][:6]
    table.loc[strays, "channel"] = [f"app{dots * '.'}" for dots in (1, 1, 1, 2, 2, 2)]
    assert analyze(**test).segments[0].rule == "channel = app"


def test_a_large_effect_that_is_the_same_for_all_makes_no_segment():
    test = scenarios.even(np.random.default_rng(1))
    test["table"]["y"] += 5 * (test["table"].arm == "email")
    found = analyze(**test, segments=["channel", "age"])
    assert all(
        segment.effect.interval()[0] > 4 for segment in found.tested_segments if segment.effect
    )
    assert not found.segments
    assert "no evidence that the effect of email on y differs" in found.verdict[1]
    assert found.heterogeneity["email"].drivers is None


@pytest.mark.parametrize("sign", [1, -1])
def test_harm_is_flagged_in_the_direction_that_is_bad(sign):
    test = scenarios.planted(np.random.default_rng(2), size=-1.2, rule="channel == 'web'")
    test["table"]["y"] *= sign
    found = analyze(**test, lower_is_better=sign < 0)
    segment = found.segments[0]
    assert (segment.rule, segment.harmed, segment.rest_harmed) == ("channel = web", True, False)
    assert "It does harm where channel = web." in found.verdict[1]


def test_harm_is_flagged_among_the_rest_of_a_longer_rule():
    test = scenarios.planted(np.random.default_rng(0), size=2)
    test["table"]["y"] -= 0.7 * (test["table"].arm == "email")
    found = analyze(**test)
    assert (found.segments[0].harmed, found.segments[0].rest_harmed) == (False, True)
    assert "It does harm for the rest." in found.verdict[1]


def test_named_segments_use_every_row_and_agree_with_a_regression():
    test = scenarios.planted(np.random.default_rng(3), size=1.5) | {"features": "activity"}
    rule = "Thrift > 0.5 AND channel = App"
    found = analyze(**test, segments=[rule, "member", "thrift > 2.9", "tier"])
    by_rule = {segment.rule: segment for segment in found.tested_segments}
    table = test["table"].assign(treated=lambda table: table.arm == "email")
    twin = sm.formula.ols("y ~ activity + treated * planted", table).fit(cov_type="HC1")
    term = "treated[T.True]:planted[T.True]"
    assert by_rule[rule].rows == table.planted.sum()
    assert by_rule[rule].difference.value == pytest.approx(twin.params[term], abs=0.06)
    assert by_rule[rule].difference.std_error == pytest.approx(twin.bse[term], rel=0.12)
    assert by_rule["member = true"].rest_rule == "member = false"
    assert by_rule["thrift > 2.9"].difference is None
    assert {"tier = gold", "tier = basic", "tier is missing"} < by_rule.keys()


def test_a_small_arm_without_big_spenders_makes_no_segment():
    rng = np.random.default_rng(4)
    table, treated = scenarios.assigned(4000, rng, 0.9)
    big = (rng.random(4000) < 0.02) & table.member & treated
    table["y"] = rng.normal(size=4000) + 100 * big
    # Three big spenders were due in the holdout, and one test in twenty would have none.
    found = analyze(**scenarios.arguments(table, features=(), segments="member"))
    assert found.tested_segments[0].difference.value > 1
    assert not found.segments


def test_the_linear_projection_is_a_clustered_regression():
    rng = np.random.default_rng(5)
    X = pd.DataFrame({"a": rng.normal(size=900), "b": 1000 * rng.random(900), "flat": 1})
    gains, groups = (X.a + rng.normal(size=900) * (1 + X.a**2)).to_numpy(), np.arange(900) // 3
    sample = Sample.of(X.assign(copy=X.b), rng.normal(size=900), groups % 2, groups=groups)
    table = linear_projection(sample, gains)
    twin = sm.OLS(gains, X).fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    assert table.slope.tolist() == pytest.approx(twin.params[:2].tolist())
    assert table.slope_high.tolist() == pytest.approx(twin.conf_int()[1][:2].tolist(), rel=0.01)


@pytest.mark.slow
def test_false_claims_are_rare_and_the_average_is_covered():
    claims, covered = [], []
    for scenario, truth in scenarios.SAME_FOR_ALL.items():
        for seed in range(25):
            found = analyze(**scenario(np.random.default_rng([7, seed])), random_state=seed)
            claims.append(
                bool(found.segments) or any(h.differs for h in found.heterogeneity.values())
            )
            low, high = found.effects["email"].interval()
            covered.append(low <= truth <= high)
    margin = 2 * np.sqrt(0.05 * 0.95 / len(claims))
    assert np.mean(claims) <= 0.05 + margin
    assert np.mean(covered) >= 0.95 - margin
