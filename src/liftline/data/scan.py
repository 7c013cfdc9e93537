"""The one reader: any source as a typed relation in the engine, which nothing has read whole."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from liftline.data.cells import CsvFile, cell_files
from liftline.data.engine import Engine, identifier, literal, open_engine, parquet_sql
from liftline.data.inference import TextColumn
from liftline.data.source import Source, folded
from liftline.data.spellings import Kind, applied, is_plain, plain_types
from liftline.errors import LiftlineError, suggestion

ZONED = "TIMESTAMP WITH TIME ZONE"


@dataclass(frozen=True)
class Table:
    source: Source
    sql: str  # a relation whose columns are spelled as they were asked for
    types: dict[str, str]
    place: Callable[[int], str]  # the file and line of a row, counted from 0

    def refuse_gaps(self, engine: Engine, column: str, reason: str) -> None:
        cell = identifier(column)
        if engine.first(f"SELECT 1 FROM {self.sql} WHERE {cell} IS NULL"):
            numbered = (
                f"(SELECT row_number() OVER () - 1 AS record, {cell} AS cell FROM {self.sql})"
            )
            (record,) = engine.first(f"SELECT min(record) FROM {numbered} WHERE cell IS NULL")
            raise LiftlineError(
                f"{self.place(record)}, column {column!r}: the cell is empty, but {reason}. "
                "Fill it in or remove the row."
            )


@dataclass(frozen=True)
class _Stored:
    """A table's columns as they lie in Parquet, before any is given a type."""

    sql: str
    columns: dict[str, str]  # the name asked for, and the name in `sql`
    untyped: set[str]  # the names in `sql` whose text is no more than a spelling
    place: Callable[[int], str]
    point_is_safe: bool = True
    plain: dict[str, list[str]] = field(default_factory=dict)  # types known to fit, by column


def is_integer(sql_type: str) -> bool:
    return sql_type.endswith(("INT", "INTEGER"))


def is_number(sql_type: str) -> bool:
    return is_integer(sql_type) or sql_type.startswith(("DOUBLE", "FLOAT", "DECIMAL"))


def column_names(source: Source) -> list[str]:
    if source.file_format() != "parquet":
        return [name for name in cell_files(source)[0].names if name]
    with open_engine() as engine:
        return [name.strip() for name in engine.types(_parquet(source))]


def scan(
    engine: Engine,
    source: Source,
    columns: Iterable[str] | None = None,
    *,
    text: Iterable[str] = (),
    times: Iterable[str] = (),
    numbers: Iterable[str] = (),
) -> Table:
    """Check every cell that needs converting, and give the SQL that converts it."""
    kinds: dict[str, Kind] = dict.fromkeys(numbers, "number")
    kinds |= dict.fromkeys(times, "time")
    if columns is None:
        columns = column_names(source)
        positions([*text, *kinds], columns, source.path)
        spelling = {folded(name): name for name in (*text, *kinds)}
        columns = [spelling.get(folded(name), name) for name in columns]
    names = list(dict.fromkeys(columns))
    if not names:
        raise LiftlineError(f"No columns of {source.path} were named. Name at least one.")
    store = _as_stored if source.file_format() == "parquet" else _staged
    stored = store(engine, source, names)
    types = engine.types(stored.sql)
    kept = {folded(name) for name in (*text, *source.text)}
    kinds = {folded(name): kind for name, kind in kinds.items()}
    selected = []
    for name, column in stored.columns.items():
        sql, kind = identifier(column), kinds.get(folded(name))
        if kind or folded(name) not in kept:
            sql = _converted(engine, source, stored, name, types[column], kind)
        selected.append(f"{sql} AS {identifier(name)}")
    relation = f"(SELECT {', '.join(selected)} FROM {stored.sql})"
    typed = dict(zip(names, engine.types(relation).values(), strict=True))
    return _localized(Table(source, relation, typed, stored.place))


def positions(wanted: Iterable[str], names: Sequence[str], path: Path) -> list[int]:
    """Where each wanted column is, despite letter case and stray spaces."""
    spellings: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        spellings.setdefault(folded(name), []).append(at)
    found = []
    for name in wanted:
        alike = spellings.get(folded(name), [])
        if not alike:
            raise LiftlineError(f"{path} has no column {name!r}. {suggestion(name, names)}")
        if len(alike) > 1:
            raise LiftlineError(f"{path} has {len(alike)} columns named {name!r}. Rename one.")
        found += alike
    return found


def _parquet(source: Source) -> str:
    return parquet_sql(source.files(), partitioned=not source.path.is_file())


def _as_stored(engine: Engine, source: Source, wanted: list[str]) -> _Stored:
    sql, files = _parquet(source), source.files()
    names = list(engine.types(sql))
    found = [names[at] for at in positions(wanted, names, source.path)]
    in_folder_names = {part.split("=")[0] for part in files[0].parent.parts if "=" in part}

    def place(record: int) -> str:
        for file in files:
            if record < (count := pq.read_metadata(file).num_rows):
                break
            record -= count
        return f"{file}, row {record + 1}"

    return _Stored(sql, dict(zip(wanted, found, strict=True)), in_folder_names, place)


def _staged(engine: Engine, source: Source, wanted: list[str]) -> _Stored:
    """Copy the wanted cells to Parquet as text, so that the file is parsed only once."""
    files, path = cell_files(source), engine.scratch_path()
    columns = {name: f"column{at}" for at, name in enumerate(wanted)}
    schema = pa.schema(dict.fromkeys(columns.values(), pa.string()))
    european = any(isinstance(file, CsvFile) and file.looks_european for file in files)
    point_is_safe = source.decimal == "." or not (european or source.decimal)
    plain = {name: plain_types(source, point_is_safe) for name in schema.names}
    starts, count = [], 0
    with pq.ParquetWriter(path, schema, compression="none", write_statistics=False) as writer:
        for file in files:
            starts.append(count)
            for cells in file.read(positions(wanted, file.names, file.path)):
                trimmed = map(pc.utf8_trim_whitespace, cells)
                arrays = [pc.if_else(pc.equal(each, ""), None, each) for each in trimmed]
                writer.write_batch(pa.record_batch(arrays, schema))
                count += len(cells[0])
                for types, array in zip(plain.values(), arrays, strict=True):
                    types[:] = [sql_type for sql_type in types if is_plain(array, sql_type)]

    def place(record: int) -> str:
        at = bisect_right(starts, record) - 1
        return files[at].place(record - starts[at])

    return _Stored(parquet_sql([path]), columns, set(plain), place, point_is_safe, plain)


def _converted(
    engine: Engine, source: Source, stored: _Stored, name: str, sql_type: str, kind: Kind | None
) -> str:
    column = identifier(stored.columns[name])
    if kind != "number" and sql_type.startswith(("TIMESTAMP", "DATE")):
        zoned = sql_type == ZONED or sql_type.startswith("TIMESTAMPTZ")
        return f"{column}::{ZONED if zoned else 'TIMESTAMP'}"
    if kind != "time" and is_number(sql_type):
        return column if is_integer(sql_type) else f"nullif({column}::DOUBLE, 'NaN'::DOUBLE)"
    if kind is None and (sql_type != "VARCHAR" or stored.columns[name] not in stored.untyped):
        return column
    for plain in stored.plain.get(stored.columns[name], ()):
        if kind is None or (kind == "time") == (plain == "TIMESTAMP"):
            return f"try_cast({column} AS {plain})"
    cell = f"{column}::VARCHAR"
    if stored.columns[name] not in stored.untyped:
        cell = f"nullif(trim({cell}), '')"
    cells = f"(SELECT {cell} AS cell FROM {stored.sql})"
    text = TextColumn(engine, source, name, cells, stored.place, stored.point_is_safe)
    return applied(text.conversion(kind), cell)


def _localized(table: Table) -> Table:
    naive = [name for name, sql_type in table.types.items() if sql_type == "TIMESTAMP"]
    if not (naive and table.source.timezone):
        return table
    zone = literal(table.source.timezone)
    zoned = ", ".join(f"timezone({zone}, {name}) AS {name}" for name in map(identifier, naive))
    sql = f"(SELECT * REPLACE ({zoned}) FROM {table.sql})"
    return replace(table, sql=sql, types=table.types | dict.fromkeys(naive, ZONED))
