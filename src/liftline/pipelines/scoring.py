"""Scoring an audience, deciding who gets what, and writing both down once.

Every pass over the rows is a task of the campaign's engine. Only summaries come back here.
"""

from __future__ import annotations

import logging
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from liftline.data import atomic_path
from liftline.data.exporting import export_table
from liftline.data.fetching import fetch
from liftline.data.stretches import stretches
from liftline.data.workers import LOCAL
from liftline.evaluation.drift import Distribution
from liftline.features import FeatureTable
from liftline.inference import stored
from liftline.inference.encoding import describe_unseen
from liftline.mlflow_config.deployment import Deployment
from liftline.pipelines import forecasts
from liftline.pipelines.audience import AsOf, refuse_broken
from liftline.pipelines.barring import Bars
from liftline.pipelines.campaign import Campaign
from liftline.pipelines.forecasts import Scorer, StoredEntrants
from liftline.pipelines.ledger import TIME, Ledger, ScoringRun, stamp
from liftline.pipelines.score_table import RANK, VERSION, ScoreTable, Written, concatenate, ranked
from liftline.targeting.decisions import Rule, decide
from liftline.targeting.policy import Pricing

log = logging.getLogger(__name__)


def write_scores(
    campaign: Campaign,
    version: int,
    deployment: Deployment,
    table: FeatureTable,
    as_of: AsOf,
    scratch: Path,
) -> ScoringRun:
    workers, experiment, policy = campaign.engine, campaign.experiment, campaign.targeting
    scorer, notes = _scorer(campaign, deployment, table, as_of, scratch)
    parts = workers.map(scorer.predict, stretches(table.files, forecasts.STRETCH_ROWS))
    counts = [np.sum(each, axis=0) for each in zip(*(part.counts for part in parts), strict=True)]
    refuse_broken(campaign, deployment, counts)
    if unseen := sum((part.unseen for part in parts), Counter[str]()):
        notes.append(describe_unseen(unseen))
    if len(parts) > 1:
        log.info("  predicted for %s rows", f"{table.rows:,}")
    rule = None
    if policy.costs:
        entrants = StoredEntrants(parts, policy.min_return, workers)
        rule = decide(entrants, policy.limits(deployment.offers), policy.holdout, policy.explore)
    own_time = None if policy.audience else experiment.time
    # A log must hold the audience's own columns, for they cannot be rebuilt from events.
    carried = deployment.features.get("columns", []) if rule else []
    keys = [key for key in (experiment.id, own_time) if key]
    rows = ScoreTable(scorer, keys, carried, version, own_time or as_of.cutoff, rule)
    written = workers.map(partial(rows.write, workers.one(ranked, parts, scratch, workers)), parts)
    *shifts, score_shift = map(Distribution.shift, deployment.distributions, counts)
    arms = (deployment.model.control_, *deployment.offers)
    run = ScoringRun(
        as_of=as_of.moment,
        version=version,
        arms=arms,
        rows=table.rows,
        shifts=dict(zip(deployment.model.encoder_.names, shifts, strict=True)),
        score_shift=score_shift,
        notes=(*table.notes, *notes),
        in_hindsight=as_of.in_hindsight,
        decided_at=datetime.now(UTC),
        **(_totals(campaign, arms, table.rows, rule, written) if rule else {}),
    )
    ledger = Ledger(campaign)
    with atomic_path(ledger.table(run)) as draft:
        workers.one(concatenate, written, draft)
        ledger.record(run)
    return run


def deliver(campaign: Campaign, run: ScoringRun) -> None:
    """Publish the prices and write the export, once. A backfill displaces neither of today's."""
    if run.delivered:
        return
    ledger, export = Ledger(campaign), campaign.targeting.export
    latest = run.as_of == ledger.times(decided=bool(run.pricing))[-1]
    if run.pricing and latest:
        campaign.registry.set_pricing(run.version, run.pricing)
    if export and (latest or "{as_of}" in str(export)):
        target = export.dated(campaign.schedule.local(run.as_of))
        # A plain path means this machine's, and not that of whichever executor is free.
        workers = LOCAL if isinstance(target.path, Path) else campaign.engine
        workers.one(export_table, ledger.table(run), target, [RANK, VERSION, TIME])
    ledger.record(run.model_copy(update={"delivered": True}))


def _scorer(
    campaign: Campaign, deployment: Deployment, table: FeatureTable, as_of: AsOf, scratch: Path
) -> tuple[Scorer, list[str]]:
    workers, policy, column = campaign.engine, campaign.targeting, str(campaign.experiment.id)
    barred, notes = None, list[str]()
    if policy.costs:
        exclusions = [fetch(source, [column], scratch, workers) for source in policy.exclude]
        recent = Ledger(campaign).cooling(as_of.moment, campaign.cooling_off)
        barred, notes = workers.one(
            Bars(column, exclusions, recent).apply, table.files, scratch, workers
        )
    stored.save(deployment, model_file := scratch / "model.liftline")
    # The time is in the salt: a draw that lasted would tie each run to the offers before it.
    salt = f"{campaign.name} {stamp(as_of.moment)}"
    deciding = policy if policy.costs else None
    return Scorer(model_file, deciding, column, salt, barred, scratch, workers.memory), notes


def _totals(
    campaign: Campaign, arms: tuple[Any, ...], rows: int, rule: Rule, written: list[Written]
) -> dict[str, Any]:
    gain, spend, *offered = np.sum([part.totals for part in written], axis=0)
    counts = map(int, [rows - sum(offered), *offered])
    return {
        "pricing": Pricing.of(campaign.targeting, rule.plan.prices),
        "counts": dict(zip(arms, counts, strict=True)),
        "gain": gain,
        "spend": spend,
        "cooling_off": campaign.cooling_off,
    }
