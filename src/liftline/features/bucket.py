"""The feature logic: one function, run once for each hash bucket of ids.

It sees only a `Plan` and relations in a fixed shape, so it can run wherever a bucket's files are.
`rows` has `position`, `key` and `cutoff`; the others have `key`, `moment` and their values.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from liftline.data.engine import Engine, identifier, literal
from liftline.features.plan import DAY, Joined, Plan, Term, Window

# An id that would join into more pairs of row and event has its events added up first.
HEAVY_PAIRS = 10_000
# A window up to this many times shorter than another shares its pass over the events.
_ALIKE = 4
# Trying to fit a large dictionary to columns of totals takes a third of the time to write.
PARQUET = "FORMAT parquet, DICTIONARY_SIZE_LIMIT 256, WRITE_BLOOM_FILTER false"
# For files that are read once and deleted.
SCRATCH = f"{PARQUET}, COMPRESSION uncompressed"


def build_bucket(
    engine: Engine, plan: Plan, relations: Mapping[str, str], output: Path, numbered: bool
) -> None:
    """Write the rows of one bucket, in order; if `numbered`, as a part that is yet to be merged."""
    for name, sql in relations.items():
        kind = "TABLE" if name == "rows" and plan.joins else "VIEW"
        engine.run(f"CREATE TEMP {kind} {name} AS FROM {sql}")
    columns = {name: f"rows.{column}" for name, column in plan.carried.items()}
    shared, joins = [], []
    for joined in plan.joins:
        if joined.terms:
            log = _Log(engine, joined, plan)
            columns |= log.columns
            shared += [f"{name} AS ({sql})" for name, sql in log.shared.items()]
            joins += log.joins()
        else:
            columns |= {name: f"{joined.relation}.{column}" for name, column in joined.attributes}
            joins.append(_attribute_join(joined))
    for name, (numerator, denominator) in plan.ratios.items():
        columns[name] = f"({columns[numerator]})::DOUBLE / nullif({columns[denominator]}, 0)"
    selected = ["position"] * numbered + [
        f"{columns[name]} AS {f'out{at}' if numbered else identifier(name)}"
        for at, name in enumerate(plan.order)
    ]
    query = f"SELECT {', '.join(selected)} FROM rows {' '.join(joins)}"
    if joins:
        query += " ORDER BY rows.position"
    if shared:
        query = f"WITH {', '.join(shared)} {query}"
    engine.run(f"COPY ({query}) TO {literal(output)} ({SCRATCH if numbered else PARQUET})")


def _attribute_join(joined: Joined) -> str:
    table = joined.relation
    if joined.cutoff is None:
        return f"LEFT JOIN {table} ON rows.key = {table}.key"
    return f"ASOF LEFT JOIN {table} ON rows.key = {table}.key AND {joined.cutoff} > {table}.moment"


@dataclass(frozen=True)
class _Part:
    """An aggregate that can be taken over stretches of time and then merged."""

    function: str
    value: str
    window: Window

    def over_events(self, value: str) -> str:
        if self.function == "distinct":
            return f"count(DISTINCT {value})"
        return f"{self.function}({value})"

    def over_stretches(self, value: str) -> str:
        return f"sum({value})::BIGINT" if self.function == "count" else self.over_events(value)

    def per_stretch(self) -> str:
        # Distinct values do not merge, so they stay apart, as part of what is grouped by.
        return self.value if self.function == "distinct" else self.over_events(self.value)


def _inside(window: Window) -> str:
    since = "" if window.start is None else f" AND offset_us >= {window.start}"
    return f"offset_us < {window.end}{since}"


class _Log:
    """The SQL that turns one log into its columns."""

    def __init__(self, engine: Engine, joined: Joined, plan: Plan) -> None:
        self.name, self.cutoff, self.history = joined.relation, joined.cutoff, joined.history
        self.parts: dict[_Part, str] = {}
        self.columns = {term.name: self._column(term) for term in joined.terms}
        self.owner = "position" if plan.shared_cutoff is None else "key"
        self.pairs, self.heavy_ids = f"{self.name}_pairs", f"{self.name}_heavy_ids"
        self.cut_events = f"{self.name}_cut_events"
        self.shared = self._shared(engine, plan)

    def _column(self, term: Term) -> str:
        def part(function: str, value: str = term.value) -> str:
            key = _Part(function, value, term.window)
            return self.parts.setdefault(key, f"{self.name}_part{len(self.parts)}")

        def total() -> str:
            # Threads add in any order; rounding away the last bits lets reruns agree.
            exact = part("sum")
            return f"CASE WHEN abs({exact}) < 1 THEN {exact} ELSE round({exact}, 9) END"

        def if_counted(sql: str) -> str:
            return sql if term.value == sql else f"if({term.value} IS NULL, NULL, {sql})"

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
                moment = part("max" if term.stat == "recency" else "min", if_counted("moment"))
                return f"({self.cutoff} - {moment}) / {DAY}"
            case "last":
                pair = f"struct_pack(moment, held := {term.value})"
                return f"({part('max', if_counted(pair))}).held"
            case _:
                return part(term.stat)

    def joins(self) -> list[str]:
        joins = []
        for family, parts in enumerate(self._families()):
            totals = self._totals(parts, self.pairs, merging=False)
            if self.cut_events in self.shared:
                stretches = self._paired(self._stretches(parts), self._heavy("rows"))
                totals += " UNION ALL " + self._totals(parts, f"({stretches})", merging=True)
            alias = f"{self.name}_family{family}"
            joins.append(f"LEFT JOIN ({totals}) {alias} ON rows.{self.owner} = {alias}.owner")
        return joins

    def _families(self) -> list[list[_Part]]:
        """Parts that need about the same events are aggregated together, and see no others."""

        def kind(part: _Part) -> tuple[bool, bool]:
            return part.window.end > 0, part.function == "distinct"

        def length(part: _Part) -> int:
            start = part.window.start
            return min(self.history, self.history if start is None else part.window.end - start)

        families: list[list[_Part]] = []
        for part in sorted(self.parts, key=lambda part: (kind(part), -length(part))):
            longest = families[-1][0] if families else None
            if longest and kind(longest) == kind(part) and length(longest) <= _ALIKE * length(part):
                families[-1].append(part)
            else:
                families.append([part])
        return families

    def _totals(self, parts: list[_Part], pairs: str, merging: bool) -> str:
        span, totals = Window.around(part.window for part in parts), []
        for part in parts:
            value = self.parts[part] if merging else part.value
            if part.window != span:
                value = f"CASE WHEN {_inside(part.window)} THEN {value} END"
            total = part.over_stretches(value) if merging else part.over_events(value)
            totals.append(f"{total} AS {self.parts[part]}")
        return f"SELECT owner, {', '.join(totals)} FROM {pairs} WHERE {_inside(span)} GROUP BY 1"

    def _shared(self, engine: Engine, plan: Plan) -> dict[str, str]:
        """`pairs`: events, each with the `owner` it counts for and its offset from the cut-off."""
        if plan.shared_cutoff is not None:
            # With one cut-off for all, events need not meet their rows before they are added up.
            (cutoff,) = engine.first(
                f"SELECT {self.cutoff} FROM (SELECT {plan.shared_cutoff}::BIGINT AS cutoff)"
            )
            wanted = "SEMI JOIN rows USING (key)" if plan.few_rows else ""
            offset = f"moment - ({cutoff}) AS offset_us"
            return {self.pairs: f"SELECT *, key AS owner, {offset} FROM {self.name} {wanted}"}
        if not self._list_heavy_ids(engine):
            return {self.pairs: self._paired(self.name, "rows")}
        light_rows = f"(FROM rows ANTI JOIN {self.heavy_ids} USING (key))"
        return {self.pairs: self._paired(self.name, light_rows), self.cut_events: self._cut()}

    def _paired(self, events: str, rows: str) -> str:
        return (
            f"SELECT events.*, position AS owner, moment - {self.cutoff} AS offset_us "
            f"FROM {events} events JOIN {rows} USING (key)"
        )

    def _list_heavy_ids(self, engine: Engine) -> bool:
        table = self.heavy_ids
        repeated = "(SELECT key, count(*) AS waves FROM rows GROUP BY key HAVING waves > 3)"
        if not engine.first(f"FROM {repeated}"):
            return False
        engine.run(
            f"CREATE OR REPLACE TEMP TABLE {table} AS SELECT key FROM {self.name} "
            f"JOIN {repeated} USING (key) GROUP BY key HAVING sum(waves) > {HEAVY_PAIRS}"
        )
        return bool(engine.first(f"FROM {table}"))

    def _heavy(self, relation: str) -> str:
        return f"(FROM {relation} SEMI JOIN {self.heavy_ids} USING (key))"

    def _cut(self) -> str:
        """Heavy ids' events, each with the last edge of any of their rows' windows before it."""
        offsets = {edge for part in self.parts for edge in (part.window.start, part.window.end)}
        edge = f"{self.cutoff} + unnest({list(offsets - {None})}::BIGINT[])"
        edges = f"(SELECT DISTINCT key, {edge} AS edge FROM {self._heavy('rows')})"
        return (
            f"SELECT events.*, edge FROM {self._heavy(self.name)} events "
            f"ASOF LEFT JOIN {edges} edges ON events.key = edges.key AND moment >= edge"
        )

    def _stretches(self, parts: list[_Part]) -> str:
        """Time between edges is wholly in or out of any window, so its totals stand in for it."""
        partials = ", ".join(f"{part.per_stretch()} AS {self.parts[part]}" for part in parts)
        totals = f"SELECT key, edge, min(moment) AS earliest, {partials} FROM {self.cut_events}"
        return f"(SELECT * RENAME (earliest AS moment) FROM ({totals} GROUP BY ALL))"
