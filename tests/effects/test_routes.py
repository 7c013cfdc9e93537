"""Instruments, the front door and interaction."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.sandbox.regression.gmm import IV2SLS

from liftline.effects import average_effect, front_door_effect, instrumented_effect, interaction
from liftline.errors import LiftlineError, LiftlineWarning
from tests.effects.worlds import CHEAP, mediated, nudged, paired

NUDGE = {"treatment": "used", "outcome": "y", "instrument": "sent", "adjust": "a"}
DOOR = {"treatment": "arm", "outcome": "y", "mediator": "visits", "adjust": "a"}
BOTH = {"treatments": ["mail", "push"], "outcome": "y", "adjust": "a"}


@pytest.mark.parametrize("instrument", [["sent"], ["sent", "also"]])
def test_2sls_equals_statsmodels(instrument):
    table = nudged(2000, instruments=2)
    design = sm.add_constant(table[[*instrument, "a"]])
    found = instrumented_effect(table, **NUDGE | {"instrument": instrument}, method="2sls")
    twin = IV2SLS(table.y, sm.add_constant(table[["used", "a"]]), design).fit()
    assert found.effect.value == pytest.approx(twin.params["used"])
    assert found.effect.std_error == pytest.approx(twin.bse["used"], rel=0.05)

    def robust_test(target):
        return sm.OLS(target, design).fit(cov_type="HC2").f_test(instrument)

    assert found.strength == pytest.approx(robust_test(table.used).fvalue, rel=1e-3)
    (ends,) = found.confidence_set()
    for end in ends:
        assert robust_test(table.y - end * table.used).pvalue == pytest.approx(0.05, abs=1e-3)


def test_a_useless_instrument_gives_an_endless_interval():
    with pytest.warns(LiftlineWarning, match="weak"):
        found = instrumented_effect(nudged(strength=0, seed=1), **NUDGE, method="2sls")
    assert found.effect.interval() == (-np.inf, np.inf)


def test_instruments_that_disagree_are_flagged_and_keep_an_interval():
    table, both = nudged(3000, instruments=2), NUDGE | {"instrument": ["sent", "also"]}
    assert instrumented_effect(table, **both).agreement_p_value > 0.05
    with pytest.warns(LiftlineWarning, match="different effects"):
        found = instrumented_effect(table.assign(y=table.y + table.also), **both)
    low, high = found.effect.interval()
    assert found.confidence_set() == []
    assert low < found.effect.value < high


def test_the_local_effect_of_a_coupon_that_only_recipients_can_use():
    table = nudged(4000)
    table["y"] -= 2 * table.used * (1 - table.sent)
    table["used"] = np.where(table.used * table.sent, "used", "unused")
    table["sent"] = np.where(table.sent, "coupon", "nothing")
    found = instrumented_effect(table, **NUDGE, control="unused")
    assert found.method == "late"
    assert found.effects["used"].value == pytest.approx(2, abs=3 * found.effect.std_error)
    assert found.first_stage["sent"].value > 0.7


@pytest.mark.parametrize("method", ["2sls", "late"])
def test_with_full_compliance_the_effect_is_the_instruments(method):
    table = nudged().assign(used=lambda t: t.sent)
    found = instrumented_effect(table, **NUDGE, **CHEAP, method=method)
    assert found.strength == np.inf
    assert found.effect.interval() == pytest.approx(found.reduced_form["sent"].interval())


def test_clusters_widen_an_instruments_interval():
    table = nudged(300).assign(id=range(300))
    once = instrumented_effect(table, **NUDGE, method="2sls").effect
    thrice = instrumented_effect(
        pd.concat([table] * 3), **NUDGE, method="2sls", cluster="id"
    ).effect
    assert thrice.interval() == pytest.approx(once.interval(), rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"instrument": "also", "method": "late"}, "two values"),
        ({"instrument": "copy"}, "follows from the features"),
        ({"treatment": "three", "control": 0}, "2 offers"),
        ({"instrument": "used"}, "Drop one"),
    ],
)
def test_unusable_instruments_are_refused(options, message):
    table = nudged().assign(copy=lambda t: 2 * t.a, three=lambda t: t.used + t.sent)
    with pytest.raises(LiftlineError, match=message):
        instrumented_effect(table, **NUDGE | options)


def test_the_front_door_succeeds_where_adjustment_fails():
    table = mediated(6000)
    found = front_door_effect(table, **DOOR).effect
    assert abs(found.value - 1.2) < 3 * found.std_error < 0.25
    assert average_effect(table, treatment="arm", outcome="y", adjust="a", **CHEAP).effect.value > 2


def test_the_front_door_agrees_with_pearls_formula_for_three_arms():
    rng = np.random.default_rng(0)
    hidden = rng.random(30_000)
    arm = rng.binomial(2, 0.2 + 0.6 * hidden)
    visit = rng.binomial(1, 0.2 + 0.3 * arm)
    table = pd.DataFrame(
        {"arm": arm, "visit": visit, "y": rng.binomial(1, hidden * (0.2 + 0.7 * visit))}
    )
    by_visit = table.pivot_table("y", "visit", "arm") @ table.arm.value_counts(normalize=True)
    means = pd.crosstab(table.arm, table.visit, normalize="index") @ by_visit
    found = front_door_effect(
        table, treatment="arm", outcome="y", mediator="visit", control=0, **CHEAP
    )
    for offer, effect in found.effects.items():
        assert effect.value == pytest.approx(means[offer] - means[0], abs=effect.std_error / 2)


def test_a_mediator_that_only_one_arm_can_have_is_refused():
    table = mediated(2000).assign(visits=lambda t: t.arm * (t.visits > 0.5))
    with pytest.raises(LiftlineError, match="one arm only"):
        front_door_effect(table, **DOOR)


def test_interaction_and_reri():
    found = interaction(paired(40_000), **BOTH, **CHEAP)
    truths = {"mail alone": 0.1, "push alone": 0.05, "both": 0.3}
    assert {name: each.value for name, each in found.effects.items()} == pytest.approx(
        truths, abs=0.02
    )
    for estimate, value in ((found.excess, 0.15), (found.reri, 0.75), (found.needing_both, -0.05)):
        assert abs(estimate.value - value) < 3 * estimate.std_error < abs(value)


def test_interaction_takes_labels_and_amounts_and_needs_all_four_cases():
    table = paired().assign(
        mail=lambda t: np.where(t.mail, "letter", "none"), y=lambda t: 3.0 * t.y
    )
    found = interaction(table, **BOTH, **CHEAP, controls=["none", None])
    assert found.reri is None
    assert found.excess.value == pytest.approx(
        3 * interaction(paired(), **BOTH, **CHEAP).excess.value
    )
    with pytest.raises(LiftlineError, match="No row had both"):
        interaction(paired().query("mail + push < 2"), **BOTH)
