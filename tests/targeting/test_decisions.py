import numpy as np
import pandas as pd
import pytest

from liftline.inference import Units
from liftline.targeting import Forecast, Policy
from liftline.targeting.decisions import Entrants, decide, draws
from liftline.targeting.menu import Menu
from liftline.targeting.value import Valuation
from tests.targeting.linear_programme import problem

IDS = pd.Series(range(3000))
MENU = Menu(*(table.to_numpy() for table in problem(3000, 2, seed=0)))
ELIGIBLE = IDS.to_numpy() % 10 > 0


def decided(limits, day):
    gains = np.where(ELIGIBLE[:, None], MENU.gains, np.nan)
    entrants = Entrants(gains, MENU.costs, draw=draws(IDS, str(day)), eligible=ELIGIBLE)
    rule = decide(entrants, np.array(limits, float), 0.1, 0.1)
    return rule.apply(entrants), rule.lottery


def test_redemptions_are_paid_for_those_who_would_have_bought_anyway():
    costs = {"flat": {"per_send": 0.1, "per_redemption": 10}, "percent": {"share_of_order": 0.2}}
    sure_thing_and_persuadable = Forecast(
        baseline=np.array([90.0, 10]),
        effects=np.array([[0.0, 0], [40, 40]]),
        purchase=np.array([[0.9, 0.9], [0.5, 0.5]]),
    )
    menu = Policy(margin=0.3, costs=costs).menu(["flat", "percent"], sure_thing_and_persuadable)
    np.testing.assert_allclose(menu.costs, [[9.1, 18], [5.1, 10]])
    np.testing.assert_allclose(menu.gains, [[-9.1, -18], [6.9, 2]])


def test_draws_depend_on_the_id_and_the_salt_alone():
    first = draws(IDS, "monday")
    for same in (IDS.astype(str), IDS.astype(float)):
        np.testing.assert_array_equal(draws(same[::-1], "monday")[::-1], first)
    assert abs(np.corrcoef(first, draws(IDS, "tuesday"))[0, 1]) < 0.06
    assert np.abs(np.sort(first) - IDS / len(IDS)).max() < 0.03
    # Held-out customers of stored models are found again by this number.
    assert draws(pd.Series(["007"]), "held out")[0] == pytest.approx(0.4874173674682, abs=1e-12)


@pytest.mark.parametrize("limits", [[800, np.inf, 100], [15, np.inf, np.inf], [0, 5, 5]])
def test_the_lottery_stays_inside_the_limits(limits):
    for day in range(5):
        decisions, _ = decided(limits, day)
        used = MENU.used(decisions.arm)
        assert (used <= limits).all()
        assert used[0] >= 0.7 * limits[0]
        assert not decisions.arm[~ELIGIBLE].any()


def test_logged_probabilities_are_the_true_frequencies():
    limits, given, promised = np.array([800, np.inf, np.inf]), [], []
    for day in range(30):
        decisions, lottery = decided(limits, day)
        given.append(np.eye(3)[decisions.arm])
        promised.append(lottery.probabilities(decisions.planned, ELIGIBLE))
    given, promised = np.concatenate(given), np.concatenate(promised)
    np.testing.assert_allclose(promised.sum(axis=1), 1)
    for chance in np.unique(promised):
        assert given[promised == chance].mean() == pytest.approx(chance, abs=0.006)


def test_policy_values_cover_the_truth():
    rng, limits = np.random.default_rng(0), np.array([8000, np.inf, np.inf])
    units = Units(np.ones(len(MENU)))
    arm, _ = Valuation(MENU, MENU, units, 30_000).plan(limits)
    gain, spend = (10 * values.sum() for values in MENU.of(arm))
    assert 7950 < spend <= 8000
    covered = []
    for _ in range(400):
        noisy = Menu(MENU.gains + rng.normal(0, 8, MENU.gains.shape), MENU.costs)
        low, high = Valuation(MENU, noisy, units, 30_000).value(arm)[0].interval()
        covered.append(low < gain < high)
    assert 0.93 <= np.mean(covered) <= 0.97


def test_rivals_spend_what_the_plan_does_and_the_curve_rises_to_the_best_budget():
    valuation = Valuation(MENU, MENU, Units(np.ones(len(MENU))), len(MENU))
    limits = np.array([800, np.inf, np.inf])
    arm, _ = valuation.plan(limits)
    by_response = valuation.by_response(arm, IDS.to_numpy(float))
    for gain, spend in (valuation.at_random(arm), valuation.value(by_response)):
        assert spend.value == pytest.approx(800, abs=5)
        assert gain.value < valuation.value(arm)[0].value / 2
    curve = valuation.budget_curve(limits)
    assert curve.gain.is_monotonic_increasing
    assert curve.gain.iloc[-1] == pytest.approx(MENU.gains.max(axis=1).clip(0).sum(), rel=1e-3)
