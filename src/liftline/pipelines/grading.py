"""What the held-out rows say about a training's models, and the policy built on the winner."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from liftline.data.reading import count_rows
from liftline.errors import LiftlineError
from liftline.evaluation import Ranking, calibration_slope, scikit_uplift_scores
from liftline.inference import Estimate, Nuisances, Sample, Scores
from liftline.inference.encoding import Features
from liftline.numerics.arrays import Floats, Ints
from liftline.pipelines.campaign import Campaign
from liftline.pipelines.training import Training
from liftline.targeting import Forecast, PolicyTree
from liftline.targeting.menu import Menu
from liftline.targeting.value import Valuation

THIS_POLICY = "this policy"


@dataclass(frozen=True, eq=False)
class Grade:
    ranking: Ranking
    estimates: dict[str, Estimate]
    others: dict[str, float]


@dataclass(frozen=True, eq=False)
class Earnings:
    """For one run over the audience: each policy's gain and spend."""

    values: dict[str, tuple[Estimate, Estimate]]
    prices: Floats
    curve: pd.DataFrame
    best_budget: float
    rules: str | None


@dataclass(frozen=True, eq=False)
class Evidence:
    effects: dict[Any, Estimate]
    grades: dict[str, Grade]
    by_response: Ranking
    earnings: Earnings | None


def grade(campaign: Campaign, training: Training) -> Evidence:
    sample = training.rows.sample.take(training.grading)
    scores = training.everyone.scores.take(training.grading)
    effects = {
        name: model.predict_encoded(sample.features) for name, model in training.models.items()
    }
    winner = Ranking.by_best_offer(scores, effects[training.winner])
    response = training.plain_response.predict(sample.features)
    # The same offers in another order, so that only the ranking is compared.
    by_response = Ranking(scores, response, winner.offer)
    grades = {
        name: _grade(sample, scores, predicted, winner, by_response)
        for name, predicted in effects.items()
    }
    earnings = _earnings(campaign, training, response) if campaign.targeting.costs else None
    return Evidence(training.everyone.average_effects(), grades, by_response, earnings)


def _grade(
    sample: Sample, scores: Scores, effects: Floats, winner: Ranking, by_response: Ranking
) -> Grade:
    ranking = Ranking.by_best_offer(scores, effects)
    estimates = {
        "qini_area": ranking.area,
        "autoc": ranking.autoc,
        "qini_area_over_response": ranking.area - by_response.area,
        "qini_area_over_winner": ranking.area - winner.area,
    }
    for percent in (10, 30):
        with suppress(LiftlineError):  # too few rows of an arm up there
            estimates[f"uplift_at_{percent}"] = ranking.uplift_at(percent / 100)
    if slope := calibration_slope(scores, effects):
        estimates["calibration_slope"] = slope
    randomized = sample.propensity is not None and not np.ptp(sample.propensity, axis=0).any()
    others = {}
    plain = randomized and not np.ptp(sample.units.weights)  # scikit-uplift takes no weights
    if plain and sample.binary and len(sample.offers) == 1 and sample.outcome.any():
        others = scikit_uplift_scores(sample.outcome, effects[:, 0], sample.arm == 1)
    return Grade(ranking, estimates, others)


def valuation(campaign: Campaign, training: Training, rows: Ints, forecast: Forecast) -> Valuation:
    """Values plans made from any `forecast` for `rows`, always against the same scores."""
    policy, everyone = campaign.targeting, training.everyone
    sample, scores = everyone.sample.take(rows), everyone.scores.take(rows)
    expected = training.deployment.forecast(sample.features).purchase
    purchases = Scores.of(
        replace(sample, outcome=(sample.outcome > 0) * 1.0),
        Nuisances(everyone.overlap.propensity[rows], np.pad(expected, ((0, 0), (1, 0)))),
    )
    spend = policy.spend(sample.offers, scores.values[:, 1:], purchases.values[:, 1:])
    assert policy.audience is not None
    customers = count_rows(
        policy.audience, str(campaign.experiment.id), campaign.state, campaign.engine
    )
    return Valuation(
        policy.menu(sample.offers, forecast),
        Menu(policy.gain(scores.effects, spend), spend),
        sample.units,
        max(customers, 1),
    )


def _earnings(campaign: Campaign, training: Training, response: Floats) -> Earnings:
    policy, offers = campaign.targeting, training.deployment.offers
    features = training.rows.sample.features.take(training.grading)
    valued = valuation(campaign, training, training.grading, training.deployment.forecast(features))
    limits = policy.limits(offers)
    arm, prices = valued.plan(limits)
    values = {
        THIS_POLICY: valued.value(arm),
        "random targeting": valued.at_random(arm),
        "response targeting": valued.value(valued.by_response(arm, response)),
    }
    rules = None
    if policy.rules:
        tree = _affordable_tree(policy.rules, features, valued, prices, limits, offers)
        values["readable rules"], rules = valued.value(tree.arms(features)), str(tree)
    for code, offer in enumerate(offers, 1):
        values[f"{offer} for all"] = valued.value(np.full(len(features), code))
    values["no offers"] = valued.value(np.zeros(len(features), np.intp))
    return Earnings(values, prices, valued.budget_curve(limits), valued.best_budget(limits), rules)


def _affordable_tree(
    depth: int,
    features: Features,
    valued: Valuation,
    prices: Floats,
    limits: Floats,
    offers: tuple[Any, ...],
) -> PolicyTree:
    """Rules are coarser than the plan, so prices rise until they keep within its limits too.
    They are fitted to predictions alone, which leaves the rows' outcomes fit to grade them."""
    menu, prices = valued.audience, prices.copy()
    typical = np.abs(menu.gains).mean() / np.append(menu.costs.mean() or 1, np.ones(len(offers)))
    for step in 0.02 * 1.6 ** np.arange(100):
        net = menu.gains - (prices[0] + menu.min_return) * menu.costs - prices[1:]
        net *= menu.customers[:, None] / menu.customers.mean()
        tree = PolicyTree(depth).fit(features, pd.DataFrame(net, columns=list(offers)))
        over = menu.used(tree.arms(features)) > limits
        if not over.any():
            break
        prices += over * step * typical
    return tree
