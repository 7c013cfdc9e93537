"""Options shared by the commands that read a user's table."""

from __future__ import annotations

import argparse
import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from liftline.errors import LiftlineError

if TYPE_CHECKING:
    from liftline.data import Source

READING = ("sheet", "header_row", "encoding", "separator", "decimal", "date_format", "timezone")


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how to read the table, where that is ambiguous")
    for name in READING:
        group.add_argument(f"--{name.replace('_', '-')}")


def as_flags(message: str) -> str:
    """A message that names a table's settings as a campaign would, with flags in their place."""

    def flag(setting: re.Match[str]) -> str:
        return f"--{setting[1].replace('_', '-')}{setting[2].removeprefix(':')}"

    return re.sub(rf"`({'|'.join(READING)})(|: [^`]*)`(?: on the table)?", flag, message)


def is_campaign(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in (".yaml", ".yml")


def table_source(path: Path, options: argparse.Namespace) -> Source:
    from pydantic import ValidationError

    from liftline.data import Source

    try:
        return Source(path=path, **options_given(options, READING))
    except ValidationError as error:
        problem = error.errors()[0]
        flag, cause = str(problem["loc"][0]).replace("_", "-"), problem["msg"]
        raise LiftlineError(f"--{flag}: {cause.removeprefix('Value error, ')}") from error


def options_given(options: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def seed(text: str) -> int:
    if not text.strip().isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError("a seed is a whole number of at least 0, below 2**31")
    return int(text)


def comma_separated(text: str) -> list[str]:
    """Double quotes keep a name that holds a comma whole."""
    names = next(csv.reader([text], skipinitialspace=True))
    return [name.strip() for name in names if name.strip()]
