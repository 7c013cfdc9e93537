"""What Liftline raises and warns about."""

from collections.abc import Iterable
from difflib import get_close_matches


class LiftlineError(ValueError):
    """A mistake the user can mend. The message gives the cause and the fix."""


class ServiceError(LiftlineError):
    """A server or store did not answer as it should. Trying again may help."""


class LiftlineWarning(UserWarning):
    """Something that was counted or set aside, and that the user should know about."""


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that names the nearest known spelling, or else lists the choices."""
    choices = {str(choice).casefold(): str(choice) for choice in known}
    if nearest := get_close_matches(str(name).casefold(), choices, n=1):
        return f"Did you mean {choices[nearest[0]]!r}?"
    listed = ", ".join(repr(choice) for choice in list(choices.values())[:20])
    return f"Choose from {listed}{', ...' if len(choices) > 20 else ''}."
