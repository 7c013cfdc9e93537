"""Whether a new version has earned the `champion` alias."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftline.errors import LiftlineError, ServiceError
from liftline.evaluation import Ranking
from liftline.inference import Estimate
from liftline.mlflow_config.deployment import Deployment
from liftline.mlflow_config.registry import CHAMPION
from liftline.numerics.arrays import Ints
from liftline.pipelines.audience import features_of
from liftline.pipelines.campaign import Campaign
from liftline.pipelines.grading import valuation
from liftline.pipelines.rows import load_rows
from liftline.pipelines.training import Training
from liftline.report.wording import number
from liftline.targeting import Forecast
from liftline.text import spelling


@dataclass(frozen=True)
class Verdict:
    """`rival` is the champion that the new version was measured against."""

    promote: bool
    reason: str
    rival: int | None = None


def judge(campaign: Campaign, training: Training) -> Verdict:
    registry, new = campaign.registry, training.deployment
    if (rival := registry.holder(CHAMPION)) is None:
        return Verdict(True, "There was no champion.")
    try:
        old = registry.load(rival)
        if old.question != new.question:
            return Verdict(True, f"Version {rival} predicts another outcome or control.", rival)
        lead = _lead(campaign, training, old)
    except ServiceError:
        raise
    except LiftlineError as error:
        return Verdict(False, f"It could not be compared with version {rival}. {error}", rival)
    confidence = campaign.promotion.confidence
    least = lead.interval(max(2 * confidence - 1, 1e-9))[0]
    measure = "a run" if campaign.targeting.costs else "a customer, over all depths of targeting"
    reason = (
        f"Against version {rival} it gains {number(lead.value)} {measure}, and at least "
        f"{number(least)} with {confidence:.0%} confidence."
    )
    if least <= 0:
        reason += " That does not show it to be better."
    if old.held_out["by"] != new.held_out["by"]:
        reason += f" Version {rival} may have trained on those rows, which would favour it."
    return Verdict(least > 0, reason, rival)


def _lead(campaign: Campaign, training: Training, old: Deployment) -> Estimate:
    """The new version's paired gain over the old, on rows that neither trained on."""
    new = training.deployment
    rows = training.grading[training.draw[training.grading] < old.held_out["share"]]
    table = training.rows.features
    if old.features != new.features:
        table = load_rows(campaign, features_of(old, campaign)).features
    places = {spelling(offer): place for place, offer in enumerate(new.offers)}
    if gone := [offer for offer in old.offers if spelling(offer) not in places]:
        raise LiftlineError(f"These rows do not show its offers {gone}.")
    theirs = old.forecast(old.model.encoder_.transform(table.iloc[rows]))
    widened = np.full((2, len(rows), len(places)), np.nan)
    widened[..., [places[spelling(offer)] for offer in old.offers]] = (
        theirs.effects,
        theirs.purchase,
    )
    ours = new.forecast(training.rows.sample.features.take(rows))
    forecasts = ours, Forecast(theirs.baseline, *widened)
    if campaign.targeting.costs:
        return _profit_lead(campaign, training, rows, forecasts)
    scores = training.everyone.scores.take(rows)
    first, second = (
        Ranking.by_best_offer(scores, np.nan_to_num(each.effects, nan=-np.inf))
        for each in forecasts
    )
    # The area under the whole gain curve counts the choice of offer as well as the order.
    return first.area - second.area + (first.average - second.average) * 0.5


def _profit_lead(
    campaign: Campaign, training: Training, rows: Ints, forecasts: Sequence[Forecast]
) -> Estimate:
    limits = campaign.targeting.limits(training.deployment.offers)
    valuations = [valuation(campaign, training, rows, forecast) for forecast in forecasts]
    (ours, prices), (theirs, _) = (each.plan(limits) for each in valuations)
    (gain, spend), (their_gain, their_spend) = map(valuations[0].value, (ours, theirs))
    # Extra spend is charged at the margin, or a version could win by understating its costs.
    return gain - their_gain - (spend - their_spend) * prices[0]


def settle(campaign: Campaign, version: int, verdict: Verdict) -> Verdict:
    """Move the aliases, unless someone has moved the champion since the comparison."""
    registry = campaign.registry
    if verdict.promote and registry.holder(CHAMPION) not in (verdict.rival, version):
        verdict = Verdict(False, "The champion changed while this version was being trained.")
    (registry.promote if verdict.promote else registry.challenge)(version, verdict.reason)
    return verdict
