"""PostgreSQL's COPY, which moves rows as CSV that Arrow reads and writes with stated types."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import sqlalchemy as sql
from sqlalchemy.dialects import postgresql

from liftline.data.engine import identifier
from liftline.errors import LiftlineError

ALIAS = "liftline_rows"
WHOLE_ROW = f'CAST({ALIAS} AS text) COLLATE "C"'
_BATCH_BYTES = 8 << 20
_NAME_BYTES = 63
_NUMERIC = 1700
# By the server's numbers for its types. Any other is read as text.
_TYPES = {
    16: pa.bool_(),
    20: pa.int64(),
    21: pa.int64(),
    23: pa.int64(),
    700: pa.float32(),
    701: pa.float64(),
    1082: pa.date32(),
    1114: pa.timestamp("us"),
    1184: pa.timestamp("us", "UTC"),
}


def prepare_to_read(connection: sql.Connection) -> None:
    connection.exec_driver_sql(
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL DateStyle = 'ISO'; "
        "SET LOCAL extra_float_digits = 3; SET LOCAL client_encoding = 'UTF8'"
    )


def copy_out(connection: sql.Connection, query: sql.Select[Any], file: Path) -> set[str]:
    """Returns the columns of numbers without a stated precision, which stay text to stay exact."""
    # With its default parameters, the dialect would double every percent sign.
    dialect = postgresql.dialect(paramstyle="named")
    text = query.compile(dialect=dialect, compile_kwargs={"literal_binds": True})
    cursor: Any = connection.connection.cursor()
    described = cursor.execute(f"SELECT * FROM ({text}) AS nothing LIMIT 0").description
    schema = pa.schema({column.name: _type(column) for column in described})
    numeric = [column.name for column in described if column.type_code == _NUMERIC]
    with (
        pq.ParquetWriter(file, schema) as writer,
        cursor.copy(f"COPY ({text}) TO STDOUT (FORMAT csv)") as rows,
    ):
        batch = bytearray()
        for row in rows:
            batch += row
            if len(batch) > _BATCH_BYTES:
                writer.write_table(_parsed(batch, schema, numeric))
                batch = bytearray()
        if batch:
            writer.write_table(_parsed(batch, schema, numeric))
    return {name for name in numeric if schema.field(name).type == pa.string()}


def _type(column: Any) -> pa.DataType:
    if column.type_code == _NUMERIC and 0 <= (column.scale or 0) < (column.precision or 99) <= 38:
        return pa.decimal128(column.precision, column.scale or 0)
    return _TYPES.get(column.type_code, pa.string())


def _parsed(batch: bytearray, schema: pa.Schema, numeric: list[str]) -> pa.Table:
    types = dict(zip(schema.names, schema.types, strict=True)) | dict.fromkeys(numeric, pa.string())
    table = pyarrow.csv.read_csv(
        pa.py_buffer(batch),
        pyarrow.csv.ReadOptions(column_names=schema.names, block_size=len(batch) + 1),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=types,
            null_values=[""],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    for name in numeric:
        numbers = pc.if_else(pc.equal(table[name], "NaN"), None, table[name])
        table = table.set_column(schema.get_field_index(name), name, numbers)
    return table.cast(schema)


def prepare_to_write(connection: sql.Connection, table: sql.Table) -> None:
    for name in (table.name, *table.columns.keys()):
        if len(name.encode()) > _NAME_BYTES:
            raise LiftlineError(
                f"PostgreSQL would cut {name!r} at {_NAME_BYTES} bytes. Shorten it."
            )
    # Two writers at once would each delete the old rows, and both add theirs.
    connection.exec_driver_sql(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL client_encoding = 'UTF8'"
    )
    connection.execute(sql.select(sql.func.pg_advisory_xact_lock(sql.func.hashtext(table.name))))


def copy_in(
    connection: sql.Connection, table: sql.Table, batches: Iterable[pa.RecordBatch]
) -> None:
    target = ".".join(map(identifier, filter(None, [table.schema, table.name])))
    names = ", ".join(map(identifier, table.columns.keys()))
    cursor: Any = connection.connection.cursor()
    with cursor.copy(f"COPY {target} ({names}) FROM STDIN (FORMAT csv)") as rows:
        for batch in batches:
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(batch, text, pyarrow.csv.WriteOptions(include_header=False))
            rows.write(text.getvalue().to_pybytes())
