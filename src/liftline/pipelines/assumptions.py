"""What a campaign's causal graph requires of it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from liftline.data.source import folded
from liftline.errors import LiftlineError
from liftline.pipelines.campaign import Campaign

if TYPE_CHECKING:
    from liftline.graphs import Strategy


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


def average_effect(campaign: Campaign) -> tuple[dict[str, Any], list[str]]:
    raise LiftlineError("No adjustment set exists. Use `liftline effect --graph`.")


def _strategy(campaign: Campaign) -> Strategy:
    from liftline.graphs import choose_strategy, read_graph

    experiment, names = campaign.experiment, campaign.features.names
    graph, outcome = read_graph(str(campaign.graph)), experiment.outcome_name
    if folded(outcome) not in map(folded, graph.nodes) and "outcome" in graph.nodes:
        outcome = "outcome"
    available = [*names, *experiment.table.columns()]
    return choose_strategy(graph, experiment.treatment, outcome, available=available, adjust=names)
