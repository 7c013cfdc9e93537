import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.power import NormalIndPower

from liftline.analysis import analyze
from tests.analysis import scenarios


def test_without_features_it_is_the_difference_of_means():
    test = scenarios.even(np.random.default_rng(0)) | {"features": ()}
    table = test["table"].assign(
        y=lambda table: table.y + 10, treated=lambda t: 1 * (t.arm == "email")
    )
    found = analyze(**test | {"table": table})
    twin = smf.ols("y ~ treated", table).fit(cov_type="HC2")
    (effect,) = found.averages
    assert effect.estimate.value == pytest.approx(twin.params["treated"])
    assert effect.estimate.std_error == pytest.approx(twin.bse["treated"], rel=0.002)
    assert effect.relative.value == pytest.approx(twin.params["treated"] / twin.params["Intercept"])
    power = NormalIndPower().power(effect.detectable / table.y.std(), len(table) / 2, 0.05)
    assert power == pytest.approx(0.8, abs=0.01)
    assert "cannot say for whom" in found.verdict[1]


def test_clusters_and_weights_agree_with_statsmodels():
    test = scenarios.stores(np.random.default_rng(1)) | {"features": (), "segments": ()}
    table = test["table"]
    table["treated"], table["w"] = 1 * (table.arm == "email"), np.exp(table.activity / 3)
    effect = analyze(**test, weight="w").effects["email"]
    twin = smf.wls("y ~ treated", table, weights=table.w)
    twin = twin.fit(cov_type="cluster", cov_kwds={"groups": table.store})
    assert effect.value == pytest.approx(twin.params["treated"], rel=0.002)
    assert effect.std_error == pytest.approx(twin.bse["treated"], rel=0.01)


def test_cuped_saves_the_linear_part_and_trees_save_the_rest():
    rng = np.random.default_rng(2)
    table, treated = scenarios.assigned(4000, rng)
    table["y"] = (
        table.activity + np.sign(np.abs(table.thrift) - 0.67) + treated + rng.normal(size=4000)
    )
    (effect,) = analyze(**scenarios.arguments(table)).averages
    assert effect.variance_saved(effect.cuped) == pytest.approx(1 / 3, abs=0.04)
    assert effect.variance_saved(effect.estimate) == pytest.approx(2 / 3, abs=0.05)
    twin = smf.ols("y ~ treated * activity", table.assign(treated=1 * treated)).fit()
    assert effect.cuped.value == pytest.approx(twin.params["treated"], abs=0.02)


def test_a_ratio_is_one_of_means_with_the_bootstraps_error():
    rng = np.random.default_rng(3)
    orders, arm = rng.poisson(2, 3000), rng.integers(0, 2, 3000)
    table = pd.DataFrame({"arm": arm, "orders": orders, "spend": rng.gamma(orders, 10 + arm)})
    found = analyze(table, treatment="arm", outcome="Spend / orders")

    def ratio_gap(rows):
        spend, count = (
            np.bincount(arm[rows], table[c].to_numpy()[rows]) for c in ("spend", "orders")
        )
        return np.diff(spend / count)[0]

    draws = [ratio_gap(rng.integers(0, 3000, 3000)) for _ in range(1000)]
    assert found.effects[1].value == pytest.approx(ratio_gap(slice(None)))
    assert found.effects[1].std_error == pytest.approx(np.std(draws), rel=0.07)


def test_targeted_offers_are_compared_like_with_like():
    test = scenarios.targeted(np.random.default_rng(4))
    chance = 1 / (1 + np.exp(-np.tanh(test["table"].activity)))
    test["table"]["chance"] = chance
    for propensity in (None, "chance", {"email": chance}):
        (effect,) = analyze(**test, propensity=propensity).averages
        assert effect.plain.value > 0.9
        assert effect.estimate.value == pytest.approx(0.5, abs=0.1)


def test_bounds_hold_the_true_shares_and_features_tighten_them():
    rng = np.random.default_rng(5)
    table, treated = scenarios.assigned(6000, rng)
    luck = rng.random(6000)
    without, offered = luck < 0.4, luck < np.where(table.member, 0.1, 0.8)
    test = scenarios.arguments(table.assign(y=np.where(treated, offered, without)))
    bounds = analyze(**test).bounds["email"]
    gained, lost = (offered & ~without).mean(), (without & ~offered).mean()
    assert gained - 0.05 < bounds["gained"]["least"] <= gained <= bounds["gained"]["most"] < 0.45
    assert lost - 0.05 < bounds["lost"]["least"] <= lost <= bounds["lost"]["most"] < 0.33
    assert analyze(**test | {"features": ()}).bounds["email"]["lost"]["least"] == 0
