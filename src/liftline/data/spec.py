"""The base class and field types of everything users write in YAML."""

import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    ValidationInfo,
    model_validator,
)

from liftline.errors import LiftlineError, suggestion

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "s": 1}


class Spec(BaseModel):
    """A frozen section of a user's file, which refuses keys that it does not know."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        defer_build=True,
        hide_input_in_errors=True,  # it may be a URL with a password
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known and key not in cls.model_fields:
                    raise LiftlineError(f"Unknown key {key!r}. {suggestion(key, known)}")
        return given


def parse_duration(given: object) -> timedelta:
    if isinstance(given, timedelta):
        given = f"{given.total_seconds():.0f}s"
    # There is no "m": it reads as minutes to some and months to others.
    match = re.fullmatch(r"(\d{1,8})\s*(w|weeks?|d|days?|h|hours?|s)", str(given).strip().lower())
    length = timedelta(seconds=int(match[1]) * _SECONDS[match[2][0]]) if match else timedelta()
    if not timedelta() < length <= timedelta(days=36_600):
        raise LiftlineError(
            f"{given!r} is not a duration. Write a whole number of hours, days or weeks, "
            "above zero and up to 100 years: 12h, 14d or 2w."
        )
    return length


def format_duration(length: timedelta) -> str:
    seconds = int(length.total_seconds())
    unit = next(unit for unit in "dhs" if seconds % _SECONDS[unit] == 0)
    return f"{seconds // _SECONDS[unit]}{unit}"


def _moment(given: object) -> datetime:
    """Left to itself, pydantic would read 20250415 as seconds since 1970."""
    try:
        return datetime.fromisoformat(str(given))
    except ValueError:
        raise LiftlineError(f"Write {given!r} as year-month-day, such as 2025-04-15.") from None


def resolve_path(path: Path, info: ValidationInfo) -> Path:
    base = Path((info.context or {}).get("base", ""))
    return (base / path.expanduser()).resolve()


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration, json_schema_input_type=str),
    PlainSerializer(format_duration, when_used="json"),
]
Moment = Annotated[datetime, BeforeValidator(_moment)]
# Marks a tuple field whose brackets may be left off when it has one item.
OneOrMany = BeforeValidator(_listed)
