"""The value of a formula on discrete data."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError, LiftlineWarning
from liftline.graphs.columns import refuse_gaps, select
from liftline.graphs.expressions import Expression, Probability, Product, Ratio, Sum, factors_of
from liftline.names import joined

MAX_CELLS = 20_000_000
MAX_LEVELS = 100


class _Table(NamedTuple):
    """One axis for each variable, in alphabetical order. NaN marks what the data cannot tell."""

    variables: list[str]
    values: np.ndarray


def evaluate(
    expression: Expression,
    rows: tuple[str, ...],
    columns: tuple[str, ...],
    frame: pd.DataFrame,
    weights: Any,
) -> pd.DataFrame:
    data = _Counts(select(frame, sorted({*rows, *columns, *_mentioned(expression)})), weights)
    names = sorted(rows + columns)
    values = np.broadcast_to(data.spread(data.value(expression), names), data.shape(names))
    index, header = data.index(rows), data.index(columns)
    values = values.transpose([names.index(name) for name in rows + columns])
    result = pd.DataFrame(values.reshape(len(index), -1), index, header)
    if unknown := list(result.index[result.isna().any(axis="columns")]):
        warnings.warn(
            f"The result is left empty for {joined(rows)} = {unknown[:5]}: the formula needs a "
            "combination of values that no row has. Merge rare values, or add rows.",
            LiftlineWarning,
            stacklevel=3,
        )
    return result


def _mentioned(expression: Expression) -> set[str]:
    match expression:
        case Probability(of, given):
            return set(of | given)
        case Sum(_, body):
            return _mentioned(body)
        case Product(factors):
            return set().union(*map(_mentioned, factors))
        case Ratio(numerator, denominator):
            return _mentioned(numerator) | _mentioned(denominator)


class _Counts:
    def __init__(self, frame: pd.DataFrame, weights: Any) -> None:
        refuse_gaps(frame)
        self.weights = np.ones(len(frame)) if weights is None else np.asarray(weights, float)
        usable = np.isfinite(self.weights) & (self.weights >= 0)
        if self.weights.shape != (len(frame),) or not usable.all():
            raise LiftlineError("`weights` needs one number, zero or more, for each row.")
        self.codes, self.levels = {}, {}
        for name in frame:
            self.codes[name], self.levels[name] = pd.factorize(frame[name], sort=True)
            if len(self.levels[name]) > MAX_LEVELS:
                raise LiftlineError(
                    f"{name!r} has {len(self.levels[name]):,} values, and a formula is evaluated "
                    f"on at most {MAX_LEVELS} a column. Cut it into bands."
                )

    def index(self, names: tuple[str, ...]) -> pd.Index:
        index = pd.MultiIndex.from_product([self.levels[name] for name in names], names=names)
        return index if len(names) > 1 else index.get_level_values(0)

    def shape(self, names: list[str]) -> list[int]:
        shape = [len(self.levels[name]) for name in names]
        if math.prod(shape) > MAX_CELLS:
            raise LiftlineError(
                f"The values of {joined(names)} make {math.prod(shape):,} combinations, over the "
                f"limit of {MAX_CELLS:,}. Merge values into fewer bands."
            )
        return shape

    def spread(self, table: _Table, names: list[str]) -> np.ndarray:
        sizes = zip(names, self.shape(names), strict=True)
        return table.values.reshape([size if n in table.variables else 1 for n, size in sizes])

    def value(self, expression: Expression) -> _Table:
        match expression:
            case Probability(of, given):
                names = sorted(of | given)
                shape = self.shape(names)
                cells = np.ravel_multi_index([self.codes[name] for name in names], shape)
                counts = np.bincount(cells, self.weights, math.prod(shape)).reshape(shape)
                totals = counts.sum(tuple(map(names.index, of)), keepdims=True)
                return _Table(names, _divided(counts, totals))
            case Sum(over, body):
                return self._eliminated(set(over), [self.value(part) for part in factors_of(body)])
            case Product(factors):
                return self._multiplied([self.value(factor) for factor in factors])
            case Ratio(numerator, denominator):
                above, below = self.value(numerator), self.value(denominator)
                names = sorted({*above.variables, *below.variables})
                return _Table(names, _divided(self.spread(above, names), self.spread(below, names)))

    def _eliminated(self, over: set[str], tables: list[_Table]) -> _Table:
        """Sum out one variable at a time, cheapest first, so that tables stay small."""
        while over:
            using = {name: [t for t in tables if name in t.variables] for name in sorted(over)}
            name = min(using, key=lambda n: len({v for t in using[n] for v in t.variables}))
            names, values = self._multiplied(using[name])
            rest = _Table(
                [other for other in names if other != name], values.sum(names.index(name))
            )
            tables = [*(table for table in tables if name not in table.variables), rest]
            over.remove(name)
        return self._multiplied(tables)

    def _multiplied(self, tables: list[_Table]) -> _Table:
        names = sorted({name for table in tables for name in table.variables})
        result = np.ones(())
        for table in tables:
            values = self.spread(table, names)
            # What never happens adds nothing, though its own chances are unknown.
            result = np.where((result == 0) | (values == 0), 0, result * values)
        return _Table(names, result)


def _divided(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)
