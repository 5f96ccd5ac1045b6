"""How the layers choose their traces and put their questions."""

from enum import StrEnum


class Method(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"
    """The APEX paper's selection and questions, to the letter."""
