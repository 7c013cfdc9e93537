"""The feature logic: one function, run once for each hash bucket of ids.

It sees only a `Plan`, which is plain data, and relations in a fixed shape, with times in
microseconds. `rows` has `position`, `key` and `cutoff`; the others have `key` and `moment`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from liftline.data.engine import Engine, identifier, literal

DAY = 86_400_000_000
# An id that would join into more pairs of row and event has its events summed up first.
HEAVY_PAIRS = 10_000


@dataclass(frozen=True)
class Term:
    """One output column, made from one log."""

    name: str
    stat: str
    value: str  # SQL over an event; NULL for one that does not count
    start: int | None  # from the cut-off, included
    end: int  # from the cut-off, not included


@dataclass(frozen=True)
class Joined:
    """One table that is joined to the rows."""

    relation: str
    cutoff: str | None  # SQL over `cutoff` that sets it on this table's clock; None if timeless
    terms: tuple[Term, ...] = ()  # for a log
    attributes: tuple[tuple[str, str], ...] = ()  # for attributes: output name and column


@dataclass(frozen=True)
class Plan:
    carried: dict[str, str]  # output name, and column of `rows`
    joins: tuple[Joined, ...]
    ratios: dict[str, tuple[str, str]]
    order: tuple[str, ...]
    shared_cutoff: int | None  # where every row has the same
    few_rows: bool = False  # whether most events belong to other ids


@dataclass(frozen=True)
class _Part:
    """An aggregate that can be taken over stretches of time and then merged."""

    function: str
    value: str
    start: int | None
    end: int

    def over_events(self, value: str) -> str:
        return (
            f"count(DISTINCT {value})"
            if self.function == "distinct"
            else f"{self.function}({value})"
        )

    def over_stretches(self, value: str) -> str:
        return f"sum({value})::BIGINT" if self.function == "count" else self.over_events(value)

    def in_window(self, value: str, log: "_Log") -> str:
        # The log is already cut to its span, so a bound that equals the span's needs no test.
        tests = [f"offset_us >= {self.start}"] if self.start != log.start else []
        tests += [f"offset_us < {self.end}"] if self.end != log.end else []
        return f"CASE WHEN {' AND '.join(tests)} THEN {value} END" if tests else value


def span(terms: tuple[Term, ...]) -> tuple[int | None, int]:
    """The stretch around the cut-off outside which no event matters."""
    starts = [term.start for term in terms if term.start is not None]
    return min(starts) if len(starts) == len(terms) else None, max(term.end for term in terms)


def build_bucket(
    engine: Engine, plan: Plan, relations: Mapping[str, str], output: Path, numbered: bool
) -> None:
    """Write the rows of one bucket, in order; if `numbered`, with their position in front."""
    for name, sql in relations.items():
        engine.run(f"CREATE OR REPLACE TEMP VIEW {name} AS FROM {sql}")
    columns = {name: f"rows.{column}" for name, column in plan.carried.items()}
    joins = []
    for joined in plan.joins:
        if joined.terms:
            log = _Log(joined, plan)
            columns |= log.columns
            joins.append(log.join(engine))
        else:
            columns |= {name: f"{joined.relation}.{column}" for name, column in joined.attributes}
            joins.append(_attribute_join(joined))
    for name, (numerator, denominator) in plan.ratios.items():
        columns[name] = f"({columns[numerator]})::DOUBLE / nullif({columns[denominator]}, 0)"
    if numbered:
        selected = [
            "position",
            *(f"{columns[name]} AS out{at}" for at, name in enumerate(plan.order)),
        ]
    else:
        selected = [f"{columns[name]} AS {identifier(name)}" for name in plan.order]
    query = f"SELECT {', '.join(selected)} FROM rows {' '.join(joins)} ORDER BY rows.position"
    engine.run(f"COPY ({query}) TO {literal(output)} (FORMAT parquet)")


def _attribute_join(joined: Joined) -> str:
    table = joined.relation
    if joined.cutoff is None:
        return f"LEFT JOIN {table} ON rows.key = {table}.key"
    return f"ASOF LEFT JOIN {table} ON rows.key = {table}.key AND {joined.cutoff} > {table}.moment"


class _Log:
    """The SQL that turns one log into its columns."""

    def __init__(self, joined: Joined, plan: Plan) -> None:
        self.name, self.cutoff, self.plan = joined.relation, joined.cutoff, plan
        self.start, self.end = span(joined.terms)
        self.parts: dict[_Part, str] = {}
        self.columns = {term.name: self._column(term) for term in joined.terms}

    def _column(self, term: Term) -> str:
        def part(function: str, value: str = term.value) -> str:
            key = _Part(function, value, term.start, term.end)
            return f"{self.name}_totals.{self.parts.setdefault(key, f'part{len(self.parts)}')}"

        def total() -> str:
            # Threads add in any order; rounding away the last bits makes reruns agree.
            exact = part("sum")
            return f"CASE WHEN abs({exact}) < 1 THEN {exact} ELSE round({exact}, 9) END"

        def when_counted(sql: str) -> str:
            return f"CASE WHEN {term.value} IS NOT NULL THEN {sql} END"

        match term.stat:
            case "count" | "distinct":
                return f"coalesce({part(term.stat)}, 0)"
            case "any":
                return f"(coalesce({part('count')}, 0) > 0)::BIGINT"
            case "sum":
                return f"coalesce({total()}, 0)"
            case "mean":
                return f"{total()} / {part('count')}"
            case "recency" | "tenure":
                moment = part("max" if term.stat == "recency" else "min", when_counted("moment"))
                return f"({self.cutoff} - {moment}) / {DAY}"
            case "last":
                pair = f"struct_pack(moment, held := {term.value})"
                return f"({part('max', when_counted(pair))}).held"
            case _:
                return part(term.stat)

    def join(self, engine: Engine) -> str:
        if self.plan.shared_cutoff is not None:
            group, totals = "key", self._at_shared_cutoff()
        elif self._find_heavy_ids(engine):
            light = f"(FROM rows ANTI JOIN {self.name}_heavy USING (key))"
            group, totals = "position", f"{self._by_pairs(light)} UNION ALL {self._by_stretches()}"
        else:
            group, totals = "position", self._by_pairs("rows")
        return f"LEFT JOIN ({totals}) {self.name}_totals ON rows.{group} = {self.name}_totals.owner"

    def _totals(self, pairs: str, merged: bool = False) -> str:
        aggregates = [
            part.over_stretches(part.in_window(name, self))
            if merged
            else part.over_events(part.in_window(part.value, self))
            for part, name in self.parts.items()
        ]
        named = ", ".join(map("{} AS {}".format, aggregates, self.parts.values()))
        since = "" if self.start is None else f" AND offset_us >= {self.start}"
        return f"SELECT owner, {named} FROM ({pairs}) WHERE offset_us < {self.end}{since} GROUP BY owner"

    def _at_shared_cutoff(self) -> str:
        """With one cut-off for all, events need not meet their rows before they are added up."""
        cutoff = applied_cutoff(self.cutoff, self.plan.shared_cutoff)
        wanted = "SEMI JOIN rows USING (key)" if self.plan.few_rows else ""
        return self._totals(
            f"SELECT *, key AS owner, moment - {cutoff} AS offset_us FROM {self.name} {wanted}"
        )

    def _by_pairs(self, rows: str, events: str | None = None) -> str:
        return self._totals(
            f"SELECT events.*, position AS owner, moment - {self.cutoff} AS offset_us "
            f"FROM {events or self.name} events JOIN {rows} USING (key)",
            merged=events is not None,
        )

    def _find_heavy_ids(self, engine: Engine) -> bool:
        repeated = "(SELECT key, count(*) AS waves FROM rows GROUP BY key HAVING waves > 3)"
        if not engine.first(f"FROM {repeated}"):
            return False
        engine.run(
            f"CREATE OR REPLACE TEMP TABLE {self.name}_heavy AS SELECT key FROM {self.name} "
            f"JOIN {repeated} USING (key) GROUP BY key HAVING sum(waves) > {HEAVY_PAIRS}"
        )
        return bool(engine.first(f"FROM {self.name}_heavy"))

    def _by_stretches(self) -> str:
        """Cut an id's time at every edge of its rows' windows, and add up each stretch once.

        A stretch lies wholly inside or outside any window, so it can stand in for its events.
        """
        rows = f"(FROM rows SEMI JOIN {self.name}_heavy USING (key))"
        offsets = {edge for part in self.parts for edge in (part.start, part.end)} - {None}
        edges = (
            f"(SELECT DISTINCT key, {self.cutoff} + unnest({list(offsets)}::BIGINT[]) AS edge "
            f"FROM {rows})"
        )
        # Distinct values do not merge, so they stay apart: GROUP BY ALL groups by them.
        partials = ", ".join(
            f"{part.value if part.function == 'distinct' else part.over_events(part.value)} AS {name}"
            for part, name in self.parts.items()
        )
        stretches = (
            f"(SELECT * RENAME (earliest AS moment) FROM ("
            f"SELECT events.key, edge, min(moment) AS earliest, {partials} "
            f"FROM (FROM {self.name} SEMI JOIN {self.name}_heavy USING (key)) events "
            f"ASOF LEFT JOIN {edges} edges ON events.key = edges.key AND moment >= edge GROUP BY ALL))"
        )
        return self._by_pairs(rows, stretches)


def applied_cutoff(sql: str | None, cutoff: int | None) -> str:
    return f"(SELECT {sql} FROM (SELECT {cutoff}::BIGINT AS cutoff))"
