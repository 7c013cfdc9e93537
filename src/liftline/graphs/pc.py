"""PC from end to end on numbered variables, with MVPC's second pass where tests are biased."""

from typing import NamedTuple

import numpy as np

from liftline.graphs.independence import Tests
from liftline.graphs.knowledge import Knowledge
from liftline.graphs.missingness import CorrectedTests
from liftline.graphs.orientation import collider_tests, find_colliders, orient
from liftline.graphs.search import Given, Pair, Search


class Pattern(NamedTuple):
    directed: set[Pair]
    undirected: set[Pair]
    untested: list[Pair]
    corrected: list[Pair]


def pc(
    tests: Tests, search: Search, knowledge: Knowledge, corrected: CorrectedTests | None = None
) -> Pattern:
    def usable(a: int, b: int) -> np.ndarray:
        return ~(knowledge.later[:, a] & knowledge.later[:, b])

    size = len(knowledge.required)
    fixed = knowledge.required | knowledge.required.T
    possible = ~(knowledge.forbidden & knowledge.forbidden.T | np.eye(size, dtype=bool))
    p_value, strength = search.associations(tests, np.argwhere(np.triu(possible)), size)
    adjacent = possible & ~(p_value > search.alpha) | fixed
    tested = ~fixed & ~np.isnan(p_value)
    separators = search.thin(tests, adjacent, _pairs(adjacent & tested), strength, usable)
    removed: dict[Pair, Given] = {}
    if corrected is not None:
        suspects = _pairs(adjacent & tested & _share_an_effect(adjacent, corrected.causes))
        removed = search.thin(corrected, adjacent, suspects, strength, usable, start=0)
    colliders = []
    known = adjacent & (tested | fixed)
    # After a stop, false edges would make false colliders, and a great many.
    if search.affords(collider_tests(known)):
        colliders = find_colliders(
            search, corrected or tests, known, separators | removed, strength
        )
    directed = orient(adjacent, colliders, knowledge, propagate=not search.stopped)
    undirected = set(_pairs(adjacent)) - directed - {(b, a) for a, b in directed}
    return Pattern(directed, undirected, _pairs(adjacent & ~tested & ~fixed), sorted(removed))


def _pairs(matrix: np.ndarray) -> list[Pair]:
    return [(a, b) for a, b in np.argwhere(np.triu(matrix)).tolist()]


def _share_an_effect(adjacent: np.ndarray, causes: dict[int, list[int]]) -> np.ndarray:
    """Dropping rows joins only two causes of one variable, or of one variable's gaps."""
    shared = adjacent.astype(np.float32) @ adjacent > 0
    for found in causes.values():
        shared[np.ix_(found, found)] = True
    return shared
