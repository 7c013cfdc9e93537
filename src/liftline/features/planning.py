"""From a request and users' tables to a checked plan for `build_bucket`."""

from dataclasses import dataclass
from datetime import datetime

from liftline.data import Source
from liftline.data.engine import Engine, identifier
from liftline.data.scan import ZONED, scan
from liftline.errors import LiftlineError
from liftline.features import ids
from liftline.features.clock import from_micros, in_zone, micros, refuse_mixed_zones
from liftline.features.definition import EventOutcome, FeatureSet, Measure, refuse_repeats
from liftline.features.inputs import OpenAttributes, OpenLog
from liftline.features.plan import Plan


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


class Planner:
    """Opens and checks the inputs. Gives `plan`, its `relations`, and notes for the user."""

    def __init__(self, engine: Engine, request: Request) -> None:
        self.engine, self.request = engine, request
        self.notes: list[str] = []
        self.immature_rows = 0
        self._open()
        self._load_rows()
        for name, outcome in request.outcomes.items():
            self._drop_unobserved(name, self.logs[outcome.events])
        self.count, self.earliest, self.latest = engine.first(
            "SELECT count(*), min(cutoff), max(cutoff) FROM all_rows"
        )
        self._note_surprises()

    def _open(self) -> None:
        engine, request, features = self.engine, self.request, self.request.features
        in_ratios = {
            part for each in features.ratios for part in (each.numerator, each.denominator)
        }
        self.rows = scan(
            engine,
            request.rows,
            request.carried or request.rows.columns()[:1],
            text=filter(None, [request.id, *request.text]),
            times=filter(None, [request.time]),
            numbers=in_ratios & set(features.columns),
        )
        for column in filter(None, [request.id, request.time]):
            self.rows.refuse_gaps(engine, column, "every row needs one")
        self.logs = {
            name: OpenLog(engine, name, features.log(name), measures)
            for name, measures in request.measures.items()
        }
        self.others: list[OpenLog | OpenAttributes] = [*self.logs.values()]
        self.others += [
            OpenAttributes(engine, name, spec, list(in_ratios & set(spec.columns)))
            for name, spec in features.attributes.items()
        ]

    def _cutoff(self) -> str:
        request = self.request
        clocks = {repr(each.name): each.clock for each in self.others if each.clock}
        zoned = {name: clock.zoned for name, clock in clocks.items()}
        for name, log in self.logs.items():
            if log.complete_until:
                zoned[f"`complete_until` of {name!r}"] = bool(log.complete_until.tzinfo)
        cutoff = "0::BIGINT"
        if request.time:
            zoned[str(request.rows.path)] = self.rows.types[request.time] == ZONED
            cutoff = f"epoch_us({identifier(request.time)})"
        elif request.as_of:
            zones = {clock.table.source.timezone for clock in clocks.values()} - {None}
            as_of = in_zone(request.as_of, zones.pop() if len(zones) == 1 else None)
            zoned["the as-of time"] = bool(as_of.tzinfo)
            cutoff = f"{micros(as_of)}::BIGINT"
        refuse_mixed_zones(zoned)
        return cutoff

    def _load_rows(self) -> None:
        request = self.request
        keyed = [(self.rows, request.id)] if request.id else []
        keyed += [(each.table, each.spec.id) for each in self.others]
        as_integer = all(ids.fits_integer(*pair) for pair in keyed)
        key, *self.keys = [ids.key_sql(*pair, as_integer) for pair in keyed] or ["0"]
        carried = "".join(
            f", {identifier(name)} AS carried{at}" for at, name in enumerate(request.carried)
        )
        # Renamed before they are numbered, so that no user's column can shadow one of ours.
        [(count,)] = self.engine.run(
            "CREATE TEMP TABLE all_rows AS SELECT row_number() OVER () AS position, * FROM "
            f"(SELECT {key} AS key, {self._cutoff()} AS cutoff{carried} FROM {self.rows.sql})"
        )
        if not count:
            raise LiftlineError(f"{request.rows.path} has no rows. Check the export.")
        for each, key in zip(self.others, self.keys, strict=True):
            keys = f"(SELECT {key} AS key FROM {each.table.sql})"
            ids.check_join(self.engine, each.name, keys, each.spec.min_match, self.rows)

    def _drop_unobserved(self, outcome: str, log: OpenLog) -> None:
        """A window that the log does not cover must not be read as one without events."""
        length = next(term.window.end for term in log.terms if term.name == outcome)
        closes = f"{log.clock.cutoff()} + {length}"
        [(late,)] = self.engine.run(f"DELETE FROM all_rows WHERE {closes} > {log.end}")
        [(early,)] = self.engine.run(f"DELETE FROM all_rows WHERE {closes} <= {log.first}")
        first, last = (from_micros(time, log.clock.zoned) for time in (log.first, log.last))
        extent = f"{log.name!r} runs from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"
        if not self.engine.first("FROM all_rows"):
            raise LiftlineError(
                f"No row's window for {outcome!r} lies within the log: {extent}. Wait for more "
                "events or shorten `within`; or, if the log is complete until after its last "
                "event, set `complete_until` on it."
            )
        self.immature_rows += late
        for count, fault in ((late, "runs past the end"), (early, "closes before the start")):
            if count:
                self.notes.append(
                    f"{count:,} rows are left out: their window for {outcome!r} {fault} of the "
                    f"log. {extent}."
                )

    def _note_surprises(self) -> None:
        for log in self.logs.values():
            self.notes += log.notes()
        for each in self.others:
            if each.clock and each.clock.daily:
                day, day_just_before = each.clock.cutoff(), each.clock.cutoff("cutoff - 1")
                if self.engine.first(f"FROM all_rows WHERE {day} = {day_just_before}"):
                    self.notes.append(
                        f"{each.name!r} has dates without a time of day, so its rows on the day "
                        "of a cut-off count as coming after it."
                    )

    @property
    def relations(self) -> dict[str, str]:
        return {"rows": "all_rows"} | {
            f"table{at}": each.shaped(key, self.earliest, self.latest)
            for at, (each, key) in enumerate(zip(self.others, self.keys, strict=True))
        }

    @property
    def plan(self) -> Plan:
        request = self.request
        return Plan(
            carried={name: f"carried{at}" for at, name in enumerate(request.carried)},
            joins=tuple(each.joined(f"table{at}") for at, each in enumerate(self.others)),
            ratios={
                ratio.name: (ratio.numerator, ratio.denominator)
                for ratio in request.features.ratios
            },
            order=tuple(request.order),
            shared_cutoff=self.earliest if self.earliest == self.latest else None,
            few_rows=any(log.count > 100 * self.count for log in self.logs.values()),
        )

    @property
    def working_bytes(self) -> int:
        """About what one bucket would hold in memory if it had every id."""
        per_row = 100 + 24 * len(self.request.order)
        distinct = sum(
            log.count * sum(term.stat == "distinct" for term in log.terms)
            for log in self.logs.values()
        )
        return self.count * per_row + 16 * distinct
