"""Readable rules on bins, such as `recency > 30 and channel = app`."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from liftline.inference.conditions import among, code_names, in_range, or_missing, presence, written
from liftline.inference.encoding import Column, Encoder
from liftline.models.forest.binner import Binner
from liftline.numerics.arrays import Floats, Mask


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
    allowed = bins[1:]
    if allowed.all() or not allowed.any():
        return presence(column.name, bool(allowed.any()))
    if column.codes:
        text = among(column.name, code_names(column), allowed)
    else:
        ends = [None, *(written(edge, column) for edge in edges[: len(allowed) - 1]), None]
        first, last = np.flatnonzero(allowed)[[0, -1]]
        text = in_range(column.name, ends[first], ends[last + 1])
    return or_missing(text, bins[0] and column.has_gaps)
