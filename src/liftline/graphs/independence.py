"""Tests of conditional independence, many at a time, each on the rows complete for it.

A query is a row of column numbers: the two variables, then those held fixed. Its evidence is a
column of three numbers: a chi-square statistic, its degrees of freedom, and the rows used.
No degrees of freedom means that the test could not be made.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from liftline.graphs.table import Column, Table

Tests = Callable[[np.ndarray], np.ndarray]

MIN_ROWS = 10
# The variance left in a standardised column that others determine, to rounding.
_DETERMINED = 1e-10
_BATCH_CELLS = 1_000_000
# A table emptier than this says nothing, and would take memory to say it.
_MAX_CELLS_A_ROW = 20
_KNOTS = (0.1, 0.35, 0.65, 0.9)


def p_values(evidence: np.ndarray) -> np.ndarray:
    """NaN where the test could not be made."""
    statistic, freedom, _ = evidence
    return chdtrc(np.where(freedom > 0, freedom, np.nan), statistic)


def effective_rows(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights)) if len(weights) else 0.0


def basis(column: Column, knots: tuple[float, ...]) -> list[np.ndarray]:
    """Regressors: indicators of the categories, or the number and its hinges."""
    if column.levels:
        return [column.values == level for level in range(1, column.levels)]
    seen = column.values[column.present] if column.present.any() else column.values
    corners = np.quantile(seen, knots) if knots else ()
    return [column.values, *((column.values - at).clip(0).astype(np.float32) for at in corners)]


class DataTests:
    """Pearson's chi-square where all variables are discrete, and else Wilks' lambda.

    For two numbers, Wilks' lambda is the test of their partial correlation.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self.knots = _KNOTS if table.levels.any() else ()
        self.widths = np.where(table.levels, table.levels - 1, 1 + len(self.knots))
        self.starts = np.cumsum(self.widths) - self.widths

    def __call__(self, queries: np.ndarray) -> np.ndarray:
        evidence = np.empty((3, len(queries)))
        counted = self.table.levels[queries].all(axis=1)
        if counted.any():
            evidence[:, counted] = self._counted(queries[counted])
        if not counted.all():
            evidence[:, ~counted] = self._regressed(queries[~counted])
        return evidence

    def weighted(self, query: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        size = effective_rows(weights)
        if size < MIN_ROWS:
            return np.array([0, 0, size])
        if self.table.levels[query].all():
            counts = self._counts(query.tolist(), rows, weights * size / weights.sum())
            return _chi_square([counts])[:, 0]
        widths = self._widths(query[None])[0]
        moments = self.covariance(self._places(query[None], widths)[:, 0], rows, weights)
        evidence = wilks(moments[..., None], widths[0], widths[1], np.array([size]))
        if _close_calls(evidence)[0]:
            evidence[0] /= self._dispersion(query, rows, weights)
        return evidence[:, 0]

    def covariance(
        self, places: np.ndarray, rows: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        sums, products = np.zeros(len(places)), np.zeros((len(places), len(places)))
        step = _BATCH_CELLS // len(places) + 1
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            values = np.array([self._design[place].take(block) for place in places], float)
            weighted = values if weights is None else values * weights[start : start + step]
            sums += weighted.sum(axis=1)
            products += weighted @ values.T
        total = (len(rows) if weights is None else weights.sum()) or 1
        return (products - np.outer(sums, sums) / total) / total

    @cached_property
    def _design(self) -> list[np.ndarray]:
        return [row for column in self.table.columns for row in basis(column, self.knots)]

    @cached_property
    def _whole_covariance(self) -> np.ndarray:
        return self.covariance(np.arange(len(self._design)), self.table.all_rows)

    def _widths(self, queries: np.ndarray) -> np.ndarray:
        """A category's chance is never linear in a number, so there the number gets its hinges."""
        discrete = self.table.levels[queries] > 0
        full = discrete.copy()
        full[:, 2:] |= discrete[:, :2].any(axis=1, keepdims=True)
        return np.where(full, self.widths[queries], 1)

    def _places(self, queries: np.ndarray, widths: np.ndarray) -> np.ndarray:
        """Each query's rows of the design, as a column."""
        offsets = np.concatenate([np.arange(width) for width in widths])
        return np.repeat(self.starts[queries.T], widths, axis=0) + offsets[:, None]

    def _regressed(self, queries: np.ndarray) -> np.ndarray:
        evidence, all_widths = np.empty((3, len(queries))), self._widths(queries)
        for group in _equal_rows(all_widths):
            widths = all_widths[group[0]]
            step = max(_BATCH_CELLS // widths.sum() ** 2, 1)
            for batch in np.split(group, range(step, len(group), step)):
                moments, sizes = self._moments(queries[batch], self._places(queries[batch], widths))
                evidence[:, batch] = wilks(moments, widths[0], widths[1], sizes)
        uneven = self.table.levels[queries[:, :2]].any(axis=1) & (queries.shape[1] > 2)
        for place in np.flatnonzero(uneven & _close_calls(evidence)):
            rows = self.table.complete_rows(queries[place])
            evidence[0, place] /= self._dispersion(queries[place], rows, np.ones(len(rows)))
        return evidence

    def _dispersion(self, query: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> float:
        """How much the statistic is inflated when both residuals are large on the same rows.

        A category's variance always moves with its chance, and so with what is held fixed.
        """
        widths = self._widths(query[None])[0]
        first, pair = widths[0], widths[0] + widths[1]
        places = self._places(query[None], widths)[:, 0]
        values = np.array([self._design[place].take(rows) for place in places], float)
        values -= (values @ weights / weights.sum())[:, None]
        moments = (values * weights) @ values.T
        slopes = np.linalg.lstsq(moments[pair:, pair:], moments[pair:, :pair], _DETERMINED)[0]
        sizes = np.ones(len(rows))
        for residuals in np.split(values[:pair] - slopes.T @ values[pair:], [first]):
            precision = np.linalg.pinv((residuals * weights) @ residuals.T, _DETERMINED)
            distances = (residuals * (precision @ residuals)).sum(axis=0)
            sizes *= distances / np.average(distances, weights=weights)
        return max(float(np.average(sizes, weights=weights**2)), 1)

    def _moments(self, queries: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.full(len(queries), self.table.rows)
        moments = self._whole_covariance[places[:, None], places]
        gappy = np.where(self.table.incomplete[queries], queries, -1)
        # Queries with the same incomplete variables share their rows, and so one covariance.
        for group in _equal_rows(np.sort(gappy, axis=1)):
            if gappy[group[0]].max() >= 0:
                rows = self.table.complete_rows(queries[group[0]])
                needed, local = np.unique(places[:, group], return_inverse=True)
                moments[..., group] = self.covariance(needed, rows)[local[:, None], local]
                sizes[group] = len(rows)
        return moments, sizes

    def _counted(self, queries: np.ndarray) -> np.ndarray:
        evidence = np.empty((3, len(queries)))
        for group in _equal_rows(self.table.levels[queries[:, :2]]):
            tables, cells, start = [], 0, 0
            for end, query in enumerate(queries[group].tolist(), 1):
                tables.append(self._counts(query, self.table.complete_rows(query)))
                cells += tables[-1].size
                if cells > _BATCH_CELLS or end == len(group):
                    evidence[:, group[start:end]] = _chi_square(tables)
                    tables, cells, start = [], 0, end
        return evidence

    def _counts(
        self, query: list[int], rows: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Shaped (first's levels, second's levels, strata)."""
        first, second, *given = (self.table.columns[at] for at in query)
        cells: np.ndarray = np.zeros(self.table.rows, np.int32)
        strata = 1
        for column in given:
            cells += column.values * strata
            strata *= column.levels
            if strata > self.table.rows:
                cells = np.unique(cells, return_inverse=True)[1]
                strata = int(cells.max()) + 1
        shape = first.levels, second.levels, strata
        if math.prod(shape) > _MAX_CELLS_A_ROW * max(self.table.rows, 1_000):
            return np.zeros((*shape[:2], 1))
        cells += (first.values * second.levels + second.values) * strata
        cells = cells if len(rows) == len(cells) else cells.take(rows)
        return np.bincount(cells, weights, math.prod(shape)).reshape(shape)


def _close_calls(evidence: np.ndarray) -> np.ndarray:
    """Statistics neither so small nor so large that their dispersion could not matter."""
    statistic, freedom, _ = evidence
    return (statistic > freedom + np.sqrt(2 * freedom)) & (statistic < 200 * freedom)


def _equal_rows(keys: np.ndarray) -> Iterator[np.ndarray]:
    if (keys == keys[0]).all():
        yield np.arange(len(keys))
        return
    groups = defaultdict(list)
    for place, key in enumerate(map(tuple, keys.tolist())):
        groups[key].append(place)
    yield from map(np.array, groups.values())


def _chi_square(tables: list[np.ndarray]) -> np.ndarray:
    counts = np.concatenate(tables, axis=2, dtype=float)
    first, second = counts.sum(axis=1), counts.sum(axis=0)
    totals = first.sum(axis=0)
    expected = first[:, None] * (second / np.where(totals, totals, 1))
    statistic = ((counts - expected) ** 2 / np.where(expected, expected, 1)).sum(axis=(0, 1))
    freedom = ((first > 0).sum(axis=0) - 1) * ((second > 0).sum(axis=0) - 1) * (totals > 0)
    starts = np.cumsum([0, *(table.shape[2] for table in tables[:-1])])
    evidence = np.add.reduceat(np.array([statistic, freedom, totals]), starts, axis=1)
    evidence[1] *= evidence[2] >= MIN_ROWS
    return evidence


def wilks(moments: np.ndarray, first: int, second: int, sizes: np.ndarray) -> np.ndarray:
    """Bartlett's statistic from covariances (d, d, tests) of first, second, then the given."""
    given = len(moments) - first - second
    pair, given_pivots = _swept(moments, given)
    alone = _swept(pair[:first, :first], first)[1]
    rest, second_pivots = _swept(pair, second)
    beside = _swept(rest, first)[1]
    share = np.where(alone > _DETERMINED, beside.clip(1e-300) / alone.clip(_DETERMINED), 1)
    first_rank, second_rank, given_rank = (
        (pivots > _DETERMINED).sum(axis=0) for pivots in (alone, second_pivots, given_pivots)
    )
    spare = sizes - given_rank - (first_rank + second_rank + 3) / 2
    enough = sizes - given_rank - first_rank - second_rank + 2 >= MIN_ROWS
    statistic = (-spare * np.log(share).sum(axis=0)).clip(0)
    return np.array([statistic, first_rank * second_rank * enough, sizes])


def _swept(moments: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Regress out the last `count` variables. Also gives the variance that each had left."""
    pivots = np.empty((count, moments.shape[2]))
    for step in range(count):
        pivots[step] = moments[-1, -1]
        slopes = moments[-1, :-1] / np.where(pivots[step] > _DETERMINED, pivots[step], np.inf)
        moments = moments[:-1, :-1] - moments[:-1, -1:] * slopes
    return moments, pivots
