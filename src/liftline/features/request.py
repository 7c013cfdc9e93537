"""What is asked of a build, and fetching no more of each table than that needs."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from liftline.data import Source
from liftline.data.engine import identifier
from liftline.data.fetching import Fetched, fetch
from liftline.data.scan import scan
from liftline.data.span import FAR_AHEAD, LONG_AGO, SLACK, Span, naive
from liftline.data.workers import Workers
from liftline.errors import LiftlineError
from liftline.features.clock import from_micros
from liftline.features.definition import EventOutcome, FeatureSet, Measure, refuse_repeats
from liftline.features.inputs import attribute_columns, value_columns


@dataclass(frozen=True)
class Tables:
    rows: Fetched
    logs: dict[str, Fetched]
    attributes: dict[str, Fetched]

    def fingerprints(self, workers: Workers) -> dict[str, str]:
        others, own_name = self.logs | self.attributes, "rows"
        while own_name in others:
            own_name += "_"
        tables = {own_name: self.rows} | others
        return {name: table.fingerprint(workers) for name, table in tables.items()}


@dataclass(frozen=True)
class Request:
    """Everything that decides a table's content, but for the content of its inputs."""

    rows: Source
    features: FeatureSet
    id: str | None
    time: str | None
    as_of: datetime | None
    keep: tuple[str, ...]
    text: tuple[str, ...]
    outcomes: dict[str, EventOutcome]

    def __post_init__(self) -> None:
        refuse_repeats(self.order, "Rename one of them.")
        timed = self.measures or any(table.time for table in self.features.attributes.values())
        if (self.measures or self.features.attributes) and not self.id:
            raise LiftlineError("Events and attributes are joined by id. Name the `id` column.")
        if timed and not (self.time or self.as_of):
            raise LiftlineError("Features of the past need a cut-off. Name the `time` column.")
        if self.time and self.as_of:
            raise LiftlineError("The cut-off is each row's `time` or one `as_of`. Give only one.")

    @property
    def carried(self) -> list[str]:
        names = [self.id, self.time, *self.keep, *self.features.columns]
        return list(dict.fromkeys(filter(None, names)))

    @property
    def order(self) -> list[str]:
        return [*self.carried, *self.features.names[len(self.features.columns) :], *self.outcomes]

    @property
    def measures(self) -> dict[str, list[Measure]]:
        """By log."""
        by_log: dict[str, list[Measure]] = {}
        outcomes = [outcome.measure(name) for name, outcome in self.outcomes.items()]
        for measure in [*self.features.measures, *outcomes]:
            self.features.log(measure.events)
            by_log.setdefault(measure.events, []).append(measure)
        return by_log

    def fetch(self, scratch: Path, workers: Workers, *, skipping: bool) -> Tables:
        """If `skipping`, logs may come without the events that lie outside every window."""
        rows, cutoffs = fetch(self.rows, self.carried or None, scratch, workers, ordered=True), None
        specs = {name: self.features.log(name) for name in self.measures}
        # Within one file on this machine, DuckDB does the skipping.
        if skipping and any(len(spec.table.files()) != 1 for spec in specs.values()):
            cutoffs = workers.one(self._cutoffs, rows, scratch, workers)
        logs = {}
        for name, spec in specs.items():
            measures = self.measures[name]
            columns = [spec.id, spec.time, *value_columns(measures)]
            span = cutoffs and _span(spec.time, measures, *cutoffs)
            logs[name] = fetch(spec.table, columns, scratch, workers, span=span)
        attributes = {
            name: fetch(spec.table, attribute_columns(spec), scratch, workers)
            for name, spec in self.features.attributes.items()
        }
        return Tables(rows, logs, attributes)

    def _cutoffs(
        self, rows: Fetched, scratch: Path, workers: Workers
    ) -> tuple[datetime, datetime] | None:
        if self.as_of:
            return naive(self.as_of), naive(self.as_of)
        assert self.time is not None
        with workers.open_engine(scratch) as engine:
            table, time = scan(engine, rows, [self.time], times=[self.time]), identifier(self.time)
            first, last = engine.first(
                f"SELECT epoch_us(min({time})), epoch_us(max({time})) FROM {table.sql}"
            )
        return None if first is None else (from_micros(first, False), from_micros(last, False))


def _span(column: str, measures: list[Measure], earliest: datetime, latest: datetime) -> Span:
    earliest, latest = (min(max(time, LONG_AGO), FAR_AHEAD) for time in (earliest, latest))
    back = [measure.window for measure in measures if not measure.after]
    ahead = [measure.window for measure in measures if measure.after]
    since = earliest - max(filter(None, back), default=timedelta()) if all(back) else LONG_AGO
    return Span(
        column, since - SLACK, latest + max(filter(None, ahead), default=timedelta()) + SLACK
    )
