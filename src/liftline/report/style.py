"""The look that all charts share. Matplotlib's own state is left alone."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, MaxNLocator

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
BLUE, RED = COLOURS[:2]
GREY = "#6b7280"
# Narrow enough that the text stays legible when a phone shows the whole width.
_WIDTH, _HEIGHT, TEXT = 5.0, 3.1, 9
LINE_CHARACTERS = 64


def new_axes(title: str, across: str, up: str, height: float = _HEIGHT) -> Axes:
    figure = Figure((_WIDTH, height), dpi=150, layout="constrained")
    figure.set_label(title or across)
    if title:
        figure.suptitle(wrapped(title, 50), x=0.01, ha="left", fontsize=TEXT + 1, weight="bold")
    axes = figure.subplots()
    axes.set_xlabel(wrapped(across, LINE_CHARACTERS), fontsize=TEXT)
    axes.set_ylabel(wrapped(up, 36), fontsize=TEXT)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=TEXT, color=GREY)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(value, 12):z,.10g}"))
    return axes


def row_axes(title: str, across: str, names: Any) -> Axes:
    axes = new_axes(title, across, "", height=1.3 + 0.2 * len(names))
    labels = [name if len(name) <= 30 else f"{name[:17]}…{name[-12:]}" for name in map(str, names)]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(-0.7, max(len(labels), 1) - 0.3)
    return axes


def wrapped(text: object, width: int) -> str:
    return textwrap.fill(str(text), width, max_lines=4, placeholder="…")


def finished(axes: Axes, legend: Mapping[Any, Any] | None = None) -> Figure:
    figure = axes.figure
    assert isinstance(figure, Figure)
    if legend:
        names = [wrapped(name, 28) for name in legend]
        columns = 3 if max(map(len, names)) < 18 else 2
        style: dict[str, Any] = {"ncols": columns, "frameon": False, "fontsize": TEXT}
        figure.legend(legend.values(), names, loc="outside lower center", **style)
        figure.set_figheight(figure.get_figheight() + 0.2 * ((len(names) - 1) // columns))
    # A label such as "$5 off $50" is a user's text, not a formula.
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    return figure
