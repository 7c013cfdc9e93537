"""True incremental profit over eight weekly cycles, beside the oracle and two common practices."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from causalml.inference.meta import BaseXRegressor
from lightgbm import LGBMRegressor

from benchmarks.results import show
from liftline.data.shop import CONTROL
from liftline.features import build_table
from liftline.pipelines.experiment import OUTCOME, experiment_tables
from tests.closed_loop import live, true_menu

CUSTOMERS, BUDGET = 40_000, 20_000


def booster(rounds, depth, rate, leaf):
    return LGBMRegressor(
        n_estimators=rounds, max_depth=depth, learning_rate=rate, min_child_samples=leaf, verbose=-1
    )


def rivals(campaign, world):
    """Both learn from the first test and see each week's features. They hold nobody out, and are
    told their true costs, so that they spend exactly the budget."""
    test = experiment_tables(campaign)[0].read()
    audience = build_table(
        campaign.targeting.audience,
        campaign.features,
        campaign.state / "rivals",
        id="customer_id",
        as_of=world.now.to_pydatetime(),
    ).read()
    both = pd.get_dummies(pd.concat([test, audience])[campaign.features.names]).astype(float)
    X, today = both.to_numpy()[: len(test)], both.to_numpy()[len(test) :]
    offered = (test.offer != CONTROL).to_numpy()
    response = booster(150, 4, 0.04, 160).fit(X[offered], test[OUTCOME][offered]).predict(today)
    learner = BaseXRegressor(
        control_outcome_learner=booster(150, 4, 0.04, 160),
        treatment_outcome_learner=booster(150, 4, 0.04, 160),
        control_effect_learner=booster(80, 3, 0.03, 400),
        treatment_effect_learner=booster(80, 3, 0.03, 400),
        control_name=CONTROL,
    )
    costs = true_menu(world)[1]
    halves = {offer: np.full(len(X), 0.5) for offer in costs}
    learner.fit(X=X, treatment=test.offer.to_numpy(), y=test[OUTCOME].to_numpy(), p=halves)
    effects = pd.DataFrame(learner.predict(X=today, p=halves), costs.index, learner.t_groups)

    def top_ranks(priority, offers):
        ranked = pd.Series(offers, costs.index)[
            pd.Series(priority, costs.index).sort_values(ascending=False).index
        ]
        spend = costs.stack().loc[list(ranked.items())].cumsum().to_numpy()
        return ranked[spend <= BUDGET].reindex(costs.index)

    return {
        "response, coupon_5": top_ranks(response, "coupon_5"),
        "causalml X": top_ranks(effects.max(axis=1), effects.idxmax(axis=1)),
    }


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        seed = int(sys.argv[1]) if sys.argv[1:] else 7
        weeks, measured = live(Path(folder), CUSTOMERS, BUDGET, seed=seed, rivals=rivals)
    show(
        f"{CUSTOMERS:,} customers, {BUDGET:,} a week",
        weeks.round().convert_dtypes().astype(object).to_dict("records"),
    )
    profits = weeks[["profit", "oracle", "response, coupon_5", "causalml X"]].sum()
    show("Share of the oracle's profit (aim: 0.85)", [(profits / profits.oracle).to_dict()])
    print(
        f"\nTrue total {profits.profit:,.0f}; monitor {measured['low']:,.0f} to {measured['high']:,.0f}"
    )
