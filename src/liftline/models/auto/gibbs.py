"""The sampler's compiled steps.

Everything here is whitened, so the noise has variance 1. Columns are centred along their carrier,
which integrates out that kind's intercept. Random numbers are drawn beforehand, as `luck`.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from liftline.models.auto.columns import PLACES, Table, Terms, fill_product, multiply
from liftline.models.auto.shapes import BINS
from liftline.numerics.compiler import helper, kernel

# The prior of a term of 0 to 3 shapes, divided by the ways to place that many.
_DEGREE_PRIOR = (0.0, 0.55 / 3, 0.35 / 3, 0.10)
# Offshoots inherit shapes without paying their prior, which stands in for a prior that favours
# interactions of known terms. This is the one step that is not an exact Gibbs draw.
_ODDS_AGAINST_OFFSHOOT = 100.0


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


class Scratch(NamedTuple):
    """Working space. `sums` is (scanned features, bins, 4); the last three are for one draw."""

    product: np.ndarray
    feature_prior: np.ndarray
    scanned: np.ndarray
    sums: np.ndarray
    by_bin: np.ndarray
    options: np.ndarray
    chances: np.ndarray
    exponents: np.ndarray

    @classmethod
    def of(cls, table: Table, kinds: int) -> Scratch:
        (features, rows), options = table.bins.shape, len(table.values) + kinds
        return cls(
            np.empty(rows, np.float32),
            np.empty(features),
            np.empty(features, np.uintp),
            np.empty((features, BINS, 4)),
            np.empty((3, BINS), np.float32),
            np.empty(options, np.intp),
            *np.empty((2, options)),
        )


def redraw_shapes(
    table: Table, terms: Terms, kinds: Kinds, residual: np.ndarray, rng: np.random.Generator
) -> None:
    """Redraw, in place, the kind and one shape of each term that is not an intercept.

    A term with a coefficient of zero is a vacancy, which a new term may fill. One that ends with
    a coefficient of zero has gone.
    """
    scratch = Scratch.of(table, len(kinds.rate))
    order = rng.permutation(np.arange(len(kinds.rate), len(terms.kind)))
    luck, normal = rng.random((len(order), len(table.bins) + 3)), rng.standard_normal(len(order))
    _redraw(table, terms, kinds, order, residual, luck, normal, scratch)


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


@helper
def _moments(product: Any, carrier: Any, residual: Any) -> tuple[float, float, float, float, float]:
    """The centred column's product with the residual and with itself, and what centred it; then
    the carrier's product with itself and with the residual."""
    weight = first = second = level = match = 0.0
    for row in range(len(product)):
        square, score = carrier[row] * carrier[row], carrier[row] * residual[row]
        weight += square
        first += square * product[row]
        second += square * product[row] * product[row]
        level += score
        match += score * product[row]
    mean = first / (weight + 1e-30)
    return match - mean * level, abs(second - mean * first), mean, weight + 1e-30, level


@helper
def _add_term(product: Any, carrier: Any, mean: float, coefficient: float, residual: Any) -> None:
    centre, size = np.float32(mean), np.float32(coefficient)
    for row in range(len(product)):
        residual[row] += size * (product[row] - centre) * carrier[row]


@helper
def _choose(chances: np.ndarray, exponents: np.ndarray, count: int, luck: float) -> int:
    """One of the first `count` indexes, in proportion to chance times exp(exponent)."""
    top, total = exponents[0], 0.0
    for index in range(count):
        if exponents[index] > top:
            top = exponents[index]
    for index in range(count):
        if exponents[index] > top - 40:
            total += chances[index] * math.exp(exponents[index] - top)
        chances[index] = total
    chosen = 0
    while chosen < count - 1 and chances[chosen] < luck * total:
        chosen += 1
    return chosen


@helper
def _evidence(match: float, norm: float, variance: float, least_norm: float) -> tuple[float, float]:
    """A column's Bayes factor, as a multiplier and an exponent."""
    if norm < least_norm:
        return 1e-12, 0.0
    share = 1 / (1 + variance * norm)
    return math.sqrt(share), match * match * variance * share / 2


@helper
def _draw_kind(kinds: Kinds, spread: float, residual: Any, luck: float, scratch: Scratch) -> int:
    for kind in range(len(kinds.rate)):
        match, norm, _, _, _ = _moments(scratch.product, kinds.carrier[kind], residual)
        variance = kinds.variance[kind] * spread
        factor, scratch.exponents[kind] = _evidence(match, norm, variance, kinds.least_norm[kind])
        scratch.chances[kind] = kinds.rate[kind] * factor
    return _choose(scratch.chances, scratch.exponents, len(kinds.rate), luck)


@helper
def _fill_feature_prior(table: Table, terms: Terms, group: Any, term: int, prior: Any) -> None:
    """A feature that other terms use is likelier, above all if they are of this term's group."""
    total = 4.0
    for feature in range(len(prior)):
        prior[feature] = total / len(prior)
    for other in range(len(terms.kind)):
        gain = 0.5 if group[terms.kind[other]] == group[terms.kind[term]] else 0.1
        for place in range(PLACES):
            if terms.shapes[other, place] >= 0 and other != term:
                prior[table.feature[terms.shapes[other, place]]] += gain
                total += gain
    for feature in range(len(prior)):
        prior[feature] /= total


@helper
def _scan(table: Table, current: int, carrier: Any, residual: Any, luck: Any, scratch: Any) -> int:
    """Fill the histograms of some features, always with the current one, and count them.

    Dividing each one's prior by its chance of being scanned keeps the draw exact.
    """
    prior, scanned, sums, count = scratch.feature_prior, scratch.scanned, scratch.sums, 0
    for feature in range(len(prior)):
        chance = (6 + len(prior) / 12) * (prior[feature] + 1 / len(prior)) / 2
        if luck[feature] < chance or (current >= 0 and feature == table.feature[current]):
            prior[feature] /= chance if chance < 1 else 1.0
            for code in range(BINS):
                for moment in range(4):
                    sums[count, code, moment] = 0.0
            scanned[count] = feature
            count += 1
    for row in range(len(residual)):
        column = np.float64(scratch.product[row] * carrier[row])
        values = (column * residual[row], column * column, column * carrier[row], 0.0)
        for slot in range(count):
            _add_four(sums, slot * BINS + table.bins[scanned[slot], np.uintp(row)], values)
    return count


@helper
def _draw_shape(
    table: Table,
    current: int,
    carrier: np.ndarray,
    residual: np.ndarray,
    variance: float,
    least_norm: float,
    odds_of_none: float,
    alone: bool,
    luck: np.ndarray,
    scratch: Scratch,
) -> int:
    """A shape to multiply the product by, or -1: for the product by itself if `alone`, else for
    no term. `luck` has a number for each feature, and one more."""
    chances, exponents, by_bin = scratch.chances, scratch.exponents, scratch.by_bin
    match, norm, _, weight, level = _moments(scratch.product, carrier, residual)
    factor, exponents[0] = _evidence(match, norm, variance, least_norm) if alone else (1.0, 0.0)
    scratch.options[0], chances[0], count = -1, odds_of_none * factor, np.intp(1)
    for slot in range(_scan(table, current, carrier, residual, luck, scratch)):
        feature = np.intp(scratch.scanned[slot])
        for moment in range(3):
            for code in range(BINS):
                by_bin[moment, code] = scratch.sums[slot, code, moment]
        for shape in range(table.starts[feature], table.starts[feature + 1]):
            score = second = first = np.float32(0)
            for code in range(by_bin.shape[1]):
                value = table.values[np.uintp(shape), code]
                score += value * by_bin[0, code]
                second += value * value * by_bin[1, code]
                first += value * by_bin[2, code]
            match, norm = score - first * level / weight, second - first * (first / weight)
            norm = norm if norm > 1e-4 * second else 1e-4 * second
            factor, exponents[count] = _evidence(match, norm, variance, least_norm)
            chances[count] = table.prior[shape] * scratch.feature_prior[feature] * factor
            scratch.options[count] = shape
            count += 1
    return scratch.options[_choose(chances, exponents, count, luck[-1])]


@kernel
def _redraw(
    table: Table,
    terms: Terms,
    kinds: Kinds,
    order: np.ndarray,
    residual: np.ndarray,
    luck: np.ndarray,
    normal: np.ndarray,
    scratch: Scratch,
) -> None:
    product = scratch.product
    for step in range(len(order)):
        term = order[step]
        shapes, kind, spread = terms.shapes[term], terms.kind[term], terms.spread[term]
        vacant, place = terms.coefficient[term] == 0, 0
        if not vacant:
            fill_product(table, shapes, product)
            mean = _moments(product, kinds.carrier[kind], residual)[2]
            _add_term(product, kinds.carrier[kind], mean, terms.coefficient[term], residual)
            if len(kinds.rate) > 1:
                kind = _draw_kind(kinds, spread, residual, luck[step, 0], scratch)
            terms.kind[term], place = kind, int(luck[step, 1] * PLACES)
        current, shapes[place] = shapes[place], -1
        degree = (shapes[0] >= 0) + (shapes[1] >= 0) + (shapes[2] >= 0)
        none = _DEGREE_PRIOR[degree] if degree else kinds.vacancies[kind] / kinds.rate[kind]
        odds = _ODDS_AGAINST_OFFSHOOT if vacant and degree else none / _DEGREE_PRIOR[degree + 1]
        carrier, variance = kinds.carrier[kind], kinds.variance[kind] * spread
        least, alone = kinds.least_norm[kind], degree > 0 and not vacant
        fill_product(table, shapes, product)
        _fill_feature_prior(table, terms, kinds.group, term, scratch.feature_prior)
        shapes[place] = _draw_shape(
            table, current, carrier, residual, variance, least, odds, alone, luck[step, 2:], scratch
        )
        if shapes[place] < 0 and not alone:
            shapes[0] = shapes[1] = shapes[2] = -1
            terms.coefficient[term] = 0.0
            continue
        multiply(table, shapes[place], np.intp(0), product)
        match, norm, mean, _, _ = _moments(product, carrier, residual)
        precision = norm + 1 / variance
        terms.coefficient[term] = match / precision + normal[step] / math.sqrt(precision)
        _add_term(product, carrier, mean, -terms.coefficient[term], residual)
