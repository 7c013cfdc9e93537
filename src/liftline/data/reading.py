"""Any source as pandas frames."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from liftline.data.engine import Engine, identifier, open_engine
from liftline.data.fetching import Fetched, fetch
from liftline.data.scan import Table, is_integer, scan
from liftline.data.source import Source
from liftline.data.workers import Workers
from liftline.data.writing import scratch_folder


def read_table(
    source: Source | str | Path,
    columns: Iterable[str] | None = None,
    *,
    text: Iterable[str] = (),
    times: Iterable[str] = (),
    numbers: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a whole table, or its `columns`, which come back spelled as they are given here.

    `text` columns are never retyped; `times` and `numbers` must hold those. The other columns
    of a text file take the type that fits all their rows.
    """
    with open_engine() as engine:
        table = scan(engine, Source.of(source), columns, text=text, times=times, numbers=numbers)
        gappy = _with_gaps(engine, table)
        return _frame(engine.connection.sql(f"FROM {table.sql}").to_arrow_table(), gappy)


def read_batches(
    source: Source | str | Path,
    columns: Iterable[str] | None = None,
    *,
    text: Iterable[str] = (),
    times: Iterable[str] = (),
    numbers: Iterable[str] = (),
    rows: int = 250_000,
) -> Iterator[pd.DataFrame]:
    """`read_table` in frames of at most `rows` rows, all with the same types; at least one."""
    with open_engine() as engine:
        table = scan(engine, Source.of(source), columns, text=text, times=times, numbers=numbers)
        gappy = _with_gaps(engine, table)
        reader = engine.connection.sql(f"FROM {table.sql}").to_arrow_reader(rows)
        start = 0
        for batch in reader:
            yield _frame(batch, gappy).set_axis(pd.RangeIndex(start, start + len(batch)))
            start += len(batch)
        if not start:
            yield _frame(reader.schema.empty_table(), gappy)


def count_rows(source: Source, column: str, folder: Path, workers: Workers) -> int:
    """Only `column` is fetched, under `folder`."""

    def count(table: Fetched, scratch: Path) -> int:
        with workers.open_engine(scratch) as engine:
            rows = scan(engine, table, [column], text=[column])
            return int(engine.first(f"SELECT count(*) FROM {rows.sql}")[0])

    with scratch_folder(folder) as scratch:
        return workers.one(count, fetch(source, [column], scratch, workers), scratch)


def _with_gaps(engine: Engine, table: Table) -> list[str]:
    """The integer and boolean columns that numpy cannot hold, as they have a gap somewhere."""
    names = [name for name, kind in table.types.items() if is_integer(kind) or kind == "BOOLEAN"]
    if not names:
        return []
    tests = ", ".join(f"count({identifier(name)}) < count(*)" for name in names)
    found = engine.first(f"SELECT {tests} FROM {table.sql}")
    return [name for name, has_gaps in zip(names, found, strict=True) if has_gaps]


def _frame(batch: pa.Table | pa.RecordBatch, gappy: list[str]) -> pd.DataFrame:
    frame = batch.to_pandas()
    for name in gappy:
        nullable = pd.BooleanDtype() if pa.types.is_boolean(batch[name].type) else pd.Int64Dtype()
        frame[name] = nullable.__from_arrow__(batch[name])
    return frame
