"""One byte for each value: bin 0 for a gap, then a number's quantile or a category's level."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from liftline.inference.encoding import Features
from liftline.inference.stored import stored
from liftline.numerics.arrays import Floats, Ints

BINS = 256
COARSE_BINS = 32
_SAMPLED_ROWS = 30_000

Bytes = NDArray[np.uint8]


@stored("binner")
@dataclass(frozen=True, eq=False)
class Binner:
    """`edges` is (columns, 255), padded with infinity. Bin `b` ends at `edges[:, b - 1]`,
    which it includes. A category's level number `k` is bin `k + 1`."""

    edges: Floats

    @classmethod
    def learn(cls, features: Features) -> Binner:
        matrix = features.matrix
        if len(matrix) > _SAMPLED_ROWS:
            matrix = matrix[np.random.default_rng(0).choice(len(matrix), _SAMPLED_ROWS, False)]
        edges = np.full((matrix.shape[1], BINS - 1), np.inf)
        for column, values, out in zip(features.encoder.columns, matrix.T, edges, strict=True):
            found = np.arange(column.codes - 1) if column.codes else _edges(values)
            out[: len(found)] = found
        return cls(edges)

    @property
    def widths(self) -> Ints:
        """Each column's number of bins, the gaps' included."""
        return np.isfinite(self.edges).sum(axis=1) + 2

    def transform(self, matrix: Floats) -> Bytes:
        """The bins of encoded features, as (columns, rows)."""
        from liftline.models.forest.kernels.routing import assign_bins

        assert matrix.shape[1] == len(self.edges), "compiled code does not check its bounds"
        bins = np.empty(matrix.shape[::-1], np.uint8)
        assign_bins(np.require(matrix, float, ["C", "W"]), self.edges, bins)
        return bins

    def coarsen(self, bins: Bytes) -> Bytes:
        """Neighbouring bins merged into at most `COARSE_BINS`, as (rows, columns)."""
        merged = np.ceil(np.arange(BINS) * (COARSE_BINS - 1) / (self.widths[:, None] - 1))
        tables = merged.clip(max=COARSE_BINS - 1).astype(np.uint8)
        coarse = [table.take(column) for table, column in zip(tables, bins, strict=True)]
        return np.ascontiguousarray(np.transpose(coarse))


def _edges(values: Floats) -> Floats:
    ordered = np.sort(values[~np.isnan(values)])
    points = np.unique(ordered)
    if len(points) >= BINS:
        points = np.unique(ordered[np.linspace(0, len(ordered) - 1, BINS - 1).astype(int)])
    return _roundest(points[:-1], points[1:])


def _roundest(low: Floats, high: Floats) -> Floats:
    """A number with few digits from each range, so that a printed rule is short and exact."""
    # An edge on a fraction itself would send its float32 copy to the other side.
    margin = (high - low) / 100
    start, best = np.where(low == np.floor(low), low, low + margin), low
    with np.errstate(all="ignore"):
        for coarser in (-1, 0, 1):
            power = np.floor(np.log10(high - low)) + coarser
            up, down = 10 ** np.maximum(power, 0), 10 ** np.maximum(-power, 0)
            candidate = np.ceil(start * down / up) * up / down
            best = np.where((low <= candidate) & (candidate < high - margin), candidate, best)
    return best + 0.0  # no negative zero
