"""Where a table is kept: at a path, in an object store or in a database."""

import os
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from liftline.data.credentials import refuse_credentials
from liftline.data.spec import Spec, resolve_path
from liftline.errors import LiftlineError

VARIABLE = re.compile(r"\$\{(\w+)\}")
SQLITE = "sqlite:///"
_STORES = ("s3", "gs", "abfs", "abfss", "hdfs")


def sqlite_url(file: Path) -> str:
    """MLflow and Prefect would read such marks as part of the URL, and open another file."""
    if mark := re.search(r"\?|%[0-9A-Fa-f]{2}", path := file.resolve().as_posix()):
        raise LiftlineError(
            f"SQLite cannot be reached at a path that holds {mark[0]!r}: {path}. Rename the folder."
        )
    return SQLITE + path


def _location(given: Any, info: ValidationInfo) -> Path | str:
    if not isinstance(given, str | os.PathLike):
        raise LiftlineError("A path is text.")
    # A `Path` has already lost one of a URI's two slashes.
    uri = re.fullmatch(r"([A-Za-z][\w+]+):/+(.*)", os.fspath(given), re.S)
    if uri is None:
        return resolve_path(Path(given), info)
    scheme = uri[1].lower()
    if scheme not in _STORES:
        raise LiftlineError(
            f"A path cannot start with {scheme}://. Give a file, a URI that starts with one of "
            f"{', '.join(_STORES)}, or `database` and `table` in place of `path`."
        )
    location = f"{scheme}://{uri[2].rstrip('/')}"
    refuse_credentials(location, "Set it in the environment, as in AWS_SECRET_ACCESS_KEY.")
    if re.search(r"\?\w+=", location):
        raise LiftlineError("A URI takes no options. Set them in the environment: AWS_REGION, ...")
    return location


Location = Annotated[
    Path | str, PlainValidator(_location, json_schema_input_type=str), PlainSerializer(str)
]


class Place(Spec):
    """`path` is a `Path` on this machine, and text for a URI."""

    path: Location | None = Field(None, description="A path or an object store's URI.")
    database: str | None = Field(
        None, description="A URL without a password, or `${NAME}` to read it from the environment."
    )
    table: str | None = Field(None, description="In that database: `name` or `schema.name`.")

    @model_validator(mode="before")
    @classmethod
    def _from_plain_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str | os.PathLike) else given

    @field_validator("database")
    @classmethod
    def _is_bare_url(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url is None or VARIABLE.fullmatch(url):
            return url
        if not re.match(r"[\w+]+://", url):
            raise LiftlineError("Give a URL such as postgresql://user@host/shop, or ${NAME}.")
        refuse_credentials(url, "Put the whole URL in a variable, and write ${NAME} here.")
        if url.startswith(SQLITE):
            return sqlite_url(resolve_path(Path(url.removeprefix(SQLITE)), info))
        return url

    def __str__(self) -> str:
        return f"{self.table!r} at {self.database}" if self.database else str(self.path)


class Destination(Place):
    """A .csv or .parquet file, or a `table` in a `database`. `{as_of}` becomes the time."""

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if bool(self.path) == bool(self.database) or bool(self.database) != bool(self.table):
            raise LiftlineError("Give either a `path`, or a `database` and its `table`.")
        if self.path and Path(self.path).suffix.lower() not in (".csv", ".parquet"):
            raise LiftlineError("The name must end in .csv or .parquet.")
        return self

    def dated(self, moment: datetime) -> Self:
        """With the time filled in; in a table's name, as a word that SQL need not quote."""
        offset = f"{moment:%z}" if moment.utcoffset() else ""
        if self.table:
            word = f"{moment:%Y%m%d_%H%M%S}_{offset[1:]}".rstrip("_")
            return self.model_copy(update={"table": self.table.replace("{as_of}", word)})
        assert self.path is not None
        stamp = f"{moment:%Y-%m-%dT%H%M%S}{offset or 'Z'}"
        path = type(self.path)(str(self.path).replace("{as_of}", stamp))
        return self.model_copy(update={"path": path})
