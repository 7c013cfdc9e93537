"""What to adjust for: the back-door rule and the complete criterion of Shpitser et al. (2010)."""

import networkx as nx

from liftline.errors import LiftlineError
from liftline.graphs import limits
from liftline.graphs.graph import CausalGraph
from liftline.graphs.separation import ancestors, connected, cut, descendants
from liftline.names import Names


class Effect:
    """The parts of a graph that matter to the effect of `treatment` on `outcome`."""

    def __init__(self, graph: CausalGraph, treatment: Names, outcome: Names) -> None:
        limits.check_size(len(graph.nodes), limits.MAX_EFFECT_NODES, "nodes for an effect")
        edges = len(graph.edges + graph.bidirected)
        limits.check_size(edges, limits.MAX_EFFECT_EDGES, "edges for an effect")
        self.graph = graph
        self.treatment, self.outcome = graph.find_apart(treatment, outcome)
        if not (self.treatment and self.outcome):
            raise LiftlineError("Name a treatment and an outcome.")
        if hidden := (self.treatment | self.outcome) & graph.hidden:
            raise LiftlineError(
                f"The graph marks {min(hidden)!r} as hidden, but treatments and outcomes must be "
                "measured. Remove the mark."
            )
        self.consequences = descendants(graph.dag, self.treatment)
        leading = ancestors(cut(graph.dag, out_of=self.treatment), self.outcome)
        self.causal_nodes = self.consequences & leading - self.treatment
        forbidden = descendants(graph.dag, self.causal_nodes) | self.treatment | self.outcome
        self.allowed = set(graph.observed) - forbidden
        self.causes = ancestors(graph.dag, self.treatment | self.outcome)
        # Without the first edge of each causal path, every path left is a biasing one.
        self.back_doors = graph.dag.copy()
        self.back_doors.remove_edges_from(
            (cause, node) for cause in self.treatment for node in self.causal_nodes
        )

    def is_adjusted_by(self, nodes: set[str]) -> bool:
        return nodes <= self.allowed and nx.is_d_separator(
            self.back_doors, self.treatment, self.outcome, nodes
        )

    def completion(self, nodes: set[str], among: set[str]) -> set[str] | None:
        """A minimal valid set that holds `nodes`, as near the outcome as can be."""
        return nx.find_minimal_d_separator(
            self.back_doors, self.outcome, self.treatment, included=nodes, restricted=among | nodes
        )

    def optimal(self) -> set[str] | None:
        widest = self.causes & self.allowed
        if not self.is_adjusted_by(widest):
            return None
        return widest & connected(self.back_doors, self.outcome, widest)


def is_back_door_set(graph: CausalGraph, treatment: Names, outcome: Names, adjust: Names) -> bool:
    """Pearl's rule: a valid set that holds no consequence of the treatment."""
    effect, nodes = Effect(graph, treatment, outcome), graph.find(adjust)
    return not nodes & effect.consequences and effect.is_adjusted_by(nodes)


def is_adjustment_set(graph: CausalGraph, treatment: Names, outcome: Names, adjust: Names) -> bool:
    """Whether adjusting for these observed nodes gives the effect in every model of the graph."""
    return Effect(graph, treatment, outcome).is_adjusted_by(graph.find(adjust))


def minimal_adjustment_set(
    graph: CausalGraph, treatment: Names, outcome: Names
) -> tuple[str, ...] | None:
    """A valid set from which nothing can be dropped, or None if no set is valid."""
    effect = Effect(graph, treatment, outcome)
    nodes = effect.completion(set(), effect.allowed)
    return None if nodes is None else graph.ordered(nodes)


def optimal_adjustment_set(
    graph: CausalGraph, treatment: Names, outcome: Names
) -> tuple[str, ...] | None:
    """The valid set that gives the least variance, or None if no set is valid.

    With hidden nodes it is the best among the causes of treatment and outcome.
    """
    nodes = Effect(graph, treatment, outcome).optimal()
    return None if nodes is None else graph.ordered(nodes)
