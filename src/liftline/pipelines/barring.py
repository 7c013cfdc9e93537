"""Who may get no offer: lists of any size are joined to the audience on disk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from liftline.data import Workers, write_table
from liftline.data.engine import Engine, identifier, literal, parquet_sql
from liftline.data.fetching import Fetched
from liftline.data.scan import scan
from liftline.data.stretches import Stretch
from liftline.errors import LiftlineError
from liftline.pipelines.ledger import OFFER, PLANNED, customer_keys

# A row's code is its place here; the first that applies counts.
REASONS = ("plan", "excluded", "cooling_off")
_BATCH_ROWS = 250_000


@dataclass(frozen=True)
class Bars:
    """`recent` gives the decisions that are still cooling off, each with its control's label."""

    id: str
    exclusions: list[Fetched]
    recent: dict[Path, str]

    def apply(
        self, audience: list[Path], scratch: Path, workers: Workers
    ) -> tuple[Path | None, list[str]]:
        """A file of the barred rows' positions and reasons, if there can be any; and notes."""
        column, notes = identifier(self.id), []
        with workers.open_engine(scratch) as engine:
            ids = f"SELECT {column} FROM {parquet_sql(audience)}"
            if repeated := engine.first(f"{ids} GROUP BY 1 HAVING count(*) > 1"):
                raise LiftlineError(
                    f"The audience lists {repeated[0]!r} more than once, and a customer gets at "
                    "most one offer. Remove the repeats."
                )
            if not (self.exclusions or self.recent):
                return None, []
            keys, lists = _keys(engine, ids), []
            for table in self.exclusions:
                rows = scan(engine, table, [self.id], text=[self.id]).sql
                listed = _keys(engine, f"FROM {rows} WHERE {column} IS NOT NULL")
                matches = f"FROM {keys} audience SEMI JOIN {listed} listed USING (key)"
                if engine.first(f"FROM {listed}") and not engine.first(matches):
                    notes.append(
                        f"No id in {table.source} is in the audience. Check how it spells them."
                    )
                lists.append(f"SELECT key, {REASONS.index('excluded')} AS reason FROM {listed}")
            for file, control in self.recent.items():
                # The holdout rests too. Otherwise it would get tomorrow what it was denied today.
                either = " OR ".join(f"{name} <> {literal(control)}" for name in (OFFER, PLANNED))
                offered = f"{parquet_sql([file])} WHERE {either}"
                listed = _keys(engine, f"SELECT {column} FROM {offered}")
                lists.append(f"SELECT key, {REASONS.index('cooling_off')} AS reason FROM {listed}")
            barred = engine.scratch_path()
            engine.run(
                f"COPY (SELECT position, min(reason) AS reason FROM {keys} audience "
                f"JOIN ({' UNION ALL '.join(lists)}) USING (key) GROUP BY position "
                f"ORDER BY position) TO {literal(barred)} (FORMAT parquet)"
            )
        return barred, notes


def barred_in(barred: Path | None, stretch: Stretch) -> np.ndarray:
    """Each row's place in `REASONS`."""
    codes = np.zeros(stretch.rows, np.int8)
    if barred:
        own = [("position", ">=", stretch.start), ("position", "<", stretch.start + stretch.rows)]
        found = pq.read_table(barred, filters=own)
        codes[found["position"].to_numpy() - stretch.start] = found["reason"].to_numpy()
    return codes


def _keys(engine: Engine, ids: str) -> str:
    """A relation of each `position` and `key`, from a query with one column."""

    def keyed(columns: Iterable[pd.Series]) -> Iterator[pd.DataFrame]:
        done = 0
        yield pd.DataFrame({"position": np.arange(0), "key": pd.Series(dtype=str)})
        for column in columns:
            yield pd.DataFrame({"position": done + column.index, "key": customer_keys(column)})
            done += len(column)

    file = engine.scratch_path().with_suffix(".parquet")
    batches = engine.connection.sql(ids).to_arrow_reader(_BATCH_ROWS)
    write_table(keyed(batch[0].to_pandas() for batch in batches), file)
    return parquet_sql([file])
