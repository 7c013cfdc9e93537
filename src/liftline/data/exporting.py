"""Copying a finished table to wherever it is wanted, whole or not at all."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

from liftline.data import lake
from liftline.data.place import Destination
from liftline.data.writing import write_table


def export_table(file: Path, target: Destination, marks: Sequence[str] = ()) -> None:
    """`file` is Parquet. A database's table is replaced only if it has the columns `marks`."""
    if target.database:
        from liftline.data import database  # SQLAlchemy is slow to import

        database.replace_rows(target, file, marks)
        return
    with pq.ParquetFile(file) as rows:
        groups = map(rows.read_row_group, range(rows.num_row_groups))
        if isinstance(target.path, Path):
            write_table(groups, target.path)
            return
        with TemporaryDirectory() as scratch:
            whole = Path(scratch, f"table{Path(str(target.path)).suffix}")
            write_table(groups, whole)
            lake.upload(whole, str(target.path))
