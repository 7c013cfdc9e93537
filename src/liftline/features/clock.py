"""Times as microseconds, and the rule that zoned and naive ones never meet."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from liftline.data.engine import Engine, identifier, literal
from liftline.data.scan import ZONED, Table
from liftline.errors import LiftlineError
from liftline.features.plan import DAY

_EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)


def micros(time: datetime) -> int:
    return (time - (_EPOCH.replace(tzinfo=UTC) if time.tzinfo else _EPOCH)) // MICROSECOND


def from_micros(count: int, zoned: bool) -> datetime:
    return (_EPOCH + count * MICROSECOND).replace(tzinfo=UTC if zoned else None)


def in_zone(time: datetime, zone: str | None) -> datetime:
    return time.replace(tzinfo=ZoneInfo(zone)) if zone and not time.tzinfo else time


def refuse_mixed_zones(zoned: Mapping[str, bool]) -> None:
    """`zoned` says, of each thing that holds times, whether they have a zone."""
    named = {has_zone: name for name, has_zone in zoned.items()}
    if len(named) > 1:
        raise LiftlineError(
            f"There is a time zone in {named[True]} but none in {named[False]}, so they cannot be "
            "compared. Give the zone: `timezone: Europe/Paris` beside a table's `path`, or an "
            "offset on a single time, as in 2025-03-01T00:00+01:00."
        )


@dataclass(frozen=True)
class Clock:
    """A table's column of times.

    A table of dates cannot say whether an event came before or after a cut-off on the same day,
    so its clock runs in whole local days, and a cut-off moves back to the start of its day.
    """

    table: Table
    column: str
    daily: bool

    @classmethod
    def of(cls, engine: Engine, table: Table, column: str) -> "Clock":
        table.refuse_gaps(engine, column, "every row needs a time")
        timed = f"FROM {table.sql} WHERE {cls(table, column, True).moment} % {DAY} <> 0"
        return cls(table, column, daily=not engine.first(f"SELECT 1 {timed}"))

    @property
    def zoned(self) -> bool:
        return self.table.types[self.column] == ZONED

    @property
    def moment(self) -> str:
        return f"epoch_us({self._local(identifier(self.column))})"

    def cutoff(self, sql: str = "cutoff") -> str:
        """Microseconds since 1970, set on this clock."""
        if not self.daily:
            return sql
        return f"epoch_us(date_trunc('day', {self._local(self.timestamp(sql))}))"

    def timestamp(self, sql: object) -> str:
        return f"make_timestamp{'tz' if self.zoned else ''}(({sql})::BIGINT)"

    def _local(self, sql: str) -> str:
        zone = self.table.source.timezone
        return f"timezone({literal(zone)}, {sql})" if zone and self.daily else sql
