"""True incremental profit over eight weekly cycles, beside the oracle and two common practices."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from causalml.inference.meta import BaseXRegressor
from lightgbm import LGBMRegressor
from sklearn.model_selection import cross_val_predict

from benchmarks.results import show
from liftline.data.shop import CONTROL, Shop
from liftline.features import build_table
from liftline.pipelines import jobs
from liftline.pipelines.experiment import OUTCOME, experiment_tables
from liftline.targeting import allocate
from tests.closed_loop import live, total, true_menu, weekly_shop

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


def audience_features(campaign, world):
    audience = build_table(
        campaign.targeting.audience,
        campaign.features,
        campaign.state / "rivals",
        id="customer_id",
        as_of=world.now.to_pydatetime(),
    ).read()
    return pd.get_dummies(audience[campaign.features.names]).astype(float)


class Rivals:
    """Both learn once, from the first test, and see each week's features. They hold nobody out,
    and are told their true costs, so that they spend exactly the budget."""

    columns = None

    def __call__(self, campaign, world):
        costs = true_menu(world)[1]
        if self.columns is None:
            self.fit(campaign, list(costs))
        today = audience_features(campaign, world)[self.columns].to_numpy(float)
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


def eight_weeks():
    with TemporaryDirectory() as folder:
        weeks, measured = live(Path(folder), CUSTOMERS, BUDGET, seed=7, rivals=Rivals())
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
    whole = table.sum().to_dict() | {"Week": "all", "Champion": ""}
    whole |= {"Monitor's low": measured["low"], "Monitor's high": measured["high"]}
    rows = [
        {name: cell if isinstance(cell, str) else f"{cell:,.0f}" for name, cell in row.items()}
        for row in [*table.to_dict("records"), whole]
    ]
    show("Week by week", rows)
    shares = {name: whole[name] / whole["Oracle"] for name in ("True profit", *table.columns[-2:])}
    fate = {"Aim": 0.85, "The damaged version became": weeks.damaged.dropna().item()}
    show("Share of the oracle's profit", [{"Liftline": shares.pop("True profit")} | shares | fate])


def first_run(folder, seed):
    """One shop's first decisions, and those of a model that is taught every customer's truth."""
    world = Shop(CUSTOMERS, seed, window_days=7)
    campaign = weekly_shop(folder, BUDGET, models=["auto"])
    world.write(folder / "data")
    result, (gains, costs) = jobs.run(campaign).data, true_menu(world)
    offers = pd.read_parquet(result["scores"]).set_index("customer_id").offer
    today, learner = audience_features(campaign, world), booster(300, 6, 0.05, 50)
    gain, cost = [
        table.apply(lambda truth: cross_val_predict(learner, today, truth))
        for table in (gains, costs)
    ]
    best = total(gains, allocate(gains, costs, BUDGET))
    return {
        "True spend over planned": total(costs, offers) / result["spend"],
        "Share of the oracle's profit": total(gains, offers) / best,
        "The same for a model taught the truth": total(gains, allocate(gain, cost.clip(0), BUDGET))
        / best,
    }


def first_runs():
    found = []
    for seed in range(101, 113):
        with TemporaryDirectory() as folder:
            found.append(first_run(Path(folder), seed))
    summary = pd.DataFrame(found).agg(["mean", "std", "min", "max"]).T.rename(columns=str.title)
    show(
        "The first run in twelve other shops",
        summary.reset_index(names="Figure").to_dict("records"),
    )


if __name__ == "__main__":
    cases = {case.__name__: case for case in (eight_weeks, first_runs)}
    for name in sys.argv[1:] or cases:
        cases[name]()
