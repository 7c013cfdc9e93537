"""A campaign's experiment, and its own matured decisions, as feature tables."""

from __future__ import annotations

from collections.abc import Sequence

from liftline.errors import LiftlineError
from liftline.features import EventOutcome, FeatureSet, FeatureTable, build_table, log_end
from liftline.pipelines.campaign import Campaign, Experiment
from liftline.pipelines.follow_up import FollowUp
from liftline.pipelines.ledger import OFFER, PROBABILITY, TIME, Ledger, ScoringRun
from liftline.text import folded

OUTCOME = "liftline_outcome"


def experiment_tables(campaign: Campaign, features: FeatureSet | None = None) -> list[FeatureTable]:
    """The experiment's feature table and, if it learns from them, each matured run's."""
    return [experiment_table(campaign, part, features) for part in experiment_parts(campaign)]


def experiment_table(
    campaign: Campaign,
    experiment: Experiment,
    features: FeatureSet | None,
    keep: Sequence[str] = (),
) -> FeatureTable:
    outcome, chances = experiment.outcome, stated_chances(experiment).values()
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
        workers=campaign.engine,
    )


def matured_runs(follow_up: FollowUp) -> list[ScoringRun]:
    """The runs whose decisions have had their whole outcome window, earliest first."""
    campaign, outcome = follow_up.campaign, follow_up.campaign.experiment.outcome
    if not (isinstance(outcome, EventOutcome) and follow_up.runs):
        return []
    log = campaign.features.log(outcome.events)
    alone = FeatureSet(events={outcome.events: log})
    end = log.complete_until or log_end(alone, campaign.engine, campaign.state)
    assert end is not None
    local = campaign.schedule.local
    return [run for run in follow_up.runs if local(run.as_of) + outcome.within <= local(end)]


def as_experiment(campaign: Campaign, run: ScoringRun) -> Experiment:
    roles = {"time": TIME, "treatment": OFFER, "control": run.arms[0]}
    table = Ledger(campaign).source(run)
    return campaign.experiment.model_copy(
        update={"table": table, **roles, "propensity": {}, "weight": None, "cluster": None}
    )


def experiment_parts(campaign: Campaign) -> list[Experiment]:
    runs = matured_runs(FollowUp.of(campaign)) if campaign.experiment.include_decisions else []
    if runs and Ledger(campaign).table(runs[0]) in campaign.experiment.table.files():
        raise LiftlineError("The table is the decision log itself. Remove `include_decisions`.")
    return [campaign.experiment, *(as_experiment(campaign, run) for run in runs)]


def is_decision_log(experiment: Experiment) -> bool:
    return {PROBABILITY, TIME, OFFER} <= set(map(folded, experiment.table.columns()))


def stated_chances(experiment: Experiment) -> dict[str, float | str]:
    """A decision log states its own probabilities."""
    if experiment.propensity:
        return experiment.propensity
    if not is_decision_log(experiment):
        return {}
    columns, prefix = experiment.table.columns(), f"{PROBABILITY}_"
    return {name[len(prefix) :]: name for name in columns if folded(name).startswith(prefix)}
