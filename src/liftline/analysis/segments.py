"""For whom: named and discovered segments, each measured against the rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftline.analysis.effects import OutcomeFit, summary
from liftline.analysis.experiment import Experiment
from liftline.analysis.rules import find_rules, rule_rows, rule_wording
from liftline.inference import Estimate
from liftline.inference.arrays import Ints, Mask

# With fewer than this in an arm, on either side, a difference is too far from normal to test.
MIN_UNITS = 20
MIN_EVENTS = 10
_NAMED_RANGES = 4


@dataclass(frozen=True)
class Segment:
    """`share` is of all rows, and `rows` counts those that measured the effect.

    `rest_rule` words the other rows, where that is as short. A segment too small to test has no
    estimates. The flags and the adjusted p-value allow for every test in the report.
    """

    offer: Any
    rule: str
    rest_rule: str | None
    source: str
    share: float
    rows: int
    effect: Estimate | None = None
    rest: Estimate | None = None
    difference: Estimate | None = None
    adjusted_p_value: float | None = None
    differs: bool = False
    harmed: bool = False
    rest_harmed: bool = False
    contradicts_total: bool = False

    def to_dict(self) -> dict[str, Any]:
        shown = {
            name: value.to_dict() if isinstance(value, Estimate) else value
            for name, value in vars(self).items()
        }
        return shown | {"offer": str(self.offer)}


class Contrast:
    """One offer against control, on some of a fit's rows."""

    def __init__(self, fit: OutcomeFit, code: int, rows: Ints | slice = slice(None)) -> None:
        sample = fit.sample
        self.rows, self.units = rows, sample.units.take(rows)
        self.gains = fit.scores.values[rows, code] - fit.scores.values[rows, 0]
        self._arms = [(sample.arm[rows] == arm) & (self.units.weights > 0) for arm in (0, code)]
        # An event is any outcome but the usual one: a sale, where most rows have none.
        self._events = sample.outcome[rows] != np.median(sample.outcome[rows])

    def smallest_arm(self, among: Mask) -> int:
        """The independent units of the smaller arm."""
        clusters = self.units.clusters
        counted = (among & arm for arm in self._arms)
        if clusters is not None:
            counted = (np.bincount(clusters, rows) for rows in counted)
        return int(min(map(np.count_nonzero, counted)))

    def room(self, among: Mask | None = None) -> float:
        """How many times over these rows hold the least that can be tested."""
        among = np.ones(len(self.gains), bool) if among is None else among
        sizes = [np.count_nonzero(among & arm) for arm in self._arms]
        # The arms' events are pooled, so that the effect does not decide what is tested.
        events = sum(np.count_nonzero(among & arm & self._events) for arm in self._arms)
        expected = events * min(sizes) / max(sum(sizes), 1)
        return min(self.smallest_arm(among) / MIN_UNITS, expected / MIN_EVENTS)

    def measure(self, inside: Mask) -> dict[str, Any]:
        """The effect inside and outside, and their difference, if both sides are large enough."""
        sides = inside, ~inside
        measured = {"rows": int(inside.sum())}
        if min(map(self.room, sides)) < 1:
            return measured
        effect, rest = (self.units.mean(self.gains, side) for side in sides)
        freedom = [self.smallest_arm(side) - 1 for side in sides]
        return measured | {
            "effect": summary(effect, freedom[0]),
            "rest": summary(rest, freedom[1]),
            "difference": summary(effect - rest, min(freedom)),
        }


def named_segments(
    experiment: Experiment, fit: OutcomeFit, code: int, names: Sequence[str]
) -> list[Segment]:
    """Chosen before the outcomes were seen, so every row measures them."""
    contrast, offer, segments = Contrast(fit, code), fit.sample.arms[code], []
    for name in names:
        for rule, rest_rule, rows in _named(experiment, name):
            inside = rows[fit.rows]
            share = float(fit.sample.units.shares @ inside)
            segments.append(
                Segment(offer, rule, rest_rule, "named", share, **contrast.measure(inside))
            )
    return segments


def _named(experiment: Experiment, name: str) -> Iterator[tuple[str, str | None, Mask]]:
    if comparisons := experiment.roles.segments.get(name):
        met = [comparison.rows(experiment.design.features) for comparison in comparisons]
        yield name, None, np.all(met, axis=0)
        return
    levels = experiment.levels[experiment.roles.features.index(name)]
    parts = levels.parts(_NAMED_RANGES)
    if len(parts) == 2:  # each is the other's rest, so there is one test
        yield levels.wording(parts[1]), levels.wording(parts[0]), parts[1][levels.codes]
        return
    for part in parts:
        yield levels.wording(part), None, part[levels.codes]


def discovered_segments(
    experiment: Experiment, fit: OutcomeFit, code: int, seed: int
) -> list[Segment]:
    """Found on one half of the rows and measured on the other."""
    finding, measuring = (Contrast(fit, code, half) for half in fit.sample.split([1, 1], seed))
    if min(len(finding.gains), len(measuring.gains)) == 0 or (room := finding.room()) < 2:
        return []
    # A margin keeps most rules large enough to test on the other half.
    least = min(1.3 / room, 0.4)
    rows, segments = fit.rows[finding.rows], []
    for rule in find_rules(experiment.levels, rows, finding.gains, finding.units, least):
        rest_rule = None
        if len(rule) == 1:
            sides = [rule, (rule[0].opposite,)]
            rule, rest = sorted(sides, key=lambda side: _dullness(finding, rule_rows(side, rows)))
            rest_rule = rule_wording(rest)
        inside = rule_rows(rule, fit.rows)
        segments.append(
            Segment(
                fit.sample.arms[code],
                rule_wording(rule),
                rest_rule,
                "discovered",
                float(fit.sample.units.shares @ inside),
                **measuring.measure(inside[measuring.rows]),
            )
        )
    return segments


def _dullness(contrast: Contrast, side: Mask) -> tuple[bool, float]:
    """Of a rule and its opposite, a clear minority is the news, or else the larger effect."""
    return side.mean() > 0.4, -abs(contrast.units.mean(contrast.gains, side).value)
