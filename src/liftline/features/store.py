"""Built tables on disk: a Parquet file, and a record of what it was built from."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pandas as pd

from liftline.data import atomic_path, read_batches, read_table
from liftline.data.source import file_digest

# Raise this whenever the same inputs and definition would give another table.
FORMAT_VERSION = 1


@dataclass(frozen=True)
class FeatureTable:
    path: Path
    rows: int
    reused: bool
    immature_rows: int  # left out, as their outcome window runs past the end of the log
    fingerprints: dict[str, str]
    latest_event: dict[str, datetime]  # of each log, before the last cut-off
    notes: list[str]

    def read(self) -> pd.DataFrame:
        return read_table(self.path)

    def batches(self, rows: int = 250_000) -> Iterator[pd.DataFrame]:
        return read_batches(self.path, rows=rows)


def remember(table: FeatureTable) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "digest": file_digest(table.path),
        "rows": table.rows,
        "immature_rows": table.immature_rows,
        "fingerprints": table.fingerprints,
        "latest_event": {name: time.isoformat() for name, time in table.latest_event.items()},
        "notes": table.notes,
    }
    with atomic_path(table.path.with_suffix(".json")) as partial:
        partial.write_text(json.dumps(record, indent=2))


def recall(path: Path) -> FeatureTable | None:
    """The table stored at `path`, if both it and its record are whole."""
    try:
        record = json.loads(path.with_suffix(".json").read_text())
        if record.pop("format_version") != FORMAT_VERSION or record.pop("digest") != file_digest(
            path
        ):
            return None
        times = record.pop("latest_event")
        latest = {name: datetime.fromisoformat(time) for name, time in times.items()}
        return FeatureTable(path=path, reused=True, latest_event=latest, **record)
    except (OSError, ValueError, KeyError, TypeError):
        return None
