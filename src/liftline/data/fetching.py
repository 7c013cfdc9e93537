"""Any source as files that every task can open, with no more in them than is needed."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from liftline.data import lake, spark
from liftline.data.engine import new_path
from liftline.data.source import Format, Source, file_digest, positions
from liftline.data.span import Span, needed_files
from liftline.data.workers import LOCAL, Workers
from liftline.errors import LiftlineError


@dataclass(frozen=True)
class Fetched:
    """`files` maps each file to what messages call it. If not `whole`, rows outside a span may be
    missing. `spelled` columns hold numbers as text."""

    source: Source
    format: Format
    files: dict[Path, str]
    partitioned: bool = False
    whole: bool = True
    spelled: frozenset[str] = frozenset()

    def fingerprint(self, workers: Workers = LOCAL) -> str:
        """A digest of the content and of the options, the same wherever the table is kept."""
        options = self.source.model_dump_json(exclude={"path", "database"}, exclude_defaults=True)
        digest, files = hashlib.sha256(options.encode()), list(self.files)
        for file, content in zip(files, workers.map_brief(file_digest, files), strict=True):
            partitions = [part for part in file.parent.parts if "=" in part]
            digest.update(f"{partitions}{content}".encode())
        return digest.hexdigest()[:32]


def fetch(
    source: Source,
    columns: Sequence[str] | None,
    scratch: Path,
    workers: Workers = LOCAL,
    *,
    span: Span | None = None,
    ordered: bool = False,
) -> Fetched:
    """Local files stay where they are; others are copied under `scratch`. Rows that have no order
    of their own are given a lasting one if `ordered`."""
    if source.path is None:
        return _copied(source, columns, scratch, workers, span, ordered)
    remote = isinstance(source.path, str)
    names = lake.listed(str(source.path)) if remote else list(map(str, source.files()))
    kind, needed = source.file_format(names), names
    if span and kind == "parquet" and len(names) > 1:
        needed = needed_files(names, span, lake.footer if remote else footer)
    files = list(map(Path, needed))
    if remote:
        work = partial(_download, scratch, columns if kind == "parquet" else None)
        files = workers.map_brief(work, needed)
    labels, partitioned = dict(zip(files, needed, strict=True)), names != [str(source.path)]
    return Fetched(source, kind, labels, partitioned, whole=len(needed) == len(names))


def footer(file: str | Path) -> pq.FileMetaData:
    try:
        return pq.read_metadata(file)
    except (OSError, pa.ArrowException) as error:
        raise LiftlineError(f"Cannot read {file}: {error}. Check that it is whole.") from error


def stated_columns(source: Source) -> list[str] | None:
    """The columns of a table that is not in files."""
    if source.spark_table:
        return spark.column_names(source.spark_table)
    if source.database:
        from liftline.data import database  # SQLAlchemy is slow to import

        return database.column_names(source)
    return None


def _download(scratch: Path, columns: Sequence[str] | None, uri: str) -> Path:
    *folders, name = uri.split("/")
    partitions = [folder for folder in folders if "=" in folder]
    file = new_path(scratch).joinpath(*partitions, f"part{Path(name).suffix}")
    lake.download(uri, file, columns)
    return file


def _copied(
    source: Source,
    columns: Sequence[str] | None,
    scratch: Path,
    workers: Workers,
    span: Span | None,
    ordered: bool,
) -> Fetched:
    if source.spark_table:
        workers.slots()
    names = stated_columns(source) or []
    wanted = [names[at] for at in dict.fromkeys(positions(columns or names, names, source))]
    if span:
        span = replace(span, column=names[positions([span.column], names, source)[0]])

    def copy() -> Fetched:
        folder, spelled = new_path(scratch), set[str]()
        if source.spark_table:
            whole = spark.copy_table(source.spark_table, wanted, span, ordered, folder)
        else:
            from liftline.data import database

            whole, spelled = database.copy_table(source, wanted, span, ordered, folder)
        # Spark numbers its files with five digits or more.
        files = sorted(folder.glob("[!.]*.parquet"), key=lambda file: (len(file.name), file.name))
        labels = dict.fromkeys(files, str(source))
        return Fetched(source, "parquet", labels, whole=whole, spelled=frozenset(spelled))

    return copy() if source.spark_table else workers.one(copy)
