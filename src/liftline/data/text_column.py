"""Choosing the one reading that fits every cell of a column of text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from liftline.data import spellings
from liftline.data.engine import Engine
from liftline.data.source import Source
from liftline.data.spellings import Kind, Reading, is_one_of, matches
from liftline.errors import LiftlineError

# With this share of numbers, a column's other cells are taken for faults and not for labels.
_MOSTLY = 0.75
_GAP = is_one_of(spellings.ALWAYS_GAPS + spellings.GAPS_UNLESS_TEXT)
_TEXT = f"CASE WHEN NOT {is_one_of(spellings.ALWAYS_GAPS)} THEN cell END"
_FIXES = {
    "number": "Mend the cell or set `decimal`; if the column holds labels, list it under `text`",
    "time": "Mend the cell or set `date_format`, and give a zone in every row or in none",
}


@dataclass(frozen=True)
class TextColumn:
    engine: Engine
    source: Source
    name: str
    cells: str  # a relation with one column, `cell`, in the table's order
    place: Callable[[int], str]  # the file and line of a row
    point_is_safe: bool

    def conversion(self, kind: Kind | None) -> str:
        """SQL over `cell` that gives it the asked kind, or the kind that all cells share."""
        if kind is None and self._is_code():
            return _TEXT
        readings = self._readings(kind)
        fitting = (reading for reading in self._shortlist(readings) if self._fits(reading))
        if chosen := next(fitting, None):
            if chosen.setting and (rival := next(fitting, None)):
                self._refuse_ambiguity(chosen, rival)
            as_number = kind == "number" and chosen.kind == "truth value"
            return f"({chosen.sql})::BIGINT" if as_number else chosen.sql
        if meant := kind or self._mostly():
            self._refuse_misfit(meant, [each for each in readings if each.kind == meant])
        return _TEXT

    def _readings(self, kind: Kind | None) -> list[Reading]:
        times = spellings.time_readings(self.source, asked=kind == "time")
        numbers = spellings.number_readings(self.source, self.point_is_safe)
        if kind == "time":
            return times
        return [*numbers, spellings.truth_reading(), *([] if kind else times)]

    @property
    def _values(self) -> str:
        return f"{self.cells} WHERE NOT {_GAP}"

    def _is_code(self) -> bool:
        return bool(self.engine.first(f"FROM {self.cells} WHERE {matches(spellings.CODE)}"))

    def _shortlist(self, readings: list[Reading]) -> list[Reading]:
        """The top rows can rule a reading out, which saves a pass; only all rows can choose it."""
        top = f"(FROM {self._values} LIMIT 200)"
        if self.engine.first(f"FROM {top} WHERE {readings[0].sql} IS NULL") == ():
            return readings
        misfits = ", ".join(f"bool_or({reading.sql} IS NULL)" for reading in readings)
        ruled_out = self.engine.first(f"SELECT {misfits} FROM {top}")
        return [reading for reading, out in zip(readings, ruled_out, strict=True) if not out]

    def _fits(self, reading: Reading) -> bool:
        misfit = f"CASE WHEN {reading.sql} IS NULL THEN NOT {_GAP} END"
        return not self.engine.first(f"FROM {self.cells} WHERE {misfit}")

    def _mostly(self) -> Kind | None:
        is_time = matches(spellings.TIME_LIKE)
        times, numbers = self.engine.first(
            f"SELECT avg({is_time}::INT), avg({matches(spellings.NUMBER_LIKE)}::INT) "
            f"FROM {self._values}"
        )
        return "time" if times >= _MOSTLY else "number" if numbers >= _MOSTLY else None

    def _first(self, condition: str) -> str | None:
        """Where the first cell that meets a condition is, and what it holds."""
        numbered = f"(SELECT row_number() OVER () - 1 AS record, cell FROM {self.cells})"
        found = self.engine.first(f"FROM {numbered} WHERE {condition} ORDER BY record")
        return f"{self.place(found[0])}, column {self.name!r}: {found[1]!r}" if found else None

    def _refuse_ambiguity(self, chosen: Reading, rival: Reading) -> None:
        if rival.setting and (cell := self._first(f"{chosen.sql} <> {rival.sql}")):
            raise LiftlineError(
                f"{cell} can be read in two ways, and no other row settles it. "
                f"Set `{chosen.setting}` or `{rival.setting}` on the table."
            )

    def _refuse_misfit(self, kind: Kind, readings: list[Reading]) -> NoReturn:
        counts = ", ".join(f"count({reading.sql})" for reading in readings)
        fitted = self.engine.first(f"SELECT {counts} FROM {self.cells}")
        best = readings[fitted.index(max(fitted))]
        cell = self._first(f"{best.sql} IS NULL AND NOT {_GAP}")
        like = " spelled like the rest of the column" if max(fitted) else ""
        raise LiftlineError(f"{cell} is not a {kind}{like}. {_FIXES[kind]}.")
