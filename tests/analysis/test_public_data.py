import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from liftline.analysis import analyze

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_womens_email_works_on_past_buyers_of_womens_goods(public_data, seed):
    found = analyze(
        public_data / "hillstrom.csv",
        treatment="segment",
        control="No E-Mail",
        outcome="visit",
        features=["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"],
        random_state=seed,
    )
    plain = [effect.plain.value for effect in found.averages]
    assert plain == pytest.approx([0.18276 - 0.10617, 0.15140 - 0.10617], abs=2e-5)
    segment = found.segments[0]
    assert (segment.offer, segment.rule) == ("Womens E-Mail", "womens = 1")
    assert segment.effect.value > 3 * segment.rest.value


def test_cookie_cats_has_a_doubtful_split_and_one_extreme_player(public_data):
    found = analyze(
        public_data / "cookie_cats.csv",
        treatment="version",
        control="gate_30",
        outcome=["retention_7", "sum_gamerounds"],
        id="userid",
    )
    checks = {check.name: check for check in found.checks}
    assert found.effects["gate_40"].value == pytest.approx(0.1820 - 0.1902, abs=1e-4)
    expected = stats.chisquare([44_700, 45_489]).pvalue
    assert checks["sample ratio"].details["p_value"] == pytest.approx(expected)
    assert checks["outliers"].details["values"] == [49_854]
    assert "p = 0.0086" in str(found)
    assert "49,854" in str(found)


def test_schools_are_clustered_as_statsmodels_does(public_data):
    path, score = public_data / "bruhn2016.csv", "outcome.test.score"
    table = pd.read_csv(path)
    twin = sm.OLS(table[score], sm.add_constant(table["treatment"]))
    twin = twin.fit(cov_type="cluster", cov_kwds={"groups": table["school"]}, use_t=True)
    effect = analyze(path, treatment="treatment", outcome=score, cluster="school").effects["1"]
    assert effect.std_error == pytest.approx(twin.bse["treatment"], rel=0.001)
    assert effect.interval() == pytest.approx(twin.conf_int().loc["treatment"].tolist(), abs=0.003)
