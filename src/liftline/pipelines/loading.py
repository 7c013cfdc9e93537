"""Reading a campaign file, and the files that its sections name."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from liftline.data import Spec
from liftline.data.credentials import without_passwords
from liftline.errors import LiftlineError
from liftline.pipelines.campaign import Campaign

_SECTIONS = ("experiment", "features", "models", "tracking", "targeting", "promotion", "schedule")


class _TextLoader(yaml.SafeLoader):
    """Keeps every scalar as text, so that `No`, `007` and `1.10` stay the labels they are."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if node.flow_style and value.value == "" and not value.style:
                problem = (
                    f"{key.value!r} has no value. Between braces a comma ends an entry, so write "
                    "5000 and 0.3, not 5,000 and 0,3"
                )
                raise yaml.MarkedYAMLError(None, None, problem, key.start_mark)
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is repeated", key.start_mark)
            seen.add(str(key.value))
        given = super().construct_mapping(node, deep)
        return {key: value for key, value in given.items() if value is not None}


def load_campaign(path: str | Path) -> Campaign:
    """`path` is a campaign file, or the folder of a project that has only one."""
    path = Path(path).resolve()
    if path.is_dir():
        found = sorted(path.glob("pipelines/*.y*ml")) or sorted(path.glob("*.y*ml"))
        if len(found) != 1:
            raise LiftlineError(f"{path} holds {len(found)} campaigns. Name a campaign file.")
        path = found[0]
    content = _read(path)
    for key in _SECTIONS if isinstance(content, dict) else ():
        if isinstance(content.get(key), str):
            file = path.parent / content[key]
            if "://" in content[key]:
                raise LiftlineError(f"{path}: `{key}` is written in place or in a file, not a URL.")
            if not file.suffix:
                raise LiftlineError(
                    f"{path}: `{key}` is written in place or is the path of a YAML file; got "
                    f"{content[key]!r}. A list goes in brackets."
                )
            content[key] = _validated(Campaign.model_fields[key].annotation, _read(file), file)
    campaign: Campaign = _validated(Campaign, content, path)
    campaign._file = path
    return campaign


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as stream:
            return yaml.load(stream, _TextLoader) or {}
    except OSError as error:
        raise LiftlineError(f"Cannot read {path}: {error.strerror}.") from error
    except yaml.reader.ReaderError as error:
        raise LiftlineError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error
    except yaml.YAMLError as error:
        raise LiftlineError(f"{path} is not valid YAML: {error}") from error


def _validated(kind: Any, content: Any, path: Path) -> Any:
    assert issubclass(kind, Spec)
    try:
        return kind.model_validate(content, context={"base": path.parent})
    except ValidationError as error:
        raise LiftlineError(
            without_passwords("\n".join([f"{path}:", *map(_problem, error.errors())]))
        ) from None


def _problem(detail: Any) -> str:
    place = ".".join(map(str, detail["loc"]))
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] == "missing":
        message = "This key is required."
        if place.endswith("assignment"):
            message += " Write `randomized` or `observational`: only you know which it was."
    elif detail["type"] == "string_pattern_mismatch":
        message = "Use up to 100 letters, digits, spaces, dots, dashes and underscores."
    elif detail["type"] == "model_type":
        message = "Expected keys and values here."
    elif detail["type"] != "value_error" and isinstance(detail["input"], str):
        message += f"; got {detail['input']!r}."
    return f"  {place}: {message}" if place else f"  {message}"
