"""The one reader: any source as a typed relation in the engine, which nothing has read whole."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from liftline.data import lake
from liftline.data.cells import CsvFile, cell_files
from liftline.data.engine import Engine, identifier, literal, parquet_sql
from liftline.data.fetching import Fetched, fetch, footer, stated_columns
from liftline.data.source import Source, positions
from liftline.data.spellings import Kind, applied, is_plain, plain_types
from liftline.data.stretches import Stretch
from liftline.data.text_column import TextColumn
from liftline.data.writing import scratch_folder
from liftline.errors import LiftlineError
from liftline.text import folded

ZONED = "TIMESTAMP WITH TIME ZONE"
ROW_NUMBER = "file_row_number"


@dataclass(frozen=True)
class Relation:
    """Plain data, so that it can be sent to a task that reads only a stretch of it."""

    selected: str
    files: tuple[Path, ...]
    partitioned: bool
    stored: dict[str, str]  # each stored column's type over all the files

    def sql(self, stretch: Stretch | None = None) -> str:
        if stretch is None:
            return f"(SELECT {self.selected} FROM {parquet_sql(self.files, self.partitioned)})"
        # Some files may lack a column, or hold it in a narrower type.
        types = ", ".join(f"NULL::{kind} AS {identifier(n)}" for n, kind in self.stored.items())
        parts = [f"SELECT {types} WHERE false"]
        ranges = stretch.files
        for whole, files in groupby(
            ranges, lambda file: len(ranges[file]) == footer(file).num_rows
        ):
            if whole:
                parts.append(f"FROM {parquet_sql(files, self.partitioned)}")
                continue
            parts += [
                f"FROM {parquet_sql([file], self.partitioned)} WHERE {ROW_NUMBER} "
                f"BETWEEN {ranges[file].start} AND {ranges[file].stop - 1}"
                for file in files
            ]
        return f"(SELECT {self.selected} FROM ({' UNION ALL BY NAME '.join(parts)}))"


@dataclass(frozen=True)
class Table:
    source: Source
    relation: Relation  # whose columns are spelled as they were asked for
    types: dict[str, str]
    place: Callable[[int], str]  # the file and line of a row, counted from 0

    @property
    def sql(self) -> str:
        return self.relation.sql()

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

    files: tuple[Path, ...]
    partitioned: bool
    columns: dict[str, str]  # the name asked for, and the name in `sql`
    untyped: set[str]  # the names in `sql` whose text is no more than a spelling
    place: Callable[[int], str]
    point_is_safe: bool = True
    plain: dict[str, list[str]] = field(default_factory=dict)  # types known to fit, by column

    @property
    def sql(self) -> str:
        return parquet_sql(self.files, self.partitioned)


def is_integer(sql_type: str) -> bool:
    return sql_type.endswith(("INT", "INTEGER"))


def is_number(sql_type: str) -> bool:
    return is_integer(sql_type) or sql_type.startswith(("DOUBLE", "FLOAT", "DECIMAL"))


def column_names(source: Source) -> list[str]:
    """Without reading the rows, unless they are in a text file in an object store."""
    if names := stated_columns(source):
        return names
    if isinstance(source.path, str):
        files = lake.listed(source.path)
        if source.file_format(files) == "parquet":
            ends = [lake.footer(files[0]), lake.footer(files[-1])]
            return _parquet_columns(ends, Path(files[0]), files != [source.path])
    with scratch_folder(None) as scratch:
        return fetched_columns(fetch(source, None, scratch))


def fetched_columns(table: Fetched) -> list[str]:
    if table.format != "parquet":
        return [name for name in cell_files(table)[0].names if name]
    return _parquet_columns(map(footer, table.files), next(iter(table.files)), table.partitioned)


def _parquet_columns(
    footers: Iterable[pq.FileMetaData], file: Path, partitioned: bool
) -> list[str]:
    names: list[str] = []
    in_files = (each.schema.to_arrow_schema().names for each in footers)
    for own in (*in_files, sorted(_in_folder_names(file)) if partitioned else []):
        known = set(map(folded, names))
        names += [name.strip() for name in own if folded(name) not in known]
    return names


def _in_folder_names(file: Path) -> set[str]:
    return {part.split("=")[0] for part in file.parent.parts if "=" in part}


def scan(
    engine: Engine,
    table: Source | Fetched,
    columns: Iterable[str] | None = None,
    *,
    text: Iterable[str] = (),
    times: Iterable[str] = (),
    numbers: Iterable[str] = (),
) -> Table:
    """Check every cell that needs converting, and give the SQL that converts it."""
    kinds: dict[str, Kind] = dict.fromkeys(numbers, "number")
    kinds |= dict.fromkeys(times, "time")
    columns = None if columns is None else list(columns)
    if isinstance(table, Source):
        table = fetch(table, columns, engine.scratch)
    source = table.source
    if columns is None:
        columns = fetched_columns(table)
        positions([*columns, *text, *kinds], columns, source)
        spelling = {folded(name): name for name in (*text, *kinds)}
        columns = [spelling.get(folded(name), name) for name in columns]
    names = list(dict.fromkeys(columns))
    if not names:
        raise LiftlineError(f"No columns of {source} were named. Name at least one.")
    store = _as_stored if table.format == "parquet" else _staged
    stored = store(engine, table, names)
    types = engine.types(stored.sql)
    kept = {folded(name) for name in (*text, *source.text)}
    kinds = {folded(name): kind for name, kind in kinds.items()}
    selected = {}
    for name, column in stored.columns.items():
        sql, kind = identifier(column), kinds.get(folded(name))
        if kind or folded(name) not in kept:
            sql = _converted(engine, source, stored, name, types[column], kind)
        selected[name] = sql

    def typed() -> Table:
        aliased = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in selected.items())
        relation = Relation(aliased, stored.files, stored.partitioned, types)
        found = engine.types(relation.sql()).values()
        return Table(source, relation, dict(zip(names, found, strict=True)), stored.place)

    if source.timezone:
        for name, sql_type in typed().types.items():
            if sql_type == "TIMESTAMP":
                selected[name] = f"timezone({literal(source.timezone)}, {selected[name]})"
    return typed()


def _as_stored(engine: Engine, table: Fetched, wanted: list[str]) -> _Stored:
    files = tuple(table.files)
    names = list(engine.types(parquet_sql(files, table.partitioned)))
    found = [names[at] for at in positions(wanted, names, table.source)]

    def place(record: int) -> str:
        if table.source.path is None:  # its rows have no numbers
            return str(table.source)
        for file in files:
            if record < (count := footer(file).num_rows):
                break
            record -= count
        return f"{table.files[file]}, row {record + 1}"

    columns, untyped = (
        dict(zip(wanted, found, strict=True)),
        _in_folder_names(files[0]) | table.spelled,
    )
    return _Stored(files, table.partitioned, columns, untyped, place)


def _staged(engine: Engine, table: Fetched, wanted: list[str]) -> _Stored:
    """Copy the wanted cells to Parquet as text, so that the file is parsed only once."""
    source, files, path = table.source, cell_files(table), engine.scratch_path()
    columns = {name: f"column{at}" for at, name in enumerate(wanted)}
    schema = pa.schema(dict.fromkeys(columns.values(), pa.string()))
    european = any(isinstance(file, CsvFile) and file.looks_european for file in files)
    point_is_safe = source.decimal == "." or not (european or source.decimal)
    plain = {name: plain_types(source, point_is_safe) for name in schema.names}
    starts, count = [], 0
    with pq.ParquetWriter(path, schema, compression="none", write_statistics=False) as writer:
        for file in files:
            starts.append(count)
            for cells in file.read(positions(wanted, file.names, file.label)):
                trimmed = map(pc.utf8_trim_whitespace, cells)
                arrays = [pc.if_else(pc.equal(each, ""), None, each) for each in trimmed]
                writer.write_batch(pa.record_batch(arrays, schema))
                count += len(cells[0])
                for types, array in zip(plain.values(), arrays, strict=True):
                    types[:] = [sql_type for sql_type in types if is_plain(array, sql_type)]

    def place(record: int) -> str:
        at = bisect_right(starts, record) - 1
        return files[at].place(record - starts[at])

    return _Stored((path,), False, columns, set(plain), place, point_is_safe, plain)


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
