"""Directions for a skeleton: colliders, best supported first, and then Meek's rules."""

from collections import defaultdict
from itertools import combinations, islice

import networkx as nx
import numpy as np

from liftline.graphs.independence import Tests, p_values
from liftline.graphs.knowledge import Knowledge
from liftline.graphs.search import Given, Pair, Search, subsets

# The sets of one size that are tried for a pair, beside the one that separated it.
_RIVAL_SETS = 4


def collider_tests(adjacent: np.ndarray) -> int:
    """About how many tests `find_colliders` needs: one for each middle, and each pair's rivals."""
    middles = np.triu(adjacent.astype(np.float32) @ adjacent, 1)[~adjacent]
    return int(middles.sum() + 2 * _RIVAL_SETS * np.count_nonzero(middles))


def find_colliders(
    search: Search,
    tests: Tests,
    adjacent: np.ndarray,
    separators: dict[Pair, Given],
    strength: np.ndarray,
) -> list[tuple[int, int, int]]:
    """Each a -> middle <- b, the best supported first.

    The set that separates a and b best must lack the middle (Ramsey, 2016), and adding the middle
    must tie them again. Without that, a merely weak tie would pass for a collider.
    """
    middles = defaultdict(list)
    for middle, row in enumerate(adjacent):
        for a, b in combinations(np.flatnonzero(row).tolist(), 2):
            if not adjacent[a, b]:
                middles[a, b].append(middle)
    best = _best_separators(
        search, tests, adjacent, {p: separators.get(p, ()) for p in middles}, strength
    )
    contrasts: dict[int, list[Given]] = defaultdict(list)
    for pair, given in best.items():
        contrasts[len(given)] += [(*pair, at, *given) for at in middles[pair] if at not in given]
    ranked = []
    for queries in filter(None, contrasts.values()):
        evidence = search.run(tests, np.array(queries))
        for (a, b, middle, *_), p_value, statistic in zip(
            queries, p_values(evidence), evidence[0], strict=True
        ):
            if not p_value > search.alpha:
                ranked.append((np.nan_to_num(p_value, nan=1), -statistic, a, middle, b))
    return [collider[2:] for collider in sorted(ranked)]


def _best_separators(
    search: Search,
    tests: Tests,
    adjacent: np.ndarray,
    known: dict[Pair, Given],
    strength: np.ndarray,
) -> dict[Pair, Given]:
    rivals: dict[int, dict[Pair, list[Given]]] = defaultdict(dict)
    everything = np.ones(len(adjacent), bool)
    for pair, given in known.items():
        for size in range(len(given) + 2):
            sets = subsets(adjacent, pair, size, strength, everything)
            if drawn := list(islice(sets, _RIVAL_SETS)):
                rivals[size][pair] = drawn
        rivals[len(given)].setdefault(pair, []).append(given)
    best: dict[Pair, tuple[float, Given]] = {}
    for size in sorted(rivals):
        for pair, found in search.best(tests, rivals[size], size).items():
            if found[0] > best.get(pair, (search.alpha,))[0]:
                best[pair] = found
    return {pair: given for pair, (_, given) in best.items()}


def orient(
    adjacent: np.ndarray,
    colliders: list[tuple[int, int, int]],
    knowledge: Knowledge,
    propagate: bool,
) -> set[Pair]:
    """The edges that get a direction. They never form a cycle or contradict `knowledge`."""
    arrows = nx.DiGraph(np.argwhere(knowledge.required).tolist())
    arrows.add_nodes_from(range(len(adjacent)))
    _add_together(
        arrows, {(a, b) for a, b in np.argwhere(adjacent & knowledge.forbidden.T).tolist()}
    )
    for a, middle, b in colliders:
        if not any(
            knowledge.forbidden[end, middle] or nx.has_path(arrows, middle, end) for end in (a, b)
        ):
            arrows.add_edges_from([(a, middle), (b, middle)])
    if not propagate:
        return set(arrows.edges)
    near = [set(np.flatnonzero(row).tolist()) for row in adjacent]
    allowed = np.argwhere(adjacent & ~knowledge.forbidden).tolist()
    while _add_together(arrows, {(a, b) for a, b in allowed if _compelled(arrows, near, a, b)}):
        pass
    return set(arrows.edges)


def _add_together(arrows: nx.DiGraph, proposed: set[Pair]) -> bool:
    """Add those that lie on no cycle, so that among rivals none wins by coming first."""
    proposed = proposed - set(arrows.edges)
    arrows.add_edges_from(proposed)
    parts = enumerate(nx.strongly_connected_components(arrows))
    part = {node: number for number, nodes in parts for node in nodes}
    circular = {(a, b) for a, b in proposed if part[a] == part[b]}
    arrows.remove_edges_from(circular)
    return circular != proposed


def _compelled(arrows: nx.DiGraph, near: list[set[int]], a: int, b: int) -> bool:
    """Whether one of Meek's four rules turns a -- b into a -> b."""
    if arrows.has_edge(a, b) or arrows.has_edge(b, a):
        return False
    into_a, out_of_a, into_b = set(arrows.pred[a]), set(arrows[a]), set(arrows.pred[b])
    loose = near[a] - into_a - out_of_a
    return bool(
        into_a - near[b]
        or out_of_a & into_b
        or any(d not in near[c] for c, d in combinations(loose & into_b, 2))
        or any(loose & set(arrows.pred[c]) - near[b] - {b} for c in into_b & near[a])
    )
