"""A campaign's crons as Prefect deployments, and their past times for a backfill."""

from __future__ import annotations

import logging
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import Any

from cronsim import CronSim

from liftline.data.credentials import without_passwords
from liftline.errors import LiftlineError
from liftline.features import log_end
from liftline.pipelines.campaign import Campaign
from liftline.pipelines.orchestration import prefect_api

log = logging.getLogger(__name__)

MAX_BACKFILL = 1_000


def deployments(campaign: Campaign) -> list[Any]:
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from liftline.pipelines import flows

    return [
        getattr(flows, job).to_deployment(
            name=campaign.name,
            schedule=Cron(cron, timezone=campaign.schedule.timezone),
            parameters={"campaign": str(campaign.file)},
            concurrency_limit=1,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for job, cron in _crons(campaign).items()
    ]


def serve_schedule(campaign: Campaign, port: int) -> None:
    """Run the campaign's jobs when they are due, until interrupted."""
    crons = _crons(campaign)
    _warn_if_stale(campaign)
    with prefect_api(campaign.state, port=port, meanwhile=["flows"]) as url:
        from prefect import serve

        for job, cron in crons.items():
            log.info("%s runs at '%s' (%s)", job, cron, campaign.schedule.timezone)
        log.info("Serving them through %s. Ctrl-C stops.", without_passwords(url))
        serve(*deployments(campaign), print_starting_message=False)


def _warn_if_stale(campaign: Campaign) -> None:
    """Otherwise this would show only when scoring is first due."""
    schedule, targeting = campaign.schedule, campaign.targeting
    if not (schedule.score and targeting.audience) or campaign.engine.on_spark:
        return
    try:
        end = log_end(campaign.features, campaign.engine, campaign.state)
    except LiftlineError as error:  # a source that is down now may be up by then
        log.warning("Note: %s", error)
        return
    if end and datetime.now(schedule.zone) - schedule.local(end) > targeting.max_age:
        log.warning(
            "Note: the event logs end on %s. Scheduled runs are as of the time that they are due, "
            "so scoring will stop as stale until the logs are refreshed.",
            f"{end:%Y-%m-%d}",
        )


def due_times(campaign: Campaign, first: datetime, last: datetime) -> list[datetime]:
    """When scoring was due from `first` to `last`; a `last` at midnight includes that day."""
    if not campaign.schedule.score:
        raise LiftlineError("A backfill follows `schedule.score`, which this campaign lacks.")
    first, last = map(campaign.schedule.local, (first, last))
    if last.time() == datetime.min.time():
        last += timedelta(days=1, seconds=-1)
    due = CronSim(campaign.schedule.score, first - timedelta(seconds=1))
    times = list(islice(takewhile(lambda time: time <= last, due), MAX_BACKFILL + 1))
    if not 0 < len(times) <= MAX_BACKFILL:
        raise LiftlineError(f"A backfill covers 1 to {MAX_BACKFILL:,} due times. Check its dates.")
    return times


def _crons(campaign: Campaign) -> dict[str, str]:
    if not (crons := campaign.schedule.model_dump(exclude={"timezone"}, exclude_none=True)):
        raise LiftlineError('The campaign has no crons. Add `schedule: {score: "0 6 * * *"}`.')
    return crons
