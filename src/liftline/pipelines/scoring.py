"""Scoring an audience, deciding who gets what, and writing both down once."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from liftline.data import read_batches, write_table
from liftline.errors import LiftlineError
from liftline.evaluation.drift import Distribution
from liftline.features import FeatureTable
from liftline.inference.arrays import Floats, Mask
from liftline.inference.encoding import describe_unseen
from liftline.mlflow_config.deployment import Deployment, Pricing
from liftline.pipelines.audience import AsOf, barred, refuse_broken
from liftline.pipelines.campaign import Campaign
from liftline.pipelines.ledger import OFFER, PROBABILITY, TIME, Ledger, ScoringRun, stamp
from liftline.pipelines.promotion import registry_of
from liftline.targeting import Forecast
from liftline.targeting.allocation import Menu
from liftline.targeting.decisions import Decisions, decide, draws

log = logging.getLogger(__name__)

_BATCH_ROWS = 250_000


@dataclass(frozen=True, eq=False)
class Predictions:
    """For the whole audience. `counts` bin each feature, and then the best offer's effect."""

    forecast: Forecast
    extrapolated: Mask
    counts: list[Floats]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Decided:
    menu: Menu
    decisions: Decisions
    reasons: dict[str, Mask]


def write_scores(
    campaign: Campaign, version: int, deployment: Deployment, table: FeatureTable, as_of: AsOf
) -> ScoringRun:
    predicted = _predict(deployment, table, with_costs=bool(campaign.targeting.costs))
    refuse_broken(campaign, deployment, predicted.counts)
    decided = (
        _decide(campaign, deployment, table, predicted, as_of) if campaign.targeting.costs else None
    )
    *shifts, score_shift = map(Distribution.shift, deployment.distributions, predicted.counts)
    arms = (deployment.model.control_, *deployment.offers)
    run = ScoringRun(
        as_of=as_of.moment,
        version=version,
        arms=arms,
        rows=table.rows,
        shifts=dict(zip(deployment.model.encoder_.names, shifts, strict=True)),
        score_shift=score_shift,
        notes=(*table.notes, *predicted.notes),
        **(_totals(campaign, arms, decided) if decided else {}),
    )
    ledger = Ledger(campaign)
    ledger.record(run)
    batches = _batches(campaign, deployment, table, predicted, decided)
    stamped = {"model_version": version, TIME: pd.Timestamp(as_of.cutoff)}
    if campaign.targeting.audience is None and campaign.experiment.time:
        stamped[TIME] = lambda batch: batch[campaign.experiment.time]
    write_table((batch.assign(**stamped) for batch in batches), ledger.table(run))
    return run


def deliver(campaign: Campaign, run: ScoringRun) -> None:
    """Publish the prices and write the export, once. A backfill displaces neither of today's."""
    if run.delivered:
        return
    ledger, export = Ledger(campaign), campaign.targeting.export
    latest = run.as_of == ledger.times(decided=bool(run.pricing))[-1]
    if run.pricing and latest:
        registry_of(campaign).set_pricing(run.version, run.pricing)
    if export and (latest or "{as_of}" in str(export)):
        target = Path(str(export).replace("{as_of}", stamp(run.as_of)))
        write_table(read_batches(ledger.table(run)), target)
    ledger.record(run.model_copy(update={"delivered": True}))


def _predict(deployment: Deployment, table: FeatureTable, *, with_costs: bool) -> Predictions:
    shape = table.rows, len(deployment.offers)
    forecast = Forecast(np.empty(table.rows), np.empty(shape), np.empty(shape))
    extrapolated, done = np.empty(table.rows, bool), 0
    counts = [0 * trained.shares for trained in deployment.distributions]
    unseen: Counter[str] = Counter()
    for batch in table.batches(_BATCH_ROWS):
        features, missed = deployment.model.encoder_.encode(batch)
        rows, done = slice(done, done + len(batch)), done + len(batch)
        effects = forecast.effects[rows] = deployment.model.predict_encoded(features)
        if with_costs:
            forecast.baseline[rows], forecast.purchase[rows] = deployment.response.predict(
                features, effects
            )
        extrapolated[rows] = deployment.extrapolated(features)
        columns = [*features.matrix.T, effects.max(axis=1)]
        for count, trained, values in zip(counts, deployment.distributions, columns, strict=True):
            count += trained.count(values)
        unseen.update(missed)
        if table.rows > _BATCH_ROWS:
            log.info("  scored %s of %s rows", f"{done:,}", f"{table.rows:,}")
    if not np.isfinite(forecast.effects).all():
        raise LiftlineError(
            "The model gave effects that are not numbers. Roll back or train again."
        )
    return Predictions(forecast, extrapolated, counts, [describe_unseen(unseen)] if unseen else [])


def _decide(
    campaign: Campaign,
    deployment: Deployment,
    table: FeatureTable,
    predicted: Predictions,
    as_of: AsOf,
) -> Decided:
    policy, column = campaign.targeting, str(campaign.experiment.id)
    ids = pd.read_parquet(table.path, columns=[column])[column]
    reasons = barred(campaign, ids, as_of, predicted.notes)
    eligible = ~np.any(list(reasons.values()), axis=0)
    menu = policy.menu(deployment.offers, predicted.forecast)
    # Extrapolated rows stay in the lottery, which is how their effects come to be known.
    planned = Menu(
        np.where(predicted.extrapolated[:, None], np.nan, menu.gains), menu.costs, menu.min_return
    )
    # The time is in the salt: a draw that lasted would tie each run to the offers before it.
    draw = draws(ids, f"{campaign.name} {stamp(as_of.moment)}")
    decisions = decide(
        planned, policy.limits(deployment.offers), draw, eligible, policy.holdout, policy.explore
    )
    reasons |= {"holdout": decisions.forced == 0, "explore": decisions.forced > 0}
    return Decided(menu, decisions, reasons)


def _totals(campaign: Campaign, arms: tuple[Any, ...], decided: Decided) -> dict[str, Any]:
    gain, spend = decided.menu.of(decided.decisions.arm)
    counts = np.bincount(decided.decisions.arm, minlength=len(arms)).tolist()
    return {
        "pricing": Pricing.of(campaign.targeting, decided.decisions.plan),
        "counts": dict(zip(arms, counts, strict=True)),
        "gain": gain.sum(),
        "spend": spend.sum(),
    }


def _batches(
    campaign: Campaign,
    deployment: Deployment,
    table: FeatureTable,
    predicted: Predictions,
    decided: Decided | None,
) -> Iterator[pd.DataFrame]:
    experiment, effects = campaign.experiment, predicted.forecast.effects
    rank = np.empty(table.rows, np.int64)
    rank[np.argsort(-effects.max(axis=1), kind="stable")] = np.arange(1, table.rows + 1)
    keys = [experiment.id, None if campaign.targeting.audience else experiment.time]
    # A log must hold the audience's own columns, for they cannot be rebuilt from events.
    carried = deployment.features.get("columns", []) if decided else []
    done = 0
    for batch in table.batches(_BATCH_ROWS):
        rows, done = slice(done, done + len(batch)), done + len(batch)
        columns = {key: batch[key] for key in keys if key} or {
            "row": np.arange(rows.start, done) + 1
        }
        added = deployment.score_columns(effects[rows]) | {"rank": rank[rows]}
        if deployment.support is not None:
            added["extrapolated"] = predicted.extrapolated[rows]
        if decided:
            added |= _decision_columns(deployment, predicted, decided, rows)
        if clash := {*columns, *carried} & {*added, "model_version"}:
            raise LiftlineError(f"Scores have their own column {clash.pop()!r}. Rename yours.")
        yield pd.DataFrame(columns | added | {name: batch[name] for name in carried}, batch.index)


def _decision_columns(
    deployment: Deployment, predicted: Predictions, decided: Decided, rows: slice
) -> dict[str, Any]:
    arm, chances = decided.decisions.arm[rows], decided.decisions.probabilities(rows)
    gain, cost = decided.menu.take(rows).of(arm)
    causes = [among[rows] for among in decided.reasons.values()]
    arms = deployment.model.control_, *deployment.offers
    return {
        OFFER: deployment.labels(arm),
        "reason": np.select(causes, list(decided.reasons), "plan"),
        "planned_offer": deployment.labels(decided.decisions.plan.arm[rows]),
        "expected_gain": gain,
        "expected_cost": cost,
        "baseline": predicted.forecast.baseline[rows],
        PROBABILITY: chances[np.arange(len(arm)), arm],
        **{f"{PROBABILITY}_{label}": chances[:, code] for code, label in enumerate(arms)},
    }
