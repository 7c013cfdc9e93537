"""Each feature cut into a few levels, and the readable conditions that can be put on them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from liftline.inference.conditions import among, code_names, in_range, or_missing, presence, written
from liftline.inference.encoding import MAX_CODES, Column
from liftline.numerics.arrays import Floats, Mask
from liftline.numerics.categories import label_codes
from liftline.text import spelling

_STEPS = 20
_SAMPLED_ROWS = 50_000
# A condition names one level of a category, two of its 12 commonest or three of its 8 commonest.
_LISTED = ((1, MAX_CODES), (2, 12), (3, 8))
_FEW = 8
# A rarer level would enter a rule by chance alone.
_NAMED_ROWS, _NAMED_SHARE = 10, 0.005


@dataclass(frozen=True, eq=False)
class Levels:
    """`codes` gives each row's level. The level after the last of `labels` holds the gaps.

    A label is a category, a number, or with `ranges` the top of a range. A condition is a mask
    over the levels.
    """

    name: str
    codes: np.ndarray
    labels: list[str]
    ordered: bool
    ranges: bool = False

    @classmethod
    def of(cls, column: Column, values: Floats, given: pd.Series) -> Levels:
        gaps = np.isnan(values)
        if column.codes:
            spelt = {spelling(label): str(label).strip() for label in label_codes(given)[1]}
            labels = [spelt.get(name, name) for name in code_names(column)]
            codes = np.where(gaps, len(labels), values)
            return cls(column.name, codes.astype(np.uint8), labels, ordered=False)
        tops, ranges = _tops(values[~gaps])
        yes_no = given.dtype.kind == "b"
        labels = [str(bool(top)).lower() if yes_no else written(top, column) for top in tops]
        codes = np.where(gaps, len(labels), np.searchsorted(tops, values))
        return cls(column.name, codes.astype(np.uint8), labels, ordered=True, ranges=ranges)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.labels) + 1)

    @cached_property
    def conditions(self) -> Mask:
        """(conditions, levels): every condition worth trying, and the opposite of each."""
        count = len(self.labels)
        if self.ordered:
            chosen = [tuple(range(end)) for end in range(1, count)]
        else:
            least = max(_NAMED_ROWS, _NAMED_SHARE * len(self.codes))
            common = np.flatnonzero(self.counts[:count] >= least).tolist()
            rare_rows = self.counts[:count].sum() - self.counts[common].sum()
            kinds = count if rare_rows >= least else len(common)
            lists = (combinations(common[:most], size) for size, most in _LISTED)
            chosen = [levels for each in lists for levels in each if 2 * len(levels) <= kinds]
        if self.counts[count]:
            chosen += [(count,), *((*levels, count) for levels in chosen)]
        masks = np.zeros((len(chosen), count + 1), bool)
        for mask, levels in zip(masks, chosen, strict=True):
            mask[list(levels)] = True
        return np.vstack([masks, ~masks])

    def parts(self, ranges: int) -> list[Mask]:
        """Conditions that divide the rows: each level, or a number's `ranges` of equal size."""
        part = np.arange(len(self.counts))
        if self.ordered and len(self.labels) > max(_FEW, ranges):
            counts = self.counts[:-1]
            middle = (np.cumsum(counts) - counts / 2) / counts.sum()
            part = np.append(np.minimum(middle * ranges, ranges - 1).astype(int), ranges)
        return [part == each for each in np.unique(part[self.counts > 0])]

    def wording(self, condition: Mask, name: str | None = None) -> str:
        name = self.name if name is None else name
        chosen = np.flatnonzero(condition[:-1])
        if len(chosen) in (0, len(self.labels)):
            return presence(name, bool(len(chosen)))
        if not self.ordered or (len(chosen) == 1 and not self.ranges):
            text = among(name, self.labels, condition[:-1])
        else:
            ends = [None, *self.labels[:-1], None]
            text = in_range(name, ends[chosen[0]], ends[chosen[-1] + 1])
        return or_missing(text, bool(condition[-1] and self.counts[-1]))


def _tops(values: Floats) -> tuple[Floats, bool]:
    """The few values that there are, or else round tops for ranges of about equal size."""
    seen = values[:: 1 + len(values) // _SAMPLED_ROWS]
    if len(np.unique(seen)) <= _STEPS and len(distinct := np.unique(values)) <= _STEPS:
        return distinct, False
    marks = np.quantile(seen, np.linspace(0, 1, 4 * _STEPS + 1), method="lower")
    tops = [_roundest(*marks[at - 1 : at + 2]) for at in range(4, 4 * _STEPS, 4)]
    return np.append(np.unique([top for top in tops if top < values.max()]), np.inf), True


def _roundest(low: float, middle: float, high: float) -> float:
    """`middle` with as few digits as keep it between its neighbours."""
    rounded = (round(float(middle), digits) for digits in range(-12, 13))
    return next((value for value in rounded if low <= value <= high), middle) + 0.0
