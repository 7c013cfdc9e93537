"""Who is scored, as of when, and whether their inputs are fit to be used."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from liftline.data import read_table
from liftline.errors import LiftlineError
from liftline.features import FeatureSet, FeatureTable, build_table, log_end
from liftline.inference.arrays import Floats, Mask
from liftline.mlflow_config.deployment import Deployment
from liftline.pipelines.campaign import Campaign
from liftline.pipelines.ledger import Ledger, customer_keys
from liftline.pipelines.promotion import features_of


@dataclass(frozen=True)
class AsOf:
    """One `moment`, and how the event logs would write it: with a zone, or on the local clock."""

    moment: datetime
    cutoff: datetime

    @classmethod
    def of(cls, campaign: Campaign, features: FeatureSet, given: datetime | None) -> AsOf:
        """By default the midnight after the logs' last event, or today's if that is earlier. So
        reruns on the same data, or on the same day, are one run."""
        schedule, end = campaign.schedule, log_end(features)
        if given is None:
            day = datetime.now(schedule.zone).date()
            if end is not None:
                day = min(day, schedule.local(end).date() + timedelta(days=1))
            given = datetime.combine(day, time())
        moment = schedule.local(given).replace(microsecond=0)
        return cls(moment, moment if end and end.tzinfo else moment.replace(tzinfo=None))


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


def barred(campaign: Campaign, ids: pd.Series, as_of: AsOf, notes: list[str]) -> dict[str, Mask]:
    """The rows that may get no offer, by reason."""
    targeting, column = campaign.targeting, str(campaign.experiment.id)
    if ids.duplicated().any():
        raise LiftlineError(
            f"The audience lists {ids[ids.duplicated()].iloc[0]!r} more than once, and a customer "
            "gets at most one offer. Remove the repeats."
        )
    keys = customer_keys(ids) if targeting.exclude or targeting.cooling_off else ids
    reasons = {"excluded": np.zeros(len(ids), bool), "cooling_off": np.zeros(len(ids), bool)}
    for source in targeting.exclude:
        listed = read_table(source, [column], text=[column])[column].dropna()
        found = _among(keys, listed)
        if len(listed) and not found.any():
            notes.append(
                f"No id in {source.path.name} is in the audience. Check how it spells them."
            )
        reasons["excluded"] |= found
    if targeting.cooling_off:
        for offered in Ledger(campaign).offered_near(as_of.moment, targeting.cooling_off):
            reasons["cooling_off"] |= _among(keys, offered)
    return reasons


def _among(keys: pd.Series, ids: pd.Series) -> Mask:
    # pandas' isin walks the listed values one by one in Python.
    listed = pa.array(customer_keys(ids), pa.large_string())
    return np.asarray(pc.is_in(pa.array(keys, pa.large_string()), listed))
