"""Results are printed and, with RECORD=1, written into the docs in place of the last ones."""

import os
import re
import sys
from pathlib import Path
from typing import Any

import pandas as pd

DOCS = Path(__file__).parents[1] / "docs"
AREAS = ["features", "learners", "accuracy", "forest", "neural", "targeting", "closed_loop"]
AREAS += ["scale", "analyze", "effects", "graphs", "commands"]
_SPEED = "Time and memory"
_KEY = ["Area", "Work", "Through", "Peer"]
_RECORDED: list[dict[str, Any]] = []


def record(
    work: str,
    ours: float,
    *,
    unit: str = "s",
    through: str = "Python",
    peer: tuple[str, float] | None = None,
    under: float | None = None,
    lead: float | None = None,
) -> None:
    """One row of the table of time and memory.

    The target is to stay `under` an amount, or that the peer needs `lead` times as much.
    """
    row = {"Area": _area(), "Work": work, "Through": through, "Liftline": _amount(ours, unit)}
    row |= dict.fromkeys(["Peer", "Peer's", "Peer's over ours", "Target"], "")
    if peer is not None:
        name, theirs = peer
        row |= {"Peer": name, "Peer's": _amount(theirs, unit), "Peer's over ours": theirs / ours}
        if lead is not None:
            row["Target"] = f"{lead:.3g}x: {_verdict(theirs / ours >= lead)}"
    if under is not None:
        row["Target"] = f"under {_amount(under, unit)}: {_verdict(ours < under)}"
    print(_markdown([row]).splitlines()[-1], flush=True)
    if os.environ.get("RECORD"):
        page = DOCS / "benchmarks.md"
        _RECORDED.append(row)
        # A run of a whole area replaces all its rows, so that none outlives its benchmark.
        kept = [one for one in _rows(page, _SPEED) if sys.argv[1:] or one["Area"] != _area()]
        rows = {tuple(one[key] for key in _KEY): one for one in [*kept, *_RECORDED]}
        _write(page, _SPEED, sorted(rows.values(), key=lambda one: AREAS.index(one["Area"])))


def show(title: str, rows: list[dict[str, Any]]) -> None:
    """A table of errors or coverage, for the area's own page."""
    print(f"\n### {title}\n\n{_markdown(rows)}", flush=True)
    if os.environ.get("RECORD"):
        _write(DOCS / "benchmarks" / f"{_area()}.md", title, rows)


def _area() -> str:
    return Path(sys.argv[0]).stem


def _verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def _cell(value: Any) -> str:
    return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else str(value)


def _amount(value: float, unit: str) -> str:
    return f"{_cell(float(value))} {unit}"


def _markdown(rows: list[dict[str, Any]]) -> str:
    table = pd.DataFrame(rows).astype(object).fillna("")
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "".join(f"| {' | '.join(map(_cell, line))} |\n" for line in lines)


def _table_under(title: str) -> re.Pattern[str]:
    return re.compile(rf"^(#+ {re.escape(title)}\n)\n?((?:\|.*\n?)*)", re.M)


def _rows(page: Path, title: str) -> list[dict[str, str]]:
    lines = _table_under(title).search(page.read_text("utf-8"))[2].splitlines()
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    return [dict(zip(cells[0], row, strict=True)) for row in cells[2:]]


def _write(page: Path, title: str, rows: list[dict[str, Any]]) -> None:
    text, table = page.read_text("utf-8") if page.exists() else "", _table_under(title)
    if not table.search(text):
        text += f"\n### {title}\n"
    page.write_text(table.sub(lambda found: f"{found[1]}\n{_markdown(rows)}", text), "utf-8")
