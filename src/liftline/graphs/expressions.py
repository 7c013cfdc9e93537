"""Formulas in observed probabilities, simplified as they are built, and how they are written."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

Variables = frozenset[str]


@dataclass(frozen=True)
class Probability:
    of: Variables
    given: Variables = frozenset()


@dataclass(frozen=True)
class Sum:
    over: Variables
    body: Expression


@dataclass(frozen=True)
class Product:
    factors: tuple[Expression, ...]


@dataclass(frozen=True)
class Ratio:
    numerator: Expression
    denominator: Expression


Expression = Probability | Sum | Product | Ratio


def free(expression: Expression) -> Variables:
    match expression:
        case Probability(of, given):
            return of | given
        case Sum(over, body):
            return free(body) - over
        case Product(factors):
            return Variables().union(*map(free, factors))
        case Ratio(numerator, denominator):
            return free(numerator) | free(denominator)


def factors_of(expression: Expression) -> list[Expression]:
    return list(expression.factors) if isinstance(expression, Product) else [expression]


def product(parts: Iterable[Expression]) -> Expression:
    factors = [factor for part in parts for factor in factors_of(part)]
    return factors[0] if len(factors) == 1 else Product(tuple(factors))


def summed(over: Iterable[str], body: Expression) -> Expression:
    over, factors = Variables(over), factors_of(body)
    uses = Counter(name for factor in factors for name in free(factor))
    alone = {name for name in over if uses[name] == 1}
    for place, factor in enumerate(factors):
        if isinstance(factor, Probability) and (gone := factor.of & alone):
            rest = [Probability(factor.of - gone, factor.given)] if factor.of - gone else []
            return summed(over - gone, product([*factors[:place], *rest, *factors[place + 1 :]]))
    if not over:
        return body
    inside = product(factor for factor in factors if free(factor) & over)
    total = (
        summed(over | inside.over, inside.body) if isinstance(inside, Sum) else Sum(over, inside)
    )
    return product([*(factor for factor in factors if not free(factor) & over), total])


def ratio(numerator: Expression, denominator: Expression) -> Expression:
    above, below = Counter(factors_of(numerator)), Counter(factors_of(denominator))
    numerator, denominator = (product(side.elements()) for side in (above - below, below - above))
    match numerator, denominator:
        case _, Product(()):
            return numerator
        case Probability(whole, given), Probability(part, same) if part < whole and given == same:
            return Probability(whole - part, given | part)
    return Ratio(numerator, denominator)


@dataclass(frozen=True)
class Notation:
    """Writes formulas. A summed variable whose name is already in use gains a prime."""

    latex: bool

    def names(self, variables: Iterable[str], primes: Counter[str]) -> str:
        return ", ".join(self._name(name) + "'" * (primes[name] - 1) for name in sorted(variables))

    def probability(self, of: str, given: str) -> str:
        bar = r" \mid " if self.latex else " | "
        return f"P({of}{bar}{given})" if given else f"P({of})"

    def write(self, expression: Expression, primes: Counter[str]) -> str:
        match expression:
            case Probability(of, given):
                return self.probability(self.names(of, primes), self.names(given, primes))
            case Sum(over, body):
                inner = primes + Counter(over)
                sign = r"\sum" if self.latex else "sum"
                return f"{sign}_{{{self.names(over, inner)}}} {self.write(body, inner)}"
            case Product(factors):
                factors = tuple(sorted(factors, key=lambda part: not isinstance(part, Probability)))
                return " ".join(self._factor(part, primes) for part in factors) or "1"
            case Ratio(numerator, denominator):
                above, below = self.write(numerator, primes), self.write(denominator, primes)
                return rf"\frac{{{above}}}{{{below}}}" if self.latex else f"[{above}] / [{below}]"

    def _factor(self, factor: Expression, primes: Counter[str]) -> str:
        text = self.write(factor, primes)
        if isinstance(factor, Probability) or (self.latex and isinstance(factor, Ratio)):
            return text
        return rf"\left[{text}\right]" if self.latex else f"[{text}]"

    def _name(self, name: str) -> str:
        if not self.latex or re.fullmatch("[A-Za-z]", name):
            return name
        words = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}
        escaped = re.sub(r"[\\^~_%$&#{}]", lambda mark: words.get(mark[0], "\\" + mark[0]), name)
        return rf"\text{{{escaped}}}"
