"""Allocation over a menu in parts, and over rows that stand for several customers."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest

from liftline.inference import Units
from liftline.targeting.allocation import plan_for
from liftline.targeting.blending import best_blend
from liftline.targeting.menu import Menu
from liftline.targeting.value import Valuation
from tests.targeting.linear_programme import optimum, problem

ROWS = 200_000


@dataclass
class Divided:
    whole: Menu
    size: int
    gathered: list = field(default_factory=list)

    def __len__(self):
        return len(self.whole)

    def map(self, work):
        results = [
            work(replace(self.whole.take(slice(start, start + self.size)), start=start))
            for start in range(0, len(self), self.size)
        ]
        items = [item for each in results for item in (each if type(each) is tuple else [each])]
        self.gathered.append(sum(len(item) for item in items if isinstance(item, Menu)))
        return results


def menu_of(shape):
    if shape == "identical":
        return Menu(np.tile([1.0, 1.5, 0.2], (ROWS, 1)), np.tile([1.0, 2, 3], (ROWS, 1)))
    return Menu(*(table.to_numpy() for table in problem(ROWS, 3, seed=2, shape=shape)))


@pytest.mark.parametrize("shape", ["smooth", "tied", "identical"])
@pytest.mark.parametrize(
    "limits",
    [[70_000, np.inf, np.inf, np.inf], [90_000, 20_000, 5_000, 0], [0, 9, 9, 9], [np.inf] * 4],
)
def test_parts_give_the_optimum_and_most_rows_never_leave_them(shape, limits):
    menu, limits = menu_of(shape), np.array(limits, float)
    parts = Divided(menu, 33_000)
    plan = plan_for(parts, limits)
    assert max(parts.gathered) < ROWS / 4
    arm = np.concatenate(parts.map(plan.arms))
    np.testing.assert_array_equal(arm, plan_for(menu, limits).arms(menu))
    assert (menu.used(arm) <= limits).all()
    assert menu.totals(arm).gain == pytest.approx(best_blend(menu, limits).gain, rel=1e-4)


def test_a_weighted_row_counts_as_that_many_customers_and_is_no_likelier_to_be_chosen():
    gains, costs = problem(2000, 2, seed=3)
    sizes = np.tile([1, 4], 1000)
    copies = [pd.DataFrame(table.to_numpy().repeat(sizes, axis=0)) for table in (gains, costs)]
    best, _ = optimum(*copies, 2500, {0: 600})
    menu = Menu(gains.to_numpy(), costs.to_numpy())
    valuation = Valuation(menu, menu, Units(sizes / sizes.mean()), sizes.sum())
    arm, _ = valuation.plan(np.array([2500, 600, np.inf]))
    gain, spend = valuation.value(arm)
    assert 0.998 * best < gain.value <= best
    assert spend.value <= 2500
    assert 590 < sizes[arm == 1].sum() <= 600
    assert (arm[sizes == 1] == 1).mean() == pytest.approx(0.12, abs=0.03)
