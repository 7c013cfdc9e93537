"""A private DuckDB database with a scratch folder, and the quoting that keeps text out of SQL."""

import glob
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from liftline.errors import LiftlineError

# Each thread holds buffers that cannot spill.
_BYTES_PER_THREAD = 250_000_000


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def parquet_sql(files: Iterable[Path], partitioned: bool = False) -> str:
    paths = ", ".join(literal(glob.escape(str(file))) for file in files)
    # Without union_by_name, later files are cast to the first one's types: 2.6 would become 3.
    return (
        f"read_parquet([{paths}], union_by_name = true, "
        f"hive_partitioning = {partitioned}, hive_types_autocast = false)"
    )


def new_path(folder: Path) -> Path:
    """A path that no other task, and no other attempt at this one, writes to."""
    return folder / f"part-{secrets.token_hex(8)}"


class Engine:
    def __init__(self, connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self.connection = connection
        self.scratch = scratch

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def first(self, sql: str) -> tuple[Any, ...]:
        """The first row of a query, or an empty tuple."""
        return next(iter(self.run(f"{sql} LIMIT 1")), ())

    def types(self, relation: str) -> dict[str, str]:
        return {row[0]: row[1] for row in self.run(f"DESCRIBE SELECT * FROM {relation}")}

    def scratch_path(self) -> Path:
        return new_path(self.scratch)


@contextmanager
def open_engine(
    folder: Path | None = None,
    memory_bytes: int | None = None,
    lasting: Path | None = None,
    threads: int = 1024,
) -> Iterator[Engine]:
    """An engine that spills under `folder`, and whose failures come out as LiftlineError. Its
    scratch files go with it, unless they are to be kept under `lasting`."""
    with TemporaryDirectory(prefix=".liftline-", dir=folder) as scratch:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "temp_directory": str(Path(scratch, "spill")),
            # It would keep a copy of every file that is read.
            "enable_external_file_cache": False,
        }
        if memory_bytes:
            config["memory_limit"] = f"{memory_bytes}B"
        with duckdb.connect(config=config) as connection:
            connection.execute("SET TimeZone = 'UTC'")
            # In a notebook without ipywidgets the bar is off, and setting it at all is an error.
            if connection.sql("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
                connection.execute("SET enable_progress_bar = false")
            # It turns a long IN into a join, which does not keep the rows in order.
            connection.execute("SET disabled_optimizers = 'in_clause'")
            if memory_bytes:
                most = max(1, min(threads, memory_bytes // _BYTES_PER_THREAD))
                connection.execute(f"SET threads = least(current_setting('threads'), {most})")
            try:
                yield Engine(connection, lasting or Path(scratch))
            except duckdb.OutOfMemoryException as error:
                raise LiftlineError("Ran out of memory. Raise `memory_limit`.") from error
            except (duckdb.BinderException, duckdb.ParserException, duckdb.InternalException):
                raise  # a fault of ours, not of the user's files
            except RuntimeError as error:
                if isinstance(error.__cause__, KeyboardInterrupt):  # as DuckDB reports Ctrl-C
                    raise error.__cause__ from None
                raise
            except (duckdb.Error, OSError) as error:
                raise LiftlineError(
                    f"A table could not be read or written. {str(error).splitlines()[0]}. "
                    "Check that the file is whole and that the disk has room."
                ) from error
