"""Tables in SQL databases, through SQLAlchemy. Rows move in batches, and in PostgreSQL by COPY."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sql

from liftline.data import postgres
from liftline.data.credentials import scrubbed
from liftline.data.place import VARIABLE, Place
from liftline.data.source import Source
from liftline.data.span import Span
from liftline.errors import LiftlineError, ServiceError

_BATCH_ROWS = 50_000
_CONNECT_SECONDS = 20


def column_names(source: Source) -> list[str]:
    with _connected(source, "read") as connection:
        return _names(connection, source)


def copy_table(
    source: Source, columns: Sequence[str], span: Span | None, ordered: bool, folder: Path
) -> tuple[bool, set[str]]:
    """Write `columns` to Parquet files in `folder`, from one snapshot of the database. Returns
    whether they hold every row, and the columns whose numbers are spelled out as text."""
    folder.mkdir()
    with _connected(source, "read") as connection:
        rows = _rows(source)
        query: Any = sql.select(*map(sql.column, columns)).select_from(rows)
        test = _within(connection, rows, span) if span else None
        if test is not None:
            query = query.where(test)
        # By whole rows, so that the order does not depend on which columns are read.
        if connection.dialect.driver == "psycopg":
            query = query.order_by(sql.text(postgres.WHOLE_ROW)) if ordered else query
            return test is None, postgres.copy_out(connection, query, folder / "0.parquet")
        if ordered:
            query = query.order_by(*map(sql.column, _names(connection, source)))
        result = connection.execute(query.execution_options(yield_per=_BATCH_ROWS))
        # A file for each batch, since a later one may show a wider type.
        at = -1
        for at, batch in enumerate(result.partitions(_BATCH_ROWS)):
            arrays = [_array(values) for values in zip(*batch, strict=True)]
            pq.write_table(pa.table(arrays, list(columns)), folder / f"{at:09}.parquet")
        if at < 0:
            pq.write_table(pa.table(dict.fromkeys(columns, _array([]))), folder / "0.parquet")
    return test is None, set()


def replace_rows(place: Place, file: Path, marks: Sequence[str]) -> None:
    """Make a table hold the rows of a Parquet file, in one transaction. Its grants, indexes and
    views stay. A table that lacks the columns `marks` is someone else's, and is left alone."""
    with _connected(place, "write") as connection, pq.ParquetFile(file) as rows:
        schema, name = _split(place)
        columns = [
            sql.Column(each.name, _type(each.type), quote=True) for each in rows.schema_arrow
        ]
        table = sql.Table(name, sql.MetaData(), *columns, schema=schema, quote=True)
        by_copy = connection.dialect.driver == "psycopg"
        if by_copy:
            postgres.prepare_to_write(connection, table)
        table.create(connection, checkfirst=True)
        present = list(
            connection.execute(sql.select(sql.text("*")).select_from(table).limit(0)).keys()
        )
        if not set(marks) <= set(present):
            raise LiftlineError(
                f"{place} exists and has no columns {list(marks)}, so it was not made for scores "
                "and is left as it was. Name another table."
            )
        connection.execute(table.delete())
        quoted = connection.dialect.identifier_preparer.format_table(table)
        for column in columns:
            if column.name not in present:
                added = sql.schema.CreateColumn(column).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE {quoted} ADD {added}")
        batches = rows.iter_batches(_BATCH_ROWS)
        if by_copy:
            postgres.copy_in(connection, table, batches)
        else:
            for batch in batches:
                connection.execute(table.insert(), batch.to_pylist())
        connection.commit()


@contextmanager
def _connected(place: Place, verb: str) -> Iterator[sql.Connection]:
    """What is not committed is rolled back. Failures lose their causes, which hold the URL."""
    url, reached = _url(place), False
    secrets = [url.password or "", *(str(v) for k, v in url.query.items() if "pass" in k.lower())]
    options: dict[str, Any] = {}
    if url.get_backend_name() == "sqlite":
        if verb == "read" and not Path(url.database or "").is_file():
            raise LiftlineError(f"There is no database at {place.database}. Check the path.")
    elif url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        url = url.set(drivername="postgresql+psycopg")
        if "connect_timeout" not in url.query and "PGCONNECT_TIMEOUT" not in os.environ:
            options["connect_args"] = {"connect_timeout": _CONNECT_SECONDS}
    try:
        engine = sql.create_engine(url, poolclass=sql.NullPool, hide_parameters=True, **options)
    except (ImportError, sql.exc.SQLAlchemyError) as error:
        raise LiftlineError(
            f"There is no driver for {place.database}: {scrubbed(error, secrets)}. Install "
            "Liftline's `postgres` extra, or that database's SQLAlchemy dialect."
        ) from None
    driver: Any = engine.dialect.loaded_dbapi
    try:
        with engine.connect() as connection:
            reached = True
            if verb == "read" and engine.dialect.driver == "psycopg":
                postgres.prepare_to_read(connection)
            yield connection
    except (sql.exc.SQLAlchemyError, driver.Error, pa.ArrowException) as error:
        cause = getattr(error, "orig", error)
        text = scrubbed(cause, secrets)
        # SQLite calls a missing table operational too.
        passing = isinstance(cause, driver.OperationalError) and engine.name != "sqlite"
        refused = not reached and ("password" in text or "does not exist" in text)
        state = ", which is left as it was" if verb == "write" else ""
        fix = "its name, types and rights" if reached and not passing else "the server and the URL"
        raise (ServiceError if passing and not refused else LiftlineError)(
            f"Cannot {verb} {place}{state}: {text}. Check {fix}."
        ) from None


def _url(place: Place) -> sql.URL:
    text = str(place.database)
    if variable := VARIABLE.fullmatch(text):
        text = os.environ.get(variable[1], "").strip()
        if not text:
            raise LiftlineError(
                f"The environment has no {variable[1]}. Set it to the database URL."
            )
    try:
        url = sql.make_url(text)
        # Otherwise the end of a password would be taken for the host, and shown as such.
        if "@" not in (url.host or "") and ("@" not in (url.database or "") or not url.host):
            return url
    except (sql.exc.ArgumentError, ValueError):
        pass
    raise LiftlineError(
        f"{place.database} is not a URL such as postgresql://user:password@host/shop. In a "
        "name or a password, write @ as %40."
    )


def _split(place: Place) -> tuple[str | None, str]:
    schema, _, name = str(place.table).rpartition(".")
    return schema or None, name


def _rows(source: Source) -> Any:
    if source.query:
        # A colon would start a parameter, and a last comment would swallow the bracket.
        text = source.query.strip().rstrip(";").replace(":", r"\:")
        return sql.text(f"{text}\n").columns().subquery(postgres.ALIAS)
    schema, name = _split(source)
    return sql.table(name, schema=schema).alias(postgres.ALIAS)


def _names(connection: sql.Connection, source: Source) -> list[str]:
    return list(
        connection.execute(sql.select(sql.text("*")).select_from(_rows(source)).limit(0)).keys()
    )


def _within(connection: sql.Connection, rows: Any, span: Span) -> Any:
    """The test for rows that the span needs; None if times are not stored as such."""
    time: sql.ColumnClause[Any] = sql.column(span.column)
    ends = sql.select(sql.func.min(time), sql.func.max(time)).select_from(rows)
    first, last = connection.execute(ends).one()
    if not isinstance(first, date):
        return None
    before = connection.scalar(
        sql.select(sql.func.max(time)).select_from(rows).where(time < span.start)
    )
    return time.is_(None) | span.keeps(time, first, before, last)


def _array(values: Sequence[Any]) -> pa.Array:
    try:
        array = pa.array(values)
    except (pa.ArrowException, OverflowError):
        array = None
    if array is None or isinstance(array.type, pa.BaseExtensionType):
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    return array


def _type(kind: pa.DataType) -> Any:
    if pa.types.is_timestamp(kind):
        return sql.DateTime(timezone=kind.tz is not None)
    if pa.types.is_decimal(kind):
        return sql.Numeric(kind.precision, kind.scale)
    tests = {
        pa.types.is_boolean: sql.Boolean(),
        pa.types.is_uint64: sql.Numeric(20, 0),
        pa.types.is_integer: sql.BigInteger(),
        pa.types.is_floating: sql.Double(),
        pa.types.is_date: sql.Date(),
    }
    return next((found for test, found in tests.items() if test(kind)), sql.Text())
