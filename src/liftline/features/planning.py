"""From a request and users' tables to a checked plan for `build_bucket`."""

from pathlib import Path

from liftline.data.engine import Engine, identifier
from liftline.data.scan import ZONED, fetched_columns, scan
from liftline.data.workers import Workers
from liftline.errors import LiftlineError
from liftline.features import ids
from liftline.features.clock import from_micros, in_zone, micros, refuse_mixed_zones
from liftline.features.inputs import OpenAttributes, OpenLog
from liftline.features.plan import Input, Layout, Plan
from liftline.features.request import Request, Tables


def lay_out(request: Request, tables: Tables, scratch: Path, workers: Workers) -> Layout:
    with workers.open_engine(scratch) as engine:
        planner = Planner(engine, request, tables)
        latest = {name: log.latest_event(planner.latest) for name, log in planner.logs.items()}
    return Layout(
        plan=planner.plan,
        inputs=planner.inputs,
        rows=planner.count,
        last_position=planner.given_rows,
        working_bytes=planner.working_bytes,
        immature_rows=planner.immature_rows,
        latest_event={name: time for name, time in latest.items() if time},
        notes=planner.notes,
    )


class Planner:
    """Opens and checks the inputs. Gives `plan`, its `inputs`, and notes for the user."""

    def __init__(self, engine: Engine, request: Request, tables: Tables) -> None:
        self.engine, self.request = engine, request
        self.notes: list[str] = []
        self.immature_rows = 0
        self.observed = "true"
        self._open(tables)
        self._match_rows()
        for name, outcome in request.outcomes.items():
            self._drop_unobserved(name, self.logs[outcome.events])
        self.count, self.earliest, self.latest = engine.first(
            f"SELECT count(*), min(cutoff), max(cutoff) FROM all_rows WHERE {self.observed}"
        )
        self._note_surprises()

    def _open(self, tables: Tables) -> None:
        engine, request, features = self.engine, self.request, self.request.features
        in_ratios = {
            part for each in features.ratios for part in (each.numerator, each.denominator)
        }
        self.rows = scan(
            engine,
            tables.rows,
            request.carried or fetched_columns(tables.rows)[:1],
            text=filter(None, [request.id, *request.text]),
            times=filter(None, [request.time]),
            numbers=in_ratios & set(features.columns),
        )
        for column in filter(None, [request.id, request.time]):
            self.rows.refuse_gaps(engine, column, "every row needs one")
        self.logs = {
            name: OpenLog(engine, name, features.log(name), tables.logs[name], measures)
            for name, measures in request.measures.items()
        }
        self.others: list[OpenLog | OpenAttributes] = [*self.logs.values()]
        self.others += [
            OpenAttributes(
                engine, name, spec, tables.attributes[name], list(in_ratios & set(spec.columns))
            )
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
            zoned[str(request.rows)] = self.rows.types[request.time] == ZONED
            cutoff = f"epoch_us({identifier(request.time)})"
        elif request.as_of:
            zones = {clock.table.source.timezone for clock in clocks.values()} - {None}
            as_of = in_zone(request.as_of, zones.pop() if len(zones) == 1 else None)
            zoned["the as-of time"] = bool(as_of.tzinfo)
            cutoff = f"{micros(as_of)}::BIGINT"
        refuse_mixed_zones(zoned)
        return cutoff

    def _match_rows(self) -> None:
        request = self.request
        keyed = [(self.rows, request.id)] if request.id else []
        keyed += [(each.table, each.spec.id) for each in self.others]
        as_integer = all(ids.fits_integer(*pair) for pair in keyed)
        key, *self.keys = [ids.key_sql(*pair, as_integer) for pair in keyed] or ["0"]
        carried = "".join(
            f", {identifier(name)} AS carried{at}" for at, name in enumerate(request.carried)
        )
        self.selected = f"{key} AS key, {self._cutoff()} AS cutoff{carried}"
        self.engine.run(f"CREATE TEMP VIEW all_rows AS SELECT {self.selected} FROM {self.rows.sql}")
        (self.given_rows,) = self.engine.first("SELECT count(*) FROM all_rows")
        if not self.given_rows:
            raise LiftlineError(f"{request.rows} has no rows. Check the export.")
        for each, key in zip(self.others, self.keys, strict=True):
            keys = f"(SELECT {key} AS key FROM {each.table.sql})"
            ids.check_join(self.engine, each.name, keys, each.spec.min_match, self.rows)

    def _drop_unobserved(self, outcome: str, log: OpenLog) -> None:
        """A window that the log does not cover must not be read as one without events."""
        length = next(term.window.end for term in log.terms if term.name == outcome)
        closes = f"{log.clock.cutoff()} + {length}"
        in_time, started = f"{closes} <= {log.end}", f"{closes} > {log.first}"
        count, late, early = self.engine.first(
            f"SELECT count(*), count(*) FILTER (NOT {in_time}), "
            f"count(*) FILTER ({in_time} AND NOT {started}) FROM all_rows WHERE {self.observed}"
        )
        self.observed += f" AND {in_time} AND {started}"
        first, last = (from_micros(time, log.clock.zoned) for time in (log.first, log.last))
        extent = f"{log.name!r} runs from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}"
        if late + early == count:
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
                within_a_day = f"{self.observed} AND {day} = {day_just_before}"
                if self.engine.first(f"SELECT 1 FROM all_rows WHERE {within_a_day}"):
                    self.notes.append(
                        f"{each.name!r} has dates without a time of day, so its rows on the day "
                        "of a cut-off count as coming after it."
                    )

    @property
    def inputs(self) -> dict[str, Input]:
        return {"rows": Input(self.rows.relation, self.selected, self.observed, numbered=True)} | {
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
