"""Built tables on disk: Parquet, in a file or a folder, and a record of what it was built from."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from liftline.data import Source, Workers, read_batches, read_table, write_text
from liftline.data.engine import new_path
from liftline.data.fetching import fetch, footer
from liftline.errors import LiftlineError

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

    @property
    def files(self) -> list[Path]:
        return Source(path=self.path).files()

    @property
    def _names(self) -> list[str]:
        """Their types are final: read as numbers, long decimal ids would lose their last digits."""
        return list(footer(self.files[0]).schema.to_arrow_schema().names)

    def read(self, columns: list[str] | None = None) -> pd.DataFrame:
        return read_table(self.path, columns, text=self._names)

    def take(self, rows: np.ndarray) -> pd.DataFrame:
        """These rows, in rising order, without the others ever being in memory together."""
        wanted = np.zeros(self.rows, bool)
        wanted[rows] = True
        batches = read_batches(self.path, text=self._names)
        return pd.concat(batch[wanted[batch.index]] for batch in batches)


def put(parts: list[Path], path: Path) -> None:
    """Move finished files into place at once. They are in a scratch folder beside `path`."""
    whole = parts[0]
    try:
        if len(parts) > 1:
            (whole := new_path(whole.parent)).mkdir()
            for at, part in enumerate(parts):
                part.rename(whole / f"{at:06}.parquet")
        if path.exists() and (path.is_dir() or whole.is_dir()):
            path.rename(new_path(whole.parent))
        whole.replace(path)
    except OSError as error:
        raise LiftlineError(f"Could not write {path}: {error.strerror}.") from error


def _digest(path: Path, workers: Workers) -> str:
    return fetch(Source(path=path), None, path.parent).fingerprint(workers)


def remember(table: FeatureTable, workers: Workers) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "digest": _digest(table.path, workers),
        "rows": table.rows,
        "immature_rows": table.immature_rows,
        "fingerprints": table.fingerprints,
        "latest_event": {name: time.isoformat() for name, time in table.latest_event.items()},
        "notes": table.notes,
    }
    write_text(json.dumps(record, indent=2), table.path.with_suffix(".json"))


def recall(path: Path, workers: Workers) -> FeatureTable | None:
    """The table stored at `path`, if both it and its record are whole."""
    try:
        record = json.loads(path.with_suffix(".json").read_text())
        version, digest = record.pop("format_version"), record.pop("digest")
        if version != FORMAT_VERSION or digest != _digest(path, workers):
            return None
        times = record.pop("latest_event")
        latest = {name: datetime.fromisoformat(time) for name, time in times.items()}
        return FeatureTable(path=path, reused=True, latest_event=latest, **record)
    except (OSError, ValueError, KeyError, TypeError):
        return None
