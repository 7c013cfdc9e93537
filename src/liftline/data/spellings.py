"""The ways people spell numbers, truth values and times, each as SQL over a cell of text.

A reading gives NULL for a cell that it does not fit. Patterns guard DuckDB's casts, which alone
would round 2.6 to 3, drop the zeros of 007 and take 01/02/24 for a day in 2001.
"""

import re
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from liftline.data.engine import literal
from liftline.data.source import Source
from liftline.text import FALSE_WORDS, TRUE_WORDS

Kind = Literal["number", "truth value", "time"]

# The first kind is a gap in any column; the second may be a label, such as North America's.
ALWAYS_GAPS = ("null", "nan", "n/a", "#n/a", "<na>", "\\n")
GAPS_UNLESS_TEXT = ("na", "none", "nat", "nil", "n.a.", "-", "--", "\u2013", "\u2014", "?", ".")

# Codes, which a number would change: leading zeros, or more digits than an integer holds.
CODE = r"0\d+|\d{19,}"
# What is meant as a number or a time, whether or not any reading fits it.
NUMBER_LIKE = r"[-+(\x{2212}]?\p{Sc}?\s?-?\d[\d.,'\s\p{Zs}]*([eE][-+]?\d+)?[\p{Sc}%)-]?"
TIME_LIKE = r"\d{1,4}[-/.](\d{1,2}|[A-Za-z]{3})[-/.]\d{2,4}([ T].*)?"

# What programs write, by SQL type. A column that is all one of these needs no closer look.
_PLAIN = {
    "BIGINT": r"^(-?(0|[1-9]\d{0,17})|NA)$",
    "DOUBLE": r"^(-?(0|[1-9]\d{0,17})(\.\d+)?([eE][-+]?\d\d?)?|NA)$",
    "TIMESTAMP": r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?)?$",
}

_ISO = r"\d{4}-\d\d?-\d\d?"
_CLOCK = r"[ T]\d\d?:\d\d(:\d\d(\.\d+)?)?"
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_GROUP_MARKS = r" '\x{a0}\x{202f}\x{2019}"


@dataclass(frozen=True)
class Reading:
    kind: Kind
    sql: str  # over a column named `cell`
    setting: str = ""  # what a user writes to choose it over a rival that also fits


def plain_types(source: Source, point_is_safe: bool) -> list[str]:
    allowed = {"BIGINT": True, "DOUBLE": point_is_safe, "TIMESTAMP": not source.date_format}
    return [sql_type for sql_type in _PLAIN if allowed[sql_type]]


def is_plain(cells: pa.Array, sql_type: str) -> bool:
    for part in (cells[:16], cells):  # most that fail do so at once
        if not pc.all(pc.match_substring_regex(part, _PLAIN[sql_type]), min_count=0).as_py():
            return False
    if sql_type == "TIMESTAMP":
        try:
            cells.cast(pa.timestamp("us"))
        except pa.ArrowInvalid:  # such as the 30th of February
            return False
    return True


def applied(sql: str, expression: str) -> str:
    """`sql` with `expression` in the place of `cell`, its quoted text left alone."""
    return re.sub(r"('[^']*')|\bcell\b", lambda found: found[1] or expression, sql)


def matches(pattern: str) -> str:
    return f"regexp_full_match(cell, {literal(pattern)})"


def is_one_of(words: tuple[str, ...]) -> str:
    return f"lower(cell) IN ({', '.join(map(literal, words))})"


def _guarded(pattern: str, sql: str) -> str:
    return f"CASE WHEN {matches(pattern)} THEN {sql} END"


def truth_reading() -> Reading:
    true, false = is_one_of(TRUE_WORDS), is_one_of(FALSE_WORDS)
    return Reading("truth value", f"CASE WHEN {true} THEN true WHEN {false} THEN false END")


def number_readings(source: Source, point_is_safe: bool) -> list[Reading]:
    """`point_is_safe`: whether 1.234 can be trusted not to mean a thousand and more."""
    readings = [Reading("number", _guarded(r"[-+]?\d+", "try_cast(cell AS BIGINT)"))]
    if point_is_safe and source.decimal != ",":
        plain = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))"
        readings.append(Reading("number", _guarded(plain, "try_cast(cell AS DOUBLE)")))
    for mark in source.decimal or ".,":
        groups = f"[{',' if mark == '.' else '.'}{_GROUP_MARKS}]"
        whole = rf"(\d*|[1-9]\d{{0,2}}({groups}\d{{3}})+)"
        pattern = rf"[-+\x{{2212}}]?{whole}([{mark}]\d*)?([eE][-+]?\d+)?"
        digits = f"regexp_replace(cell, {literal(groups)}, '', 'g')"
        sql = f"try_cast(translate({digits}, ',\u2212', '.-') AS DOUBLE)"
        readings.append(Reading("number", _guarded(pattern, sql), f'decimal: "{mark}"'))
    return readings


def time_readings(source: Source, asked: bool) -> list[Reading]:
    """`asked`: whether the column must hold times, so that plain digits may be one."""
    naive = _guarded(f"{_ISO}({_CLOCK})?", "try_cast(cell AS TIMESTAMP)")
    with_seconds = r"regexp_replace(cell, '([ T]\d+:\d\d)(:[\d.]+)? ?', '\1\2')"
    with_seconds = rf"regexp_replace({with_seconds}, '([ T]\d+:\d\d)([-+ZU])', '\1:00\2')"
    zoned = _guarded(
        rf"{_ISO}{_CLOCK} ?(Z|UTC|[-+]\d\d(:?\d\d)?)",
        f"try_cast(replace({with_seconds}, 'UTC', 'Z') AS TIMESTAMPTZ)",
    )
    readings = [Reading("time", naive), Reading("time", zoned)]
    if source.date_format in ("epoch_s", "epoch_ms"):
        scale = 1e6 if source.date_format == "epoch_s" else 1e3
        micros = f"try_cast(try_cast(cell AS DOUBLE) * {scale} AS BIGINT)"
        return [*readings, Reading("time", f"make_timestamptz({micros})")] if asked else readings
    if source.date_format:
        clocks = ("",) if any(code in source.date_format for code in ("%H", "%I")) else None
        parsed = _parsed([source.date_format], clocks)
        # %Y would take 24 for the year 24.
        return [Reading("time", f"if(year({parsed}) >= 1000, {parsed}, NULL)"), *readings]
    year_first = ["%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y年%m月%d日"]
    named = ["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%d.%m.%Y"]
    readings += [
        Reading("time", _guarded(r"\d{4}\D.*", _parsed(year_first))),
        Reading("time", _guarded(r"\w+\W\w+,?\W\d{4}( .*)?", _parsed(named))),
    ]
    for order in ("%d/%m/%Y", "%m/%d/%Y"):
        sql = _guarded(r"\d+\D\d+\D\d{4}( .*)?", _parsed([order, order.replace("/", "-")]))
        readings.append(Reading("time", sql, f'date_format: "{order}"'))
    if asked:
        readings.append(Reading("time", _guarded(r"(19|20)\d{6}", _parsed(["%Y%m%d"]))))
    return readings


def _parsed(dates: list[str], clocks: tuple[str, ...] | None = None) -> str:
    formats = [literal(date + clock) for date in dates for clock in clocks or _CLOCK_FORMATS]
    return f"try_strptime(cell, [{', '.join(formats)}])"
