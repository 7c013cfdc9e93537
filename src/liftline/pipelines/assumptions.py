"""What a campaign's causal graph requires of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from liftline.names import listed, match
from liftline.pipelines.campaign import Campaign

if TYPE_CHECKING:
    from liftline.graphs import Strategy


@dataclass(frozen=True)
class Assumptions:
    """`campaign` has among its features any column that its graph says to adjust for."""

    campaign: Campaign
    strategy: Strategy | None = None

    @classmethod
    def of(cls, campaign: Campaign) -> Assumptions:
        if campaign.graph is None:
            return cls(campaign)
        strategy, features = _strategy(campaign), campaign.features
        added = [name for name in strategy.adjust if name not in features.names]
        completed = features.model_copy(update={"columns": (*features.columns, *added)})
        return cls(campaign.model_copy(update={"features": completed}), strategy)

    @property
    def allow_a_model(self) -> bool:
        """Whether features can remove the confounding. If not, no learner may be trusted."""
        return self.strategy is None or self.strategy.kind == "adjustment"

    @property
    def notes(self) -> list[str]:
        if self.strategy is None or not (names := self.strategy.unplaced):
            return []
        return [f"Not in the graph, so taken to come before the treatment: {listed(names)}."]


def _strategy(campaign: Campaign) -> Strategy:
    from liftline.graphs import choose_strategy, read_graph  # networkx is slow to load

    experiment, names = campaign.experiment, campaign.features.names
    graph, outcome = read_graph(str(campaign.graph)), experiment.outcome_name
    if match(outcome, graph.nodes) is None and "outcome" in graph.nodes:
        outcome = "outcome"
    available = [*names, *experiment.table.columns()]
    return choose_strategy(graph, experiment.treatment, outcome, available=available, adjust=names)
