"""The sampler's compiled steps.

Everything here is whitened, so the noise has variance 1. A term's column is its kind's carrier
times the product of up to three shapes; -1 marks a place without one. Columns are centred along
their carrier, which integrates out that kind's intercept.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from liftline.models.auto.shapes import BINS

PLACES = 3
_BLOCK = 1024
# The prior of a term of 0 to 3 shapes, divided by the ways to place that many.
_DEGREE_PRIOR = (0.0, 0.55 / 3, 0.35 / 3, 0.10)
# Offshoots inherit shapes without paying their prior, which stands in for a prior that favours
# interactions of known terms. This is the one step that is not an exact Gibbs draw.
_ODDS_AGAINST_OFFSHOOT = 100.0

compiled = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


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


class Kinds(NamedTuple):
    """Each kind's carrier (kinds, rows), prior variance, expected terms and expected vacancies.

    A column whose squared length is below `least_norm` rests on too few rows, and is ruled out.
    """

    carrier: np.ndarray
    variance: np.ndarray
    rate: np.ndarray
    vacancies: np.ndarray
    least_norm: np.ndarray
    group: np.ndarray


@intrinsic
def _add_four(typing: Any, target: Any, place: Any, values: Any) -> Any:
    """Add four floats to the `place`-th four of `target` in one instruction; numba uses four."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 4)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer = builder.gep(builder.bitcast(data, vector.as_pointer()), [arguments[1]])
        addend = ir.Constant(vector, None)
        for lane in range(4):
            value = builder.extract_value(arguments[2], lane)
            addend = builder.insert_element(addend, value, ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(pointer, align=8), addend), pointer, align=8)

    return numba.void(target, numba.intp, numba.types.UniTuple(numba.float64, 4)), generate


@compiled
def _multiply(table: Table, shape: int, start: int, product: np.ndarray) -> None:
    if shape >= 0:
        bins, values = table.bins[table.feature[shape], start:], table.values[shape]
        for row in range(len(product)):
            product[row] *= values[bins[row]]


@compiled
def _product(table: Table, shapes: np.ndarray, start: int, product: np.ndarray) -> None:
    product[:] = 1
    for shape in shapes:
        _multiply(table, shape, start, product)


@compiled
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = np.float32(0)
    for row in range(len(first)):
        total += first[row] * second[row]
    return float(total)


@compiled
def normal_equations(table: Table, terms: Terms, carrier: Any, target: np.ndarray) -> np.ndarray:
    """The products of the terms' columns with each other and, last, with the target."""
    count = len(terms.kind)
    gram = np.zeros((count + 1, count + 1))
    for start in range(0, len(target), _BLOCK):
        stop = min(start + _BLOCK, len(target))
        columns = np.empty((count + 1, stop - start), np.float32)
        for term in range(count + 1):
            source = carrier[terms.kind[term], start:stop] if term < count else target[start:stop]
            for row in range(stop - start):
                columns[term, row] = source[row]
            for place in range(PLACES if term < count else 0):
                _multiply(table, terms.shapes[term, place], start, columns[term])
            for other in range(term + 1):
                gram[term, other] += _dot(columns[term], columns[other])
                gram[other, term] = gram[term, other]
    return gram


@compiled
def totals_by_kind(table: Table, terms: Terms, kinds: int) -> np.ndarray:
    """(kinds, rows): the sum of each kind's terms, without its carrier."""
    totals = np.zeros((kinds, table.bins.shape[1]), np.float32)
    product = np.empty(totals.shape[1], np.float32)
    for term in range(len(terms.kind)):
        _product(table, terms.shapes[term], 0, product)
        total, coefficient = totals[terms.kind[term]], np.float32(terms.coefficient[term])
        for row in range(len(product)):
            total[row] += coefficient * product[row]
    return totals


@compiled
def _moments(product: Any, carrier: Any, residual: Any) -> tuple[float, float, float]:
    """The centred column's product with the residual and with itself, and what centred it."""
    weight = first = second = level = match = 0.0
    for row in range(len(product)):
        square, score = carrier[row] * carrier[row], carrier[row] * residual[row]
        weight += square
        first += square * product[row]
        second += square * product[row] * product[row]
        level += score
        match += score * product[row]
    mean = first / max(weight, 1e-30)
    return match - mean * level, max(second - mean * first, 0.0), mean


@compiled
def _add_term(product: Any, carrier: Any, mean: float, coefficient: float, residual: Any) -> None:
    centre, size = np.float32(mean), np.float32(coefficient)
    for row in range(len(product)):
        residual[row] += size * (product[row] - centre) * carrier[row]


@compiled
def _choose(chances: np.ndarray, exponents: np.ndarray, rng: Any) -> int:
    """An index, in proportion to chance times exp(exponent)."""
    top, total = exponents.max(), 0.0
    for index in range(len(chances)):
        if exponents[index] > top - 40:
            total += chances[index] * np.exp(exponents[index] - top)
        chances[index] = total
    return min(np.searchsorted(chances, rng.random() * total), len(chances) - 1)


@compiled
def _evidence(match: float, norm: float, variance: float, least_norm: float) -> tuple[float, float]:
    """A column's Bayes factor, as a multiplier and an exponent."""
    if norm < least_norm:
        return 1e-12, 0.0
    share = 1 / (1 + variance * norm)
    return np.sqrt(share), match * match * variance * share / 2


@compiled
def _draw_kind(product: Any, kinds: Kinds, spread: float, residual: Any, rng: Any) -> int:
    chances, exponents = np.empty(len(kinds.rate)), np.empty(len(kinds.rate))
    for kind in range(len(chances)):
        match, norm, _ = _moments(product, kinds.carrier[kind], residual)
        variance = kinds.variance[kind] * spread
        factor, exponents[kind] = _evidence(match, norm, variance, kinds.least_norm[kind])
        chances[kind] = kinds.rate[kind] * factor
    return _choose(chances, exponents, rng)


@compiled
def _feature_prior(table: Table, terms: Terms, group: Any, term: int) -> np.ndarray:
    """A feature that other terms use is likelier, above all if they are of this term's group."""
    count = len(table.bins)
    prior = np.full(count, 4.0 / count)
    for other in range(len(terms.kind)):
        alike = group[terms.kind[other]] == group[terms.kind[term]]
        for shape in terms.shapes[other]:
            if shape >= 0 and other != term:
                prior[table.feature[shape]] += 0.5 if alike else 0.1
    return prior / prior.sum()


@compiled
def _histograms(bins: Any, scanned: Any, rest: Any, carrier: Any, residual: Any) -> np.ndarray:
    sums = np.zeros((len(scanned), BINS, 4))
    for row in range(len(rest)):
        column = np.float64(rest[row] * carrier[row])
        values = (column * residual[row], column * column, column * carrier[row], 0.0)
        for slot in range(len(scanned)):
            _add_four(sums, slot * BINS + bins[scanned[slot], np.uintp(row)], values)
    return sums


@compiled
def _draw_shape(
    table: Table,
    feature_prior: np.ndarray,
    current: int,
    rest: np.ndarray,
    carrier: np.ndarray,
    residual: np.ndarray,
    variance: float,
    least_norm: float,
    odds_of_none: float,
    alone: bool,
    rng: Any,
) -> int:
    """A shape to multiply `rest` by, or -1: for `rest` by itself if `alone`, else for no term.

    Only some features are scanned, always with the current one. Dividing each one's prior by its
    chance of being scanned keeps the draw exact.
    """
    count = len(feature_prior)
    scan_chance = np.minimum((6 + count / 12) * (feature_prior + 1 / count) / 2, 1.0)
    included = rng.random(count) < scan_chance
    if current >= 0:
        included[table.feature[current]] = True
    scanned = np.flatnonzero(included).astype(np.uintp)
    sums = _histograms(table.bins, scanned, rest, carrier, residual)
    weight, level = max(_dot(carrier, carrier), 1e-30), _dot(carrier, residual)
    size = 1 + (table.starts[1:] - table.starts[:-1])[included].sum()
    options, chances, exponents = np.empty(size, np.intp), np.empty(size), np.empty(size)
    match, norm, _ = _moments(rest, carrier, residual)
    factor, exponents[0] = _evidence(match, norm, variance, least_norm) if alone else (1.0, 0.0)
    options[0], chances[0] = -1, odds_of_none * factor
    option, by_bin = 1, np.empty((3, BINS), np.float32)
    for slot, feature in enumerate(np.flatnonzero(included)):
        for moment in range(3):
            for code in range(BINS):
                by_bin[moment, code] = sums[slot, code, moment]
        for shape in range(table.starts[feature], table.starts[feature + 1]):
            score = second = first = np.float32(0)
            for code in range(by_bin.shape[1]):
                value = table.values[np.uintp(shape), code]
                score += value * by_bin[0, code]
                second += value * value * by_bin[1, code]
                first += value * by_bin[2, code]
            match = score - first * level / weight
            norm = max(second - first * (first / weight), 1e-4 * second)
            prior = table.prior[shape] * feature_prior[feature] / scan_chance[feature]
            factor, exponents[option] = _evidence(match, norm, variance, least_norm)
            options[option], chances[option] = shape, prior * factor
            option += 1
    return options[_choose(chances, exponents, rng)]


@compiled
def redraw_shapes(
    table: Table, terms: Terms, kinds: Kinds, order: Any, residual: Any, rng: Any
) -> None:
    """Redraw, in place, the kind and one shape of each term in `order`.

    A term with a coefficient of zero is a vacancy, which a new term may fill. One that ends with
    a coefficient of zero has gone.
    """
    product = np.empty(len(residual), np.float32)
    for term in order:
        shapes, kind, spread = terms.shapes[term], terms.kind[term], terms.spread[term]
        vacant, place = terms.coefficient[term] == 0, 0
        if not vacant:
            _product(table, shapes, 0, product)
            mean = _moments(product, kinds.carrier[kind], residual)[2]
            _add_term(product, kinds.carrier[kind], mean, terms.coefficient[term], residual)
            if len(kinds.rate) > 1:
                kind = terms.kind[term] = _draw_kind(product, kinds, spread, residual, rng)
            place = int(rng.random() * PLACES)
        current, shapes[place] = shapes[place], -1
        degree = (shapes >= 0).sum()
        none = _DEGREE_PRIOR[degree] if degree else kinds.vacancies[kind] / kinds.rate[kind]
        carrier, variance = kinds.carrier[kind], kinds.variance[kind] * spread
        _product(table, shapes, 0, product)
        prior = _feature_prior(table, terms, kinds.group, term)
        odds = none / _DEGREE_PRIOR[degree + 1]
        if vacant and degree:
            odds = _ODDS_AGAINST_OFFSHOOT
        least, alone = kinds.least_norm[kind], degree > 0 and not vacant
        shapes[place] = _draw_shape(
            table, prior, current, product, carrier, residual, variance, least, odds, alone, rng
        )
        if shapes[place] < 0 and not alone:
            shapes[:], terms.coefficient[term] = -1, 0.0
            continue
        _multiply(table, shapes[place], 0, product)
        match, norm, mean = _moments(product, carrier, residual)
        precision = norm + 1 / variance
        terms.coefficient[term] = match / precision + rng.standard_normal() / np.sqrt(precision)
        _add_term(product, carrier, mean, -terms.coefficient[term], residual)
