"""Columns made ready for tests of independence."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError
from liftline.graphs.columns import is_numeric, numbers, select
from liftline.names import Names, as_names, find

# Whole numbers with no more values than this are taken as categories.
FEW_VALUES = 10
MAX_CATEGORIES = 50


@dataclass(frozen=True)
class Column:
    """Standardised numbers if `levels` is 0, else codes below `levels`. Gaps hold 0."""

    values: np.ndarray
    present: np.ndarray
    levels: int

    def fingerprint(self) -> bytes:
        """Equal for columns that differ only in their units or their labels."""
        values = self.values
        if not self.levels:
            values = (values * np.sign(values[np.argmax(abs(values) > 0.123)])).astype(np.float32)
            values = values.round(3) + 0
        return hashlib.sha256(values.tobytes() + self.present.tobytes()).digest()


class Table:
    def __init__(self, names: list[str], columns: list[Column]) -> None:
        self.names, self.columns = names, columns
        self.levels = np.array([column.levels for column in columns])
        self.incomplete = np.array([not column.present.all() for column in columns])
        self.rows = len(columns[0].values)
        self.all_rows = np.arange(self.rows)

    def complete_rows(self, variables: Iterable[int]) -> np.ndarray:
        masks = [self.columns[at].present for at in variables if self.incomplete[at]]
        return np.flatnonzero(np.logical_and.reduce(masks)) if masks else self.all_rows

    def taking(self, rows: np.ndarray) -> Table:
        columns = [Column(old.values[rows], old.present[rows], old.levels) for old in self.columns]
        return Table(self.names, columns)


def prepare(
    frame: pd.DataFrame, names: Iterable[str], discrete: Names, continuous: Names
) -> tuple[dict[str, Column], dict[str, str]]:
    """The usable columns, and for each other one the reason why it is not."""
    frame = select(frame, names)
    kinds = {find(name, frame.columns, "column"): True for name in as_names(discrete)}
    for name in as_names(continuous):
        if kinds.setdefault(find(name, frame.columns, "column"), False):
            raise LiftlineError(f"{name!r} is listed as discrete and as continuous. Choose one.")
    usable, unusable = {}, {}
    for name, series in frame.items():
        column = _column(series, kinds.get(name))
        if not column.values.any():
            unusable[name] = "never varies" if column.present.any() else "is empty"
        elif column.levels > MAX_CATEGORIES:
            unusable[name] = f"has {column.levels:,} categories, over the limit of {MAX_CATEGORIES}"
        else:
            usable[name] = column
    return usable, unusable


def _column(series: pd.Series, discrete: bool | None) -> Column:
    if series.dtype == object:
        series = series.infer_objects() if series.notna().all() else series.convert_dtypes()
    if discrete is False or (discrete is None and is_numeric(series)):
        values = numbers(series)
        present = ~np.isnan(values)
        seen = values[present]
        if discrete is False or not _few_values(seen):
            spread = seen.std() if len(seen) and np.ptp(seen) else 0
            scaled = (values - seen.mean()) / spread if spread else 0.0
            return Column(np.where(present, scaled, 0), present, 0)
    codes, levels = pd.factorize(series)
    return Column(codes.clip(0).astype(np.int32), codes >= 0, len(levels))


def _few_values(seen: np.ndarray) -> bool:
    if len(pd.unique(seen[: 10 * FEW_VALUES])) > FEW_VALUES:
        return False
    values = pd.unique(seen)
    return len(values) <= 2 or (len(values) <= FEW_VALUES and bool((values % 1 == 0).all()))
