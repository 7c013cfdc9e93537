"""Nearest rows in a pool, along one score or among several coordinates.

A search returns, for each query, `count` places in the pool, with -1 where none is in `reach`.
Without replacement the queries take turns, in their order, one match at a time.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from liftline.numerics.arrays import Floats, Ints
from liftline.numerics.compiler import compiled

_LINE_WINDOW = 32
_SPACE_WINDOW = 16
_FIRST_CANDIDATES = 4


class Line:
    """Points are (rows, 1)."""

    def __init__(self, pool: Floats) -> None:
        self.order = np.argsort(pool[:, 0])
        self.ordered = pool[self.order, 0]

    def nearest(self, queries: Floats, count: int, reach: float, *, replace: bool) -> Ints:
        scores = np.ascontiguousarray(queries[:, 0])
        found = _walk(self.ordered, scores, self._places(scores), count, reach, replace)
        return np.where(found < 0, -1, self.order[found])

    def totals(self, queries: Floats, values: Floats, reach: float) -> tuple[Floats, Ints]:
        """The sum of the pool's `values` over a few rows around each query, and their number."""
        order = np.argsort(queries[:, 0])
        scores = queries[order, 0]
        first, middle, last = (
            np.searchsorted(self.ordered, scores + by) for by in (-reach, 0, reach)
        )
        start = np.maximum(first, middle - _LINE_WINDOW // 2)
        stop = np.minimum(last, middle + _LINE_WINDOW // 2)
        running = np.append(0, values[self.order].cumsum())
        totals, counts = np.empty(len(order)), np.empty(len(order), np.intp)
        totals[order], counts[order] = running[stop] - running[start], stop - start
        return totals, counts

    def _places(self, scores: Floats) -> Ints:
        # Searching in order stays in the cache, which more than pays for the sort.
        order, places = np.argsort(scores), np.empty(len(scores), np.intp)
        places[order] = np.searchsorted(self.ordered, scores[order])
        return places


class Space:
    """Points are (rows, coordinates)."""

    def __init__(self, pool: Floats) -> None:
        self.pool = pool

    @cached_property
    def tree(self) -> KDTree:
        return _tree(self.pool)

    def nearest(self, queries: Floats, count: int, reach: float, *, replace: bool) -> Ints:
        if replace:
            return _query(self.tree, queries, count, reach)
        found, used = np.full((len(queries), count), -1), np.zeros(len(self.pool), bool)
        for turn in range(count):
            waiting = np.arange(len(queries))
            # Those whose candidates were all taken ask again, of what is left, for more.
            while len(waiting) and len(left := np.flatnonzero(~used)):
                asked = min(len(left), _FIRST_CANDIDATES * (len(queries) // len(waiting)))
                near = _query(_tree(self.pool[left]), queries[waiting], asked, reach)
                found[waiting, turn] = taken = _claim(np.where(near < 0, -1, left[near]), used)
                waiting = waiting[(taken < 0) & (near[:, -1] >= 0)]
        return found

    def totals(self, queries: Floats, values: Floats, reach: float) -> tuple[Floats, Ints]:
        """The sum of the pool's `values` over a few rows around each query, and their number."""
        near = _query(self.tree, queries, _SPACE_WINDOW, reach, slack=3)
        return np.append(values, 0)[near].sum(axis=1), (near >= 0).sum(axis=1)


def _tree(points: Floats) -> KDTree:
    return KDTree(points, leafsize=32, balanced_tree=False)


def _query(tree: KDTree, queries: Floats, count: int, reach: float, slack: float = 0) -> Ints:
    # Neighbouring queries visit the same leaves, so taking them together stays in the cache.
    order, near = _tree(queries).indices, np.empty((len(queries), count), np.intp)
    found = tree.query(queries[order], count, slack, distance_upper_bound=reach, workers=-1)[1]
    near[order] = found.reshape(-1, count)
    return np.where(near == tree.n, -1, near)


@compiled
def _claim(candidates: Ints, used: np.ndarray) -> Ints:
    taken = np.full(len(candidates), -1)
    for row in range(len(candidates)):
        for place in candidates[row]:
            if place >= 0 and not used[place]:
                taken[row], used[place] = place, True
                break
    return taken


@compiled
def _follow(links: Ints, place: int) -> int:
    """The first unused place in the links' direction, shortening the path on the way."""
    while links[place] != place:
        links[place] = links[links[place]]
        place = links[place]
    return place


@compiled
def _walk(
    ordered: Floats, scores: Floats, places: Ints, count: int, reach: float, replace: bool
) -> Ints:
    padded = np.concatenate((np.array([-np.inf]), ordered, np.array([np.inf])))
    downward, upward = np.arange(len(padded)), np.arange(len(padded))
    lower, upper = places.copy(), places + 1
    found = np.full((len(scores), count), -1)
    for turn in range(count):
        for row, score in enumerate(scores):
            below, above = _follow(downward, lower[row]), _follow(upward, upper[row])
            place = below if score - padded[below] <= padded[above] - score else above
            if abs(padded[place] - score) > reach:
                continue
            found[row, turn] = place - 1
            if not replace:
                downward[place], upward[place] = place - 1, place + 1
            elif place == below:
                lower[row] = place - 1
            else:
                upper[row] = place + 1
    return found
