import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liftline.errors import LiftlineError
from liftline.targeting import allocate, allocation
from tests.targeting.linear_programme import optimum, problem, total

GAINS = pd.DataFrame({"small": [3, 1], "large": [4, 5]}, ["a", "b"])
COSTS = pd.DataFrame({"small": [1, 1], "large": [2, 2]}, ["a", "b"])


@pytest.mark.parametrize(
    ("budget", "expected"),
    [(0, "--"), (1, "s-"), (3, "sl"), (4, "ll"), (None, "ll")],
)
def test_a_worked_example(budget, expected):
    chosen = allocate(GAINS, COSTS.iloc[::-1, ::-1], budget)
    assert "".join(chosen.fillna("-").str[0]) == expected
    assert chosen.index.equals(GAINS.index)


@pytest.mark.parametrize("rows", [2_000, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("capped", [False, True])
@pytest.mark.parametrize("shape", ["smooth", "tied", "constant", "free"])
def test_within_a_thousandth_of_the_linear_programme(shape, capped, rows):
    gains, costs = problem(rows, 4, seed=rows, shape=shape)
    caps = {"offer_1": rows // 10, "offer_2": rows // 8, "offer_4": rows // 50} if capped else {}
    budget = 0.6 * rows + 0.5
    chosen = allocate(gains, costs, budget, caps=caps)
    best, price = optimum(gains, costs, budget, caps)
    assert total(costs, chosen) <= budget
    assert all((chosen == offer).sum() <= cap for offer, cap in caps.items())
    assert total(gains, chosen) >= 0.999 * best
    assert chosen.attrs["marginal_return"] == pytest.approx(price, rel=0.01, abs=1e-6)


@pytest.mark.parametrize("caps", [{}, {"offer_1": 9_000, "offer_3": 0}])
@pytest.mark.parametrize(("shape", "budget"), [("smooth", 40_000), ("smooth", 9), ("tied", 40_000)])
def test_the_shortcut_for_many_rows_loses_nothing(shape, budget, caps, monkeypatch):
    gains, costs = problem(80_000, 3, seed=1, shape=shape)
    chosen = allocate(gains, costs, budget, caps=caps)
    monkeypatch.setattr(allocation, "_DIRECT_ROWS", np.inf)
    direct = allocate(gains, costs, budget, caps=caps)
    assert total(costs, chosen) <= budget
    assert all((chosen == offer).sum() <= cap for offer, cap in caps.items())
    assert total(gains, chosen) == pytest.approx(total(gains, direct), rel=1e-4)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    rows=st.integers(0, 30),
    seed=st.integers(0, 99),
    shape=st.sampled_from(["smooth", "tied", "constant", "free"]),
    budget=st.floats(0, 40),
    cap=st.integers(0, 10),
    min_return=st.sampled_from([0, 0.5]),
)
def test_no_limit_is_passed_and_no_loss_is_bought(rows, seed, shape, budget, cap, min_return):
    gains, costs = problem(rows, 3, seed, shape)
    gains.iloc[::4, 1] = np.nan
    chosen = allocate(gains, costs, budget, caps={"offer_1": cap}, min_return=min_return)
    assert total(costs, chosen) <= budget
    assert (chosen == "offer_1").sum() <= cap
    for offer in gains:
        assert (gains[offer] > min_return * costs[offer])[chosen == offer].all()


def test_money_left_by_an_offer_too_dear_goes_to_the_next():
    gains, costs = pd.DataFrame({7: [100, 1]}), pd.DataFrame({7: [10, 2]})
    assert allocate(gains, costs, 5).dropna().to_dict() == {1: 7}


@pytest.mark.parametrize(
    ("costs", "keywords", "message"),
    [
        (-COSTS, {}, "not negative"),
        (COSTS.where(COSTS > 1), {}, "must be known"),
        (COSTS[["small"]], {}, "nothing for the offers"),
        (COSTS.set_axis([0, 1]), {}, "by index"),
        ({"small": 1, "large": 2}, {"caps": {"smal": 1}}, "Did you mean 'small'"),
        (COSTS, {"budget": float("nan")}, "zero or more"),
    ],
)
def test_bad_input_is_refused(costs, keywords, message):
    with pytest.raises(LiftlineError, match=message):
        allocate(GAINS, costs, **{"budget": 3, **keywords})
