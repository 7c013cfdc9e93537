import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from liftline.errors import LiftlineError
from liftline.graphs import Additive, CausalGraph, Choice, Linear, StructuralModel

# The encouragement design of Pearl, Glymour and Jewell's Primer, section 4.2.3.
SCHOOL = StructuralModel(
    {"x": Linear(), "h": Linear({"x": 0.5}), "y": Linear({"x": 0.7, "h": 0.4})}
)
SHOP = StructuralModel(
    {
        "region": Choice([], lambda: [0.5, 0.3, 0.2], ["north", "south", "west"]),
        "offer": Choice(
            "region", lambda region: np.where(region == "south", 0.8, 0.3), [False, True]
        ),
        "visits": Additive("offer", lambda offer: 1.0 * offer),
        "spend": Additive(
            ["region", "offer", "visits"],
            lambda region, offer, visits: 3 * (region == "south") + offer + visits**2,
            noise=0.5,
        ),
    }
)


def test_the_primers_counterfactual():
    answer = SCHOOL.counterfactual({"x": 0.5, "h": 1, "y": 1.5}, {"h": 2})
    assert answer.to_dict() == pytest.approx({"x": 0.5, "h": 2, "y": 1.9})


def test_effects_are_the_sums_over_paths():
    assert SCHOOL.effects("x", "y") == pytest.approx((0.9, 0.7, 0.2))
    assert SCHOOL.effects("y", "x") == (0, 0, 0)


def test_setting_differs_from_seeing():
    seen, forced = (
        SCHOOL.sample(50_000, random_state=0),
        SCHOOL.sample(50_000, {"h": 2}, random_state=0),
    )
    assert seen["x"][(seen["h"] - 2).abs() < 0.2].mean() == pytest.approx(0.8, abs=0.1)
    assert forced.mean().to_dict() == pytest.approx({"x": 0, "h": 2, "y": 0.8}, abs=0.02)


def test_a_counterfactual_is_the_same_unit_in_the_other_world():
    factual, other = (SHOP.sample(500, do, random_state=1) for do in ({}, {"offer": True}))
    pd.testing.assert_frame_equal(SHOP.counterfactual(factual, {"offer": 1}), other)


def test_a_binary_outcome_gives_the_probability_of_necessity():
    model = StructuralModel(
        {"t": Choice([], lambda: 0.5), "y": Choice("t", lambda t: 0.2 + 0.3 * t)}
    )
    units = pd.DataFrame({"t": [1, 1, 0], "y": [1, 0, 1]})
    answer = model.counterfactual(units, {"t": 0}, draws=100_000)
    assert answer["y"].tolist() == pytest.approx([0.2 / 0.5, 0, 1], abs=0.01)
    assert model.effects("t", "y").total == pytest.approx(0.3)


def test_a_linear_fit_matches_least_squares():
    frame = SHOP.sample(2_000, random_state=2)
    model = StructuralModel.fit(SHOP.graph, frame.rename(columns=str.upper))
    paths = model.path_coefficients().query("effect == 'spend'")
    twin = smf.ols("spend ~ region + offer + visits", frame).fit(cov_type="HC2")
    assert paths["value"].tolist() == pytest.approx(twin.params.tolist()[1:])
    assert paths["std_error"].tolist() == pytest.approx(twin.bse.tolist()[1:])
    slope = smf.ols("visits ~ offer", frame).fit().params.iloc[1]
    effects = model.effects("offer", "spend", rows=100)
    assert effects[1:] == pytest.approx((twin.params.iloc[3], slope * twin.params.iloc[4]))


def test_a_boosted_fit_recovers_curved_mechanisms():
    frame = SHOP.sample(8_000, random_state=3)
    model = StructuralModel.fit(SHOP.graph, frame, "boosted")
    assert model.effects("offer", "spend", rows=20_000) == pytest.approx((2, 1, 1), abs=0.15)
    assert model.sample(20_000, random_state=0)["spend"].std() == pytest.approx(
        frame["spend"].std(), rel=0.05
    )
    units = SHOP.sample(1_000, {"offer": False}, random_state=4)
    truth = SHOP.counterfactual(units, {"offer": True})["spend"]
    error = model.counterfactual(units, {"offer": True})["spend"] - truth
    assert error.abs().median() < 0.15 * (truth - units["spend"]).std()


def test_mistakes_are_named():
    frame = SCHOOL.sample(50, random_state=0)
    for call, message in [
        (lambda: StructuralModel({"y": Linear({"x": 1})}), "No mechanism is named 'x'"),
        (lambda: StructuralModel.fit(CausalGraph.parse("x -> y; x <-> y"), frame), "hidden common"),
        (lambda: StructuralModel.fit(SCHOOL.graph, frame.assign(h=2 * frame["x"])), "told apart"),
        (lambda: StructuralModel.fit(SCHOOL.graph, frame.shift()), "is empty in 1 of 50"),
        (lambda: SCHOOL.counterfactual({"x": 1, "y": 1}, {"x": 0}), "No column is named 'h'"),
        (lambda: SCHOOL.sample(5, {"x": "high"}), "is a number"),
        (lambda: SHOP.sample(5, {"region": "suoth"}), "Did you mean 'south'"),
        (lambda: StructuralModel({"y": Choice([], lambda: 1.2)}).sample(5), "between 0 and 1"),
    ]:
        with pytest.raises(LiftlineError, match=message):
            call()
