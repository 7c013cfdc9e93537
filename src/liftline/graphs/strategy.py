"""The guard of an analysis: choose its estimator from the graph, and refuse harmful features."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import networkx as nx

from liftline.errors import LiftlineError
from liftline.graphs.adjustment import Effect
from liftline.graphs.designs import Strategy, biasing_path, front_door, instruments
from liftline.graphs.graph import CausalGraph
from liftline.graphs.identification import identify
from liftline.graphs.separation import descendants
from liftline.names import joined, match


def choose_strategy(
    graph: CausalGraph,
    treatment: str,
    outcome: str,
    *,
    available: Collection[str],
    adjust: Sequence[str] | None = None,
) -> Strategy:
    """Adjustment if the graph allows it, else a front door, else instruments.

    `available` are the columns that exist: other nodes count as hidden. Without `adjust`, the set
    is the optimal one. With it, those names are checked, kept in their order and completed, but
    for one that serves as the instrument. Names come back as the caller spells them.
    """
    asked = {name: match(name, graph.nodes) for name in adjust or ()}
    features = {node for node in asked.values() if node is not None}
    columns = {node: name for node in graph.nodes if (name := match(node, available)) is not None}
    columns |= {node: name for name, node in asked.items() if node is not None}
    effect = Effect(graph.measuring([*columns, treatment, outcome]), treatment, outcome)
    _refuse_misplaced(effect, features)
    strategy = _adjustment(effect, None if adjust is None else features)
    strategy = strategy or _way_round(effect, features)
    if strategy is None:
        raise _no_strategy(effect, graph, treatment, outcome)
    kept = [name for name, node in asked.items() if node not in strategy.instruments]
    return replace(
        strategy,
        adjust=(*kept, *(columns[node] for node in strategy.adjust if node not in features)),
        mediators=tuple(columns[node] for node in strategy.mediators),
        instruments=tuple(columns[node] for node in strategy.instruments),
        unplaced=tuple(name for name, node in asked.items() if node is None),
    )


def _refuse_misplaced(effect: Effect, features: set[str]) -> None:
    for node in effect.graph.ordered(features):
        if node in effect.treatment | effect.outcome:
            raise LiftlineError(f"{node!r} is the treatment or the outcome. Do not adjust for it.")
        if node in effect.consequences:
            path = nx.shortest_path(effect.graph.dag, min(effect.treatment), node)
            raise LiftlineError(
                f"{node!r} is a consequence of the treatment: {' -> '.join(path)}. Adjusting for "
                "it can bias the effect, and it is not known when the treatment is chosen. "
                "Leave it out."
            )
        if node in effect.graph.hidden:
            raise LiftlineError(
                f"The graph marks {node!r} as hidden, so it cannot be adjusted for. Leave it out, "
                "or remove the mark."
            )


def _adjustment(effect: Effect, features: set[str] | None) -> Strategy | None:
    ordered, earlier = effect.graph.ordered, effect.allowed - effect.consequences
    if features is None:
        nodes = effect.optimal()
        return None if nodes is None else Strategy("adjustment", ordered(nodes))
    # Causes of the treatment or the outcome never stand in the way of a valid set; others may.
    required = effect.completion(features & effect.causes, earlier)
    if required is None:
        return None
    nodes = features if effect.is_adjusted_by(features) else effect.completion(features, required)
    if nodes is None:
        _refuse_opened(effect, Strategy("adjustment", ordered(required)), features)
        return None
    return Strategy("adjustment", ordered(nodes))


def _way_round(effect: Effect, features: set[str]) -> Strategy | None:
    if strategy := front_door(effect, features) or instruments(effect, features):
        return strategy
    if features and (unspoilt := _way_round(effect, set())):
        _refuse_opened(effect, unspoilt, features)
        raise LiftlineError(
            f"With {joined(sorted(features))} held fixed, no instrument moves the treatment. "
            f"Leave out what lies between it and {joined(unspoilt.instruments)}."
        )
    return None


def _refuse_opened(effect: Effect, strategy: Strategy, features: set[str]) -> None:
    if (path := biasing_path(effect, strategy, features)) is None:
        return
    dag, extra = effect.graph.dag, features - {*strategy.adjust, *strategy.instruments}
    opened = [node for node in path.colliders if descendants(dag, [node]) & extra]
    shut = [n for n in opened if descendants(dag, [n]).isdisjoint(strategy.adjust)] or opened
    culprits = effect.graph.ordered(extra & descendants(dag, shut))
    raise LiftlineError(
        f"Adjusting for {joined(culprits)} opens a biasing path: {path}. Holding fixed a common "
        f"effect ({joined(shut)}), or a consequence of one, ties its causes together. "
        f"Leave out {joined(culprits)}."
    )


def _no_strategy(effect: Effect, drawn: CausalGraph, treatment: str, outcome: str) -> LiftlineError:
    """Raises NotIdentifiable, or else returns the error for an effect that only a formula gives."""
    absent = drawn.ordered(effect.causes & effect.graph.hidden - drawn.hidden)
    note = f" No column is named {joined(absent)}, which counts as hidden." if absent else ""
    try:
        formula = identify(effect.graph, treatment, outcome)
    except LiftlineError as error:
        error.args = (f"{error}{note}",)
        raise
    if not effect.causal_nodes:
        return LiftlineError(
            f"The graph has no path from {treatment!r} to {outcome!r}, so it says that there is "
            "no effect. Check the direction of its edges."
        )
    return LiftlineError(
        f"No adjustment set, front door or instrument gives this effect.{note} Only the general "
        f"formula applies: {formula}. On discrete data, `liftline graph identify --data` "
        "evaluates it."
    )
