"""Every chart. Each function returns a new Figure and leaves matplotlib's own state alone."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from liftline.errors import LiftlineError, suggestion
from liftline.report.wording import signed

if TYPE_CHECKING:
    from liftline.inference import Estimate
    from liftline.inference.arrays import Floats, Ints

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_BLUE, _RED = _COLOURS[:2]
_GREY = "#6b7280"
# Narrow enough that the text stays legible when a phone shows the whole width.
_WIDTH, _HEIGHT, _TEXT = 5.0, 3.1, 9
_LINE_CHARACTERS = 64
_SHOWN_FEATURES = 15
_CURVES = {
    "gain": ("Cumulative gain", "Gain per customer"),
    "qini": ("Qini curve", "Gain over random targeting"),
    "uplift": ("Uplift curve", "Mean effect among the treated"),
    "toc": ("TOC curve", "Mean effect above the average"),
}


def curve_figure(curves: Mapping[str, pd.DataFrame], column: str = "qini") -> Figure:
    """Frames from `Ranking.curve()`, by name. The first is drawn with its 95% band."""
    if column not in _CURVES:
        raise LiftlineError(f"No curve is named {column!r}. {suggestion(column, _CURVES)}")
    title, label = _CURVES[column]
    axes = _axes(title, "Share treated, best first", label)
    axes.axhline(0, color=_GREY, linewidth=0.8)
    lines: dict[str, Any] = {}
    for (name, curve), colour in zip(curves.items(), cycle(_COLOURS)):
        if curve.empty:
            continue
        if not lines:
            _band(axes, curve["share"], curve, column)
        width = 1.1 if lines else 2
        (lines[name],) = axes.plot(curve["share"], curve[column], color=colour, linewidth=width)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _finished(axes, lines)


def groups_figure(groups: pd.DataFrame) -> Figure:
    """The frame from `Ranking.groups()`: each group's measured effect beside its prediction."""
    axes = _axes("Effect by predicted group", "Group, highest prediction first", "Effect")
    axes.axhline(0, color=_GREY, linewidth=0.8)
    axes.vlines(groups["group"], groups["effect_low"], groups["effect_high"], color=_BLUE)
    (measured,) = axes.plot(groups["group"], groups["effect"], "o", color=_BLUE)
    (predicted,) = axes.plot(groups["group"], groups["predicted"], "x--", color=_RED, linewidth=1)
    axes.set_xticks(groups["group"])
    return _finished(axes, {"Measured, with 95% interval": measured, "Predicted": predicted})


def forest_figure(estimates: Mapping[str, Estimate], label: str) -> Figure:
    """One 95% interval a row, under its name. Those that include zero are grey."""
    names = [_wrapped(name, _LINE_CHARACTERS - 10) for name in estimates]
    depths = np.cumsum([name.count("\n") + 2.3 for name in names])
    bottom = depths.max(initial=0) + 0.8
    axes = _axes("", label, "", height=0.7 + 0.17 * bottom)
    axes.axvline(0, color=_GREY, linewidth=0.8)
    place: dict[str, Any] = {
        "transform": axes.get_yaxis_transform(),
        "va": "bottom",
        "fontsize": _TEXT,
        "bbox": {"facecolor": "white", "edgecolor": "none", "pad": 0.5},
    }
    for name, depth, estimate in zip(names, depths, estimates.values(), strict=True):
        low, high = estimate.interval()
        colour = _BLUE if low > 0 else _RED if high < 0 else _GREY
        axes.plot([low, high], [depth, depth], color=colour, linewidth=2)
        axes.plot(estimate.value, depth, "o", color=colour)
        axes.text(0, depth - 0.5, name, **place)
        axes.text(1, depth - 0.5, signed(estimate.value, low, high)[0], ha="right", **place)
    axes.set(ylim=(bottom, 0.4), yticks=[])
    axes.spines["left"].set_visible(False)
    return _finished(axes)


def overlap_figure(propensity: Floats, arm: Ints, arms: Sequence[Any]) -> Figure:
    """The chance of any offer, as it is spread within each arm. `propensity` is (n, K)."""
    axes = _axes("Overlap of the arms", "Chance of getting an offer", "Share of the arm")
    chance, edges = (1 - propensity[:, 0]).clip(0, 1), np.linspace(0, 1, 42)
    steps = {}
    for (code, name), colour in zip(enumerate(arms), cycle(_COLOURS)):
        counts = np.histogram(chance[arm == code], edges)[0]
        steps[name] = axes.stairs(counts / max(counts.sum(), 1), edges, color=colour, linewidth=1.5)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _finished(axes, steps)


def balance_figure(balance: pd.DataFrame) -> Figure:
    """The frame from `inference.balance.balance`: the least balanced features, at their worst."""
    gaps = balance[["before", "after"]].abs().groupby(balance["feature"]).max()
    gaps = gaps.sort_values("before").tail(_SHOWN_FEATURES)
    axes = _rows("Balance of the arms", "Gap from control, in standard deviations", gaps.index)
    marks = {"Usual limit": axes.axvline(0.1, color=_GREY, linewidth=0.8, linestyle="--")}
    (marks["As assigned"],) = axes.plot(gaps["before"], range(len(gaps)), "o", color=_BLUE)
    if not np.allclose(gaps["before"], gaps["after"]):
        (marks["After weighting"],) = axes.plot(gaps["after"], range(len(gaps)), "x", color=_RED)
    axes.set_xlim(left=0)
    return _finished(axes, marks)


def budget_figure(
    curve: pd.DataFrame, budget: float | None, best_budget: float | None, label: str
) -> Figure:
    """`curve` has the columns budget, gain, gain_low, gain_high and predicted."""
    axes = _axes("What each budget gains", "Budget", label)
    axes.axhline(0, color=_GREY, linewidth=0.8)
    _band(axes, curve["budget"], curve, "gain")
    (measured,) = axes.plot(curve["budget"], curve["gain"], color=_BLUE, linewidth=2)
    (predicted,) = axes.plot(curve["budget"], curve["predicted"], "--", color=_RED, linewidth=1)
    lines = {"Measured, with 95% band": measured, "Predicted": predicted}
    for name, amount, style in (("Your budget", budget, "-"), ("Best budget", best_budget, ":")):
        if amount is not None and np.isfinite(amount):
            lines[name] = axes.axvline(amount, color=_COLOURS[2], linestyle=style)
    return _finished(axes, lines)


def importance_figure(importance: pd.Series) -> Figure:
    """Each feature's mean absolute SHAP value, indexed by its name."""
    shown = importance.sort_values().tail(_SHOWN_FEATURES)
    axes = _rows("What drives the predicted effect", "Mean absolute SHAP value", shown.index)
    axes.barh(range(len(shown)), shown, height=0.6, color=_BLUE)
    return _finished(axes)


def dependence_figure(dependence: pd.DataFrame, feature: str) -> Figure:
    """The mean `shap` value, and its spread from `low` to `high`, at each `level` of a feature."""
    axes = _rows(feature, "Shift in the predicted effect (SHAP)", dependence["level"])
    places = range(len(dependence))
    axes.axvline(0, color=_GREY, linewidth=0.8)
    axes.hlines(places, dependence["low"], dependence["high"], color=_BLUE, alpha=0.3, linewidth=6)
    axes.plot(dependence["shap"], places, "o", color=_BLUE)
    axes.invert_yaxis()
    return _finished(axes)


def _axes(title: str, across: str, up: str, height: float = _HEIGHT) -> Axes:
    figure = Figure((_WIDTH, height), dpi=150, layout="constrained")
    figure.set_label(title or across)
    if title:
        figure.suptitle(_wrapped(title, 50), x=0.01, ha="left", fontsize=_TEXT + 1, weight="bold")
    axes = figure.subplots()
    axes.set_xlabel(_wrapped(across, _LINE_CHARACTERS), fontsize=_TEXT)
    axes.set_ylabel(_wrapped(up, 36), fontsize=_TEXT)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_GREY)
    axes.tick_params(labelsize=_TEXT, color=_GREY)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value, 12):z,.10g}"))
    return axes


def _rows(title: str, across: str, names: Any) -> Axes:
    axes = _axes(title, across, "", height=1.3 + 0.2 * len(names))
    labels = [name if len(name) <= 30 else f"{name[:17]}…{name[-12:]}" for name in map(str, names)]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(-0.7, max(len(labels), 1) - 0.3)
    return axes


def _band(axes: Axes, across: pd.Series, curve: pd.DataFrame, column: str) -> None:
    low, high = curve[f"{column}_low"], curve[f"{column}_high"]
    axes.fill_between(across, low, high, color=_BLUE, alpha=0.15, linewidth=0)


def _wrapped(text: object, width: int) -> str:
    return textwrap.fill(str(text), width, max_lines=4, placeholder="…")


def _finished(axes: Axes, legend: Mapping[Any, Any] | None = None) -> Figure:
    figure = axes.figure
    assert isinstance(figure, Figure)
    if legend:
        names = [_wrapped(name, 28) for name in legend]
        columns = 3 if max(map(len, names)) < 18 else 2
        style: dict[str, Any] = {"ncols": columns, "frameon": False, "fontsize": _TEXT}
        figure.legend(legend.values(), names, loc="outside lower center", **style)
        figure.set_figheight(figure.get_figheight() + 0.2 * ((len(names) - 1) // columns))
    # A label such as "$5 off $50" is a user's text, not a formula.
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    return figure
