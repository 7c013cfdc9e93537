import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_ind

from liftline.effects import difference_in_differences, synthetic_control
from liftline.effects.simplex import nearest_blend
from liftline.errors import LiftlineError, LiftlineWarning
from tests.effects.worlds import PANEL, cities

RIDGES = [0, 1e-7, 1e-5, 1e-3, 0.1, 1, 99]


def did(table, **options):
    return difference_in_differences(table, **PANEL | options)


def launch(**options):
    return cities(25, 20, starts=[16], treated=1, factors=1, lift=3, **options)


def test_one_start_gives_the_two_way_regression():
    table = cities(60, 6, starts=[3])
    twin = smf.ols("y ~ on + C(city) + C(week)", table).fit()
    assert did(table).effect.value == pytest.approx(twin.params["on"])


def test_two_periods_give_welchs_test_on_the_changes():
    table = cities(20, 2, starts=[1], treated=5)
    changes = table.groupby("city").y.diff().dropna().to_numpy()
    twin = ttest_ind(changes[:5], changes[5:], equal_var=False)
    assert did(table).effect.interval() == pytest.approx(tuple(twin.confidence_interval()))
    assert did(table).pre_trend_p_value is None


@pytest.mark.parametrize("comparison", ["never", "not_yet"])
def test_staggered_effects_that_grow(comparison):
    found = did(cities(4000, 6, starts=[2, 4]), comparison=comparison)
    study = found.event_study
    assert study.effect.to_numpy() == pytest.approx(np.maximum(study.index + 1, 0), abs=0.17)
    assert found.effect.value == pytest.approx((2.5 + 1.5) / 2, abs=0.1)
    assert found.by_event_time.value == pytest.approx(2.5, abs=0.1)
    assert ((study.band_low < study.effect_low) & (study.effect_high < study.band_high)).all()
    assert found.pre_trend_p_value > 0.05


def test_diverging_trends_are_flagged_and_mended_by_adjusting():
    table = cities(2000, drift=1)
    with pytest.warns(LiftlineWarning, match="moving apart"):
        assert did(table).effect.value > 2.5
    assert did(table, adjust="size").effect.value == pytest.approx(1.75, abs=0.15)


def test_anticipation_moves_the_baseline():
    table = cities(2000, 6, starts=[3, 4])
    late = table.assign(on=table.week > table.start)
    with pytest.warns(LiftlineWarning, match="moving apart"):
        assert did(late).event_study.effect[0] == pytest.approx(1, abs=0.15)
    found = did(late, anticipation=1)
    assert found.event_study.effect[0] == pytest.approx(2, abs=0.15)
    assert found.pre_trend_p_value > 0.01


def test_weights_count_as_copies_and_clusters_undo_copies():
    table = cities().assign(w=lambda t: 1 + t.city % 2, id=lambda t: t.city)
    copies = pd.concat([table, table[table.w == 2].assign(city=lambda t: t.city + 1000)])
    weighted, copied = did(table, weight="w").effect, did(copies, cluster="id").effect
    assert weighted.interval() == pytest.approx(copied.interval())


def test_the_same_panel_written_other_ways():
    table = cities()
    expected = pytest.approx(did(table).effect.interval())

    def day(weeks):
        return pd.Timestamp("2024-01-01") + pd.to_timedelta(weeks * 7, "D")

    by_start = {"treatment": None, "start": "start"}
    for other, options in [
        (table.sample(frac=1, random_state=0), {}),
        (table.assign(week=(table.week + 6).astype(str)), {}),
        (table.assign(week=day(table.week).astype(str)), {}),
        (table.assign(on=np.where(table.on, "free", "paid")), {"control": "paid"}),
        (
            table.assign(city=np.where(table.week > 2, "City ", "city ") + table.city.astype(str)),
            {},
        ),
        (table, by_start),
        (table.fillna(0), by_start),
        (table.assign(week=day(table.week), start=day(table.start)), by_start),
    ]:
        assert did(other, **options).effect.interval() == expected


def test_gaps_and_units_with_no_before_are_counted():
    table = cities(2000)
    table.loc[table.city < 7, "on"] = 1
    table = table.drop(table.query("city > 7").sample(500, random_state=0).index)
    with pytest.warns(LiftlineWarning) as caught:
        found = did(table)
    began, seen = table.query("on == 1").groupby("city").week.min(), table.groupby("city").week
    unseen = sum(week - 1 not in seen.get_group(city).array for city, week in began.items())
    assert unseen > 7
    assert [str(each.message).split()[:2] for each in caught] == [
        [str(unseen), "treated"],
        ["500", "outcomes"],
    ]
    assert found.effect.value == pytest.approx(1.75, abs=0.15)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t[:0], "no rows"),
        (lambda t: pd.concat([t, t[:1]]), "2 rows in the period 1"),
        (lambda t: t.assign(on=t.on * (t.week < 5)), "stops being treated"),
        (lambda t: t.assign(on=t.start.notna()), "no before and after"),
        (lambda t: t.assign(week="week " + t.week.astype(str)), "numbers, or dates"),
        (lambda t: t.assign(on=t.week > 2), "No period has both"),
        (lambda t: t.assign(on=t.start.fillna(0)), "control"),
    ],
)
def test_broken_panels_are_refused(spoil, message):
    with pytest.raises(LiftlineError, match=message):
        did(spoil(cities()))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 60), st.sampled_from(RIDGES))
def test_a_blend_meets_the_conditions_for_a_minimum(seed, rows, columns, ridge):
    rng = np.random.default_rng(seed)
    matrix, target = rng.normal(size=(rows, columns)).cumsum(axis=0), rng.normal(size=rows)
    weights = nearest_blend(matrix, target, ridge)
    slopes = (matrix @ weights - target) @ matrix + ridge * weights
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert slopes @ weights - slopes.min() < 1e-4


def test_an_exact_blend_is_recovered():
    grid = launch().pivot(index="week", columns="city", values="y").iloc[:, :10]
    grid[0] = 0.7 * grid[3] + 0.3 * grid[8] + 5 * (grid.index > 16)
    table = grid.stack().rename("y").reset_index().eval("on = (city == 0) & (week > 16)")
    found = synthetic_control(table, **PANEL, method="synthetic_control")
    assert found.unit_weights[:2].to_dict() == pytest.approx({3: 0.7, 8: 0.3})
    assert found.effect.value == pytest.approx(5)
    assert found.placebo_p_value == 1 / 10


@pytest.mark.filterwarnings("ignore::liftline.errors.LiftlineWarning")
def test_each_unit_in_turn_takes_each_placebo_rank_once():
    table = cities(8, 12, starts=[9], treated=1, factors=1, lift=0)
    turns = (table.eval(f"on = (city == {city}) & (week > 9)") for city in range(8))
    ranks = [8 * synthetic_control(each, **PANEL).placebo_p_value for each in turns]
    assert sorted(ranks) == list(range(1, 9))


def test_only_synthetic_did_allows_for_another_level():
    table = launch()
    raised = table.assign(y=table.y + 500 * (table.city == 0))
    found = synthetic_control(raised, **PANEL)
    assert found.effect.value == pytest.approx(synthetic_control(table, **PANEL).effect.value)
    assert abs(found.effect.value - 7.5) < 3 * found.effect.std_error < 7
    assert found.paths.gap[16:].mean() == pytest.approx(found.effect.value)
    with pytest.raises(LiftlineError, match="Choose synthetic_did"):
        synthetic_control(raised, **PANEL, method="synthetic_control")


def test_several_treated_units_share_a_twin():
    found = synthetic_control(cities(40, 12, starts=[9], treated=5), **PANEL)
    assert abs(found.effect.value - 2) < 3 * found.effect.std_error < 1.5


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (launch()[1:], "no outcome in 1"),
        (cities(treated=9), "2 different periods"),
        (launch().query("city < 3"), "more untreated units"),
    ],
)
def test_unsuitable_panels_for_a_twin(table, message):
    with pytest.raises(LiftlineError, match=message):
        synthetic_control(table, **PANEL)
