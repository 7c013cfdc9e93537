"""The one place where Spark enters. It schedules tasks, and copies its own tables to Parquet."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from liftline.data.credentials import scrubbed
from liftline.data.span import Span
from liftline.errors import LiftlineError, ServiceError

_LOOPBACK = "127.0.0.1"
_TIME_FORMAT = "spark.sql.parquet.outputTimestampType"


def session(master: str | None) -> Any:
    """The running session, as it is; or else a new one, which lasts as long as the process."""
    try:
        from pyspark import SparkContext
        from pyspark.sql import SparkSession
    except ImportError:
        raise LiftlineError("`engine: spark` needs Liftline's `spark` extra. Install it.") from None
    builder = SparkSession.builder
    if SparkContext._active_spark_context is not None:
        return builder.getOrCreate()
    if master:
        builder = builder.master(master)
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if not submitted:
        builder = builder.config("spark.ui.enabled", "false")
        builder = builder.config("spark.ui.showConsoleProgress", "false")
    if master.startswith("local") if master else not submitted:
        os.environ.setdefault("SPARK_LOCAL_IP", _LOOPBACK)
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        return builder.appName("liftline").getOrCreate()
    except Exception as error:
        raise LiftlineError(
            f"Spark did not start: {_cause(error)}. It needs Java 17 or later, and a `master` "
            "that answers."
        ) from None


def slots(master: str | None) -> int:
    return int(session(master).sparkContext.defaultParallelism)


def task_cores() -> int:
    from pyspark import TaskContext

    task = TaskContext.get()
    return max(1, int(task.cpus())) if task else 1


def run(master: str | None, work: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """One task for each item."""
    if not items:
        return []
    tasks = session(master).sparkContext.parallelize(items, len(items))
    with _failures("A Spark task failed every time it was tried"):
        results: list[Any] = tasks.map(partial(_attempt, work)).collect()
    for result in results:
        if isinstance(result, LiftlineError):
            raise result
    return results


def _attempt(work: Callable[[Any], Any], item: Any) -> Any:
    """A user's mistake comes back whole, and is not tried again."""
    try:
        return work(item)
    except ServiceError:
        raise
    except LiftlineError as error:
        return error


def column_names(table: str) -> list[str]:
    with _failures(f"Spark cannot read {table!r}"):
        return list(_table(table).columns)


def copy_table(
    table: str, columns: Sequence[str], span: Span | None, ordered: bool, folder: Path
) -> bool:
    """Have the executors write `columns` to `folder`. Returns whether they wrote every row."""
    from pyspark.sql import functions

    def column(name: str) -> Any:
        return functions.col("`" + name.replace("`", "``") + "`")

    with _failures(f"Spark cannot read {table!r}"):
        frame = _table(table)
        if span and not dict(frame.dtypes)[span.column].startswith(("timestamp", "date")):
            span = None
        if span:
            time = column(span.column)
            before = functions.max(functions.when(time < span.start, time))
            ends = frame.select(functions.min(time), before, functions.max(time)).first()
            frame = frame.where(time.isNull() | span.keeps(time, *ends))
        if ordered:
            keys = [name for name, kind in frame.dtypes if not re.search("map<|variant", kind)]
            frame = frame.orderBy(*map(column, keys))
        settings = frame.sparkSession.conf
        earlier = settings.get(_TIME_FORMAT)
        # Spark's default does not say that its times are in UTC.
        settings.set(_TIME_FORMAT, "TIMESTAMP_MICROS")
        try:
            frame.select(*map(column, columns)).write.parquet(f"file://{folder.as_posix()}")
        finally:
            settings.set(_TIME_FORMAT, earlier)
    return span is None


def _table(name: str) -> Any:
    pyspark = sys.modules.get("pyspark")
    if pyspark is None or pyspark.SparkContext._active_spark_context is None:
        raise LiftlineError(f"The Spark table {name!r} needs a Spark session. Start one first.")
    return session(None).table(name)


@contextmanager
def _failures(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error).__name__ == "AnalysisException":
            raise LiftlineError(f"{what}: {scrubbed(error)}.") from None
        if not type(error).__module__.startswith(("py4j", "pyspark")):
            raise
        raise ServiceError(
            f"{what}: {_cause(error)}. Executors need this version of Liftline, and the project's "
            "folder at the same path; their logs say more."
        ) from None


def _cause(error: Exception) -> str:
    """Java's message holds the whole of Python's traceback, which ends with the cause."""
    causes = re.findall(r"^(?:: )?[\w.]+(?:Error|Exception): .*", str(error), re.M)
    in_python = [cause for cause in causes if re.match(r"[\w.]+Error:", cause)]
    return scrubbed(Exception((in_python or causes or [error])[0])).removeprefix(": ")
