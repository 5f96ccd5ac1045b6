"""Settings name a credential as ${VARIABLE}. Its value is read when a call is made, and kept nowhere."""

import os
import re
from collections.abc import Iterable

from apexflow.core.errors import InputError

VARIABLE = re.compile(r"\$\{(\w+)\}")
SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|CREDENTIALS?)$", re.I)
HIDDEN = "[hidden]"
SHORTEST_SECRET = 16
"""In an answer. A shorter value, such as "password", may well be part of a right one."""


def expand(template: str, key: str) -> str:
    """The value of a header."""

    def value(match: re.Match[str]) -> str:
        if not (found := os.environ.get(match[1], "").strip()):
            raise InputError(
                f"{key} names the variable {match[1]}, which is not set. Set it where apexflow runs."
            )
        return found

    text = VARIABLE.sub(value, template).strip()
    if not (text.isascii() and text.isprintable()):
        raise InputError(f"{key} holds a line break or a character that a header cannot carry. Correct it.")
    return text


def hide(text: str, templates: Iterable[str] = (), shortest: int = 4) -> str:
    """Without the values of the variables that the templates name, or whose names mark them as secret."""
    names = {name for template in templates for name in VARIABLE.findall(template)}
    names.update(filter(SECRET_NAME.search, os.environ))
    for secret in sorted((os.environ.get(name, "").strip() for name in names), key=len, reverse=True):
        if len(secret) >= shortest:
            text = text.replace(secret, HIDDEN)
    return text
