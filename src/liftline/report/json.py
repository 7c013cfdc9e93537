"""Results as JSON."""

from typing import Any

from pydantic_core import to_json


def as_json(data: Any, indent: int | None = None) -> str:
    """A number that is not finite is null, and an object that JSON has no form for is text."""
    return to_json(
        data, indent=indent, inf_nan_mode="null", ensure_ascii=True, fallback=_simple
    ).decode()


def _simple(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
