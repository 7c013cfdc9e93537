"""Opening a log or an attribute table, checking it, and shaping it for `build_bucket`."""

from collections.abc import Sequence
from datetime import datetime

from liftline.data.engine import Engine, identifier
from liftline.data.fetching import Fetched
from liftline.data.scan import scan
from liftline.errors import LiftlineError, suggestion
from liftline.features.clock import MICROSECOND, Clock, from_micros, in_zone, micros
from liftline.features.definition import NUMERIC_STATS, AttributeTable, EventLog, Measure
from liftline.features.filters import condition_sql, label_sql
from liftline.features.plan import DAY, Input, Joined, Term, Window


def value_columns(measures: list[Measure]) -> list[str]:
    values = [measure.column for measure in measures if measure.column]
    return list(dict.fromkeys([*values, *(name for each in measures for name in each.where)]))


def attribute_columns(spec: AttributeTable) -> list[str]:
    return [spec.id, *filter(None, [spec.time]), *spec.columns]


class OpenLog:
    def __init__(
        self, engine: Engine, name: str, spec: EventLog, table: Fetched, measures: list[Measure]
    ) -> None:
        self.engine, self.name, self.spec, self.measures = engine, name, spec, measures
        filters = [pair for measure in measures for pair in measure.where.items()]
        numbers = [each.column for each in measures if each.column and each.stat in NUMERIC_STATS]
        numbers += [column for column, condition in filters if condition.bounds]
        used = value_columns(measures)
        self.columns = {column: f"value{at}" for at, column in enumerate(used)}
        self.table = scan(
            engine,
            table,
            [spec.id, spec.time, *used],
            text=[spec.id],
            times=[spec.time],
            numbers=numbers,
        )
        self.clock = Clock.of(engine, self.table, spec.time)
        self.count, self.first, self.last = engine.first(
            f"SELECT count(*), epoch_us(min({self._time})), epoch_us(max({self._time})) "
            f"FROM {self.table.sql}"
        )
        if not self.count:
            raise LiftlineError(f"{spec.table} has no rows. Check the export of {name!r}.")
        self.terms = tuple(self._term(measure) for measure in measures)

    @property
    def _time(self) -> str:
        return identifier(self.spec.time)

    @property
    def complete_until(self) -> datetime | None:
        declared = self.spec.complete_until
        return declared and in_zone(declared, self.spec.table.timezone)

    @property
    def end(self) -> int:
        """When the log ends, on its own clock."""
        declared = self.complete_until
        last = micros(declared) if declared else self.last
        (end,) = self.engine.first(f"SELECT {self.clock.cutoff(str(last))}")
        return end + (DAY if self.clock.daily and not declared else 0)

    def latest_event(self, cutoff: int) -> datetime | None:
        latest = self.last
        # A look at the last day usually finds it, and spares reading the rest.
        for since in (cutoff - DAY, self.first):
            if latest is None or latest >= cutoff:
                start, end = self.clock.timestamp(since), self.clock.timestamp(cutoff)
                (latest,) = self.engine.first(
                    f"SELECT epoch_us(max({self._time})) FROM {self.table.sql} "
                    f"WHERE {self._time} >= {start} AND {self._time} < {end}"
                )
        return None if latest is None else from_micros(latest, self.clock.zoned)

    def joined(self, relation: str) -> Joined:
        return Joined(relation, self.clock.cutoff(), self.terms, self.last - self.first)

    def shaped(self, key: str, earliest: int, latest: int) -> Input:
        """The events that cut-offs from `earliest` to `latest` can need; Parquet skips the rest."""
        span = Window.around(term.window for term in self.terms)
        slack = 2 * DAY if self.clock.daily else 0
        needed = f"{self._time} < {self.clock.timestamp(latest + span.end + slack)}"
        if span.start is not None:
            needed += f" AND {self._time} >= {self.clock.timestamp(earliest + span.start - slack)}"
        selected = f"{key} AS key, {self.clock.moment} AS moment{self._renamed}"
        return Input(self.table.relation, selected, needed)

    @property
    def _renamed(self) -> str:
        return "".join(f", {identifier(name)} AS {alias}" for name, alias in self.columns.items())

    def notes(self) -> list[str]:
        (anonymous,) = self.engine.first(
            f"SELECT count(*) FROM {self.table.sql} WHERE {identifier(self.spec.id)} IS NULL"
        )
        notes = [f"{anonymous:,} events of {self.name!r} have no id, and count for nobody."]
        return notes * bool(anonymous) + self._idle_filters()

    def _idle_filters(self) -> list[str]:
        events, notes = f"(SELECT 1{self._renamed} FROM {self.table.sql})", {}
        for measure in self.measures:
            for column, condition in measure.where.items():
                alias = self.columns[column]
                test = condition_sql(column, alias, self.table.types[column], condition)
                if test not in notes and not self.engine.first(f"FROM {events} WHERE {test}"):
                    found = self.engine.run(f"SELECT DISTINCT {alias} FROM {events} LIMIT 200")
                    hint = suggestion(" ".join(condition.one_of), [value for (value,) in found])
                    notes[test] = (
                        f"No event of {self.name!r} passes the filter on {column!r}. {hint}"
                    )
        return list(notes.values())

    def _term(self, measure: Measure) -> Term:
        value = self.columns[measure.column] if measure.column else "moment"
        # Where no cast is needed, a count and a mean are the same SQL and share their work.
        if measure.stat in NUMERIC_STATS and self.table.types[str(measure.column)] != "DOUBLE":
            value += "::DOUBLE"
        if measure.stat == "distinct" and self.table.types[str(measure.column)] == "VARCHAR":
            value = label_sql(value)
        tests = [
            condition_sql(column, self.columns[column], self.table.types[column], condition)
            for column, condition in measure.where.items()
        ]
        if tests:
            value = f"CASE WHEN {' AND '.join(tests)} THEN {value} END"
        length = measure.window // MICROSECOND if measure.window else None
        window = Window(0, length or 0) if measure.after else Window(length and -length, 0)
        return Term(measure.name, measure.stat, value, window)


class OpenAttributes:
    def __init__(
        self,
        engine: Engine,
        name: str,
        spec: AttributeTable,
        table: Fetched,
        numbers: Sequence[str],
    ) -> None:
        self.name, self.spec = name, spec
        times = [spec.time] if spec.time else []
        columns = attribute_columns(spec)
        self.table = scan(engine, table, columns, text=[spec.id], times=times, numbers=numbers)
        self.clock = Clock.of(engine, self.table, spec.time) if spec.time else None
        self.table.refuse_gaps(engine, spec.id, "attributes need an id")
        identity = ", ".join(map(identifier, [spec.id, *times]))
        repeated = engine.first(
            f"SELECT {identifier(spec.id)} FROM {self.table.sql} "
            f"GROUP BY {identity} HAVING count(*) > 1"
        )
        if repeated:
            fix = "at one time. Keep one" if times else "but no `time`. Name it, or keep one row"
            raise LiftlineError(f"{spec.table} has several rows for id {repeated[0]!r} {fix}.")

    def joined(self, relation: str) -> Joined:
        aliases = tuple((name, f"value{at}") for at, name in enumerate(self.spec.columns))
        return Joined(relation, self.clock.cutoff() if self.clock else None, attributes=aliases)

    def shaped(self, key: str, earliest: int, latest: int) -> Input:
        selected = [f"{identifier(name)} AS {alias}" for name, alias in self.joined("").attributes]
        selected += [f"{self.clock.moment} AS moment"] if self.clock else []
        return Input(self.table.relation, f"{key} AS key, {', '.join(selected)}")
