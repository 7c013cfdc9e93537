"""The findings in sentences that can be sent to a product manager."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from liftline.analysis.effects import Effect, direction
from liftline.analysis.segments import Segment
from liftline.names import listed
from liftline.numerics.multiplicity import LEVEL
from liftline.report.wording import number, percent, signed, with_interval

if TYPE_CHECKING:
    from liftline.analysis.result import Analysis

_TOLD_SEGMENTS = 2


def verdict(analysis: Analysis) -> list[str]:
    """Failed checks come first, since they put the rest in doubt."""
    by_status = {
        status: [check.finding for check in analysis.checks if check.status == status]
        for status in ("failed", "doubtful")
    }
    sentences = [f"A check failed. {finding}" for finding in by_status["failed"]]
    offers = len(analysis.offers)
    averages = [_average(analysis, effect) for effect in analysis.averages]
    sentences += averages[:offers]
    if analysis.studied is None:
        sentences.append("Only ratios were named as outcomes, so no segments were sought.")
    elif not analysis.features:
        sentences.append("No features were named, so this report cannot say for whom it worked.")
    else:
        sentences += [_for_whom(analysis, offer) for offer in analysis.offers]
    sentences += [
        " ".join(averages[at : at + offers]) for at in range(offers, len(averages), offers)
    ]
    sentences += [f"Take care. {finding}" for finding in by_status["doubtful"]]
    if not any(by_status.values()):
        sentences.append("The checks on the test found nothing wrong.")
    return sentences


def _average(analysis: Analysis, effect: Effect) -> str:
    offer, change = analysis.arms[effect.offer], with_interval(effect.estimate)
    if effect.outcome == analysis.averages[0].outcome:
        change += f", from a control mean of {number(effect.control_mean)}"
    if not (sign := direction(effect.estimate)):
        return f"{offer} had no clear effect on {effect.outcome}: {change}."
    sentence = f"{offer} {'raised' if sign > 0 else 'lowered'} {effect.outcome}"
    if effect.relative:
        lift = signed(effect.relative.value, *effect.relative.interval(), relative=True)[0]
        sentence += f" by {lift.lstrip('+-')}"
    sentence += f": {change}."
    if effect.adjusted_p_value >= LEVEL:
        sentence += f" Among {len(analysis.averages)} comparisons, that could still be chance."
    return sentence


def _for_whom(analysis: Analysis, offer: Any) -> str:
    subject = f"the effect of {analysis.arms[offer]} on {analysis.studied}"
    overall = analysis.heterogeneity.get(offer)
    if differing := [segment for segment in analysis.segments if segment.offer == offer]:
        # Harm is never among what is left out.
        harmed = [each for each in differing[_TOLD_SEGMENTS:] if each.harmed or each.rest_harmed]
        told = differing[:_TOLD_SEGMENTS] + harmed
        sentences = [f"T{subject[1:]} differs between customers.", *map(_segment, told)]
        if more := len(differing) - len(told):
            sentences.append(f"The table of segments lists {more} more.")
        return " ".join(sentences)
    if overall is None:
        return f"The test is too small to tell whether {subject} differs between customers."
    if not overall.differs:
        return f"There is no evidence that {subject} differs between customers."
    sentence = f"T{subject[1:]} differs between customers, but no short rule was shown to say how."
    if overall.drivers:
        sentence += f" It goes most with {listed(overall.drivers.importance.index[:2])}."
    return sentence


def _segment(segment: Segment) -> str:
    assert segment.effect
    assert segment.rest
    rest = f"where {segment.rest_rule}" if segment.rest_rule else "for the rest"
    sentence = (
        f"Where {segment.rule} ({percent(segment.share)} of rows) it is "
        f"{with_interval(segment.effect)}; {rest} it is {with_interval(segment.rest)}."
    )
    for where, harmed in ((f"where {segment.rule}", segment.harmed), (rest, segment.rest_harmed)):
        sentence += f" It does harm {where}." if harmed else ""
    return sentence
