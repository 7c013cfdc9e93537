"""A posterior mean, as lookup tables over binned features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from liftline.inference.arrays import Floats, Ints
from liftline.inference.encoding import Features
from liftline.inference.stored import stored
from liftline.models.auto.gibbs import compiled
from liftline.models.auto.shapes import BINS, GAP_BIN, Shapes

_BLOCK = 512


@stored("auto_surface")
@dataclass(frozen=True, eq=False)
class Surface:
    """Predicts (rows, arms): a sum of terms, through the inverse of `link`.

    `single` (features, bins, arms) holds the terms of one feature. Each other term is the product
    of the `values` that its row of `products` names (-1 for none), times its `coefficients`.
    """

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
            shapes.edges,
            single,
            shapes.values[used],
            shapes.feature[used],
            np.where(products < 0, -1, used.searchsorted(products)),
            merged[degree > 1].astype(np.float32),
            link,
        )

    def predict(self, features: Features) -> Floats:
        bins = binned(features.matrix, self.edges)
        total = _evaluate(
            bins, self.single, self.values, self.feature, self.products, self.coefficients
        )
        return {"identity": np.asarray, "logit": expit, "log": np.exp}[self.link](total)


def binned(matrix: Floats, edges: Floats) -> np.ndarray:
    """(features, rows) of bin numbers."""
    return _binned(np.ascontiguousarray(matrix), np.isnan(matrix, order="C"), edges)


@compiled
def _binned(matrix: Floats, gaps: np.ndarray, edges: Floats) -> np.ndarray:
    bins = np.empty((len(edges), len(matrix)), np.uint8)
    for row in range(len(matrix)):
        for feature in range(len(edges)):
            code = 0
            for step in (32, 16, 8, 4, 2, 1):
                code += step * (edges[feature, code + step - 1] < matrix[row, feature])
            bins[feature, row] = GAP_BIN if gaps[row, feature] else code
    return bins


@compiled
def _evaluate(
    bins: np.ndarray,
    single: Floats,
    values: np.ndarray,
    feature: Ints,
    products: Ints,
    coefficients: np.ndarray,
) -> Floats:
    rows, arms = bins.shape[1], single.shape[2]
    total = np.zeros((rows, arms))
    # Each shape is looked up once a block. The extra last row, of ones, is shape -1.
    looked_up = np.ones((len(values) + 1, min(rows, _BLOCK)), np.float32)
    for start in range(0, rows, _BLOCK):
        size = min(_BLOCK, rows - start)
        for shape in range(len(values)):
            codes, table = bins[feature[shape], start:], values[shape]
            for row in range(size):
                looked_up[shape, row] = table[codes[row]]
        sums = np.zeros((arms, size), np.float32)
        for term in range(len(products)):
            first, second = looked_up[products[term, 0]], looked_up[products[term, 1]]
            third = looked_up[products[term, 2]]
            for arm in range(arms):
                coefficient, target = coefficients[term, arm], sums[arm]
                if coefficient != 0:
                    for row in range(size):
                        target[row] += coefficient * first[row] * second[row] * third[row]
        for row in range(size):
            for arm in range(arms):
                value = np.float64(sums[arm, row])
                for column in range(len(bins)):
                    value += single[column, bins[column, start + row], arm]
                total[start + row, arm] = value
    return total
