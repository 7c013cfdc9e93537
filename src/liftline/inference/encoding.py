"""Turning a table as it comes into numbers, the same way at training and at scoring."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError, LiftlineWarning
from liftline.inference.stored import stored
from liftline.numerics.arrays import Floats, Rows
from liftline.text import FALSE_WORDS, TRUE_WORDS, spelling

MAX_FEATURES = 5_000
MAX_LEVELS = 100_000
# Rarer levels share the last code, so that a category and its gaps fit in a byte.
MAX_CODES = 250
MAX_INDICATORS = 64
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TIMES = {"datetime64", "datetime", "date"}
_BOOLEANS = {"true": 1.0, "false": 0.0}
_YES_NO = dict.fromkeys(TRUE_WORDS, 1.0) | dict.fromkeys(FALSE_WORDS, 0.0)


@stored("column")
@dataclass(frozen=True)
class Column:
    """What training showed of one feature. A category's levels stand commonest first."""

    name: str
    kind: str = "number"  # or "category" or "time"
    levels: tuple[str, ...] = ()
    median: float = 0.0
    has_gaps: bool = False
    yes_no: bool = False

    @property
    def codes(self) -> int:
        """How many codes a category has; 0 for other kinds."""
        return min(len(self.levels), MAX_CODES)

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {level: min(rank, MAX_CODES - 1) for rank, level in enumerate(self.levels)}

    def encode(self, values: pd.Series) -> tuple[Floats, int]:
        """The values as numbers, gaps as NaN, and how many were of a level not seen before."""
        if self.kind != "category":
            return _numbers(values, self.name, self.kind, self.yes_no), 0
        try:
            positions, found = pd.factorize(values.array)
        except TypeError as error:
            raise LiftlineError(f"The feature {self.name!r} must hold plain labels.") from error
        codes = [self._code_of.get(spelling(level), np.nan) for level in found]
        encoded = np.array([*codes, np.nan])[positions]
        return encoded, int(np.count_nonzero(np.isnan(encoded) & (positions >= 0)))

    def dense(self, values: Floats) -> dict[str, Any]:
        values = np.ascontiguousarray(values)
        gaps = np.isnan(values)
        if self.kind == "category":
            # The commonest level is the reference, so the indicators are not collinear.
            listed = list(enumerate(self.levels[:MAX_INDICATORS]))[1:]
            parts = {f"{self.name}={level}": values == code for code, level in listed}
            if len(self.levels) > MAX_INDICATORS:
                parts[f"{self.name} is rare"] = values >= MAX_INDICATORS
        else:
            parts = {self.name: np.where(gaps, self.median, values)}
        return parts | {f"{self.name} is missing": gaps} if self.has_gaps else parts


@stored("encoder")
@dataclass(frozen=True)
class Encoder:
    """The training table's columns. `named` is false if it was a bare array."""

    columns: tuple[Column, ...]
    named: bool = True

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def transform(self, table: Any) -> Features:
        """Columns are matched by name, and extra ones are ignored."""
        features, unseen = self.encode(table)
        if unseen:
            warnings.warn(describe_unseen(unseen), LiftlineWarning, stacklevel=4)
        return features

    def encode(self, table: Any) -> tuple[Features, dict[str, int]]:
        """The features, and for each the rows whose level training never saw."""
        frame, named = _as_frame(table)
        by_name = named and self.named
        if by_name and (missing := [name for name in self.names if name not in frame.columns]):
            raise LiftlineError(f"The model needs columns that are missing: {', '.join(missing)}.")
        if not by_name and frame.shape[1] != len(self.columns):
            raise LiftlineError(
                f"The model was trained on {len(self.columns)} columns and got {frame.shape[1]}."
            )
        matrix = np.empty((len(frame), len(self.columns)))
        unseen = {}
        for place, column in enumerate(self.columns):
            values = frame[column.name] if by_name else frame.iloc[:, place]
            matrix[:, place], count = column.encode(values)
            if count:
                unseen[column.name] = count
        return Features(matrix, self), unseen


def describe_unseen(counts: Mapping[str, int]) -> str:
    listed = ", ".join(f"{count:,} in {name!r}" for name, count in counts.items())
    return f"Categories not seen in training were treated as missing: {listed}."


@dataclass(frozen=True, eq=False)
class Features:
    """An encoded table: `matrix` is (rows, columns), with category codes, and NaN for gaps."""

    matrix: Floats
    encoder: Encoder

    @classmethod
    def learn(cls, table: Any) -> Features:
        frame, named = _as_frame(table)
        if frame.shape[1] > MAX_FEATURES:
            raise LiftlineError(f"{frame.shape[1]:,} features exceed the limit, {MAX_FEATURES:,}.")
        columns = tuple(_describe(str(name), values) for name, values in frame.items())
        return Encoder(columns, named).transform(frame)

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def categorical(self) -> list[int]:
        return [place for place, column in enumerate(self.encoder.columns) if column.codes]

    def take(self, rows: Rows) -> Features:
        return Features(self.matrix[rows], self.encoder)

    def with_columns(self, extra: Floats, name: str) -> Features:
        """These features followed by `extra`, numbers of shape (rows, columns) without gaps."""
        added = tuple(Column(f"{name} {place}") for place in range(extra.shape[1]))
        return Features(np.hstack([self.matrix, extra]), Encoder(self.encoder.columns + added))

    @cached_property
    def dense(self) -> Floats:
        """For estimators that take no gaps or categories: indicators, and medians in the gaps."""
        dense = np.empty((len(self), len(self.dense_names)), order="F")
        parts = (
            part
            for column, values in zip(self.encoder.columns, self.matrix.T, strict=True)
            for part in column.dense(values).values()
        )
        for place, part in enumerate(parts):
            dense[:, place] = part
        return dense

    @property
    def dense_names(self) -> list[str]:
        return [name for column in self.encoder.columns for name in column.dense(np.empty(0))]

    @cached_property
    def binned(self) -> Any:
        """LightGBM's bins, found once for every booster that is fitted on these rows."""
        import lightgbm

        return lightgbm.Dataset(
            self.matrix,
            np.zeros(len(self), np.float32),
            categorical_feature=self.categorical,
            params={
                "verbosity": -1,
                "feature_pre_filter": False,
                "bin_construct_sample_cnt": 50_000,
            },
        ).construct()


def _as_frame(table: Any) -> tuple[pd.DataFrame, bool]:
    if hasattr(table, "to_pandas"):  # pyarrow and Polars
        table = table.to_pandas()
    if not isinstance(table, pd.DataFrame):
        if np.ndim(table) != 2 or hasattr(table, "toarray"):
            raise LiftlineError("The features must be a DataFrame, or a dense 2-D array.")
        return pd.DataFrame(table, copy=False).add_prefix("x"), False
    if table.columns.inferred_type != "string":
        table = table.rename(columns=str)
    if not table.columns.is_unique:
        repeated = table.columns[table.columns.duplicated()][0]
        raise LiftlineError(f"Two columns are named {repeated!r}. Rename or drop one.")
    return table, True


def _describe(name: str, values: pd.Series) -> Column:
    inferred = pd.api.types.infer_dtype(values)
    if inferred in _NUMBERS | _TIMES or inferred.startswith("timedelta"):
        kind = "time" if inferred in _TIMES else "number"
        numbers = _numbers(values, name, kind)
        present = numbers[~np.isnan(numbers)]
        median = np.median(present[:: 1 + len(present) // 50_000]) if len(present) else 0.0
        yes_no = inferred == "boolean"
        return Column(name, kind, (), float(median), len(present) < len(numbers), yes_no)
    found = values.value_counts()
    if len(found) > MAX_LEVELS:
        raise LiftlineError(
            f"The feature {name!r} has {len(found):,} categories and the limit is "
            f"{MAX_LEVELS:,}. If it is an id, leave it out; otherwise group its values."
        )
    counts: Counter[str] = Counter()
    for level, count in found[found > 0].items():
        counts[spelling(level)] += count
    levels = tuple(sorted(counts, key=lambda level: (-counts[level], level)))
    return Column(name, "category", levels, has_gaps=bool(values.hasnans))


def _numbers(values: pd.Series, name: str, kind: str, yes_no: bool = False) -> Floats:
    """Times and durations count in days."""
    try:
        if kind == "time":
            times = pd.to_datetime(values, utc=True, format="ISO8601")
            values = times - pd.Timestamp(0, tz="UTC")
        if values.dtype.kind == "m":
            values = values / pd.Timedelta(days=1)
        elif values.dtype.kind not in "fiub":
            words = _YES_NO if yes_no else _BOOLEANS
            values = values.astype(object).map(lambda cell: words.get(spelling(cell), cell))
        numbers: Floats = values.to_numpy(float, na_value=np.nan)
    except (ValueError, TypeError, OverflowError) as error:
        wanted = "true or false" if yes_no else f"a {kind}"
        raise LiftlineError(f"The feature {name!r} must be {wanted}: {error}.") from error
    if np.isinf(numbers).any():
        raise LiftlineError(f"The feature {name!r} holds infinite values. Make them gaps or caps.")
    return numbers
