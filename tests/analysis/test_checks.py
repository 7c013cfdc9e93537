import numpy as np
import pandas as pd
import pytest
from scipy import stats

from liftline.analysis import analyze
from liftline.errors import LiftlineError
from tests.analysis import scenarios


def table_of(control, offered):
    arm = np.repeat(["a", "b"], [control, offered])
    noise = np.random.default_rng(0).normal(size=len(arm))
    return pd.DataFrame({"arm": arm, "y": noise, "customer": range(len(arm))})


def run(table, **options):
    found = analyze(table, treatment="arm", control="a", outcome="y", **options)
    return found, {check.name: check for check in found.checks}


def test_a_sound_test_passes():
    found, checks = run(table_of(1000, 1010), id="customer")
    assert {check.status for check in checks.values()} == {"passed", "note"}
    assert found.verdict[-1] == "The checks on the test found nothing wrong."


@pytest.mark.parametrize("plan", [{"split": {"A": 10, "b": 90}}, {"propensity": 0.9}])
def test_sample_ratio_is_pearsons_test_against_the_plan(plan):
    found, checks = run(table_of(1150, 8850), **plan)
    expected = stats.chisquare([1150, 8850], [1000, 9000]).pvalue
    assert checks["sample ratio"].details["p_value"] == pytest.approx(expected)
    assert found.verdict[0].startswith("A check failed. The arms hold 1,150 and 8,850 rows")


def test_without_a_plan_only_a_nearly_even_split_is_judged():
    assert run(table_of(4700, 5300))[1]["sample ratio"].status == "failed"
    assert run(table_of(1000, 9000))[1]["sample ratio"].status == "note"


def test_the_split_and_the_balance_count_clusters_not_rows():
    test = scenarios.stores(np.random.default_rng(0))
    checks = {check.name: check for check in analyze(**test).checks}
    assert sum(checks["sample ratio"].details["counts"].values()) == 200
    assert checks["balance"].status == "passed"
    with pytest.raises(LiftlineError, match="name their column as the `cluster`"):
        analyze(**test | {"cluster": None})


def test_customers_in_two_arms_are_counted_and_clustered():
    table = table_of(500, 500)
    table.loc[970:, "customer"] = range(30)
    found, checks = run(table, id="customer")
    assert checks["customers in two arms"].status == "failed"
    assert checks["customers in two arms"].details == {"customers": 30}
    assert found.clustered_by == "customer"


def test_waves_that_were_drawn_afresh_are_no_fault():
    table = table_of(1000, 1000).sample(frac=1, random_state=0)
    table["customer"], table["wave"] = np.arange(2000) % 1000, np.arange(2000) // 1000
    assert run(table, id="customer", time="wave")[1]["customers in two arms"].status == "note"


def test_missing_outcomes_are_left_out_and_compared_by_arm():
    table = table_of(1000, 1000)
    table.loc[1800:, "y"] = np.nan
    found, checks = run(table)
    assert checks["missing outcomes"].status == "failed"
    assert checks["missing outcomes"].details["shares"] == pytest.approx({"a": 0, "b": 0.2})
    assert checks["sample ratio"].status == "passed"
    assert found.effects["b"].value == pytest.approx(table.groupby("arm").y.mean().diff()["b"])


@pytest.mark.parametrize(("step", "told"), [(100, False), (2, True)])
def test_many_missing_outcomes_reach_the_verdict_though_the_arms_lose_alike(step, told):
    table = table_of(1000, 1000).assign(y=lambda table: table.y.abs())
    table.loc[::step, "y"] = np.nan
    assert ("If an empty cell means zero" in run(table)[0].verdict[-1]) == told


def test_an_empty_feature_is_named_in_the_verdict():
    found, _ = run(table_of(200, 200).assign(age=np.nan, tier=None), features=["age", "tier"])
    assert "No row has a value for age and tier" in found.verdict[-1]


def test_an_outlier_that_hides_the_effect_is_named():
    table = table_of(1000, 1000)
    table["y"] += 0.3 * (table.arm == "b")
    table.loc[7, "y"] = 400
    check = run(table)[1]["outliers"]
    assert (check.status, check.details["rows"]) == ("failed", [8])
    without = table.drop(7).groupby("arm").y.mean().diff()["b"]
    assert check.details["effects_without"]["b"]["value"] == pytest.approx(without, abs=0.002)


@pytest.mark.parametrize("named_as", ["time", "segments", "features"])
def test_a_split_that_changed_is_adjusted_for_and_its_reversal_flagged(named_as):
    test = scenarios.ramped_up(np.random.default_rng(1), 8000) | {"time": None, "features": ()}
    test["table"]["day"] = test["table"]["day"].astype(str)
    found = analyze(**test | {named_as: "day"})
    assert found.averages[0].plain.interval()[1] < 0
    assert found.effects["email"].value == pytest.approx(0.3, abs=0.1)
    assert found.verdict[0].startswith("A check failed.")
    assert any("Simpson reversal" in sentence for sentence in found.verdict)
    assert any(segment.contradicts_total for segment in found.tested_segments)
    assert not found.segments
    assert "Overlap of the arms" in found.html
