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
        "response": top_ranks(response, "coupon_5"),
        "causalml": top_ranks(effects.max(axis=1), effects.idxmax(axis=1)),
    }


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        seed = int(sys.argv[1]) if sys.argv[1:] else 7
        weeks, measured = live(Path(folder), CUSTOMERS, BUDGET, seed=seed, rivals=rivals)
    columns = {
        "week": "Week",
        "version": "Champion",
        "planned_spend": "Planned spend",
        "true_spend": "True spend",
        "profit": "True profit",
        "gain_low": "Monitor's low",
        "gain_high": "Monitor's high",
        "oracle": "Oracle",
        "response": "Response targeting",
        "causalml": "causalml X",
    }
    table = weeks[list(columns)].rename(columns=columns)
    total = table.sum().to_dict() | {"Week": "all", "Champion": ""}
    total |= {"Monitor's low": measured["low"], "Monitor's high": measured["high"]}
    rows = [
        {name: cell if isinstance(cell, str) else f"{cell:,.0f}" for name, cell in row.items()}
        for row in [*table.to_dict("records"), total]
    ]
    show("Week by week", rows)
    shares = {name: total[name] / total["Oracle"] for name in ("True profit", *table.columns[-2:])}
    fate = {"Aim": 0.85, "The damaged version became": weeks.damaged.dropna().item()}
    show("Share of the oracle's profit", [{"Liftline": shares.pop("True profit")} | shares | fate])
