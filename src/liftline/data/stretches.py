"""Runs of rows in Parquet files: the unit in which a table is shared out among tasks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from liftline.data.fetching import footer


@dataclass(frozen=True)
class Stretch:
    """`rows` rows from the table's row `start` on. `files` gives each file's own range of them."""

    start: int
    rows: int
    files: dict[Path, range]

    def batches(self, columns: Sequence[str], rows: int) -> Iterator[pa.RecordBatch]:
        for path, wanted in self.files.items():
            with pq.ParquetFile(path) as file:
                end = 0
                for group in range(file.num_row_groups):
                    at, end = end, end + file.metadata.row_group(group).num_rows
                    if end <= wanted.start or at >= wanted.stop:
                        continue
                    for batch in file.iter_batches(rows, [group], list(columns)):
                        part = batch[max(0, wanted.start - at) : max(0, wanted.stop - at)]
                        at += len(batch)
                        if len(part):
                            yield part

    def read(self, columns: Sequence[str]) -> pa.Table:
        return pa.Table.from_batches(self.batches(columns, self.rows))


def stretches(files: Iterable[Path], rows: int) -> list[Stretch]:
    """Stretches of `rows` rows each but for the last, wherever the files happen to end."""
    found: dict[int, dict[Path, range]] = {}
    first = 0
    for file in files:
        count = footer(file).num_rows
        for number in range(first // rows, -(-(first + count) // rows) if count else 0):
            start = number * rows - first
            found.setdefault(number, {})[file] = range(max(0, start), min(count, start + rows))
        first += count
    return [
        Stretch(number * rows, sum(map(len, ranges.values())), ranges)
        for number, ranges in found.items()
    ]
