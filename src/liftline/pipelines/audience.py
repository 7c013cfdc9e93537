"""Who is scored, as of when, and whether their inputs are fit to be used."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import partial
from pathlib import Path

from liftline.errors import LiftlineError
from liftline.features import FeatureSet, FeatureTable, build_table, log_end
from liftline.mlflow_config.deployment import Deployment
from liftline.numerics.arrays import Floats
from liftline.pipelines.campaign import Campaign

_HINDSIGHT = timedelta(days=3)


@dataclass(frozen=True)
class AsOf:
    """One `moment`, and how the event logs would write it: with a zone, or on the local clock.
    It is `in_hindsight` if the logs already run on for days after it."""

    moment: datetime
    cutoff: datetime
    in_hindsight: bool

    @classmethod
    def of(cls, campaign: Campaign, features: FeatureSet, given: datetime | None) -> AsOf:
        """By default the midnight after the logs' last event, or today's if that is earlier. So
        reruns on the same data, or on the same day, are one run."""
        schedule, end = campaign.schedule, log_end(features, campaign.engine, campaign.state)
        named = given is not None
        if given is None:
            day = datetime.now(schedule.zone).date()
            if end is not None:
                day = min(day, schedule.local(end).date() + timedelta(days=1))
            given = datetime.combine(day, time())
        moment = schedule.local(given).replace(microsecond=0)
        known = min(schedule.local(end), datetime.now(schedule.zone)) if end else moment
        cutoff = moment if end and end.tzinfo else moment.replace(tzinfo=None)
        return cls(moment, cutoff, named and known - moment > _HINDSIGHT)


def features_of(deployment: Deployment, campaign: Campaign) -> FeatureSet:
    """A version's own definitions, read from wherever the campaign keeps those tables today."""
    trained, today = FeatureSet.model_validate(deployment.features), campaign.features
    attributes = {
        name: today.attributes.get(name, table).model_copy(update={"columns": table.columns})
        for name, table in trained.attributes.items()
    }
    events = trained.events | today.events
    return trained.model_copy(update={"events": events, "attributes": attributes})


def audience_table(
    campaign: Campaign, deployment: Deployment, as_of: AsOf, folder: Path
) -> FeatureTable:
    """Without an audience, the experiment's own rows are scored, each as of its own time."""
    experiment, targeting = campaign.experiment, campaign.targeting
    features = features_of(deployment, campaign)
    # Left to be inferred, a category that today holds only 01 and 02 would become a number.
    categories = {column.name for column in deployment.model.encoder_.columns if column.codes}
    text = [name for name in features.columns if name in categories]
    build = partial(build_table, features=features, folder=folder, id=experiment.id, text=text)
    build = partial(build, workers=campaign.engine, reusable=False)
    if targeting.audience is None:
        return build(experiment.table, time=experiment.time)
    table = build(targeting.audience, as_of=as_of.cutoff)
    for name in sorted({measure.events for measure in features.measures}):
        latest = table.latest_event.get(name)
        if latest is None or as_of.cutoff - latest > targeting.max_age:
            found = (
                f"its last event is at {latest:%Y-%m-%d %H:%M}" if latest else "it has no events"
            )
            raise LiftlineError(
                f"{name!r} is stale: as of {as_of.cutoff:%Y-%m-%d %H:%M}, {found}. Nothing was "
                "exported. Refresh it, or raise `targeting.max_age` if such gaps are normal."
            )
    return table


def refuse_broken(campaign: Campaign, deployment: Deployment, counts: list[Floats]) -> None:
    """`counts` are the audience's rows in each bin of each feature's training distribution."""
    names = deployment.model.encoder_.names
    faults = [
        f"{name!r} {fault}"
        for name, trained, count in zip(names, deployment.distributions, counts, strict=False)
        if name not in campaign.targeting.may_differ and (fault := trained.fault(count))
    ]
    if faults:
        raise LiftlineError(
            f"Features look broken, so nothing was exported: {'; '.join(faults)}. Mend their "
            "source, or list them under `targeting.may_differ` if this audience is meant so."
        )
