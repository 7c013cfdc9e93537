"""When two spellings are one name or label, and what a typed word means."""

import unicodedata
from numbers import Integral, Real

TRUE_WORDS = ("true", "1", "yes", "y", "t", "wahr", "ja", "vrai", "oui", "是")
FALSE_WORDS = ("false", "0", "no", "n", "f", "falsch", "nein", "faux", "non", "否")


def folded(name: object) -> str:
    """Without letter case, stray spaces, or Unicode's several ways to write one letter."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


def spelling(label: object) -> str:
    """One spelling for a label, whether it arrives as 7, 7.0 or "7", or as "Web " or "web."."""
    if isinstance(label, Real) and not isinstance(label, Integral) and float(label).is_integer():
        label = int(float(label))
    return folded(label).rstrip(".")


def truth(word: object) -> bool | None:
    """None for a word that means neither yes nor no."""
    word = spelling(word)
    return word in TRUE_WORDS if word in TRUE_WORDS + FALSE_WORDS else None


def means_randomized(given: object) -> bool:
    return isinstance(given, str) and spelling(given) in ("randomized", "randomised")
