"""Building a feature table, for training and scoring alike."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from pydantic_core import to_jsonable_python

from liftline.data import Source
from liftline.data.fetching import Fetched, fetch
from liftline.data.span import Span
from liftline.data.workers import LOCAL, Workers
from liftline.data.writing import scratch_folder
from liftline.features import store
from liftline.features.clock import from_micros, refuse_mixed_zones
from liftline.features.definition import EventOutcome, FeatureSet
from liftline.features.ids import IdMismatch
from liftline.features.inputs import OpenLog
from liftline.features.planning import lay_out
from liftline.features.request import Request, Tables
from liftline.features.shuffle import build_parts
from liftline.features.store import FeatureTable

# Raise this whenever the same inputs and definition would give another table.
_LOGIC_VERSION = 2


def build_table(
    rows: Source,
    features: FeatureSet,
    folder: Path,
    *,
    id: str | None,
    time: str | None = None,
    as_of: datetime | None = None,
    keep: Sequence[str] = (),
    text: Sequence[str] = (),
    outcomes: Mapping[str, EventOutcome] = {},
    workers: Workers = LOCAL,
    reusable: bool = True,
) -> FeatureTable:
    """Give each of `rows` its features as of its `time`, or as of `as_of` for all.

    The table holds the id, the time, the `keep` columns (those in `text` not retyped), the
    features and the outcomes, in the order of `rows`. It is stored under `folder` and, if
    `reusable`, reused while its inputs and its definition are unchanged.
    """
    request = Request(
        Source.of(rows), features, id, time, as_of, tuple(keep), tuple(text), dict(outcomes)
    )
    folder = Path(folder).resolve()
    with scratch_folder(folder) as scratch:
        tables = request.fetch(scratch, workers, skipping=True)
        try:
            return _build(request, tables, folder, scratch, workers, reusable)
        except IdMismatch:
            if all(table.whole for table in tables.logs.values()):
                raise
        # Few of the ids may have been active of late, so only whole logs can show a mismatch.
        tables = request.fetch(scratch, workers, skipping=False)
        return _build(request, tables, folder, scratch, workers, reusable)


def _build(
    request: Request, tables: Tables, folder: Path, scratch: Path, workers: Workers, reusable: bool
) -> FeatureTable:
    fingerprints = tables.fingerprints(workers) if reusable else {}
    inputs = fingerprints or scratch.name
    identity = json.dumps([_LOGIC_VERSION, inputs, to_jsonable_python(request)])
    path = folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.parquet"
    if stored := store.recall(path, workers):
        return stored
    layout = workers.one(lay_out, request, tables, scratch, workers)
    store.put(build_parts(layout, scratch, workers), path)
    table = FeatureTable(
        path=path,
        rows=layout.rows,
        reused=False,
        immature_rows=layout.immature_rows,
        fingerprints=fingerprints,
        latest_event=layout.latest_event,
        notes=layout.notes,
    )
    if reusable:
        store.remember(table, workers)
    return table


def log_end(
    features: FeatureSet, workers: Workers = LOCAL, folder: Path | None = None
) -> datetime | None:
    """The time of the last event in any log; in UTC if the logs have zones. On Spark, `folder` is
    one that the executors can write to."""
    if not features.events:
        return None

    def last_events(tables: dict[str, Fetched], scratch: Path) -> list[datetime]:
        with workers.open_engine(scratch) as engine:
            logs = [OpenLog(engine, name, features.log(name), tables[name], []) for name in tables]
        refuse_mixed_zones({repr(log.name): log.clock.zoned for log in logs})
        return [from_micros(log.last, log.clock.zoned) for log in logs]

    with scratch_folder(folder) as scratch:
        tables = {
            name: fetch(log.table, [log.id, log.time], scratch, workers, span=Span(log.time))
            for name, log in features.events.items()
        }
        return max(workers.one(last_events, tables, scratch))
