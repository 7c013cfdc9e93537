"""A posterior mean, as lookup tables over binned features."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from liftline.inference.encoding import Features
from liftline.inference.stored import stored
from liftline.models.auto.shapes import BINS, GAP_BIN, Shapes
from liftline.numerics.arrays import Floats, Ints
from liftline.numerics.compiler import kernel

_BLOCK = 512


@stored("auto_surface")
@dataclass(frozen=True, eq=False)
class Surface:
    """Predicts (rows, arms): a sum of terms, through the inverse of `link`.

    `single` (features, bins, arms) holds the terms of one feature. Each other term is the product
    of the `values` that its row of `products` names (-1 for none), times its `coefficients`.
    """

    column: Ints
    edges: Floats
    single: Floats
    values: np.ndarray
    feature: Ints
    products: Ints
    coefficients: np.ndarray
    link: str

    @classmethod
    def of(cls, shapes: Shapes, terms: Ints, coefficients: Floats, link: str) -> Surface:
        """Merge `terms` (count, 3), whose `coefficients` are (count, arms)."""
        terms, position = np.unique(-np.sort(-terms, axis=1), axis=0, return_inverse=True)
        merged = np.zeros((len(terms), coefficients.shape[1]))
        np.add.at(merged, position, coefficients)
        degree = (terms >= 0).sum(axis=1)
        single = np.zeros((len(shapes.edges), BINS, merged.shape[1]))
        single[0] = merged[degree == 0].sum(axis=0)
        alone = terms[degree == 1, 0]
        tables = shapes.values[alone, :, None] * merged[degree == 1, None]
        np.add.at(single, shapes.feature[alone], tables)
        products = terms[degree > 1]
        used = np.unique(products[products >= 0])
        return cls(
            shapes.column,
            shapes.edges,
            single,
            shapes.values[used],
            shapes.feature[used],
            np.where(products < 0, -1, used.searchsorted(products)),
            merged[degree > 1].astype(np.float32),
            link,
        )

    def predict(self, features: Features) -> Floats:
        bins = binned(features.matrix, self.column, self.edges)
        total, size = np.empty((len(features), self.single.shape[2])), min(len(features), _BLOCK)
        # Each shape is looked up once a block. The extra last row, of ones, is shape -1.
        looked_up = np.ones((len(self.values) + 1, size), np.float32)
        terms = self.values, self.feature, self.products, self.coefficients
        sums = np.empty((total.shape[1], size), np.float32)
        _evaluate(bins, self.single, terms, looked_up, sums, total)
        return {"identity": np.asarray, "logit": expit, "log": np.exp}[self.link](total)


def binned(matrix: Floats, column: Ints, edges: Floats) -> np.ndarray:
    """(features, rows) of bin numbers, each feature being read from its `column`."""
    bins = np.empty((len(edges), len(matrix)), np.uint8)
    _fill_bins(np.ascontiguousarray(matrix), column, edges, bins)
    return bins


@kernel
def _fill_bins(matrix: Floats, column: Ints, edges: Floats, bins: np.ndarray) -> None:
    for row in range(len(matrix)):
        for feature in range(len(edges)):
            value, code = matrix[row, column[feature]], 0
            for step in (32, 16, 8, 4, 2, 1):
                code += step * (edges[feature, np.uintp(code + step - 1)] < value)
            bins[feature, row] = GAP_BIN if value != value else code


@kernel
def _evaluate(
    bins: Any, single: Floats, terms: Any, looked_up: Any, sums: Any, total: Floats
) -> None:
    values, feature, products, coefficients = terms
    rows, arms = total.shape
    for start in range(0, rows, _BLOCK):
        size = _BLOCK if start + _BLOCK < rows else rows - start
        for shape in range(len(values)):
            codes, table = bins[feature[shape], start:], values[shape]
            for row in range(size):
                looked_up[shape, row] = table[codes[row]]
        for arm in range(arms):
            target = sums[arm]
            for row in range(size):
                target[row] = 0
            for term in range(len(products)):
                first, second = looked_up[products[term, 0]], looked_up[products[term, 1]]
                third, coefficient = looked_up[products[term, 2]], coefficients[term, arm]
                for row in range(size if coefficient != 0 else 0):
                    target[row] += coefficient * first[row] * second[row] * third[row]
            for row in range(size):
                value = np.float64(target[row])
                for place in range(len(bins)):
                    value += single[place, bins[place, np.uintp(start + row)], arm]
                total[start + row, arm] = value
