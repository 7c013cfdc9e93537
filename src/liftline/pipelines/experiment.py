"""From a campaign to the rows that it learns from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from liftline.data import Source
from liftline.data.source import folded
from liftline.errors import LiftlineError
from liftline.features import EventOutcome, FeatureSet, FeatureTable, build_table, log_end
from liftline.inference import Sample
from liftline.inference.balance import refuse_predictable_arms
from liftline.inference.labels import as_column, as_numbers, encode_outcome, spelling
from liftline.pipelines.campaign import Campaign, Experiment
from liftline.pipelines.ledger import OFFER, PROBABILITY, TIME, Ledger, ScoringRun, customer_keys
from liftline.pipelines.loading import load_campaign

if TYPE_CHECKING:
    from liftline.analysis import Analysis

OUTCOME = "liftline_outcome"
_PERIODS = 20


@dataclass(frozen=True, eq=False)
class Rows:
    """`sample` with its raw `features`. `keys` name what must stay on one side of any split."""

    sample: Sample
    features: pd.DataFrame
    keys: pd.Series
    fingerprints: dict[str, str]
    notes: list[str]


def experiment_tables(campaign: Campaign, features: FeatureSet | None = None) -> list[FeatureTable]:
    """The experiment's feature table and, if it learns from them, each matured run's."""
    return [experiment_table(campaign, part, features) for part in _parts(campaign)]


def experiment_table(
    campaign: Campaign,
    experiment: Experiment,
    features: FeatureSet | None,
    keep: Sequence[str] = (),
) -> FeatureTable:
    outcome, chances = experiment.outcome, _propensity(experiment).values()
    roles = [experiment.treatment, outcome, experiment.weight, experiment.cluster, *chances, *keep]
    return build_table(
        experiment.table,
        campaign.features if features is None else features,
        campaign.state / "features",
        id=experiment.id,
        time=experiment.time,
        keep=[column for column in roles if isinstance(column, str)],
        text=[column for column in (experiment.treatment, experiment.cluster) if column],
        outcomes={OUTCOME: outcome} if isinstance(outcome, EventOutcome) else {},
    )


def matured_runs(campaign: Campaign) -> list[ScoringRun]:
    """The runs whose decisions have had their whole outcome window, earliest first."""
    outcome, ledger = campaign.experiment.outcome, Ledger(campaign)
    if not isinstance(outcome, EventOutcome) or not (times := ledger.times()):
        return []
    log = campaign.features.log(outcome.events)
    end = log.complete_until or log_end(FeatureSet(events={outcome.events: log}))
    assert end is not None
    local = campaign.schedule.local
    return [ledger.run(time) for time in times if local(time) + outcome.within <= local(end)]


def as_experiment(campaign: Campaign, run: ScoringRun) -> Experiment:
    roles = {"time": TIME, "treatment": OFFER, "control": run.arms[0]}
    table = Source(path=Ledger(campaign).table(run))
    return campaign.experiment.model_copy(
        update={"table": table, **roles, "propensity": {}, "weight": None, "cluster": None}
    )


def _parts(campaign: Campaign) -> list[Experiment]:
    runs = matured_runs(campaign) if campaign.experiment.include_decisions else []
    if runs and Ledger(campaign).table(runs[0]) in campaign.experiment.table.files():
        raise LiftlineError("The table is the decision log itself. Remove `include_decisions`.")
    return [campaign.experiment, *(as_experiment(campaign, run) for run in runs)]


def _propensity(experiment: Experiment) -> dict[str, float | str]:
    """A decision log states its own probabilities."""
    if experiment.propensity:
        return experiment.propensity
    columns, prefix = experiment.table.columns(), f"{PROBABILITY}_"
    if not {PROBABILITY, TIME, OFFER} <= {folded(column) for column in columns}:
        return {}
    return {name[len(prefix) :]: name for name in columns if folded(name).startswith(prefix)}


def load_rows(campaign: Campaign, features: FeatureSet | None = None) -> Rows:
    """With another version's `features`, the same rows in the same order as it would see them."""
    experiment, names = campaign.experiment, (features or campaign.features).names
    parts = []
    notes: list[str] = []
    fingerprints: dict[str, str] = {}
    for place, part in enumerate(_parts(campaign)):
        table = experiment_table(campaign, part, features)
        frame = table.read()
        roles, chances = _roles(part, frame), _chances(part, frame, notes)
        parts.append(pd.concat({"x": frame[names], "role": roles, "chance": chances}, axis=1))
        notes += table.notes
        fingerprints |= table.fingerprints | (
            {} if place else {"experiment": table.fingerprints["rows"]}
        )
    whole = pd.concat(parts, ignore_index=True)
    chances = whole["chance"].fillna(0) if "chance" in whole else None
    if chances is not None and (fixed := chances.max(axis=1) >= 1).any():
        notes.append(f"{fixed.sum():,} rows are left out: they could have had only one arm.")
        whole, chances = whole[~fixed], chances[~fixed]
    roles = whole["role"]
    sample = Sample.of(
        whole["x"] if names else None,
        encode_outcome(roles["outcome"], positive=experiment.positive),
        roles["arm"],
        control=experiment.control,
        propensity=chances,
        sample_weight=roles["weight"],
        groups=None if roles["key"].is_unique else roles["key"],
    )
    if features is None and experiment.assignment == "randomized":
        refuse_predictable_arms(sample, campaign.models.seed)
    del fingerprints["rows"]
    return Rows(sample, whole["x"], roles["key"], fingerprints, list(dict.fromkeys(notes)))


def analyze_campaign(path: str | Path, **options: Any) -> Analysis:
    """The deep-dive of a campaign's experiment. `options` add to, or overrule, what it says."""
    from liftline.analysis import analyze

    campaign = load_campaign(path)
    experiment = campaign.experiment
    # Further outcomes and segments may name any column of the table.
    asked = folded(" ".join(map(str, options.values())))
    taken = {folded(name) for name in campaign.features.names}
    keep = [c for c in experiment.table.columns() if folded(c) in asked and folded(c) not in taken]
    frame = experiment_table(campaign, experiment, None, keep).read()
    roles = {"treatment", "control", "assignment", "cluster", "id", "weight", "time", "positive"}
    stated = experiment.model_dump(include=roles) | {
        "outcome": experiment.outcome_name,
        "features": campaign.features.names,
        "propensity": _chances(experiment, frame, []) if _propensity(experiment) else None,
        "title": campaign.name,
    }
    return analyze(frame.rename(columns={OUTCOME: experiment.outcome_name}), **stated | options)


def _roles(experiment: Experiment, frame: pd.DataFrame) -> pd.DataFrame:
    keys = customer_keys(frame[experiment.id]) if experiment.id else frame.index.astype(str)
    if experiment.cluster:
        clusters = customer_keys(as_column(frame[experiment.cluster], "cluster"))
        if experiment.id and (clusters.groupby(keys).transform("first") != clusters).any():
            raise LiftlineError(
                f"Some customers are in more than one {experiment.cluster!r}, so they could fall "
                "on both sides of a split. Name a `cluster` that holds each customer whole."
            )
        keys = clusters
    outcome = experiment.outcome if isinstance(experiment.outcome, str) else OUTCOME
    weight = as_numbers(frame[experiment.weight], "weight") if experiment.weight else 1.0
    # Labels are text everywhere in a campaign, however the table stores them.
    arm = as_column(frame[experiment.treatment], "treatment").astype("category")
    arm = arm.map(lambda label: label if isinstance(label, str) else spelling(label))
    return pd.DataFrame({"arm": arm, "outcome": frame[outcome], "weight": weight, "key": keys})


def _chances(experiment: Experiment, frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Each row's known chance of each arm; no columns if they have to be estimated."""
    if stated := _propensity(experiment):
        chances = pd.DataFrame(
            {
                spelling(arm): frame[chance] if isinstance(chance, str) else chance
                for arm, chance in stated.items()
            },
            frame.index,
        ).apply(pd.to_numeric, errors="coerce")
        if experiment.control is not None and spelling(experiment.control) not in chances:
            chances[spelling(experiment.control)] = (1 - chances.sum(axis=1)).clip(0)
        return chances
    if experiment.assignment == "observational":
        return frame[[]]
    codes, labels = pd.factorize(frame[experiment.treatment])
    arm, arms = pd.factorize(labels.map(spelling))
    arm, period = arm[codes], np.zeros(len(frame), np.intp)
    if experiment.time:
        times = frame[experiment.time]
        places = times.rank(method="min", pct=True) * _PERIODS // 1
        period = pd.factorize(times if times.nunique() <= 5 * _PERIODS else places)[0]
    weights = as_numbers(frame[experiment.weight], "weight") if experiment.weight else None
    shape = period.max() + 1, len(arms)
    counts = np.bincount(period * shape[1] + arm, weights, shape[0] * shape[1]).reshape(shape)
    # Pooling periods with different splits would mistake a good week for a good offer.
    if (
        min(shape) > 1
        and stats.chi2_contingency(counts * len(arm) / counts.sum() + 1e-9).pvalue < 1e-4
    ):
        notes.append("The split between arms changed over time, so each period's own is used.")
    else:
        counts, period = counts.sum(axis=0, keepdims=True), 0 * period
    return pd.DataFrame((counts / counts.sum(axis=1, keepdims=True))[period], frame.index, arms)
