"""An average effect, and whether to believe it, in sentences. Loads without matplotlib."""

from __future__ import annotations

from collections.abc import Iterator

from liftline import effects
from liftline.inference import Estimate
from liftline.names import listed
from liftline.report.wording import number, percent, probability, with_interval

METHOD_NAMES = {
    "regression": "outcome regression",
    "ipw": "inverse probability weighting",
    "stratification": "propensity stratification",
    "matching": "matching",
    "aipw": "doubly robust weighting (AIPW)",
    "dml": "double machine learning",
    "2sls": "two-stage least squares",
    "late": "the doubly robust local effect",
    "front_door": "the front door",
    "interaction": "doubly robust weighting (AIPW)",
    "did": "difference in differences",
    "synthetic_control": "synthetic control",
    "synthetic_did": "synthetic difference in differences",
}


def verdict(finding: effects.Finding, checks: effects.Checks | None = None) -> list[str]:
    """The effects, whom they are for, and what speaks for or against them."""
    lines = [
        f"{arm_name(offer)}: {with_interval(effect)} on {finding.outcome}."
        for offer, effect in finding.effects.items()
    ]
    adjusted = f", adjusting for {listed(finding.adjusted_for)}" if finding.adjusted_for else ""
    lines.append(f"For {finding.population}; by {METHOD_NAMES[finding.method]}{adjusted}.")
    match finding:
        case effects.AdjustedEffect():
            lines += _adjustment(finding)
        case effects.InstrumentedEffect():
            lines += _instruments(finding)
        case effects.FrontDoorEffect():
            lines.append(f"The whole effect is taken to pass through {listed(finding.mediators)}.")
        case effects.Interaction():
            lines += _interaction(finding)
        case effects.DifferenceInDifferences():
            lines += _trends(finding)
        case effects.SyntheticEffect():
            lines += _twin(finding)
    return [*lines, *(_checks(checks) if checks else ())]


def arm_name(label: object) -> str:
    """A bare 1 or True would read as a figure."""
    return label if isinstance(label, str) else f"arm {label}"


def _adjustment(finding: effects.AdjustedEffect) -> Iterator[str]:
    if not finding.adjusted_for:
        return
    naive = (f"{with_interval(gap)} for {arm_name(offer)}" for offer, gap in finding.naive.items())
    yield f"Unadjusted, the difference is {listed(naive)}."
    if len(finding.balance):
        gaps = finding.balance.set_index("feature")[["before", "after"]].abs()
        yield (
            f"The arms differ by up to {gaps['before'].max():.2f} standard deviations "
            f"({gaps['before'].idxmax()}), and once weighted by up to {gaps['after'].max():.2f} "
            f"({gaps['after'].idxmax()}); under 0.1 is good."
        )
    sizes = finding.effective_sample_size
    least = sizes.loc[sizes["effective"].idxmin()]
    yield (
        f"Weighted, the {least['rows']:,} rows of {arm_name(least['arm'])} are worth "
        f"{least['effective']:,.0f}, the fewest of any arm."
    )


def _checks(checks: effects.Checks) -> Iterator[str]:
    if checks.placebo is None:
        yield "A placebo could not be run: the control rows alone are too few for this method."
    else:
        yield _should_be_zero("A placebo treatment", checks.placebo, "the method is not removing")
    for name, found in checks.negative_controls.items():
        for offer, effect in found.items():
            yield _should_be_zero(f"{arm_name(offer)} on {name}", effect, "there is still")
    for offer, each in checks.sensitivity.items():
        yield (
            f"A hidden confounder that explained {percent(each.robustness_value)} of what is left "
            f"in both outcome and assignment could erase the effect of {arm_name(offer)}"
            + (
                f"; {percent(share)} would bring its interval to zero."
                if (share := each.interval_robustness_value)
                else ", whose interval already includes zero."
            )
        )
        if len(table := each.benchmarks):
            name = table["bias"].idxmax()
            yield f"One as strong as {name} could move it by {number(table['bias'][name])}."


def _should_be_zero(subject: str, effect: Estimate, failure: str) -> str:
    reading = "as it should be" if effect.p_value >= 0.05 else f"a sign that {failure} confounding"
    near = "near" if effect.p_value >= 0.05 else "not"
    return f"{subject} gives {with_interval(effect)}: {near} zero, {reading}."


def _instruments(finding: effects.InstrumentedEffect) -> Iterator[str]:
    for name, effect in finding.first_stage.items():
        yield f"{name} moves the treatment by {with_interval(effect)}."
    strength = (
        "It leaves no choice" if finding.strength > 1e12 else f"F = {number(finding.strength)}"
    )
    yield f"First stage: {strength}; under 10 is weak. The interval holds even for a weak one."
    if finding.effect.interval() == (-float("inf"), float("inf")):
        yield "The interval has no ends: these data do not bound the effect."


def _interaction(finding: effects.Interaction) -> Iterator[str]:
    yield f"Together they add {with_interval(finding.excess)} beyond the sum of each alone."
    if finding.reri is not None:
        yield f"Their relative excess risk (RERI) is {with_interval(finding.reri)}."
    if finding.needing_both is not None and finding.needing_both.interval()[0] > 0:
        yield "Some people respond only to both together."
    elif finding.needing_both is not None and finding.excess.interval()[0] > 0:
        yield "If neither ever prevents the outcome, some people respond only to both together."


def _trends(finding: effects.DifferenceInDifferences) -> Iterator[str]:
    if len(finding.cohorts) > 1:
        yield f"Averaged over time since the start, it is {with_interval(finding.by_event_time)}."
    if (p_value := finding.pre_trend_p_value) is None:
        yield "With one earlier period, it cannot be checked that the units moved alike before."
    else:
        moved = "apart" if p_value < 0.05 else "alike, as far as can be told"
        yield f"Before the treatment, the units moved {moved} ({probability(p_value)})."


def _twin(finding: effects.SyntheticEffect) -> Iterator[str]:
    largest = finding.unit_weights[finding.unit_weights >= 0.005].head(5)
    if len(largest):
        shares = (f"{name} ({percent(weight)})" for name, weight in largest.items())
        yield f"The twin leans on {listed(shares)}."
    yield f"Among placebos, a gap that grew this much has {probability(finding.placebo_p_value)}."
