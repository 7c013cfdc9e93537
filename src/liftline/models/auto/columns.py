"""Terms as columns over binned rows.

A term's column is its kind's carrier times the product of up to three shapes; -1 marks a place
without one. Compiled code is plain loops over arrays that the caller provides, since numba takes
seconds to compile each array expression.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from liftline.numerics.compiler import helper, kernel

PLACES = 3
_BLOCK = 1024


class Table(NamedTuple):
    """`bins` is (features, rows); the rest are the fields of `Shapes`."""

    bins: np.ndarray
    values: np.ndarray
    prior: np.ndarray
    starts: np.ndarray
    feature: np.ndarray

    def take(self, rows: np.ndarray) -> Table:
        return self._replace(bins=self.bins.take(rows, axis=1))


class Terms(NamedTuple):
    """A term's coefficient has the prior variance of its kind, times its own `spread`."""

    shapes: np.ndarray
    kind: np.ndarray
    coefficient: np.ndarray
    spread: np.ndarray


def normal_equations(
    table: Table, terms: Terms, carrier: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """The products of the terms' columns with each other and, last, with the target."""
    count = len(terms.kind) + 1
    gram, block = np.zeros((count, count)), np.empty((count, _BLOCK), np.float32)
    for start in range(0, len(target), _BLOCK):
        size = min(_BLOCK, len(target) - start)
        block[-1, :size], block[:, size:] = target[start : start + size], 0
        _fill_columns(table, terms, carrier, start, size, block)
        gram += block @ block.T
    return gram


def totals_by_kind(table: Table, terms: Terms, kinds: int) -> np.ndarray:
    """(kinds, rows): the sum of each kind's terms, without its carrier."""
    totals = np.zeros((kinds, table.bins.shape[1]), np.float32)
    _add_terms(table, terms, np.empty_like(totals[0]), totals)
    return totals


@helper
def multiply(table: Table, shape: int, start: int, product: np.ndarray) -> None:
    if shape >= 0:
        bins, values = table.bins[table.feature[shape], start:], table.values[shape]
        for row in range(len(product)):
            product[row] *= values[bins[row]]


@helper
def fill_product(table: Table, shapes: np.ndarray, product: np.ndarray) -> None:
    for row in range(len(product)):
        product[row] = 1
    for place in range(PLACES):
        multiply(table, shapes[place], np.intp(0), product)


@kernel
def _fill_columns(
    table: Table, terms: Terms, carrier: np.ndarray, start: int, size: int, block: np.ndarray
) -> None:
    for term in range(len(terms.kind)):
        source, column = carrier[terms.kind[term], start:], block[term, :size]
        for row in range(size):
            column[row] = source[row]
        for place in range(PLACES):
            multiply(table, terms.shapes[term, place], start, column)


@kernel
def _add_terms(table: Table, terms: Terms, product: np.ndarray, totals: np.ndarray) -> None:
    for term in range(len(terms.kind)):
        fill_product(table, terms.shapes[term], product)
        total, coefficient = totals[terms.kind[term]], np.float32(terms.coefficient[term])
        for row in range(len(product)):
            total[row] += coefficient * product[row]
