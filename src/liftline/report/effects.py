"""The page for an average effect, and the charts that only panels need."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from liftline import effects
from liftline.inference import Estimate
from liftline.report.effect_wording import arm_name, verdict
from liftline.report.figures import (
    balance_figure,
    forest_figure,
    overlap_figure,
)
from liftline.report.page import Block, Section, render
from liftline.report.style import (
    BLUE,
    GREY,
    RED,
    finished,
    new_axes,
)

_SHOWN_ROWS = 15
_SHOWN_PLACEBOS = 50


def effect_page(
    finding: effects.Finding,
    checks: effects.Checks | None = None,
    comparison: pd.DataFrame | None = None,
) -> str:
    """One HTML page. `checks` and `comparison` are an adjusted effect's `checks()` and
    `compare()`."""
    sections = [Section("The effect", [forest_figure(_headline(finding), finding.outcome)])]
    if comparison is not None:
        shown = comparison if comparison["note"].any() else comparison.drop(columns="note")
        sections.append(Section("Every method", [shown]))
    match finding:
        case effects.AdjustedEffect():
            sections += _adjustment(finding)
        case effects.Interaction():
            sections += _adjustment(finding.adjusted)
        case effects.InstrumentedEffect():
            sections.append(_stages(finding))
        case effects.DifferenceInDifferences():
            sections += _event_study(finding)
        case effects.SyntheticEffect():
            sections += _twin(finding)
    if checks is not None:
        sections += _checks(checks)
    sections.append(Section("What this rests on", [_ASSUMPTIONS.get(finding.method, _NO_HIDDEN)]))
    return render(
        f"The effect on {finding.outcome}", [*verdict(finding, checks), *finding.notes], sections
    )


def event_study_figure(finding: effects.DifferenceInDifferences) -> Figure:
    table = finding.event_study
    axes = new_axes(
        "Event study", "Periods since the treatment began", f"Effect on {finding.outcome}"
    )
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    marks = {}
    for name, part, colour in (
        ("Before: one period's change", table[table.index < 0], GREY),
        ("Since", table[table.index >= 0], BLUE),
    ):
        axes.vlines(part.index, part["band_low"], part["band_high"], color=colour, linewidth=0.7)
        axes.vlines(part.index, part["effect_low"], part["effect_high"], color=colour, linewidth=2)
        (marks[name],) = axes.plot(part.index, part["effect"], "o", color=colour, markersize=4)
    return finished(axes, marks)


def synthetic_figure(finding: effects.SyntheticEffect) -> Figure:
    axes, paths = _timeline(finding, "The treated and their twin", finding.outcome), finding.paths
    (treated,) = axes.plot(paths["treated"].to_numpy(), color=BLUE, linewidth=2)
    (twin,) = axes.plot(paths["synthetic"].to_numpy(), "--", color=RED)
    return finished(axes, {"Treated": treated, "Synthetic twin": twin})


def placebo_figure(finding: effects.SyntheticEffect) -> Figure:
    axes = _timeline(finding, "The gap among placebos", "Gap from the twin")
    gaps = finding.placebo_gaps.to_numpy()[:, :_SHOWN_PLACEBOS]
    placebo, *_ = axes.plot(gaps, color=GREY, alpha=0.35, linewidth=0.7)
    (treated,) = axes.plot(finding.paths["gap"].to_numpy(), color=BLUE, linewidth=2)
    return finished(axes, {"Treated": treated, "Placebos": placebo})


def _timeline(finding: effects.SyntheticEffect, title: str, label: str) -> Axes:
    periods = finding.paths.index
    axes, step = new_axes(title, str(periods.name), label), 1 + len(periods) // 5
    axes.set_xticks(range(0, len(periods), step), periods.astype(str)[::step])
    axes.axvline(periods.get_loc(finding.start) - 0.5, color=GREY, linewidth=0.8, linestyle=":")
    return axes


def _headline(finding: effects.Finding) -> dict[str, Estimate]:
    shown = {arm_name(offer): effect for offer, effect in finding.effects.items()}
    if isinstance(finding, effects.AdjustedEffect) and finding.adjusted_for:
        shown |= {f"{arm_name(offer)}, unadjusted": gap for offer, gap in finding.naive.items()}
    if isinstance(finding, effects.Interaction):
        shown["beyond the sum of the two"] = finding.excess
    return shown


def _adjustment(finding: effects.AdjustedEffect) -> Iterator[Section]:
    sample = finding.study.sample
    blocks: list[Block] = [overlap_figure(finding.propensity, sample.arm, sample.arms)]
    if len(finding.balance):
        blocks.append(balance_figure(finding.balance))
    sizes = finding.effective_sample_size.round()
    blocks += ["How many equally weighted rows each arm is worth:", sizes]
    if not finding.rows.all():
        blocks += ["How the rows that were left out differ:", finding.left_out.head(_SHOWN_ROWS)]
    yield Section("Overlap and balance", blocks)


def _checks(checks: effects.Checks) -> Iterator[Section]:
    nulls = [] if checks.placebo is None else [("placebo treatment", checks.placebo)]
    for name, found in checks.negative_controls.items():
        nulls += [(f"{arm_name(offer)} on {name}", effect) for offer, effect in found.items()]
    if nulls:
        table = pd.DataFrame(
            [{"check": name, **effect.columns("effect")} for name, effect in nulls]
        )
        yield Section("Effects that should be zero", [table])
    blocks: list[Block] = []
    for offer, each in checks.sensitivity.items():
        if len(each.strengths):
            blocks += [
                f"How far a confounder as strong as each feature could move {arm_name(offer)}:",
                each.benchmarks.rename(columns=lambda name: name.replace("_", " ")),
            ]
    if blocks:
        yield Section("Hidden confounders", blocks)


def _stages(finding: effects.InstrumentedEffect) -> Section:
    rows = [
        {"instrument": name}
        | first.columns("on the treatment")
        | finding.reduced_form[name].columns("on the outcome")
        for name, first in finding.first_stage.items()
    ]
    return Section("The instruments' own effects", [pd.DataFrame(rows)])


def _event_study(finding: effects.DifferenceInDifferences) -> Iterator[Section]:
    reading = "Thick lines are 95% intervals for each period; thin ones hold for all at once."
    yield Section("Over time", [event_study_figure(finding), reading])
    yield Section("By cohort", [_labelled(finding.cohorts)])


def _twin(finding: effects.SyntheticEffect) -> Iterator[Section]:
    yield Section("The twin", [synthetic_figure(finding), placebo_figure(finding)])
    weights = [each for each in (finding.unit_weights, finding.time_weights) if each is not None]
    tables = [_labelled(each[each > 0].nlargest(_SHOWN_ROWS).to_frame()) for each in weights]
    yield Section("Its largest weights", tables)


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    """A year or an id is a label, not a number to group in thousands."""
    return table.set_axis(table.index.astype(str))


_NO_HIDDEN = (
    "Everything that drove both the treatment and the outcome was adjusted for, and none of it "
    "came after the treatment. No data can confirm this."
)
_INSTRUMENT = (
    "Given the features, the instrument is as good as random, reaches the outcome only through "
    "the treatment, and pushes nobody away from it. Others may respond differently."
)
_TWIN = (
    "Without the treatment, the twin would have kept tracking the treated. Nothing else changed "
    "for them at that time, the controls were untouched, and they are as noisy as the treated."
)
_ASSUMPTIONS = {
    "2sls": _INSTRUMENT,
    "late": _INSTRUMENT,
    "front_door": "The whole effect passes through the mediators, and nothing hidden drives them "
    "together with the treatment or with the outcome.",
    "did": "Without the treatment, the treated would have moved as the controls did. Nothing else "
    "changed for them at that time, and the controls were untouched.",
    "synthetic_control": _TWIN,
    "synthetic_did": _TWIN,
}
