import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

from liftline.effects import Matching, average_effect
from liftline.effects.adjustment import METHODS
from liftline.errors import LiftlineError, LiftlineWarning
from liftline.inference.boosting import Boosting
from tests.effects.worlds import (
    CHEAP,
    ROLES,
    Line,
    Logistic,
    curved,
    mediated,
    nudged,
    targeted,
    truth,
)
from tests.simulate import campaign


def effect(table, **options):
    return average_effect(table, **(ROLES | CHEAP | options))


def is_near(estimate, value, errors=3.5):
    return abs(estimate.value - value) < errors * estimate.std_error


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("estimand", ["ate", "att", "atc"])
def test_each_method_finds_the_effect_for_the_population_asked_about(method, estimand):
    table = targeted(20_000, offers=2)
    found = effect(table, control=0, method=method, estimand=estimand).effects
    assert is_near(found[1], truth(table, estimand))
    assert found[1].std_error < 0.04
    rows = {"ate": table.arm >= 0, "att": table.arm == 2, "atc": table.arm == 0}[estimand]
    assert is_near(found[2], 2 * table.lift[rows].mean())


@pytest.mark.parametrize("method", ["ipw", "aipw", "dml"])
@pytest.mark.parametrize("offers", [1, 2])
def test_overlap_weights(method, offers):
    table = targeted(40_000, offers=offers)
    found = effect(table, control=0, method=method, estimand="overlap").effects[1]
    assert is_near(found, truth(table, "overlap"))
    # The middle one of three arms resembles the overlap; all rows and the outer arms do not.
    for rows in (table.arm >= 0, table.arm == 0, table.arm == offers):
        assert not is_near(found, table.lift[rows].mean())


def test_overlap_weights_balance_the_features_exactly():
    found = effect(targeted(), method="ipw", estimand="overlap")
    assert found.balance["before"].max() > 0.3
    assert found.balance["after"].abs().max() < 1e-4


def test_default_models_take_gaps_categories_and_several_offers():
    world = campaign(2500, offers=("email", "call"), confounding=1)
    table = world.X.assign(arm=world.arm, y=world.y)
    found = average_effect(
        table, treatment="arm", outcome="y", adjust=list(world.X), control="holdout"
    )
    compared = found.compare()
    assert set(compared.index.get_level_values("method")) == {"naive", *METHODS}
    for (method, offer), row in compared.iterrows():
        errors = abs(row.effect - world.truth[offer].mean()) / (row.effect_high - row.effect) * 2
        assert (errors > 4) == (method == "naive"), (method, offer)
    assert found.balance["after"].abs().max() < 0.15 < found.balance["before"].abs().max()
    with pytest.raises(LiftlineError, match="one for each"):
        _ = found.effect


@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_aipw_is_right_when_either_model_is_wrong(estimand):
    table = targeted(40_000)
    blind = {"outcome_model": Line(columns=0)}, {"propensity_model": Logistic(columns=0)}
    for wrong in blind:
        found = effect(table, estimand=estimand, **wrong).effect
        assert is_near(found, truth(table, estimand), 3)
        assert found.std_error < 0.03
    both = effect(table, estimand=estimand, **blind[0], **blind[1]).effect
    assert both.value - truth(table, estimand) > 0.5


def test_the_default_outcome_model_keeps_a_strong_trend_and_finds_an_interaction():
    table = curved(3000).eval("y = y + 2 * d * (e > 0)")
    expected = table.eval("2 * a + b**2 / 2 + sin(c) + 2 * d * (e > 0)")

    def errors(**model):
        found = average_effect(table, **ROLES | {"adjust": list("abcde")}, **model)
        return found.study.nuisances.outcome[:, 0] - expected

    assert abs(np.polyfit(table.a, errors(), 1)[0]) < 0.06
    assert np.polyfit(table.a, errors(outcome_model=Boosting()), 1)[0] < -0.06
    assert errors().std() < 0.6  # curves alone would leave 1


def test_ipw_and_regression_equal_their_textbook_forms():
    table = targeted()
    design, treated = sm.add_constant(table[["a", "b"]]), table.arm == 1
    chance = sm.Logit(table.arm, design).fit(disp=0).predict()
    weights = np.where(treated, 1 / chance, 1 / (1 - chance))
    twin = sm.WLS(table.y, sm.add_constant(table.arm), weights).fit(cov_type="HC1")
    found = effect(table, method="ipw")
    assert found.effect.value == pytest.approx(twin.params["arm"], abs=1e-4)
    assert found.weights[1].groupby(table.arm).mean().tolist() == pytest.approx([1, 1])
    kish = weights[treated].sum() ** 2 / (weights[treated] ** 2).sum()
    assert found.effective_sample_size["effective"][0] == pytest.approx(kish, rel=1e-3)
    known = effect(table.assign(e=chance), method="ipw", propensity="e").effect
    assert known.std_error == pytest.approx(twin.bse["arm"], rel=0.01)
    control, offer = (sm.OLS(table.y[rows], design[rows]).fit() for rows in (~treated, treated))
    expected = (offer.predict(design) - control.predict(design)).mean()
    assert effect(table, method="regression").effect.value == pytest.approx(expected)


@pytest.mark.parametrize("method", ["regression", "ipw"])
@pytest.mark.parametrize("binary", [False, True])
def test_influence_is_the_slope_in_a_rows_weight(method, binary):
    table = targeted(3000, offers=2, binary=binary).assign(w=1.0)
    options = {"control": 0, "method": method, "estimand": "att", "weight": "w"}
    found = effect(table, **options).effects[1]
    for row in table.groupby("arm").head(1).index:
        moved = effect(table.assign(w=1 + 0.05 * (table.index == row)), **options).effects[1]
        slope = (moved.value - found.value) / 0.05
        assert slope == pytest.approx(found.influence[row], rel=0.02, abs=2e-6)


def test_stratification_on_one_category_is_standardisation():
    table = targeted(2000).assign(tier=lambda t: pd.cut(t.a, 3, labels=["low", "mid", "top"]))
    means = table.pivot_table("y", "tier", "arm")
    expected = (means[1] - means[0]) @ table.tier.value_counts(normalize=True)
    assert effect(table, adjust="tier", method="stratification").effect.value == pytest.approx(
        expected
    )


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.sampled_from(METHODS), st.floats(1e-3, 1e4), st.floats(-1e3, 1e3), st.integers(0, 9))
def test_units_labels_and_redundant_columns_do_not_matter(method, scale, shift, seed):
    table = targeted(300, seed)
    changed = table.assign(
        y=scale * table.y + shift,
        a=table.a * scale + shift,
        arm=np.where(table.arm, "email", "holdout"),
    )
    more = (
        {}
        if method in ("aipw", "dml")
        else {"adjust": ["a", "b", "twice", "one"], "propensity_model": "logistic"}
    )
    plain = effect(table, method=method, estimand="att").effect
    found = effect(
        changed.assign(twice=2 * table.b, one=1),
        control="holdout",
        method=method,
        estimand="att",
        **more,
    )
    assert found.effects["email"].value == pytest.approx(scale * plain.value, rel=1e-3)
    assert found.effect.std_error == pytest.approx(scale * plain.std_error, rel=1e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("estimand", ["ate", "att", "atc", "overlap"])
def test_assignment_fixed_by_a_feature_is_refused(method, estimand):
    table = targeted(1000).assign(arm=lambda t: (t.a.abs() > 1).astype(int))
    with pytest.raises(LiftlineError, match=r"do not overlap.*'a'|need ipw"):
        average_effect(table, **ROLES, method=method, estimand=estimand)


@pytest.mark.parametrize("method", ["aipw", "ipw", "matching"])
def test_partial_overlap_names_its_population(method):
    table = targeted(5000)
    table = table[(table.a > -0.7) | (table.arm == 0)]
    with pytest.warns(LiftlineWarning, match="next to no chance.*'a'"):
        found = average_effect(table, **ROLES, method=method)
    assert f"{found.rows.sum():,} of {len(table):,}" in found.population
    assert is_near(found.effect, table.lift[found.rows].mean())
    assert found.left_out.index[0] == "a"
    assert found.left_out.loc["a", "left out"] < -1
    assert (found.weights[~found.rows] == 0).all(axis=None)
    # Every treated row has controls like it, so that question needs nobody left out.
    assert average_effect(table, **ROLES, method=method, estimand="att").rows.all()


def test_a_large_table_is_screened_for_overlap_too():
    table = targeted(50_000)
    assert effect(table, method="regression").rows.all()
    with pytest.raises(LiftlineError, match="do not overlap"):
        average_effect(table.assign(arm=table.a.abs() > 1), **ROLES, method="regression")


def test_trimming_and_clipping():
    table = targeted(4000)
    found = effect(table, method="ipw", propensity="chance", trim=0.25)
    assert (found.rows == table.chance.between(0.25, 0.75)).all()
    assert is_near(found.effect, table.lift[found.rows].mean())
    table.loc[table.arm.idxmax(), ["chance", "y"]] = 1e-6, 5
    with pytest.warns(LiftlineWarning, match="clipped in 1 row"):
        assert is_near(effect(table, method="ipw", propensity="chance").effect, truth(table))


def test_missing_outcomes_are_counted_unless_they_look_like_zeros():
    table = targeted()
    with pytest.warns(LiftlineWarning, match="missing in 10 rows"):
        found = effect(table.assign(y=table.y.mask(table.index < 10)))
    assert found.effect.value == effect(table[10:]).effect.value
    assert "where the outcome is known" in found.population
    with pytest.raises(LiftlineError, match="means zero"):
        effect(table.assign(y=table.y.where(table.y > 0)))


def test_a_few_treated_clusters_widen_the_interval_and_one_is_refused():
    table = targeted(3000, clusters=60)
    few = effect(table.assign(arm=table.group < 3), adjust="b", method="ipw", cluster="group")
    assert few.effect.degrees_of_freedom < 3
    with pytest.raises(LiftlineError, match="all in one cluster"):
        effect(table.assign(arm=table.group == 0), adjust="b", method="ipw", cluster="group")


def test_the_placebo_catches_a_model_that_leaves_confounding():
    table = targeted(20_000)
    assert effect(table).placebo().p_value > 0.01
    assert effect(table, method="dml", outcome_model=Line(0)).placebo().p_value > 0.01
    curved = table.assign(a=np.exp(4 * table.a), y=table.y + 2 * table.a)
    assert average_effect(curved, **ROLES, method="regression").placebo().p_value < 1e-4


def test_a_negative_control_catches_a_confounder_that_was_left_out():
    table = targeted(4000)
    table["earlier"] = table.a + np.random.default_rng(1).normal(size=len(table))
    assert effect(table).negative_control("earlier")[1].p_value > 0.01
    assert effect(table, adjust="b").negative_control("earlier")[1].p_value < 1e-6
    gappy = effect(table.assign(earlier=table.earlier[100:])).negative_control("earlier")
    assert gappy[1].value == effect(table[100:]).negative_control("earlier")[1].value
    with pytest.raises(LiftlineError, match="'note' cannot be a negative control"):
        effect(table.assign(note="none")).negative_control("note")
    with pytest.raises(LiftlineError, match="`adjust` and as `negative_control`"):
        effect(table).negative_control("a")


def test_a_graph_chooses_and_guards_the_columns():
    table = targeted().assign(visit=lambda t: t.arm + t.b**2)
    graph = "a -> arm; b -> arm; a -> y; b -> y; arm -> visit; visit -> y"
    found = effect(table, adjust=None, graph=graph)
    assert found.adjusted_for == ("a", "b")
    assert found.effect.value == effect(table).effect.value
    with pytest.raises(LiftlineError, match="arm -> visit"):
        effect(table, adjust=["a", "visit"], graph=graph)


def test_a_graph_finds_the_way_round_a_hidden_confounder():
    graph = "a -> arm; a -> visits; a -> y; arm -> visits; visits -> y; arm <-> y"
    found = effect(mediated(5000), adjust=None, graph=graph)
    assert (found.method, found.adjusted_for) == ("front_door", ("a",))
    assert is_near(found.effect, 1.2)
    graph = "a -> sent; a -> y; sent -> used; used -> y; used <-> y"
    found = effect(nudged(5000), treatment="used", adjust=None, graph=graph)
    assert found.method == "late"
    assert is_near(found.effect, 2)
    with pytest.raises(LiftlineError, match="allows no adjustment"):
        effect(nudged(), treatment="used", adjust=None, graph=graph, estimand="att")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "aipv"}, "Did you mean 'aipw'"),
        ({"method": "all"}, "compare"),
        ({"estimand": "cate"}, "No estimand"),
        ({"adjust": ["a", "y"]}, "`outcome` and as `adjust`"),
        ({"adjust": "chanse"}, "Did you mean 'chance'"),
        ({"adjust": ["a", "blank"]}, "'blank' is empty"),
        ({"trim": 0.6}, "below 0.5"),
        ({"method": "matching", "weight": "chance"}, "takes no weights"),
        ({"method": "matching", "matching": Matching(replace=False)}, "att or atc"),
        ({"method": "matching", "estimand": "overlap"}, "need ipw"),
        ({"propensity": "randomized"}, "features predict the arm"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(LiftlineError, match=message):
        effect(targeted(2000).assign(blank=np.nan), **options)
