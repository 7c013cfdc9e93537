"""An analysis as the sections of its report."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from liftline.analysis.effects import Effect
from liftline.analysis.heterogeneity import Heterogeneity
from liftline.analysis.segments import Segment
from liftline.inference import Estimate
from liftline.report import figures
from liftline.report.page import Block, Section
from liftline.report.wording import percent, probability, with_interval

if TYPE_CHECKING:
    from liftline.analysis.result import Analysis

_PLOTTED_SEGMENTS = 16
_SHOWN_TERMS = 10
_UNKNOWN = Estimate(math.nan, math.nan)


def sections(analysis: Analysis) -> list[Section]:
    parts = {
        "What happened on average?": _averages,
        "For whom?": _segments,
        "Does the effect differ?": _heterogeneity,
        "What drives the effect?": _drivers,
        "How many were persuaded?": _bounds,
        "Can the test be trusted?": _checks,
    }
    every = (Section(title, list(blocks(analysis))) for title, blocks in parts.items())
    return [section for section in every if section.blocks]


def _averages(analysis: Analysis) -> Iterator[Block]:
    control, effects = next(iter(analysis.arms.values())), analysis.averages
    clustered = f" Intervals are clustered by {analysis.clustered_by}." * bool(
        analysis.clustered_by
    )
    yield f"Each offer is compared with {control}, in a table of {analysis.rows:,} rows.{clustered}"
    for outcome in dict.fromkeys(effect.outcome for effect in effects):
        shown = {analysis.arms[e.offer]: e.estimate for e in effects if e.outcome == outcome}
        yield figures.forest_figure(shown, f"Effect on {outcome}")
    yield pd.DataFrame(
        {
            **_heading(analysis, effect),
            "Control mean": effect.control_mean,
            **effect.estimate.columns("Effect"),
            **(effect.relative * 100 if effect.relative else _UNKNOWN).columns("Lift in %"),
            "Adjusted p": _p_value(effect.adjusted_p_value),
            "Detectable": effect.detectable,
        }
        for effect in effects
    )
    if analysis.features:
        yield (
            "Features may explain some of the noise. CUPED removes that with a linear model; the "
            "cross-fitted estimate, which is the one reported, adds boosted trees."
        )
        yield pd.DataFrame(
            {
                **_heading(analysis, effect),
                **effect.plain.columns("Plain"),
                **effect.cuped.columns("CUPED"),
                "Variance saved by CUPED": _saved(effect.variance_saved(effect.cuped)),
                **effect.estimate.columns("Cross-fitted"),
                "Variance saved": _saved(effect.variance_saved(effect.estimate)),
            }
            for effect in effects
        )


def _heading(analysis: Analysis, effect: Effect) -> dict[str, str]:
    return {"Outcome": effect.outcome, "Offer": analysis.arms[effect.offer]}


def _saved(share: float) -> str:
    return f"{share:z.1%}"


def _p_value(p_value: float | None) -> str:
    return "" if p_value is None else probability(p_value).removeprefix("p ").removeprefix("= ")


def _segments(analysis: Analysis) -> Iterator[Block]:
    if not analysis.tested_segments:
        return
    yield (
        "A segment differs only if its effect is unlike that of all the other rows, allowing for "
        "every test in this report. Discovered segments were found on one half of the rows and "
        "measured on the other."
    )
    for offer in analysis.offers:
        tested = [each for each in analysis.tested_segments if each.offer == offer]
        tested.sort(key=lambda each: not each.differs)
        shown = {"Everyone": _studied(analysis, offer).estimate}
        for each in tested[:_PLOTTED_SEGMENTS]:
            if each.effect and each.rest:
                shown[each.rule + " (differs)" * each.differs] = each.effect
                if each.rest_rule or each.differs:
                    shown[each.rest_rule or f"not ({each.rule})"] = each.rest
        if tested:
            label = f"Effect of {analysis.arms[offer]} on {analysis.studied}"
            differing = sum(each.differs for each in tested)
            yield f"{label}. Segments shown to differ: {differing} of {len(tested)}."
            yield figures.forest_figure(shown, label)
            yield pd.DataFrame(map(_segment_row, tested))


def _studied(analysis: Analysis, offer: Any) -> Effect:
    return next(e for e in analysis.averages if (e.outcome, e.offer) == (analysis.studied, offer))


def _segment_row(segment: Segment) -> dict[str, Any]:
    flags = {
        "too small to test": not segment.difference,
        "differs": segment.differs,
        "no clear difference": segment.difference and not segment.differs,
        "harmed": segment.harmed,
        "the rest are harmed": segment.rest_harmed,
        "contradicts the total": segment.contradicts_total,
    }
    row: dict[str, Any] = {
        "Segment": segment.rule,
        "Finding": ", ".join(flag for flag, raised in flags.items() if raised),
        "Source": segment.source,
        "Share": percent(segment.share),
    }
    measured = {
        "Effect": segment.effect,
        "The rest": segment.rest,
        "Difference": segment.difference,
    }
    for name, estimate in measured.items():
        row |= (estimate or _UNKNOWN).columns(name)
    return row | {"Adjusted p": _p_value(segment.adjusted_p_value)}


def _heterogeneity(analysis: Analysis) -> Iterator[Block]:
    if analysis.heterogeneity:
        yield (
            "A model predicted each row's effect from other rows. If effects differ, the groups "
            "fall from left to right and the curves lie above zero."
        )
    for offer, found in analysis.heterogeneity.items():
        name = analysis.arms[offer]
        finding = "can" if found.differs else "is not shown to"
        yield (
            f"{name}: the model {finding} tell larger effects on {analysis.studied} from smaller "
            f"ones (adjusted {probability(found.adjusted_p_value)}). The Qini area is "
            f"{with_interval(found.qini)} and the area under the TOC curve is "
            f"{with_interval(found.autoc)}."
        )
        yield figures.groups_figure(found.groups)
        yield from (figures.curve_figure({name: found.curve}, column) for column in ("qini", "toc"))
        yield from _projection(name, found)


def _projection(name: str, found: Heterogeneity) -> Iterator[Block]:
    if found.projection is None:
        yield "There are too few rows, for these features, to give a linear projection."
        return
    shown = found.projection.sort_values("p_value").head(_SHOWN_TERMS)
    some = f" These are the {len(shown)} clearest of {len(found.projection)} terms."
    yield (
        f"Best linear projection: how the effect of {name} changes with one more unit of each "
        f"term, the others held fixed.{some * (len(shown) < len(found.projection))}"
    )
    table = shown.drop(columns=["p_value", "adjusted_p_value"]).rename(columns=str.capitalize)
    yield table.assign(**{"Adjusted p": shown["adjusted_p_value"].map(_p_value)})


def _drivers(analysis: Analysis) -> Iterator[Block]:
    for offer, found in analysis.heterogeneity.items():
        if found.drivers:
            yield (
                f"{analysis.arms[offer]}: how far each feature moves the predicted effect. A dot "
                "is the mean shift, and its bar holds nine rows in ten. These describe the model, "
                "which fits some noise; they do not say what changing a feature would do."
            )
            yield figures.importance_figure(found.drivers.importance)
            for feature, table in found.drivers.dependence.items():
                yield figures.dependence_figure(table, feature)


def _bounds(analysis: Analysis) -> Iterator[Block]:
    if not analysis.bounds:
        return
    yield (
        f"The persuadable have {analysis.studied} = {int(not analysis.lower_is_better)} only if "
        "they get the offer; those put off, only if they do not. Nobody is seen both ways, so "
        "their shares can only be bounded. The bounds include sampling error."
    )
    kinds = ("lost", "gained") if analysis.lower_is_better else ("gained", "lost")
    yield pd.DataFrame(
        {
            "Offer": analysis.arms[offer],
            **{
                heading: f"{percent(bounds[kind]['least'])} to {percent(bounds[kind]['most'])}"
                for heading, kind in zip(("Persuadable", "Put off"), kinds, strict=True)
            },
        }
        for offer, bounds in analysis.bounds.items()
    )


def _checks(analysis: Analysis) -> Iterator[Block]:
    yield pd.DataFrame(
        {
            "Check": check.name[0].upper() + check.name[1:],
            "Result": check.status,
            "Finding": check.finding,
        }
        for check in analysis.checks
    )
    if analysis.balance is not None and len(analysis.balance):
        yield figures.balance_figure(analysis.balance)
    if analysis.overlap:
        yield figures.overlap_figure(*analysis.overlap, list(analysis.arms.values()))
