"""When two spellings are one name."""

import unicodedata


def folded(name: object) -> str:
    """Without letter case, stray spaces, or Unicode's several ways to write one letter."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()
