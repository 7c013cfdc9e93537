"""Searching for short rules whose rows have an unusual effect. Nothing here is evidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftline.analysis.levels import Levels
from liftline.inference import Units
from liftline.numerics.arrays import Floats, Ints, Mask

MAX_RULES = 3
MAX_CONDITIONS = 3
MIN_SHARE = 0.03
_STARTING_FEATURES = 4
_CAPPED_ROWS = 5


@dataclass(frozen=True)
class Condition:
    levels: Levels
    place: int

    @property
    def mask(self) -> Mask:
        return self.levels.conditions[self.place]

    @property
    def opposite(self) -> Condition:
        count = len(self.levels.conditions)
        return Condition(self.levels, (self.place + count // 2) % count)


Rule = tuple[Condition, ...]


def rule_wording(rule: Rule) -> str:
    return " and ".join(condition.levels.wording(condition.mask) for condition in rule)


def rule_rows(rule: Rule, rows: Ints) -> Mask:
    return np.all([each.mask[each.levels.codes[rows]] for each in rule], axis=0)


def find_rules(
    features: Sequence[Levels], rows: Ints, gains: Floats, units: Units, min_share: float
) -> list[Rule]:
    """The rule that best sets its rows' `gains` apart, then those that explain what is left.

    `rows` are places in the table; `gains` and `units` describe those rows alone.
    """
    features = [levels for levels in features if len(levels.conditions)]
    if not features:
        return []
    # One huge score would otherwise pull the smallest rule that holds it to the top.
    gains = gains.clip(*np.sort(gains)[[_CAPPED_ROWS, -_CAPPED_ROWS - 1]])
    search = _Search(features, rows, units, max(min_share, MIN_SHARE), gains)
    rules: list[Rule] = []
    left = search.whole
    while len(rules) < MAX_RULES:
        strength, rule = search.best(left)
        if not rule or (rules and min(strength, search.strength(rule)) < search.penalty):
            break
        rules.append(rule)
        known = np.column_stack([np.ones(len(rows)), *(rule_rows(each, rows) for each in rules)])
        weighted = known * units.shares[:, None]
        fitted = np.linalg.lstsq(weighted.T @ known, known.T @ search.whole)[0]
        left = search.whole - weighted @ fitted
    return rules


class _Search:
    """A rule's strength is about the chi-square of its difference from the other rows.

    `excess` holds each row's part of the mean gain's deviation, in standard errors.
    """

    def __init__(
        self, features: list[Levels], rows: Ints, units: Units, min_share: float, gains: Floats
    ) -> None:
        self.rows, self.shares, self.min_share = rows, units.shares, min_share
        self.codes = {levels: levels.codes[rows] for levels in features}
        average = units.mean(gains)
        self.whole = self.shares * (gains - average.value) / (average.std_error or np.inf)
        # About what the luckiest of all the conditions gains by chance.
        self.penalty = 2 * np.log(sum(len(levels.conditions) for levels in features))

    def strength(self, rule: Rule) -> float:
        inside = rule_rows(rule, self.rows)
        return float(self._strengths(self.whole @ inside, self.shares @ inside))

    def best(self, excess: Floats) -> tuple[float, Rule]:
        """The best rule, and its strength less a penalty for each condition after the first."""
        starts = self._additions((), excess)[:_STARTING_FEATURES]
        if not starts:
            return 0, ()
        found: list[tuple[float, Rule]] = [(starts[0][0], (starts[0][1],))]
        pairs = [
            self._extended((side,), excess)
            for _, start in starts
            for side in (start, start.opposite)
        ]
        strength, rule = max(pairs, key=lambda pair: pair[0])
        while rule:
            # An early cut was chosen without the later ones, so each is chosen again.
            for _ in rule:
                strength, rule = self._extended(rule[1:], excess)
            found.append((strength - self.penalty * (len(rule) - 1), rule))
            strength, rule = self._extended(rule, excess) if len(rule) < MAX_CONDITIONS else (0, ())
        return max(found, key=lambda pair: pair[0])

    def _extended(self, rule: Rule, excess: Floats) -> tuple[float, Rule]:
        additions = self._additions(rule, excess)
        return (additions[0][0], (*rule, additions[0][1])) if additions else (0, ())

    def _additions(self, rule: Rule, excess: Floats) -> list[tuple[float, Condition]]:
        """Each feature's best further condition, strongest first."""
        inside = np.flatnonzero(rule_rows(rule, self.rows)) if rule else slice(None)
        parts, additions = (excess[inside], self.shares[inside]), []
        for levels, codes in self.codes.items():
            level, size = codes[inside].astype(np.intp), len(levels.counts)
            totals = np.array([np.bincount(level, part, size) for part in parts], float)
            strengths = self._strengths(*totals @ levels.conditions.T)
            if strengths.max() > 0:
                additions.append(
                    (float(strengths.max()), Condition(levels, int(strengths.argmax())))
                )
        return sorted(additions, key=lambda addition: -addition[0])

    def _strengths(self, excess: Floats, share: Floats) -> Floats:
        allowed = np.minimum(share, 1 - share) >= self.min_share
        return allowed * excess**2 / np.maximum(share * (1 - share), 1e-12)
