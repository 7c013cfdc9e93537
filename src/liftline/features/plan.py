"""What `build_bucket` is told: plain data, with times in microseconds."""

from collections.abc import Iterable
from dataclasses import dataclass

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
    attributes: tuple[tuple[str, str], ...] = ()  # for attributes: output name and column


@dataclass(frozen=True)
class Plan:
    carried: dict[str, str]  # output name, and column of `rows`
    joins: tuple[Joined, ...]
    ratios: dict[str, tuple[str, str]]
    order: tuple[str, ...]
    shared_cutoff: int | None  # where every row has the same
    few_rows: bool  # whether most events belong to other ids
