"""What `build_bucket` is told: plain data, with times in microseconds."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from liftline.data.scan import Relation
from liftline.data.stretches import Stretch

DAY = 86_400_000_000


@dataclass(frozen=True)
class Window:
    """A stretch of time, counted from the cut-off."""

    start: int | None  # included; None for all history
    end: int  # not included

    @classmethod
    def around(cls, windows: Iterable["Window"]) -> "Window":
        starts, ends = zip(*((window.start, window.end) for window in windows), strict=True)
        return cls(None if None in starts else min(starts), max(ends))


@dataclass(frozen=True)
class Term:
    """One output column, made from one log."""

    name: str
    stat: str
    value: str  # SQL over an event; NULL for one that does not count
    window: Window


@dataclass(frozen=True)
class Joined:
    """One table that is joined to the rows."""

    relation: str
    cutoff: str | None  # SQL over `cutoff` that sets it on this table's clock; None if timeless
    terms: tuple[Term, ...] = ()  # for a log
    history: int = 0  # the time from its first event to its last
    attributes: tuple[tuple[str, str], ...] = ()  # for attributes: output name and column


@dataclass(frozen=True)
class Plan:
    carried: dict[str, str]  # output name, and column of `rows`
    joins: tuple[Joined, ...]
    ratios: dict[str, tuple[str, str]]
    order: tuple[str, ...]
    shared_cutoff: int | None  # where every row has the same
    few_rows: bool  # whether most events belong to other ids


@dataclass(frozen=True)
class Input:
    """A table in the shape that `build_bucket` takes. `where` tests the table's own columns or,
    if rows are `numbered`, the selected ones."""

    relation: Relation
    selected: str
    where: str = "true"
    numbered: bool = False

    def sql(self, stretch: Stretch | None = None) -> str:
        shaped = f"SELECT {self.selected} FROM {self.relation.sql(stretch)}"
        if self.numbered:
            # Renamed before they are numbered, so that no user's column can shadow one of ours.
            position = f"row_number() OVER () + {stretch.start if stretch else 0} AS position"
            shaped = f"FROM (SELECT {position}, * FROM ({shaped}))"
        return f"({shaped} WHERE {self.where})"


@dataclass(frozen=True)
class Layout:
    """All that checking the inputs has found out."""

    plan: Plan
    inputs: dict[str, Input]
    rows: int
    last_position: int
    working_bytes: int
    immature_rows: int
    latest_event: dict[str, datetime]
    notes: list[str]
