"""Ways round a hidden common cause: front doors and instruments."""

from dataclasses import dataclass
from typing import Literal

import networkx as nx

from liftline.graphs.adjustment import Effect
from liftline.graphs.graph import CausalGraph
from liftline.graphs.separation import OpenPath, ancestors, connected, cut, descendants, open_paths
from liftline.names import Names


@dataclass(frozen=True)
class Strategy:
    """How to estimate an effect. `unplaced` is the part of `adjust` that the graph lacks."""

    kind: Literal["adjustment", "front_door", "instrument"]
    adjust: tuple[str, ...] = ()
    mediators: tuple[str, ...] = ()
    instruments: tuple[str, ...] = ()
    unplaced: tuple[str, ...] = ()


def find_front_door(graph: CausalGraph, treatment: Names, outcome: Names) -> Strategy | None:
    """Mediators that meet the front-door criterion, and what to adjust for beside them."""
    return front_door(Effect(graph, treatment, outcome), set())


def find_instruments(graph: CausalGraph, treatment: Names, outcome: Names) -> Strategy | None:
    """Instruments that are valid alone and together, and what to adjust for beside them."""
    return instruments(Effect(graph, treatment, outcome), set())


def front_door(effect: Effect, features: set[str]) -> Strategy | None:
    adjust = features
    if not _mediators(effect, adjust):
        causes = effect.causes | ancestors(effect.graph.dag, features)
        adjust = features | (causes & effect.allowed - effect.consequences)
        if not _mediators(effect, adjust):
            return None
        for node in effect.graph.ordered(adjust - features):
            if _mediators(effect, adjust - {node}):
                adjust = adjust - {node}
    mediators = _mediators(effect, adjust)
    for node in reversed(effect.graph.ordered(mediators)):
        mediators = _mediators(effect, adjust, mediators - {node}) or mediators
    ordered = effect.graph.ordered
    return Strategy("front_door", ordered(adjust), mediators=ordered(mediators))


def _mediators(effect: Effect, adjust: set[str], among: set[str] | None = None) -> set[str]:
    """The largest front-door set given `adjust`, or an empty one if there is none."""
    dag, treatment, outcome = effect.graph.dag, effect.treatment, effect.outcome
    if among is None:
        among = effect.causal_nodes - effect.graph.hidden - outcome
    nodes = among - connected(cut(dag, out_of=treatment), treatment, adjust)
    while confounded := nodes & connected(cut(dag, out_of=nodes), outcome, adjust | treatment):
        nodes -= confounded
    return set() if outcome & descendants(cut(dag, out_of=nodes), treatment) else nodes


def instruments(effect: Effect, features: set[str]) -> Strategy | None:
    graph = effect.graph
    earlier = effect.allowed - effect.consequences
    excluded = cut(graph.dag, out_of=effect.treatment)
    valid = {}
    for node in reversed(graph.ordered(earlier)):
        adjust = nx.find_minimal_d_separator(
            excluded, effect.outcome, node, included=features - {node}, restricted=earlier - {node}
        )
        if adjust is not None and not nx.is_d_separator(excluded, node, effect.treatment, adjust):
            valid[node] = adjust
    if not valid:
        return None
    # A direct cause of the treatment is stronger than a cause of it or a proxy for it.
    direct = {cause for cause, _ in graph.dag.in_edges(effect.treatment)}
    best = min(valid, key=lambda node: (node not in direct, len(valid[node] - features)))
    adjust = valid[best]
    others = [node for node in valid if node != best and node in direct and valid[node] == adjust]
    return Strategy("instrument", graph.ordered(adjust), instruments=(best, *others))


def biasing_path(effect: Effect, strategy: Strategy, features: set[str]) -> OpenPath | None:
    """A path that `strategy` needs closed, and that is open once `features` are adjusted for."""
    dag, treatment, outcome = effect.graph.dag, effect.treatment, effect.outcome
    mediators, instruments = set(strategy.mediators), set(strategy.instruments)
    given = (features | set(strategy.adjust)) - instruments
    if strategy.kind == "adjustment":
        paths = open_paths(effect.back_doors, treatment, outcome, given)
    elif strategy.kind == "instrument":
        paths = open_paths(cut(dag, out_of=treatment), instruments, outcome, given)
    else:
        paths = open_paths(cut(dag, out_of=treatment), treatment, mediators, given)
        paths += open_paths(cut(dag, out_of=mediators), mediators, outcome, given | treatment)
    return paths[0] if paths else None
