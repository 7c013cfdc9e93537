"""Results as what JSON can hold."""

import json
from typing import Any


def json_ready(data: dict[str, Any]) -> dict[str, Any]:
    """A number that is not finite becomes None, and an object that JSON has no form for, text."""
    return dict(json.loads(json.dumps(data, default=_simple), parse_constant=lambda _: None))


def _simple(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
