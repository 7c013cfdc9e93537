"""What a campaign's causal graph requires of it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from liftline.data import atomic_path
from liftline.inference.labels import encode_outcome
from liftline.pipelines.campaign import Campaign
from liftline.pipelines.experiment import experiment_table, roles_of
from liftline.report.wording import listed
from liftline.text import folded

if TYPE_CHECKING:
    from liftline.graphs import Strategy

_WEIGHT, _CLUSTER = "liftline_weight", "liftline_cluster"


def with_graph(campaign: Campaign) -> Campaign:
    """The campaign, with any column that its graph says to adjust for among the features."""
    if campaign.graph is None:
        return campaign
    features = campaign.features
    added = [name for name in _strategy(campaign).adjust if name not in features.names]
    completed = features.model_copy(update={"columns": (*features.columns, *added)})
    return campaign.model_copy(update={"features": completed})


def needs_another_estimator(campaign: Campaign) -> bool:
    """Whether no features can remove the confounding, so that no learner may be trusted."""
    return campaign.graph is not None and _strategy(campaign).kind != "adjustment"


def unchecked_features(campaign: Campaign) -> list[str]:
    """A note on the features of which the graph says nothing."""
    if campaign.graph is None or not (names := _strategy(campaign).unplaced):
        return []
    return [f"Not in the graph, so taken to come before the treatment: {listed(names)}."]


def average_effect(campaign: Campaign) -> tuple[dict[str, Any], list[str]]:
    """Through the graph's front door or instruments, logged as a run of its own."""
    from liftline.effects import Finding, front_door_effect, instrumented_effect
    from liftline.mlflow_config.tracking import Record, log_run
    from liftline.report.effect_wording import verdict
    from liftline.report.effects import effect_page

    experiment, strategy = campaign.experiment, _strategy(campaign)
    needed = [*strategy.adjust, *strategy.mediators, *strategy.instruments]
    keep = [name for name in needed if name not in campaign.features.names]
    table = experiment_table(campaign, experiment, None, keep)
    frame, outcome = table.read(), experiment.outcome_name
    roles = roles_of(experiment, frame)
    columns = {
        experiment.treatment: roles["arm"],
        outcome: encode_outcome(roles["outcome"], positive=experiment.positive),
        _WEIGHT: roles["weight"],
        _CLUSTER: roles["key"],
    }
    rows = frame[needed].assign(**columns)
    question: dict[str, Any] = {
        "treatment": experiment.treatment,
        "control": experiment.control,
        "outcome": outcome,
        "adjust": strategy.adjust,
        "weight": _WEIGHT,
        "cluster": None if roles["key"].is_unique else _CLUSTER,
        "random_state": campaign.models.seed,
    }
    finding: Finding = (
        front_door_effect(rows, mediator=strategy.mediators, **question)
        if strategy.mediators
        else instrumented_effect(rows, instrument=strategy.instruments, **question)
    )
    page, report = effect_page(finding), campaign.output / "reports" / "effect.html"
    with atomic_path(report) as draft:
        draft.write_text(page, "utf-8")
    metrics: dict[str, float] = {}
    for offer, effect in finding.effects.items():
        metrics |= effect.columns(f"effect_{offer}")
    record = Record("effect", {"method": finding.method}, metrics, {"report.html": page})
    log_run(campaign.tracking, campaign.project, campaign.name, record)
    lines = [
        *verdict(finding),
        *finding.notes,
        *table.notes,
        *unchecked_features(campaign),
        "By the graph, no features remove the confounding, so no model was trained.",
        f"Report: {report}",
    ]
    return finding.to_dict() | {"scores": None, "model_uri": None, "report": str(report)}, lines


def _strategy(campaign: Campaign) -> Strategy:
    from liftline.graphs import choose_strategy, read_graph

    experiment, names = campaign.experiment, campaign.features.names
    graph, outcome = read_graph(str(campaign.graph)), experiment.outcome_name
    if folded(outcome) not in map(folded, graph.nodes) and "outcome" in graph.nodes:
        outcome = "outcome"
    available = [*names, *experiment.table.columns()]
    return choose_strategy(graph, experiment.treatment, outcome, available=available, adjust=names)
