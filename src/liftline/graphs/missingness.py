"""Why values are missing, and tests that undo the bias of dropping rows (Tu et al., 2019)."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import expit

from liftline.graphs.independence import DataTests, basis
from liftline.graphs.permutation import Moments, Redrawn
from liftline.graphs.search import Search
from liftline.graphs.table import Column, Table
from liftline.numerics.linear import LogitFit

CORRECTIONS = ("auto", "permutation", "weighting", "none")
ASSUMPTIONS = (
    "No column's own value decides whether it is missing.",
    "A gap causes no value and no other gap.",
    "The causes of the gaps are among the columns searched.",
    "An independence among the observed rows also holds among the unobserved ones.",
)
_VERDICTS = {
    "MCAR": "no column predicts them",
    "MAR": "only complete columns predict them",
    "MNAR": "columns that have gaps themselves predict them",
}
# No row stands for more than a hundred.
_LEAST_CHANCE = 0.01


@dataclass(frozen=True)
class Missingness:
    """For each incomplete column, the share of it that is missing and the causes of that."""

    shares: dict[str, float]
    causes: dict[str, tuple[str, ...]]
    assumptions: tuple[str, ...] = ASSUMPTIONS

    @property
    def mechanism(self) -> str:
        causes = set().union(*self.causes.values())
        return "MNAR" if causes & set(self.shares) else "MAR" if causes else "MCAR"

    def __str__(self) -> str:
        lines = [f"The gaps look {self.mechanism}: {_VERDICTS[self.mechanism]}."]
        for name, share in self.shares.items():
            causes = ", ".join(self.causes[name]) or "nothing found"
            lines.append(f"  {name}: {share:.1%} missing, depending on {causes}")
        lines.append("Assumed, as the data cannot show it:")
        return "\n".join(lines + [f"  {assumption}" for assumption in self.assumptions])


def find_causes(table: Table, search: Search) -> dict[int, list[int]]:
    """The parents of each incomplete column's indicator, by PC's search on its edges alone."""
    size, gappy = len(table.names), np.flatnonzero(table.incomplete).tolist()
    everywhere = np.ones(table.rows, bool)
    flags = [Column(table.columns[at].present.astype(np.int32), everywhere, 2) for at in gappy]
    tests = DataTests(Table(table.names, table.columns + flags))
    pairs = [(size + flag, at) for flag, own in enumerate(gappy) for at in range(size) if at != own]
    # One false cause would change the verdict on the whole table, so the level is shared out.
    strict = replace(search, alpha=search.alpha / max(len(pairs), 1))
    p_value, strength = strict.associations(tests, np.array(pairs), size + len(gappy))
    adjacent = p_value <= strict.alpha
    adjacent[:size] = False
    strength[:size] = np.inf
    usable = np.arange(len(adjacent)) < size
    linked = [pair for pair in pairs if adjacent[pair]]
    strict.thin(tests, adjacent, linked, strength, lambda *_: usable)
    search.tests_run, search.spent = strict.tests_run, strict.spent
    search.stopped = strict.stopped
    return {at: np.flatnonzero(adjacent[size + flag]).tolist() for flag, at in enumerate(gappy)}


def describe(table: Table, causes: dict[int, list[int]]) -> Missingness:
    names = table.names
    return Missingness(
        {names[at]: float(1 - table.columns[at].present.mean()) for at in causes},
        {names[at]: tuple(names[cause] for cause in found) for at, found in causes.items()},
    )


class CorrectedTests:
    """Tests on the distribution that the variables would have had without gaps."""

    def __init__(self, tests: DataTests, causes: dict[int, list[int]], correction: str) -> None:
        self.tests, self.table, self.causes = tests, tests.table, causes
        self.permute = correction != "weighting"
        self.driven = np.array([bool(causes.get(at)) for at in range(len(self.table.names))])
        self._chance = cache(self._fit_chance)
        self._moments = cache(self._permuted_moments)

    def __call__(self, queries: np.ndarray) -> np.ndarray:
        evidence = np.empty((3, len(queries)))
        biased = self.driven[queries].any(axis=1)
        evidence[:, ~biased] = self.tests(queries[~biased])
        for place in np.flatnonzero(biased):
            evidence[:, place] = self._corrected(queries[place])
        return evidence

    def _drivers(self, variables: tuple[int, ...]) -> tuple[int, ...]:
        """The causes of these variables' gaps, the causes of those causes' gaps, and so on."""
        found: set[int] = set()
        fresh = set(variables)
        while fresh := {cause for at in fresh for cause in self.causes.get(at, ())} - found:
            found |= fresh
        return tuple(sorted(found))

    def _corrected(self, query: np.ndarray) -> np.ndarray:
        involved = tuple(sorted({*query.tolist(), *self._drivers(tuple(query))}))
        if self.permute and (moments := self._moments(involved)):
            return moments.test(np.searchsorted(involved, query))
        return self.tests.weighted(query, *self._weights(involved))

    def _permuted_moments(self, variables: tuple[int, ...]) -> Moments | None:
        """None for categories, and where variables drive each other's gaps in a ring."""
        drivers = self._drivers(variables)
        if drivers == variables or self.table.levels[list(variables)].any():
            return None
        rows = self.table.complete_rows(variables)
        seen = Moments(self.tests.covariance(self.tests.starts[list(variables)], rows), len(rows))
        if not drivers:
            return seen
        unbiased = self._moments(drivers)
        return unbiased and Redrawn(seen, np.searchsorted(variables, drivers), unbiased)

    def _weights(self, variables: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The complete rows, and the density ratio of each: one over its chance of being so."""
        rows = self.table.complete_rows(variables)
        weights = np.ones(len(rows))
        for at in variables:
            if self.driven[at]:
                weights /= self._chance(at)[rows]
        return rows, weights

    def _fit_chance(self, variable: int) -> np.ndarray:
        """Each row's chance that `variable` is observed, given the causes of its gaps."""
        causes = [self.table.columns[at] for at in self.causes[variable]]
        rows = self.table.complete_rows(self.causes[variable])
        observed = self.table.columns[variable].present[rows]
        chance = np.ones(self.table.rows)
        if not len(observed):
            return chance
        if all(cause.levels for cause in causes):
            codes = np.array([cause.values[rows] for cause in causes])
            cell = np.unique(codes, axis=1, return_inverse=True)[1]
            chance[rows] = (np.bincount(cell, observed) / np.bincount(cell))[cell]
        else:
            pieces = int(np.clip(len(observed) ** (1 / 3), 3, 30))
            knots = tuple(np.arange(1, pieces) / pieces)
            terms = [row[rows] for cause in causes for row in basis(cause, knots)]
            if len(causes) > 1:
                # Causes often act through one score, in a way that no sum of curves can follow.
                lines = [row[rows] for cause in causes for row in basis(cause, ())]
                score = Column(_log_odds(lines, observed), np.ones(len(rows), bool), 0)
                terms += basis(score, knots)
            chance[rows] = expit(_log_odds(terms, observed))
        return chance.clip(_LEAST_CHANCE)


def _log_odds(terms: list[np.ndarray], target: np.ndarray) -> np.ndarray:
    design = np.vstack([np.ones(len(target)), *terms]).T
    return design @ LogitFit.of(design, target.astype(np.intp), 2, design[:, 0]).coefficients[0]
