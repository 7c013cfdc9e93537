"""Building a feature table, for training and scoring alike."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from pydantic import ByteSize, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from liftline.data import Source, atomic_path
from liftline.data.engine import Engine, identifier, literal, open_engine, parquet_sql
from liftline.errors import LiftlineError
from liftline.features import store
from liftline.features.bucket import build_bucket
from liftline.features.clock import from_micros, refuse_mixed_zones
from liftline.features.definition import EventOutcome, FeatureSet
from liftline.features.inputs import OpenLog
from liftline.features.plan import Plan
from liftline.features.planning import Planner, Request
from liftline.features.store import FeatureTable

DEFAULT_MEMORY_LIMIT = "4GB"
# Python, and the buffers that DuckDB does not count, need the rest.
_ENGINE_SHARE = 0.6
_LEAST_MEMORY = 500_000_000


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
    memory_limit: str | None = None,
) -> FeatureTable:
    """Give each of `rows` its features as of its `time`, or as of `as_of` for all.

    The table holds the id, the time, the `keep` columns (those in `text` not retyped), the
    features and the outcomes, in the order of `rows`. It is stored under `folder`, and reused
    while its inputs and its definition are unchanged.
    """
    request = Request(
        Source.of(rows), features, id, time, as_of, tuple(keep), tuple(text), dict(outcomes)
    )
    memory = _engine_bytes(memory_limit or DEFAULT_MEMORY_LIMIT)
    fingerprints = _fingerprints(request)
    identity = json.dumps([store.FORMAT_VERSION, fingerprints, to_jsonable_python(request)])
    path = Path(folder).resolve() / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.parquet"
    if stored := store.recall(path):
        return stored
    with atomic_path(path) as partial, open_engine(path.parent, memory) as engine:
        planner = Planner(engine, request)
        buckets = 1 + planner.working_bytes // (memory // 2)
        if buckets == 1:
            build_bucket(engine, planner.plan, planner.relations, partial, numbered=False)
        else:
            _build_in_buckets(engine, planner.plan, planner.relations, buckets, partial)
        latest = {name: log.latest_event(planner.latest) for name, log in planner.logs.items()}
    table = FeatureTable(
        path=path,
        rows=planner.count,
        reused=False,
        immature_rows=planner.immature_rows,
        fingerprints=fingerprints,
        latest_event={name: time for name, time in latest.items() if time},
        notes=planner.notes,
    )
    store.remember(table)
    return table


def log_end(features: FeatureSet) -> datetime | None:
    """The time of the last event in any log; in UTC if the logs have zones."""
    if not features.events:
        return None
    with open_engine() as engine:
        logs = [OpenLog(engine, name, spec, []) for name, spec in features.events.items()]
    refuse_mixed_zones({repr(log.name): log.clock.zoned for log in logs})
    return max(from_micros(log.last, log.clock.zoned) for log in logs)


def _engine_bytes(memory_limit: str) -> int:
    try:
        size = TypeAdapter(ByteSize).validate_python(memory_limit)
    except ValidationError:
        size = ByteSize(0)
    if size < _LEAST_MEMORY:
        raise LiftlineError(f"`memory_limit` is {memory_limit!r}. Give 500MB or more, such as 4GB.")
    return int(size * _ENGINE_SHARE)


def _fingerprints(request: Request) -> dict[str, str]:
    sources = request.features.sources
    used = [*request.measures, *request.features.attributes]
    own_name = "rows"
    while own_name in used:
        own_name += "_"
    return {own_name: request.rows.fingerprint()} | {
        name: sources[name].fingerprint() for name in used
    }


def _build_in_buckets(
    engine: Engine, plan: Plan, relations: dict[str, str], buckets: int, output: Path
) -> None:
    """Split every input by the hash of its ids in one pass, build each bucket, and merge."""
    folders = {name: engine.scratch_path() for name in relations}
    for name, sql in relations.items():
        engine.run(
            f"COPY (SELECT *, hash(key) % {buckets} AS bucket FROM {sql}) "
            f"TO {literal(folders[name])} (FORMAT parquet, PARTITION_BY bucket)"
        )
    parts = [engine.scratch_path() for _ in range(buckets)]
    for bucket, part in enumerate(parts):
        files = {name: list((folders[name] / f"bucket={bucket}").glob("*")) for name in relations}
        inputs = {
            name: parquet_sql(files[name]) if files[name] else f"(FROM {sql} LIMIT 0)"
            for name, sql in relations.items()
        }
        build_bucket(engine, plan, inputs, part, numbered=True)
    named = ", ".join(f"out{at} AS {identifier(name)}" for at, name in enumerate(plan.order))
    engine.run(
        f"COPY (SELECT {named} FROM {parquet_sql(parts)} parts ORDER BY parts.position) "
        f"TO {literal(output)} (FORMAT parquet)"
    )
