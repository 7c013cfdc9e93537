"""Names as users type them: letter case and stray spaces do not count."""

import json
import re
from collections.abc import Iterable

from liftline.errors import LiftlineError, suggestion
from liftline.text import folded

Names = str | Iterable[str]


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def match(name: str, known: Iterable[str]) -> str | None:
    """The known spelling of `name`, if it has one."""
    matches = [other for other in dict.fromkeys(known) if folded(other) == folded(name)]
    if name in matches:
        return name
    if len(matches) > 1:
        raise LiftlineError(f"{name!r} could be {joined(matches, 'or')}. Spell it exactly.")
    return matches[0] if matches else None


def find(name: str, known: Iterable[str], what: str) -> str:
    known = list(known)
    if (found := match(name, known)) is None:
        raise LiftlineError(f"There is no {what} named {name!r}. {suggestion(name, known)}")
    return found


def joined(names: Iterable[str], word: str = "and") -> str:
    *first, last = map(repr, names)
    return f"{', '.join(first)} {word} {last}" if first else last


def quoted(name: str) -> str:
    """The name as a graph's text must spell it."""
    return name if re.fullmatch(r"[\w.]+", name) else json.dumps(name, ensure_ascii=False)
