"""Finding what a user names among columns, nodes, offers or settings, and listing names back."""

from collections.abc import Iterable, Sequence

from liftline.errors import LiftlineError, suggestion
from liftline.text import folded, spelling

Names = str | Iterable[str]


def as_names(names: Names | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else [*dict.fromkeys(names)]


def match(name: str, known: Iterable[str]) -> str | None:
    """The known spelling of `name`, if it has one. Letter case and stray spaces do not count."""
    wanted = folded(name)
    matches = [other for other in dict.fromkeys(known) if folded(other) == wanted]
    if name in matches:
        return name
    if len(matches) > 1:
        raise LiftlineError(f"{name!r} could be {joined(matches, 'or')}. Spell it exactly.")
    return matches[0] if matches else None


def find(name: str, known: Iterable[str], what: str) -> str:
    known = list(known)
    if (found := match(name, known)) is None:
        raise _unknown(name, known, what)
    return found


def offer_place(offer: object, offers: Sequence[object]) -> int:
    if offer in offers:
        return offers.index(offer)
    if spelling(offer) not in (spellings := list(map(spelling, offers))):
        raise _unknown(offer, offers, "offer")
    return spellings.index(spelling(offer))


def _unknown(name: object, known: Iterable[object], what: str) -> LiftlineError:
    return LiftlineError(f"No {what} is named {name!r}. {suggestion(name, known)}")


def listed(items: Iterable[object], word: str = "and") -> str:
    """As "a, b and c"."""
    *first, last = map(str, items)
    return f"{', '.join(first)} {word} {last}" if first else last


def joined(names: Iterable[str], word: str = "and") -> str:
    """As "'a', 'b' and 'c'"."""
    return listed(map(repr, names), word)
