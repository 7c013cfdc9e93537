"""Where a table is, and the options that settle what is ambiguous in it."""

import codecs
import glob
import hashlib
import os
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, PositiveInt, field_validator, model_validator

from liftline.data.spec import LocalPath, OneOrMany, Spec
from liftline.errors import LiftlineError

Format = Literal["csv", "parquet", "jsonl", "xlsx"]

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


class Source(Spec):
    """A table: a plain path, or a mapping of `path` and options."""

    path: LocalPath = Field(description="A file, a glob or a folder.")
    format: Format | None = Field(None, description="By default, told from the suffix.")
    sheet: str | None = Field(None, description="The sheet, in a workbook that has several.")
    header_row: PositiveInt | None = Field(None, description="The line of the column names.")
    encoding: str | None = Field(None, description="Such as cp1252 or gb18030.")
    separator: str | None = Field(None, description="One character, or `tab`.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    date_format: str | None = Field(None, description="Such as %d/%m/%Y, epoch_s or epoch_ms.")
    timezone: str | None = Field(None, description="The zone of times written without one.")
    text: Annotated[tuple[str, ...], OneOrMany] = Field((), description="Columns kept as text.")

    @model_validator(mode="before")
    @classmethod
    def _from_plain_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str | os.PathLike) else given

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
        """The table's files, in the order in which their rows are read."""
        if self.path.is_file():
            return [self.path]
        if (self.path / "_delta_log").is_dir():
            raise LiftlineError(
                f"{self.path} is a Delta table, whose files also hold deleted rows. "
                "Export it as plain Parquet."
            )
        pattern = f"{glob.escape(str(self.path))}/**" if self.path.is_dir() else str(self.path)
        found = map(Path, sorted(glob.glob(pattern, recursive=True)))  # noqa: PTH207
        named = set(self.path.parts)
        # Spark and Hive keep their markers and unfinished parts under names that start with "_".
        files = [
            file
            for file in found
            if file.is_file()
            and not any(part[0] == "_" and "=" not in part for part in set(file.parts) - named)
        ]
        if not files:
            raise LiftlineError(f"There is no table at {self.path}. Check the path.")
        return files

    def file_format(self) -> Format:
        if self.format:
            return self.format
        suffixes = {Path(file.name.lower().removesuffix(".gz")).suffix for file in self.files()}
        formats = {_SUFFIXES.get(suffix) for suffix in suffixes}
        if len(formats) == 1 and (only := formats.pop()):
            return only
        raise LiftlineError(
            f"Cannot tell the format of {self.path} from {sorted(suffixes)}. Name files of one "
            f"kind ({', '.join(_SUFFIXES)}), or set `format` on the table."
        )

    def fingerprint(self) -> str:
        """A digest of the content and of the options, the same wherever the table is kept."""
        digest = hashlib.sha256(self.model_dump_json(exclude={"path"}).encode())
        for file in self.files():
            partitions = [part for part in file.parent.parts if "=" in part]
            digest.update(f"{partitions}{file_digest(file)}".encode())
        return digest.hexdigest()[:32]

    def columns(self) -> list[str]:
        from liftline.data.scan import column_names  # which is built on this module

        return column_names(self)


def file_digest(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise LiftlineError(f"Cannot read {file}: {error.strerror}.") from error


def folded(name: str) -> str:
    """A column name without what does not tell columns apart: letter case, stray spaces, and
    whether accents are separate characters or letters are full-width."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()
