"""Running `build_bucket` over any amount of data: split by the hash of ids, build, and merge.

Each step is a set of tasks that read and write Parquet files, in this process or on Spark.
"""

from functools import partial
from pathlib import Path

from liftline.data.engine import identifier, literal, new_path, parquet_sql
from liftline.data.fetching import footer
from liftline.data.scan import ROW_NUMBER
from liftline.data.stretches import Stretch, stretches
from liftline.data.workers import Workers
from liftline.features.bucket import PARQUET, SCRATCH, build_bucket
from liftline.features.plan import Input, Layout

_MOST_ROWS_TO_SPLIT = 50_000_000


def build_parts(layout: Layout, scratch: Path, workers: Workers) -> list[Path]:
    """Files that hold the table's rows in order; one, unless several tasks can run at once."""
    slots = workers.slots()
    buckets = -(-(1 + layout.working_bytes // (workers.memory // 2)) // slots) * slots
    if buckets == 1 or not layout.plan.joins:
        whole = {name: each.sql() for name, each in layout.inputs.items()}
        return [workers.one(partial(_build, layout, scratch, workers, numbered=False), whole)]
    pieces = [
        (name, each.sql(stretch))
        for name, each in layout.inputs.items()
        for stretch in _shared_out(each, slots)
    ]
    folders = workers.map(partial(_split, buckets, scratch, workers), [sql for _, sql in pieces])
    relations = [
        {name: f"(FROM {each.sql()} LIMIT 0)" for name, each in layout.inputs.items()}
        | _files_of(bucket, [name for name, _ in pieces], folders)
        for bucket in range(buckets)
    ]
    parts = workers.map(partial(_build, layout, scratch, workers, numbered=True), relations)
    step = -(-layout.last_position // (buckets if slots > 1 else 1))
    ranges = [(start + 1, start + step) for start in range(0, layout.last_position, step)]
    return workers.map(partial(_merge, layout, parts, scratch, workers), ranges)


def _shared_out(table: Input, slots: int) -> list[Stretch] | list[None]:
    # A column of that name would hide the one by which stretches are found.
    if slots == 1 or ROW_NUMBER in map(str.lower, table.relation.stored):
        return [None]
    rows = sum(footer(file).num_rows for file in table.relation.files)
    return stretches(table.relation.files, min(rows // slots + 1, _MOST_ROWS_TO_SPLIT))


def _split(buckets: int, scratch: Path, workers: Workers, sql: str) -> Path:
    folder = new_path(scratch)
    with workers.open_engine(scratch) as engine:
        engine.run(
            f"COPY (SELECT *, hash(key) % {buckets} AS bucket FROM {sql}) "
            f"TO {literal(folder)} ({SCRATCH}, PARTITION_BY bucket)"
        )
    return folder


def _files_of(bucket: int, names: list[str], folders: list[Path]) -> dict[str, str]:
    files: dict[str, list[Path]] = {}
    for name, folder in zip(names, folders, strict=True):
        files.setdefault(name, []).extend(sorted((folder / f"bucket={bucket}").glob("*")))
    return {name: parquet_sql(found) for name, found in files.items() if found}


def _build(
    layout: Layout, scratch: Path, workers: Workers, relations: dict[str, str], numbered: bool
) -> Path:
    part = new_path(scratch)
    with workers.open_engine(scratch) as engine:
        build_bucket(engine, layout.plan, relations, part, numbered)
    return part


def _merge(
    layout: Layout, parts: list[Path], scratch: Path, workers: Workers, positions: tuple[int, int]
) -> Path:
    merged = new_path(scratch)
    named = ", ".join(f"out{at} AS {identifier(name)}" for at, name in enumerate(layout.plan.order))
    with workers.open_engine(scratch) as engine:
        engine.run(
            f"COPY (SELECT {named} FROM {parquet_sql(parts)} parts "
            f"WHERE parts.position BETWEEN {positions[0]} AND {positions[1]} "
            f"ORDER BY parts.position) TO {literal(merged)} ({PARQUET})"
        )
    return merged
