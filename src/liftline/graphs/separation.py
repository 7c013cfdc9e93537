"""Ancestry, cut edges and open paths, on the directed graph that a `CausalGraph` holds."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, NamedTuple

import networkx as nx

# Few walks visit a node twice, so this many for each path asked for is plenty.
_WALKS_A_PATH = 20


class CommonCause(NamedTuple):
    """The nameless hidden node that a bidirected edge stands for."""

    left: str
    right: str


class Independence(NamedTuple):
    first: str
    second: str
    given: tuple[str, ...]

    def __str__(self) -> str:
        given = f" given {', '.join(self.given)}" if self.given else ""
        return f"{self.first} is independent of {self.second}{given}"


@dataclass(frozen=True)
class OpenPath:
    nodes: tuple[str, ...]
    arrows: tuple[str, ...]

    @property
    def colliders(self) -> tuple[str, ...]:
        meetings = zip(self.nodes[1:], pairwise(self.arrows), strict=False)
        return tuple(node for node, (into, out) in meetings if into != "<-" and out != "->")

    def __str__(self) -> str:
        steps = (f" {arrow} {to}" for arrow, to in zip(self.arrows, self.nodes[1:], strict=True))
        return self.nodes[0] + "".join(steps)


def descendants(dag: nx.DiGraph, nodes: Iterable[Any]) -> set[Any]:
    """`nodes` and all that they cause."""
    return {node for layer in nx.bfs_layers(dag, list(nodes)) for node in layer}


def ancestors(dag: nx.DiGraph, nodes: Iterable[Any]) -> set[Any]:
    """`nodes` and all their causes."""
    return descendants(dag.reverse(copy=False), nodes)


def cut(dag: nx.DiGraph, *, into: Collection[str] = (), out_of: Collection[str] = ()) -> nx.DiGraph:
    result = dag.copy()
    result.remove_edges_from([*dag.in_edges(into), *dag.out_edges(out_of)])
    return result


def connected(dag: nx.DiGraph, sources: set[str], given: set[str]) -> set[Any]:
    """The nodes that an open path from `sources` reaches, including those of `given` it ends at."""
    return {state[0] for state in nx.descendants(_steps(dag, sources, given), "start")}


def open_paths(
    dag: nx.DiGraph, sources: set[str], targets: set[str], given: set[str], *, limit: int = 1
) -> list[OpenPath]:
    steps = _steps(dag, sources, given)
    steps.add_edges_from(((node, way), "end") for node in sorted(targets) for way in ("->", "<-"))
    if "end" not in steps or not nx.has_path(steps, "start", "end"):
        return []
    walks = islice(nx.shortest_simple_paths(steps, "start", "end"), _WALKS_A_PATH * limit)
    simple = (walk[1:-1] for walk in walks if len(dict(walk[1:-1])) == len(walk) - 2)
    return [_path(walk) for walk in islice(simple, limit)]


def _steps(dag: nx.DiGraph, sources: set[str], given: set[str]) -> nx.DiGraph:
    """The moves that keep a path open. A state is a node and the arrow that led to it."""
    opened = ancestors(dag, given)
    steps = nx.DiGraph()
    steps.add_node("start")
    steps.add_edges_from(("start", (node, "<-")) for node in sorted(sources))
    for cause, effect in dag.edges:
        if cause not in given and effect not in sources:
            steps.add_edges_from(((cause, way), (effect, "->")) for way in ("->", "<-"))
        if effect not in given and cause not in sources:
            steps.add_edge((effect, "<-"), (cause, "<-"))
        if effect in opened and cause not in sources:
            steps.add_edge((effect, "->"), (cause, "<-"))
    return steps


def _path(walk: list[tuple[Any, str]]) -> OpenPath:
    named = [
        (node, "<->" if isinstance(previous, CommonCause) else arrow)
        for (previous, _), (node, arrow) in pairwise(walk)
        if not isinstance(node, CommonCause)
    ]
    return OpenPath((walk[0][0], *(node for node, _ in named)), tuple(way for _, way in named))
