"""The edge search of PC, in the order-independent form of Colombo and Maathuis (2014)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, combinations, compress, count, filterfalse, islice, zip_longest

import numpy as np

from liftline.graphs.independence import Tests, p_values

Pair = tuple[int, int]
Given = tuple[int, ...]

# These bound the memory of one batch.
_ROUND_PAIRS, _ROUND_TESTS = 2_000, 100_000


@dataclass
class Search:
    """Runs tests and keeps their account. Tests given nothing are not held to `max_tests`."""

    alpha: float
    max_tests: int
    max_given: int | None = None
    tests_run: int = 0
    spent: int = 0
    stopped: bool = False
    skipped: int = 0
    first_skipped: list[int] = field(default_factory=list)

    def run(self, tests: Tests, queries: np.ndarray) -> np.ndarray:
        evidence = tests(queries)
        self.tests_run += len(queries)
        if queries.shape[1] > 2:
            self.spent += len(queries)
        skipped = queries[evidence[1] == 0]
        self.skipped += len(skipped)
        if len(skipped) and not self.first_skipped:
            self.first_skipped = skipped[0].tolist()
        return evidence

    def affords(self, tests: int) -> bool:
        """Whether so many more tests fit in the limit. If they do not, the search stops."""
        self.stopped |= self.spent + tests > self.max_tests
        return not self.stopped

    def associations(self, tests: Tests, pairs: np.ndarray, size: int) -> np.ndarray:
        """Matrices of each pair's p-value and strength, given nothing. NaN if it has no test."""
        found = np.full((2, size, size), np.nan)
        if len(pairs):
            statistic, freedom, rows = evidence = self.run(tests, pairs)
            values = p_values(evidence), (statistic - freedom) / rows.clip(1)
            found[:, pairs[:, 0], pairs[:, 1]] = found[:, pairs[:, 1], pairs[:, 0]] = values
        return found

    def thin(
        self,
        tests: Tests,
        adjacent: np.ndarray,
        pairs: list[Pair],
        strength: np.ndarray,
        usable: Callable[[int, int], np.ndarray],
        start: int = 1,
    ) -> dict[Pair, Given]:
        """Remove from `adjacent` those of `pairs` that some neighbours separate, and say which."""
        separators: dict[Pair, Given] = {}
        for size in count(start):
            degree = adjacent.sum(axis=1).tolist()
            pairs = [(a, b) for a, b in pairs if max(degree[a], degree[b]) > size]
            if not pairs or (self.max_given is not None and size > self.max_given):
                break
            # Neighbours are fixed for the whole level, so no removal bears on another.
            before = adjacent.copy()
            for first in range(0, len(pairs), _ROUND_PAIRS):
                candidates = {
                    pair: subsets(before, pair, size, strength, usable(*pair))
                    for pair in pairs[first : first + _ROUND_PAIRS]
                }
                for (a, b), given in self._separate(tests, candidates, size).items():
                    adjacent[a, b] = adjacent[b, a] = False
                    separators[a, b] = given
                if self.stopped:
                    return separators
            pairs = [pair for pair in pairs if pair not in separators]
        return separators

    def _separate(
        self, tests: Tests, candidates: dict[Pair, Iterator[Given]], size: int
    ) -> dict[Pair, Given]:
        """Try each pair's sets in growing batches, as the first few usually settle it."""
        found, batch = {}, 1
        while candidates:
            drawn = {pair: list(islice(sets, batch)) for pair, sets in candidates.items()}
            drawn = {pair: sets for pair, sets in drawn.items() if sets}
            if size and not self.affords(sum(map(len, drawn.values()))):
                break
            for pair, (p_value, given) in self.best(tests, drawn, size).items():
                if p_value > self.alpha:
                    found[pair] = given
            candidates = {
                pair: candidates[pair]
                for pair, sets in drawn.items()
                if len(sets) == batch and pair not in found
            }
            batch = min(3 * batch, _ROUND_TESTS // max(len(candidates), 1) + 1)
        return found

    def best(
        self, tests: Tests, drawn: dict[Pair, list[Given]], size: int
    ) -> dict[Pair, tuple[float, Given]]:
        """For each pair, its set with the highest p-value. All sets have `size` members."""
        if not drawn:
            return {}
        lengths = np.array([len(sets) for sets in drawn.values()])
        members = np.fromiter(chain.from_iterable(chain.from_iterable(drawn.values())), int)
        queries = np.hstack(
            [np.repeat(list(drawn), lengths, axis=0), members.reshape(lengths.sum(), size)]
        )
        values = np.nan_to_num(p_values(self.run(tests, queries)), nan=-1)
        best = {}
        for (pair, sets), end in zip(drawn.items(), lengths.cumsum().tolist(), strict=True):
            own = values[end - len(sets) : end]
            best[pair] = own[place := own.argmax()], sets[place]
        return best


def subsets(
    adjacent: np.ndarray, pair: Pair, size: int, strength: np.ndarray, usable: np.ndarray
) -> Iterator[Given]:
    """Each set of one end's neighbours once. Those tied most to both ends come first."""
    a, b = pair
    near = (adjacent[a] | adjacent[b]) & usable
    near[a] = near[b] = False
    order = near.nonzero()[0]
    order = order[(-np.minimum(strength[a], strength[b])[order]).argsort()]
    if size <= 1:
        return combinations(order.tolist(), size)
    ranked = order.tolist()
    marks = sorted((adjacent[end][order].tolist() for end in pair), reverse=True)
    one, other = (list(compress(ranked, own)) for own in marks)
    fresh = filterfalse(set(one).issuperset, combinations(other, size))
    return filter(None, chain.from_iterable(zip_longest(combinations(one, size), fresh)))
