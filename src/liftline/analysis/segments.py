"""For whom: named and discovered segments, each measured against the rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftline.analysis.contrast import Contrast
from liftline.analysis.effects import OutcomeFit
from liftline.analysis.experiment import Experiment
from liftline.analysis.rules import find_rules, rule_rows, rule_wording
from liftline.inference import Estimate
from liftline.numerics.arrays import Mask

_NAMED_RANGES = 4
_ALIKE = 0.9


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
    experiment: Experiment, fit: OutcomeFit, code: int, names: Sequence[str], seed: int
) -> list[Segment]:
    """Found on one half of the rows and measured on the other. One that all but repeats a named
    segment is left out."""
    finding, measuring = (Contrast(fit, code, half) for half in fit.sample.split([1, 1], seed))
    if min(len(finding.gains), len(measuring.gains)) == 0 or (room := finding.room()) < 2:
        return []
    # A margin keeps most rules large enough to test on the other half.
    least = min(1.3 / room, 0.4)
    rows, segments = fit.rows[finding.rows], []
    asked = [inside[fit.rows] for name in names for *_, inside in _named(experiment, name)]
    for rule in find_rules(experiment.levels, rows, finding.gains, finding.units, least):
        rest_rule = None
        if len(rule) == 1:
            sides = [rule, (rule[0].opposite,)]
            rule, rest = sorted(sides, key=lambda side: _dullness(finding, rule_rows(side, rows)))
            rest_rule = rule_wording(rest)
        inside = rule_rows(rule, fit.rows)
        if any((inside & each).sum() > _ALIKE * (inside | each).sum() for each in asked):
            continue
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
