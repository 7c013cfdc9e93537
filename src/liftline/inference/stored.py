"""The model file: a zip of one JSON document, numpy arrays and LightGBM text.

A class is written under the name that `@stored` gives it, so code can move without breaking
files. Its field names are part of the format. Only a user's own objects are pickled.
"""

from __future__ import annotations

import dataclasses
import io
import json
import pickle
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from liftline.data import atomic_path
from liftline.errors import LiftlineError

FORMAT_VERSION = 1
_DOCUMENT = "model.json"
_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}

Class = TypeVar("Class", bound=type)


def stored(name: str) -> Callable[[Class], Class]:
    """Let a dataclass, with any fitted attributes (`name_`), be written to a model file."""

    def register(cls: Class) -> Class:
        _CLASSES[name], _NAMES[cls] = cls, name
        return cls

    return register


def save(value: Any, path: str | Path) -> None:
    with atomic_path(Path(path)) as draft, zipfile.ZipFile(draft, "w") as archive:
        document = {"format_version": FORMAT_VERSION, "content": _encode(value, archive)}
        _add(archive, json.dumps(document).encode(), _DOCUMENT)


def load(path: str | Path, *, allow_pickle: bool = False) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(archive.read(_DOCUMENT))
            if document["format_version"] > FORMAT_VERSION:
                raise LiftlineError(
                    f"{path} has model format {document['format_version']}, and this Liftline "
                    f"reads up to {FORMAT_VERSION}. Upgrade Liftline."
                )
            return _decode(document["content"], archive, allow_pickle)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
        raise LiftlineError(
            f"{path} is damaged or is not a Liftline model ({error}). Restore it or train again."
        ) from error


def _add(archive: zipfile.ZipFile, content: bytes, name: str | None = None) -> str:
    name = name or f"parts/{len(archive.filelist)}"
    archive.writestr(name, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return name


def _encode(value: Any, archive: zipfile.ZipFile) -> Any:
    import lightgbm

    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case Path():
            return str(value)
        case list():
            return [_encode(item, archive) for item in value]
        case tuple():
            return {"tuple": _encode(list(value), archive)}
        case dict():
            return {"dict": _encode([list(pair) for pair in value.items()], archive)}
        case np.ndarray() if not value.dtype.hasobject:
            buffer = io.BytesIO()
            np.save(buffer, value)
            return {"array": _add(archive, buffer.getvalue())}
        case lightgbm.Booster():
            return {"lightgbm": _add(archive, value.model_to_string().encode())}
    if type(value) not in _NAMES:
        return {"pickle": _add(archive, cloudpickle.dumps(value))}
    given = [field.name for field in dataclasses.fields(value) if field.init]
    fitted = [name for name in vars(value) if name.endswith("_") and name[0] != "_"]
    return {
        "class": _NAMES[type(value)],
        "given": {name: _encode(getattr(value, name), archive) for name in given},
        "fitted": {name: _encode(getattr(value, name), archive) for name in fitted},
    }


def _decode(node: Any, archive: zipfile.ZipFile, allow_pickle: bool) -> Any:
    def decode(child: Any) -> Any:
        return _decode(child, archive, allow_pickle)

    match node:
        case list():
            return [decode(item) for item in node]
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": pairs}:
            return dict(decode(pairs))
        case {"array": name}:
            return np.load(io.BytesIO(archive.read(name)))
        case {"lightgbm": name}:
            import lightgbm

            return lightgbm.Booster(model_str=archive.read(name).decode())
        case {"pickle": name} if allow_pickle:
            return pickle.loads(archive.read(name))
        case {"pickle": _}:
            raise LiftlineError(
                f"{archive.filename} holds a pickled estimator, and opening one runs its code. "
                "If you trust the file, pass allow_pickle=True."
            )
        case {"class": name, "given": given, "fitted": fitted}:
            value = _CLASSES[name](**{key: decode(item) for key, item in given.items()})
            vars(value).update({key: decode(item) for key, item in fitted.items()})
            return value
    return node
