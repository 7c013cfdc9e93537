"""Readable rules on bins, such as `recency > 30 and channel is 'app'`."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from liftline.inference.arrays import Floats, Mask
from liftline.inference.encoding import MAX_CODES, Column, Encoder
from liftline.models.forest.binner import Binner


@dataclass(frozen=True, eq=False)
class Rule:
    """For each column that it restricts, a mask of the bins that it allows.

    Apart from the gaps' bin, a number's allowed bins must be adjacent.
    """

    allowed: dict[int, Mask] = field(default_factory=dict)

    def narrowed(self, column: int, bins: Mask) -> Rule:
        return Rule(self.allowed | {column: self.allowed.get(column, True) & bins})

    def text(self, binner: Binner, encoder: Encoder) -> str:
        conditions = [
            _condition(encoder.columns[column], binner.edges[column], bins[: binner.widths[column]])
            for column, bins in self.allowed.items()
        ]
        return " and ".join(conditions) or "everyone"


def _condition(column: Column, edges: Floats, bins: Mask) -> str:
    gaps, values = bins[0] and column.has_gaps, bins[1:]
    if not values.any():
        return f"{column.name} is missing"
    if values.all():
        return f"{column.name} is not missing"
    text = _levels(column, values) if column.codes else _range(column, edges, values)
    return f"({text} or is missing)" if gaps else text


def _levels(column: Column, allowed: Mask) -> str:
    names = [repr(level) for level in column.levels[: len(allowed)]]
    if len(column.levels) > MAX_CODES:
        names[-1] = "a rare value"
    listed = [name for name, kept in zip(names, allowed, strict=True) if kept]
    if len(listed) == 1:
        return f"{column.name} is {listed[0]}"
    return f"{column.name} is one of ({', '.join(listed)})"


def _range(column: Column, edges: Floats, allowed: Mask) -> str:
    def edge(place: int) -> str:
        if column.kind == "time":
            return str(pd.Timestamp(edges[place], unit="D").round("ms")).removesuffix(" 00:00:00")
        return f"{edges[place]:.15g}"

    first, last = np.flatnonzero(allowed)[[0, -1]]
    if first == 0:
        return f"{column.name} <= {edge(last)}"
    if last == len(allowed) - 1:
        return f"{column.name} > {edge(first - 1)}"
    return f"{edge(first - 1)} < {column.name} <= {edge(last)}"
