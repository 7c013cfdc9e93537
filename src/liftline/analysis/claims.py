"""Which of the measured differences may be claimed, given how many were tested."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from liftline.analysis.heterogeneity import Heterogeneity
from liftline.analysis.segments import Segment
from liftline.numerics.multiplicity import LEVEL, holm


def judge_differences(
    overall: list[Heterogeneity], segments: list[Segment]
) -> tuple[list[Heterogeneity], list[Segment]]:
    """Every claim that an effect differs belongs to one family, over all offers."""
    named = [each for each in segments if each.source == "named"]
    asked = {(each.offer, rule) for each in named for rule in (each.rule, each.rest_rule)}
    segments = [s for s in segments if s.source == "named" or (s.offer, s.rule) not in asked]
    p_values = [each.p_value for each in overall]
    p_values += [segment.difference.p_value for segment in segments if segment.difference]
    verdicts: Any = iter({"adjusted_p_value": p, "differs": p < LEVEL} for p in holm(p_values))
    overall = [replace(each, **next(verdicts)) for each in overall]
    segments = [replace(each, **next(verdicts)) if each.difference else each for each in segments]
    # Drivers of a difference that was not shown would only describe noise.
    varied = {each.offer for each in overall if each.differs}
    varied |= {each.offer for each in segments if each.differs}
    return [e if e.offer in varied else replace(e, drivers=None) for e in overall], segments


def flag_segments(
    segments: list[Segment], totals: dict[Any, int], lower_is_better: bool
) -> list[Segment]:
    """Mark the segments whose effect is clearly bad, or against its offer's plain total.

    `totals` holds the sign of each total, and 0 where that is unclear.
    """
    sides = {
        (place, side): estimate
        for place, each in enumerate(segments)
        for side, estimate in (
            ("effect", each.effect),
            ("rest", each.rest if each.rest_rule or each.differs else None),
        )
        if estimate
    }
    adjusted = holm([estimate.p_value for estimate in sides.values()])
    clear = {key: sides[key].value for key, p in zip(sides, adjusted, strict=True) if p < LEVEL}
    better, flagged = -1 if lower_is_better else 1, []
    for place, segment in enumerate(segments):
        effect, rest = (clear.get((place, side), 0) for side in ("effect", "rest"))
        flagged.append(
            replace(
                segment,
                harmed=effect * better < 0,
                rest_harmed=rest * better < 0,
                contradicts_total=effect * totals[segment.offer] < 0,
            )
        )
    return flagged
