"""Where a table is, and the options that settle what is ambiguous in it."""

import codecs
import glob
import hashlib
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Literal, NoReturn, Self
from zoneinfo import ZoneInfo

from pydantic import Field, PositiveInt, field_validator, model_validator

from liftline.data.place import Location, Place
from liftline.data.spec import OneOrMany
from liftline.errors import LiftlineError, suggestion
from liftline.text import folded

Format = Literal["csv", "parquet", "jsonl", "xlsx"]

_BLOCK_BYTES = 4 << 20
_SUFFIXES: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".xlsx": "xlsx",
}


class Source(Place):
    """A table: a plain path, or a mapping that has `path`, `database` or `spark_table`."""

    path: Location | None = Field(None, description="A file, a glob or a folder; or its URI.")
    query: str | None = Field(None, description="A SELECT, in place of `table`.")
    spark_table: str | None = Field(None, description="A table or view of the Spark session.")
    format: Format | None = Field(None, description="By default, told from the suffix.")
    sheet: str | None = Field(None, description="The sheet, in a workbook that has several.")
    header_row: PositiveInt | None = Field(None, description="The line of the column names.")
    encoding: str | None = Field(None, description="Such as cp1252 or gb18030.")
    separator: str | None = Field(None, description="One character, or `tab`.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    date_format: str | None = Field(None, description="Such as %d/%m/%Y, epoch_s or epoch_ms.")
    timezone: str | None = Field(None, description="The zone of times written without one.")
    text: Annotated[tuple[str, ...], OneOrMany] = Field((), description="Columns kept as text.")

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        places, parts = [self.path, self.database, self.spark_table], [self.table, self.query]
        if sum(map(bool, places)) != 1 or sum(map(bool, parts)) != bool(self.database):
            raise LiftlineError(
                "Give one of: a `path`; a `database` with a `table` or a `query`; a `spark_table`."
            )
        return self

    def __str__(self) -> str:
        if self.query:
            return f"the query at {self.database}"
        return f"the Spark table {self.spark_table!r}" if self.spark_table else super().__str__()

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator in ("tab", r"\t"):
            return "\t"
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise LiftlineError("The separator must be one character, such as ';', or `tab`.")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise LiftlineError(f"{encoding!r} is not an encoding, such as cp1252.") from None

    @field_validator("date_format")
    @classmethod
    def _known_codes(cls, text: str | None) -> str | None:
        if text and not re.fullmatch(r"epoch_m?s|([^%]*%[aAbBdfHIjmMpSyYz])+[^%]*", text):
            raise LiftlineError(f"{text!r} is not a date format, such as %d/%m/%Y or epoch_s.")
        return text

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        try:
            return zone and ZoneInfo(zone).key
        except (KeyError, ValueError, OSError):
            raise LiftlineError(f"{zone!r} is not a zone, such as UTC or Europe/Paris.") from None

    @classmethod
    def of(cls, given: "Source | str | Path") -> "Source":
        return cls.model_validate(given)

    def files(self) -> list[Path]:
        """The table's files on this machine, in the order in which their rows are read."""
        if not isinstance(self.path, Path):
            return []
        if self.path.is_file():
            return [self.path]
        if (self.path / "_delta_log").is_dir():
            refuse_delta(self)
        pattern = f"{glob.escape(str(self.path))}/**" if self.path.is_dir() else str(self.path)
        found = map(Path, sorted(glob.glob(pattern, recursive=True)))  # noqa: PTH207
        named = set(self.path.parts)
        files = [
            file
            for file in found
            if file.is_file() and not any(map(is_marker, set(file.parts) - named))
        ]
        if not files:
            raise LiftlineError(f"There is no table at {self.path}. Check the path.")
        return files

    def file_format(self, files: Iterable[str]) -> Format:
        if self.format:
            return self.format
        suffixes = {Path(file.lower().removesuffix(".gz")).suffix for file in files}
        formats = {_SUFFIXES.get(suffix) for suffix in suffixes}
        if len(formats) == 1 and (only := formats.pop()):
            return only
        raise LiftlineError(
            f"Cannot tell the format of {self.path} from {sorted(suffixes)}. Name files of one "
            f"kind ({', '.join(_SUFFIXES)}), or set `format` on the table."
        )

    def columns(self) -> list[str]:
        from liftline.data.scan import column_names  # which is built on this module

        return column_names(self)


def is_marker(name: str) -> bool:
    """Spark and Hive keep their markers and unfinished parts under such names."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def refuse_delta(table: object) -> NoReturn:
    raise LiftlineError(
        f"{table} is a Delta table, whose files also hold deleted rows. Export it as plain "
        "Parquet, or name it as a `spark_table`."
    )


def file_digest(file: Path) -> str:
    """A digest of its blocks' digests, so that every core can help."""

    def block(start: int) -> bytes:
        with file.open("rb") as stream:
            stream.seek(start)
            return hashlib.sha256(stream.read(_BLOCK_BYTES)).digest()

    try:
        with ThreadPoolExecutor(4) as pool:
            blocks = pool.map(block, range(0, file.stat().st_size, _BLOCK_BYTES))
            return hashlib.sha256(b"".join(blocks)).hexdigest()
    except OSError as error:
        raise LiftlineError(f"Cannot read {file}: {error.strerror}.") from error


def positions(wanted: Iterable[str], names: Sequence[str], table: object) -> list[int]:
    """Where each wanted column is, despite letter case and stray spaces."""
    spellings: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        spellings.setdefault(folded(name), []).append(at)
    found = []
    for name in wanted:
        alike = spellings.get(folded(name), [])
        if not alike:
            raise LiftlineError(f"{table} has no column {name!r}. {suggestion(name, names)}")
        if len(alike) > 1:
            raise LiftlineError(f"{table} has {len(alike)} columns named {name!r}. Rename one.")
        found += alike
    return found
