"""Learn a graph's equivalence class from a table, with or without gaps."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError, LiftlineWarning
from liftline.graphs.graph import CausalGraph, Edge
from liftline.graphs.independence import MIN_ROWS, DataTests
from liftline.graphs.knowledge import Edges, Knowledge
from liftline.graphs.missingness import (
    CORRECTIONS,
    CorrectedTests,
    Missingness,
    describe,
    find_causes,
)
from liftline.graphs.parsing import quoted
from liftline.graphs.pc import Pattern, pc
from liftline.graphs.search import Pair, Search
from liftline.graphs.table import Column, Table, prepare
from liftline.names import Names, find, joined

# The most columns and tests. On complete numbers a test reads one covariance matrix; any other
# test reads the rows.
_LIMITS_ON_MOMENTS, LIMITS_ON_ROWS = (2_000, 5_000_000), (500, 250_000)


@dataclass(frozen=True, repr=False)
class Discovery:
    """The edges found. The data cannot tell which way the `undirected` ones run."""

    nodes: tuple[str, ...]
    directed: tuple[Edge, ...]
    undirected: tuple[Edge, ...]
    missingness: Missingness | None
    corrected: tuple[Edge, ...]
    untested: tuple[Edge, ...]
    tests: int
    complete: bool
    notes: tuple[str, ...]
    stability: pd.DataFrame | None = field(compare=False)

    def skeleton(self) -> set[frozenset[str]]:
        return {frozenset(edge) for edge in self.directed + self.undirected}

    def graph(self) -> CausalGraph:
        if self.undirected:
            loose = "; ".join(f"{left} -- {right}" for left, right in self.undirected[:10])
            raise LiftlineError(
                f"The data leave some directions open: {loose}. Settle them with `tiers` or "
                "`required`."
            )
        return CausalGraph(self.directed, nodes=self.nodes)

    def __repr__(self) -> str:
        lines = [f"{quoted(cause)} -> {quoted(effect)}" for cause, effect in self.directed]
        lines += [f"{quoted(left)} -- {quoted(right)}" for left, right in self.undirected]
        linked = set().union(*self.skeleton())
        return "\n".join(lines + [quoted(node) for node in self.nodes if node not in linked])


def discover(
    frame: pd.DataFrame,
    alpha: float = 0.01,
    *,
    required: Edges = (),
    forbidden: Edges = (),
    tiers: Sequence[Names] = (),
    discrete: Names = (),
    continuous: Names = (),
    correction: str = "auto",
    resamples: int = 0,
    max_given: int | None = None,
    max_tests: int | None = None,
    random_state: int = 0,
) -> Discovery:
    """PC, or MVPC if there are gaps. It assumes that no common cause of two columns is left out.

    `tiers` lists groups of columns, earliest first. `correction` is "auto", "permutation",
    "weighting", or "none" for test-wise deletion alone. `resamples` repeats the search on random
    halves of the rows, to give `stability`. `max_given` caps the columns held fixed in one test.
    """
    names = sorted(map(str, pd.DataFrame(frame).columns))
    _check_width(len(names), _LIMITS_ON_MOMENTS[0])
    _check_settings(alpha, resamples, max_given, max_tests)
    correction = find(correction, CORRECTIONS, "correction")
    knowledge = Knowledge.of(names, required, forbidden, tiers)
    columns, unusable = prepare(frame, names, discrete, continuous)
    needed = {names[at] for at in np.argwhere(knowledge.required).flat}
    copies = _copies(columns, first=needed)
    reasons = unusable | {copy: f"repeats {original!r}" for copy, original in copies.items()}
    table = _table(columns, reasons, needed, correction)
    knowledge = knowledge.among([names.index(name) for name in table.names])
    fresh = Search(alpha, _test_limit(table, max_tests), max_given)
    pattern, causes = _learn(table, search := replace(fresh), knowledge, correction)
    notes = [
        f"{name!r} {reason}, so it was left out of the search." for name, reason in reasons.items()
    ]
    notes += _notes(table.names, search, pattern)
    for note in notes:
        warnings.warn(note, LiftlineWarning, stacklevel=2)
    random = np.random.default_rng(random_state)
    halves = (random.permutation(table.rows)[: table.rows // 2] for _ in range(resamples))
    repeats = [
        _learn(table.taking(rows), replace(fresh), knowledge, correction)[0] for rows in halves
    ]
    return Discovery(
        nodes=tuple(names),
        directed=_named(table.names, pattern.directed),
        undirected=_named(table.names, pattern.undirected),
        missingness=describe(table, causes) if causes else None,
        corrected=_named(table.names, pattern.corrected),
        untested=_named(table.names, pattern.untested),
        tests=search.tests_run,
        complete=not search.stopped,
        notes=tuple(notes),
        stability=_stability(table.names, pattern, repeats) if repeats else None,
    )


def check_level(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise LiftlineError(f"`alpha` must lie between 0 and 1, such as 0.01, not {alpha!r}.")


def _check_settings(alpha: float, *counts: int | None) -> None:
    check_level(alpha)
    if any(count is not None and count < 0 for count in counts):
        raise LiftlineError("`resamples`, `max_given` and `max_tests` cannot be negative.")


def _test_limit(table: Table, max_tests: int | None) -> int:
    plain = not (table.levels.any() or table.incomplete.any())
    columns, tests = _LIMITS_ON_MOMENTS if plain else LIMITS_ON_ROWS
    _check_width(len(table.names), columns)
    return tests if max_tests is None else max_tests


def _check_width(columns: int, limit: int) -> None:
    if columns > limit:
        raise LiftlineError(
            f"{columns:,} columns are over the limit of {limit:,}. Discovery takes "
            f"{_LIMITS_ON_MOMENTS[0]:,} columns of complete numbers, or {LIMITS_ON_ROWS[0]:,} "
            "with categories or gaps. Pick those that matter."
        )


def _copies(columns: dict[str, Column], first: set[str]) -> dict[str, str]:
    """Holding a copy fixed would cut every edge of its original."""
    originals: dict[bytes, str] = {}
    order = sorted(columns, key=lambda name: name not in first)
    found = {name: originals.setdefault(columns[name].fingerprint(), name) for name in order}
    return {name: original for name, original in found.items() if name != original}


def _table(
    columns: dict[str, Column], reasons: dict[str, str], needed: set[str], correction: str
) -> Table:
    if lost := sorted(needed & set(reasons)):
        raise LiftlineError(f"{lost[0]!r} {reasons[lost[0]]}, so it can have no required edge.")
    names = [name for name in columns if name not in reasons]
    if len(names) < 2:
        causes = "".join(f" {name!r} {reason}." for name, reason in reasons.items())
        raise LiftlineError(f"Discovery needs at least two usable columns.{causes}")
    table = Table(names, [columns[name] for name in names])
    if table.rows < MIN_ROWS:
        raise LiftlineError(f"Discovery needs at least {MIN_ROWS} rows, not {table.rows}.")
    if correction == "permutation" and table.levels.any():
        raise LiftlineError(
            f"The permutation correction needs numbers, but {names[table.levels.argmax()]!r} is "
            "discrete. Use the correction 'auto' or 'weighting'."
        )
    return table


def _learn(
    table: Table, search: Search, knowledge: Knowledge, correction: str
) -> tuple[Pattern, dict[int, list[int]]]:
    tests = DataTests(table)
    causes = find_causes(table, search) if table.incomplete.any() else {}
    biased = correction != "none" and any(causes.values())
    corrected = CorrectedTests(tests, causes, correction) if biased else None
    return pc(tests, search, knowledge, corrected), causes


def _named(names: list[str], pairs: Iterable[Pair]) -> tuple[Edge, ...]:
    return tuple(sorted((names[a], names[b]) for a, b in pairs))


def _notes(names: list[str], search: Search, pattern: Pattern) -> list[str]:
    notes = []
    if untested := _named(names, pattern.untested):
        notes.append(
            f"Too few shared rows to test {'; '.join(map(joined, untested[:5]))}"
            f"{'; ...' if len(untested) > 5 else ''}. The test was skipped, so the edge stays, "
            "with no evidence for it."
        )
    if search.skipped > len(untested):
        first, second, *given = (names[at] for at in search.first_skipped)
        notes.append(
            f"Skipped {search.skipped:,} of {search.tests_run:,} tests, such as {first!r} against "
            f"{second!r}{' given ' + joined(given) if given else ''}: too few rows were complete, "
            "or the columns held fixed determine one of the two."
        )
    if search.stopped:
        notes.append(
            f"The search stopped at its limit of {search.max_tests:,} tests, so some edges may be "
            "false and the data gave none a direction. Use fewer columns, tiers or a smaller "
            "`alpha`, or raise `max_tests`."
        )
    return notes


def _stability(names: list[str], pattern: Pattern, repeats: list[Pattern]) -> pd.DataFrame:
    """For each pair that any search joined, the share of resamples with it, and with each arrow."""
    arrows = Counter(edge for repeat in repeats for edge in repeat.directed)
    lines = Counter(edge for repeat in repeats for edge in repeat.undirected)
    found = {(min(edge), max(edge)) for edge in pattern.directed} | pattern.undirected
    rows = [
        (names[a], names[b], (a, b) in found, lines[a, b], arrows[a, b], arrows[b, a])
        for a, b in sorted(found | set(lines) | {(min(edge), max(edge)) for edge in arrows})
    ]
    table = pd.DataFrame(rows, columns=["first", "second", "found", "share", "forward", "backward"])
    table["share"] += table["forward"] + table["backward"]
    table[["share", "forward", "backward"]] /= len(repeats)
    return table.sort_values("share", ascending=False, kind="stable", ignore_index=True)
