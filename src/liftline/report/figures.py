"""Charts of estimates, curves and balance. Each function returns a new Figure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from liftline.names import find
from liftline.report.style import (
    BLUE,
    COLOURS,
    GREY,
    LINE_CHARACTERS,
    RED,
    TEXT,
    finished,
    new_axes,
    row_axes,
    wrapped,
)
from liftline.report.wording import signed

if TYPE_CHECKING:
    from liftline.inference import Estimate
    from liftline.numerics.arrays import Floats, Ints

_SHOWN_FEATURES = 15
_CURVES = {
    "gain": ("Cumulative gain", "Gain per customer"),
    "qini": ("Qini curve", "Gain over random targeting"),
    "uplift": ("Uplift curve", "Mean effect among the treated"),
    "toc": ("TOC curve", "Mean effect above the average"),
}


def curve_figure(curves: Mapping[str, pd.DataFrame], column: str = "qini") -> Figure:
    """Frames from `Ranking.curve()`, by name. The first is drawn with its 95% band."""
    column = find(column, _CURVES, "curve")
    title, label = _CURVES[column]
    axes = new_axes(title, "Share treated, best first", label)
    axes.axhline(0, color=GREY, linewidth=0.8)
    lines: dict[str, Any] = {}
    for (name, curve), colour in zip(curves.items(), cycle(COLOURS)):
        if curve.empty:
            continue
        if not lines:
            _band(axes, curve["share"], curve, column)
        width = 1.1 if lines else 2
        (lines[name],) = axes.plot(curve["share"], curve[column], color=colour, linewidth=width)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return finished(axes, lines)


def groups_figure(groups: pd.DataFrame) -> Figure:
    """The frame from `Ranking.groups()`: each group's measured effect beside its prediction."""
    axes = new_axes("Effect by predicted group", "Group, highest prediction first", "Effect")
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.vlines(groups["group"], groups["effect_low"], groups["effect_high"], color=BLUE)
    (measured,) = axes.plot(groups["group"], groups["effect"], "o", color=BLUE)
    (predicted,) = axes.plot(groups["group"], groups["predicted"], "x--", color=RED, linewidth=1)
    axes.set_xticks(groups["group"])
    return finished(axes, {"Measured, with 95% interval": measured, "Predicted": predicted})


def forest_figure(estimates: Mapping[str, Estimate], label: str) -> Figure:
    """One 95% interval a row, under its name. Those that include zero are grey."""
    names = [wrapped(name, LINE_CHARACTERS - 10) for name in estimates]
    depths = np.cumsum([name.count("\n") + 2.3 for name in names])
    bottom = depths.max(initial=0) + 0.8
    axes = new_axes("", label, "", height=0.7 + 0.17 * bottom)
    axes.axvline(0, color=GREY, linewidth=0.8)
    place: dict[str, Any] = {
        "transform": axes.get_yaxis_transform(),
        "va": "bottom",
        "fontsize": TEXT,
        "bbox": {"facecolor": "white", "edgecolor": "none", "pad": 0.5},
    }
    for name, depth, estimate in zip(names, depths, estimates.values(), strict=True):
        low, high = estimate.interval()
        colour = BLUE if low > 0 else RED if high < 0 else GREY
        axes.plot([low, high], [depth, depth], color=colour, linewidth=2)
        axes.plot(estimate.value, depth, "o", color=colour)
        axes.text(0, depth - 0.5, name, **place)
        axes.text(1, depth - 0.5, signed(estimate.value, low, high)[0], ha="right", **place)
    axes.set(ylim=(bottom, 0.4), yticks=[])
    axes.spines["left"].set_visible(False)
    return finished(axes)


def overlap_figure(propensity: Floats, arm: Ints, arms: Sequence[Any]) -> Figure:
    """The chance of any offer, as it is spread within each arm. `propensity` is (n, K)."""
    axes = new_axes("Overlap of the arms", "Chance of getting an offer", "Share of the arm")
    chance, edges = (1 - propensity[:, 0]).clip(0, 1), np.linspace(0, 1, 42)
    steps = {}
    for (code, name), colour in zip(enumerate(arms), cycle(COLOURS)):
        counts = np.histogram(chance[arm == code], edges)[0]
        steps[name] = axes.stairs(counts / max(counts.sum(), 1), edges, color=colour, linewidth=1.5)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return finished(axes, steps)


def balance_figure(balance: pd.DataFrame) -> Figure:
    """The frame from `inference.balance.balance`: the least balanced features, at their worst."""
    gaps = balance[["before", "after"]].abs().groupby(balance["feature"]).max()
    gaps = gaps.sort_values("before").tail(_SHOWN_FEATURES)
    axes = row_axes("Balance of the arms", "Gap from control, in standard deviations", gaps.index)
    marks = {"Usual limit": axes.axvline(0.1, color=GREY, linewidth=0.8, linestyle="--")}
    (marks["As assigned"],) = axes.plot(gaps["before"], range(len(gaps)), "o", color=BLUE)
    if not np.allclose(gaps["before"], gaps["after"]):
        (marks["After weighting"],) = axes.plot(gaps["after"], range(len(gaps)), "x", color=RED)
    axes.set_xlim(left=0)
    return finished(axes, marks)


def budget_figure(
    curve: pd.DataFrame, budget: float | None, best_budget: float | None, label: str
) -> Figure:
    """`curve` has the columns budget, gain, gain_low, gain_high and predicted."""
    axes = new_axes("What each budget gains", "Budget", label)
    axes.axhline(0, color=GREY, linewidth=0.8)
    _band(axes, curve["budget"], curve, "gain")
    (measured,) = axes.plot(curve["budget"], curve["gain"], color=BLUE, linewidth=2)
    (predicted,) = axes.plot(curve["budget"], curve["predicted"], "--", color=RED, linewidth=1)
    lines = {"Measured, with 95% band": measured, "Predicted": predicted}
    for name, amount, style in (("Your budget", budget, "-"), ("Best budget", best_budget, ":")):
        if amount is not None and np.isfinite(amount):
            lines[name] = axes.axvline(amount, color=COLOURS[2], linestyle=style)
    return finished(axes, lines)


def importance_figure(importance: pd.Series) -> Figure:
    """Each feature's mean absolute SHAP value, indexed by its name."""
    shown = importance.sort_values().tail(_SHOWN_FEATURES)
    axes = row_axes("What drives the predicted effect", "Mean absolute SHAP value", shown.index)
    axes.barh(range(len(shown)), shown, height=0.6, color=BLUE)
    return finished(axes)


def dependence_figure(dependence: pd.DataFrame, feature: str) -> Figure:
    """The mean `shap` value, and its spread from `low` to `high`, at each `level` of a feature."""
    axes = row_axes(feature, "Shift in the predicted effect (SHAP)", dependence["level"])
    places = range(len(dependence))
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(places, dependence["low"], dependence["high"], color=BLUE, alpha=0.3, linewidth=6)
    axes.plot(dependence["shap"], places, "o", color=BLUE)
    axes.invert_yaxis()
    return finished(axes)


def _band(axes: Axes, across: pd.Series, curve: pd.DataFrame, column: str) -> None:
    low, high = curve[f"{column}_low"], curve[f"{column}_high"]
    axes.fill_between(across, low, high, color=BLUE, alpha=0.15, linewidth=0)
