"""Keeping secrets out of what is written down: they may come only from the environment."""

import os
import re
from collections.abc import Iterable
from urllib.parse import quote

from liftline.errors import LiftlineError

_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^\s]+@")
_OPTION = re.compile(r"(?i)([?&;][\w-]*(?:password|pwd|secret|token|sig|signature|key)=)[^&;\s]+")
_VARIABLE = re.compile(r"PASSWORD|SECRET|TOKEN|_KEY$")
_SHORTEST_SECRET = 6


def without_passwords(text: str) -> str:
    return _OPTION.sub(r"\1***", _PASSWORD.sub(r"\1***@", text))


def refuse_credentials(url: str, fix: str) -> None:
    if without_passwords(unbroken := "".join(url.split())) != unbroken:
        raise LiftlineError(f"This holds a credential, which would be stored with the model. {fix}")


def scrubbed(error: BaseException, secrets: Iterable[str] = ()) -> str:
    """The first line of another library's message, without any secret that it may repeat."""
    text = str(error).strip() or type(error).__name__
    ambient = (value for name, value in os.environ.items() if _VARIABLE.search(name))
    hidden = {*secrets, *(value for value in ambient if len(value) >= _SHORTEST_SECRET)} - {""}
    for secret in sorted(hidden, key=len, reverse=True):
        text = text.replace(secret, "***").replace(quote(secret, safe=""), "***")
    return without_passwords(text.splitlines()[0]).rstrip(".")
