"""Writing files so that a reader sees the old one or the whole new one, never a part."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from liftline.errors import LiftlineError


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A hidden path to write to, which replaces `path` if the block ends without an error."""
    path = Path(path)
    partial = path.with_name(f".partial-{secrets.token_hex(6)}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise LiftlineError(
            f"Could not write {path}, which is left as it was: {error.strerror or error}. "
            "Check that the disk has room and that the folder can be written to."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_text(text: str, path: Path) -> None:
    with atomic_path(path) as draft:
        draft.write_text(text, "utf-8")


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    """A hidden folder that is deleted afterwards. Whoever can write to `parent` can write to it,
    since executors may run as another user."""
    try:
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        # A task that was given up on may still be writing.
        folder = TemporaryDirectory(prefix=".liftline-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise LiftlineError(f"Could not write to {parent}: {error.strerror}.") from error
    with folder as name:
        if parent:
            with suppress(OSError):
                Path(name).chmod(parent.stat().st_mode)
        yield Path(name)


def write_table(batches: Iterable[pd.DataFrame | pa.Table], path: Path) -> int:
    """Stream frames to one Parquet or CSV file, by its suffix. Returns the number of rows."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".parquet", ".csv"):
        raise LiftlineError(f"Cannot write {path}: its name must end in .parquet or .csv.")
    tables = (_to_arrow(frame) for frame in batches)
    if suffix == ".csv":
        tables = (_without_formulas(table) for table in tables)
    first = next(tables, pa.table({}))
    writer = pyarrow.csv.CSVWriter if suffix == ".csv" else pq.ParquetWriter
    rows = 0
    with atomic_path(path) as partial, writer(str(partial), first.schema) as file:
        for table in chain([first], tables):
            file.write_table(table.cast(first.schema))
            rows += len(table)
    return rows


def _to_arrow(frame: pd.DataFrame | pa.Table) -> pa.Table:
    """Categories become their values and empty columns text, so that batches agree in type."""
    table = (
        frame if isinstance(frame, pa.Table) else pa.Table.from_pandas(frame, preserve_index=False)
    )
    types = [
        kind.value_type if pa.types.is_dictionary(kind) else kind for kind in table.schema.types
    ]
    types = [pa.string() if kind in (pa.null(), pa.large_string()) else kind for kind in types]
    return table.cast(pa.schema(zip(table.column_names, types, strict=True)))


def _without_formulas(table: pa.Table) -> pa.Table:
    columns = [_as_plain_text(each) if each.type == pa.string() else each for each in table.columns]
    return pa.table(columns, _as_plain_text(pa.array(table.column_names, pa.string())).to_pylist())


def _as_plain_text(cells: pa.Array) -> pa.Array:
    """An apostrophe stops a spreadsheet from running a cell. Signed numbers need none."""
    runs = pc.match_substring_regex(cells, r"^(\s*[-+=@]|[\t\r])")
    if not pc.any(runs).as_py():
        return cells
    is_number = pc.match_substring_regex(cells, r"^[-+]\d+(\.\d+)?$")
    return pc.if_else(
        pc.and_not(runs, is_number), pc.binary_join_element_wise("'", cells, ""), cells
    )
