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

CUSTOMERS, BUDGET = 20_000, 10_000


def booster(rounds, depth, rate, leaf):
    return LGBMRegressor(
        n_estimators=rounds,
        max_depth=depth,
        learning_rate=rate,
        min_child_samples=leaf,
        n_jobs=1,
        verbose=-1,
    )


class Rivals:
    """Both learn once, from the first test, and see each week's features. They hold nobody out,
    and are told their true costs, so that they spend exactly the budget."""

    columns = None

    def __call__(self, campaign, world):
        costs = true_menu(world)[1]
        if self.columns is None:
            self.fit(campaign, list(costs))
        audience = build_table(
            campaign.targeting.audience,
            campaign.features,
            campaign.state / "rivals",
            id="customer_id",
            as_of=world.now.to_pydatetime(),
        ).read()
        today = pd.get_dummies(audience[campaign.features.names])[self.columns].to_numpy(float)
        effects = self.learner.predict(X=today, p=self.halves)
        best = self.learner.t_groups[effects.argmax(axis=1)]
        return {
            "response": top_ranks(self.response.predict(today), "coupon_5", costs),
            "causalml": top_ranks(effects.max(axis=1), best, costs),
        }

    def fit(self, campaign, offers):
        test = experiment_tables(campaign)[0].read()
        table = pd.get_dummies(test[campaign.features.names])
        X, y, self.columns = table.to_numpy(float), test[OUTCOME].to_numpy(), table.columns
        offered = (test.offer != CONTROL).to_numpy()
        leaf = len(X) // 250
        self.response = booster(150, 4, 0.04, leaf).fit(X[offered], y[offered])
        self.learner = BaseXRegressor(
            control_outcome_learner=booster(150, 4, 0.04, leaf),
            treatment_outcome_learner=booster(150, 4, 0.04, leaf),
            control_effect_learner=booster(80, 3, 0.03, len(X) // 100),
            treatment_effect_learner=booster(80, 3, 0.03, len(X) // 100),
            control_name=CONTROL,
        )
        self.halves = {offer: np.full(len(X), 0.5) for offer in offers}
        self.learner.fit(X=X, treatment=test.offer.to_numpy(), y=y, p=self.halves)


def top_ranks(priority, offers, costs):
    offers, order = pd.Series(offers, costs.index), np.argsort(-priority, kind="stable")
    spend = costs.to_numpy()[order, costs.columns.get_indexer(offers)[order]].cumsum()
    return offers.iloc[order[spend <= BUDGET]].reindex(costs.index)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        seed = int(sys.argv[1]) if sys.argv[1:] else 7
        weeks, measured = live(Path(folder), CUSTOMERS, BUDGET, seed=seed, rivals=Rivals())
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
