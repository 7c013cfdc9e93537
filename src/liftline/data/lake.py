"""Files in object stores, through pyarrow's file systems. Credentials are the environment's."""

import fnmatch
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from liftline.data.credentials import scrubbed
from liftline.data.source import is_marker, refuse_delta
from liftline.errors import LiftlineError, ServiceError
from liftline.text import folded

_PASSING = re.compile(r"(?i)network|curl|timeout|timed out|slow_?down|unavailable|internal")
_CHUNK_BYTES = 8 << 20


def listed(uri: str) -> list[str]:
    """The URIs of a file, of a folder's files, or of those that match a glob."""
    fixed = re.split(r"/[^/]*[*?\[]", uri, maxsplit=1)[0]
    with _opened(fixed, "read") as (store, path):
        if fixed == uri and store.get_file_info(path).is_file:
            return [uri]
        found = store.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True))
    names = sorted(each.path.removeprefix(path).strip("/") for each in found if each.is_file)
    if any(name.startswith("_delta_log/") for name in names):
        refuse_delta(uri)
    pattern = uri.removeprefix(fixed).split("/")[1:] or ["**"]
    files = [
        f"{fixed}/{name}"
        for name in names
        if _matches(name.split("/"), pattern) and not any(map(is_marker, name.split("/")))
    ]
    if not files:
        raise LiftlineError(f"There is no table at {uri}. Check the path.")
    return files


def _matches(parts: list[str], pattern: list[str]) -> bool:
    if pattern[:1] == ["**"]:
        return any(_matches(parts[at:], pattern[1:]) for at in range(len(parts) + 1))
    if not (parts and pattern):
        return parts == pattern
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def footer(uri: str) -> pq.FileMetaData:
    with _opened(uri, "read") as (store, path):
        return pq.read_metadata(path, filesystem=store)


def download(uri: str, target: Path, columns: Sequence[str] | None = None) -> None:
    """A file as it is or, of Parquet, only the `columns` that it has."""
    target.parent.mkdir(parents=True)
    with _opened(uri, "read") as (store, path):
        if columns is None:
            with store.open_input_stream(path, None) as stream, target.open("wb") as copy:
                shutil.copyfileobj(stream, copy, _CHUNK_BYTES)
            return
        with pq.ParquetFile(path, filesystem=store, coerce_int96_timestamp_unit="us") as file:
            wanted, fields = set(map(folded, columns)), list(file.schema_arrow)
            # One column keeps the number of rows, where all others are in the folders' names.
            schema = pa.schema(
                [each for each in fields if folded(each.name) in wanted] or fields[:1]
            )
            with pq.ParquetWriter(target, schema) as writer:
                for group in range(file.num_row_groups):
                    for batch in file.iter_batches(250_000, [group], schema.names):
                        writer.write_batch(batch)


def upload(file: Path, uri: str) -> None:
    """An interrupted stream may still leave an object, so it goes to a hidden name first."""
    with _opened(uri, "write") as (store, path):
        partial = str(PurePosixPath(path).with_name(f".partial-{secrets.token_hex(6)}"))
        try:
            with file.open("rb") as whole, store.open_output_stream(partial, None) as stream:
                shutil.copyfileobj(whole, stream, _CHUNK_BYTES)
            store.copy_file(partial, path)
        finally:
            with suppress(OSError):
                store.delete_file(partial)


@contextmanager
def _opened(uri: str, verb: str) -> Iterator[tuple[fs.FileSystem, str]]:
    try:
        scheme, _, path = uri.partition("://")
        if scheme == "s3":
            yield _s3(path.partition("/")[0], *sorted(_s3_settings().items())), path
        else:
            yield fs.FileSystem.from_uri(uri)
    except (OSError, pa.ArrowException) as error:
        cause = scrubbed(error)
        raise (ServiceError if _PASSING.search(cause) else LiftlineError)(
            f"Cannot {verb} {uri}: {cause}. Check the path, and the store's address and "
            "credentials in the environment."
        ) from None


def _s3_settings() -> dict[str, str]:
    variables = {
        "endpoint_override": ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"],
        "region": ["AWS_REGION", "AWS_DEFAULT_REGION"],
        "access_key": ["AWS_ACCESS_KEY_ID"],
        "secret_key": ["AWS_SECRET_ACCESS_KEY"],
        "session_token": ["AWS_SESSION_TOKEN"],
    }
    return {
        setting: value
        for setting, names in variables.items()
        for name in reversed(names)
        if (value := os.environ.get(name))
    }


@lru_cache(8)
def _s3(bucket: str, *given: tuple[str, str]) -> fs.FileSystem:
    settings = dict(given)
    if "endpoint_override" not in settings:
        settings["region"] = fs.resolve_s3_region(bucket)
    if ("access_key" in settings) != ("secret_key" in settings):
        raise LiftlineError("Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither.")
    return fs.S3FileSystem(**settings)
