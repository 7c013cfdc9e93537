"""What a user may write for an outcome or a segment, and the columns that it needs."""

from __future__ import annotations

import operator
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from liftline.errors import LiftlineError, suggestion
from liftline.inference.encoding import MAX_CODES, Features
from liftline.names import find, match
from liftline.numerics.arrays import Mask

_OPERATORS = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_COMPARISON = re.compile(f"(.+?)({'|'.join(_OPERATORS)})(.+)")


@dataclass(frozen=True)
class Comparison:
    column: str
    sign: str
    value: str

    def rows(self, features: Features) -> Mask:
        """A row with a gap meets no comparison."""
        place = features.encoder.names.index(self.column)
        column, values = features.encoder.columns[place], features.matrix[:, place]
        (value,), _ = column.encode(pd.Series([self.value]))
        if np.isnan(value):
            hint = suggestion(self.value, column.levels)
            raise LiftlineError(f"No row has {self.value!r} as its {self.column!r}. {hint}")
        if column.codes and self.sign[0] in "<>":
            raise LiftlineError(f"{self.column!r} is a category, so compare it with = or !=.")
        if len(column.levels) > MAX_CODES and value == MAX_CODES - 1:
            raise LiftlineError(f"{self.value!r} is too rare in {self.column!r} to be a segment.")
        return _OPERATORS[self.sign](values, value) & ~np.isnan(values)


class Header:
    """A table's column names. Letter case and stray spaces do not tell them apart."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def __contains__(self, name: str) -> bool:
        return match(name, self._names) is not None

    def column(self, name: str) -> str:
        return find(name, self._names, "column")

    def metric(self, text: str) -> tuple[str, ...]:
        """One column, or the two of a ratio such as `spend/orders`."""
        parts = [text] if text in self else text.split("/", 1)
        return tuple(map(self.column, parts))

    def comparisons(self, text: str) -> list[Comparison]:
        """The parts of a rule such as `history > 200 and channel = Web`."""
        parts = []
        for part in re.split(r"(?i)\s+and\s+(?=[^<>=]+[<>=])", text):
            if not (found := _COMPARISON.fullmatch(part)):
                raise LiftlineError(
                    f"The segment {text!r} is neither a column nor a rule such as "
                    f"'age > 30 and channel = web'. {suggestion(text, self._names)}"
                )
            name, sign, value = found.groups()
            parts.append(Comparison(self.column(name.strip()), sign, value.strip().strip("'\"")))
        return parts
