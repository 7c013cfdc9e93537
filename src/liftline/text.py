"""When two spellings are one name."""

import unicodedata


def folded(name: object) -> str:
    """Without letter case, stray spaces, or Unicode's several ways to write one letter."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


def folded_label(label: object) -> str:
    """A typed value may also have picked up a full stop."""
    return folded(label).rstrip(".")
