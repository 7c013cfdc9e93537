"""A verdict and its sections as one HTML page that needs no script, font or network."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, TypeAlias

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from liftline import __version__
from liftline.report.wording import number, signed

Block: TypeAlias = str | Figure | pd.DataFrame


@dataclass(frozen=True)
class Section:
    """Paragraphs, charts and tables, in order.

    A table's columns `x`, `x_low` and `x_high` are shown as one, and its index if it has a name.
    """

    title: str
    blocks: Sequence[Block]


def render(title: str, verdict: Sequence[str], sections: Sequence[Section]) -> str:
    """The whole page. Every string is shown as text, whatever markup it holds."""
    source = files("liftline.report").joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    shown = [(section.title, [_shown(block) for block in section.blocks]) for section in sections]
    return template.render(title=title, verdict=verdict, sections=shown, version=__version__)


def _shown(block: Block) -> dict[str, Any]:
    if isinstance(block, Figure):
        return {"svg": _svg(block), "label": block.get_label()}
    if isinstance(block, pd.DataFrame):
        columns = _columns(block.reset_index(drop=not any(block.index.names)))
        return {"header": list(columns), "rows": list(zip(*columns.values(), strict=True))}
    return {"text": block}


def _svg(figure: Figure) -> str:
    buffer = io.StringIO()
    # The browser draws the text, so it can be searched and may be in any script. The salt
    # makes the same chart the same bytes.
    settings: dict[Any, str] = {"svg.fonttype": "none", "svg.hashsalt": "liftline"}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(buffer, format="svg", metadata=unsigned)
    document = buffer.getvalue()
    return document[document.index("<svg") :]


def _columns(table: pd.DataFrame) -> dict[str, list[tuple[str, str]]]:
    """Each column's cells, as their text and a smaller note."""
    table = table.rename(columns=str)
    bounds = {name: [f"{name}_low", f"{name}_high"] for name in table}
    bounds = {name: pair for name, pair in bounds.items() if set(pair) <= set(table)}
    columns = {}
    for name in table.columns.drop([bound for pair in bounds.values() for bound in pair]):
        if name in bounds:
            rows = table[[name, *bounds[name]]].to_numpy(float)
            columns[name] = [_interval_cell(*row) for row in rows]
        else:
            columns[name] = [(_cell(value), "") for value in table[name]]
    return columns


def _interval_cell(value: float, low: float, high: float) -> tuple[str, str]:
    if np.isnan(value):
        return "", ""
    text, *ends = signed(value, low, high)
    return text, " to ".join(ends)


def _cell(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return number(float(value)) if isinstance(value, int | float | np.number) else str(value)
