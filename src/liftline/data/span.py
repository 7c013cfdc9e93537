"""The stretch of time that is needed from a log, and the files that hold it."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from liftline.text import folded

# More than any two time zones differ, so that zones can be ignored.
SLACK = timedelta(days=2)
LONG_AGO, FAR_AHEAD = datetime(1000, 1, 1), datetime(9000, 1, 1)
_DATE_FOLDERS = ("year", "month", "day", "date", "dt", "ds", "event_date")
_READERS = 8

Bounds = tuple[datetime, datetime]


@dataclass(frozen=True)
class Span:
    """Rows whose `column` is from `start` to `end` are needed. So are the log's first and last
    events and its last before `start`, which tell what it covers and whether it is stale."""

    column: str
    start: datetime = FAR_AHEAD
    end: datetime = FAR_AHEAD

    def keeps(self, times: Any, first: Any, before: Any, last: Any) -> Any:
        """The test on a column of SQLAlchemy's or Spark's, given the times of those events."""
        since = naive(before) - SLACK if before else self.start
        test = (times >= since) & (times <= self.end)
        if first:
            test = test | (times <= naive(first) + SLACK) | (times >= naive(last) - SLACK)
        return test


def naive(moment: date) -> datetime:
    if not isinstance(moment, datetime):
        return datetime.combine(moment, time())
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def needed_files(
    files: Sequence[str], span: Span, footer: Callable[[str], pq.FileMetaData]
) -> list[str]:
    """Folders that are dated before the span are not opened; other files are judged by footer.

    A folder's name may be the day of loading, so a later one can hold late events that count.
    """
    periods = {file: period for file in files if (period := _period(file, span.column))}
    early = sorted({each for each in periods.values() if each[1] + SLACK < span.start})
    unopened = set(early[1:-1])

    def read(among: list[str]) -> dict[str, Bounds | None]:
        with ThreadPoolExecutor(_READERS) as pool:
            found = pool.map(lambda file: _bounds(file, footer(file), span.column), among)
            return dict(zip(among, found, strict=True))

    bounds = read([file for file in files if periods.get(file) not in unopened])
    # Names are trusted only if no file that was opened holds events from after its folder's date.
    dated = [(each, periods[file]) for file, each in bounds.items() if file in periods]
    if not all(each and each[1] <= period[1] + SLACK for each, period in dated):
        bounds |= read([file for file in files if file not in bounds])
    known = {file: each for file, each in bounds.items() if each and each[0] <= each[1]}
    if not known:
        return [file for file in files if file in bounds]
    earlier = [last for _, last in known.values() if last < span.start]
    since = max(earlier, default=span.start)
    first, last = min(each[0] for each in known.values()), max(each[1] for each in known.values())
    wanted = {
        file
        for file, (low, high) in known.items()
        if (high >= since and low <= span.end) or low == first or high == last
    }
    return [file for file in files if file in wanted or bounds.get(file, True) is None]


def _folders(file: str) -> dict[str, str]:
    pairs = (part.partition("=") for part in re.split(r"[/\\]", file)[:-1] if "=" in part)
    return {folded(key): unquote(value) for key, _, value in pairs}


def _period(file: str, column: str) -> Bounds | None:
    """The year, month or day that a file's folders name."""
    folders, stem = _folders(file), re.sub(r"_(at|time|timestamp|ts)$", "", folded(column))
    for keys in (
        *([key] for key in (folded(column), f"{stem}_date", *_DATE_FOLDERS[:0:-1])),
        _DATE_FOLDERS[:3],
        _DATE_FOLDERS[:2],
        _DATE_FOLDERS[:1],
    ):
        text = "-".join(folders.get(key, "?").zfill(2) for key in keys)
        if found := re.fullmatch(r"([12]\d{3})(?:-?(\d\d)(?:-?(\d\d))?)?", text):
            year, month, day = (int(part or 0) for part in found.groups())
            try:
                start = datetime(year, month or 1, day or 1)
            except ValueError:
                return None
            return start, start + timedelta(days=1 if day else 31 if month else 366)
    return None


def _bounds(file: str, footer: pq.FileMetaData, column: str) -> Bounds | None:
    """The first and last time, in the wrong order if there are no rows. None if the footer does
    not tell, or if a time is missing, which must come to light."""
    first, last = FAR_AHEAD, LONG_AGO
    names = [folded(footer.schema.column(at).path) for at in range(footer.num_columns)]
    if folded(column) not in names:
        named = re.fullmatch(r"[12]\d{3}-\d\d-\d\d", _folders(file).get(folded(column), ""))
        day = _period(file, column) if named else None
        return day and ((day[0], day[0]) if footer.num_rows else (first, last))
    for at in range(footer.num_row_groups):
        if not footer.row_group(at).num_rows:
            continue
        stats = footer.row_group(at).column(names.index(folded(column))).statistics
        try:
            if not (stats and stats.has_min_max and isinstance(stats.min, date)):
                return None
            if stats.null_count != 0:
                return None
            first, last = min(first, naive(stats.min)), max(last, naive(stats.max))
        except (pa.ArrowException, ValueError, OverflowError):
            return None
    return first, last
