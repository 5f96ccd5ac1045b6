"""The marked block that holds a release's rules and principles in one of the owner's files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from apexflow.core.values import digest

BEGIN, END = "<!-- apexflow:begin -->", "<!-- apexflow:end -->"
MARK = re.compile(rf"^(?:{BEGIN}|{END})[ \t]*$", re.M)
BLOCK = re.compile(rf"^{BEGIN}[ \t]*\n(.*?)^{END}[ \t]*$", re.M | re.S)
ACTIVE = re.compile(r"\{(?=[{%#])|<(?=!--)")
"""The start of what a template engine would run, or of a comment that would hide the lines after it."""
IMPORT = re.compile(r"(?<!\S)@[\w~./][^\s`]*")
"""In CLAUDE.md and its like, `@path` brings in that file, unless it is set as code."""


def body_of(sections: Sequence[str]) -> str:
    """A model wrote these words, so they must stay words in whatever reads the file."""
    text = re.sub(r"\r\n?", "\n  ", "\n\n".join(sections))
    return IMPORT.sub(r"`\g<0>`", ACTIVE.sub(r"\g<0> ", text)) + "\n" if text else ""


def key_of(body: str) -> str:
    """A formatter may have wrapped its lines."""
    return digest(body.split())


@dataclass(frozen=True)
class Marked:
    """A text, parted from its block. Taking out a block that was put in gives back the very same text."""

    before: str
    after: str = ""
    body: str | None = None
    """None if there is no block."""
    padding: tuple[str, str] = ("", "")

    @classmethod
    def of(cls, text: str) -> "Marked":
        """Marks that are not one pair make no block."""
        if len(MARK.findall(text)) != 2 or not (found := BLOCK.search(text)):
            return cls(text)
        before, after = text[: found.start()], text[found.end() :]
        lead = ("\n" if after else "\n\n") * before.endswith("\n\n")
        return cls(before.removesuffix(lead), after[1:], found[1], (lead, after[:1]))

    @property
    def words(self) -> str:
        return self.before + self.after

    def holding(self, words: str, body: str) -> str:
        """These words, with the block where it was, or else at their end."""
        if not body:
            return words
        if self.body is not None and key_of(self.body) == key_of(body):
            body = self.body
        block, (lead, trail), at = f"{BEGIN}\n{body}{END}", self.padding, self._place_in(words)
        in_place = f"{words[:at]}{lead}{block}{trail}{words[at:]}"
        if self.body is not None and Marked.of(in_place).words == words:
            return in_place
        if not words:
            return f"{block}\n"
        return f"{words}\n{block}\n" if words.endswith("\n") else f"{words}\n\n{block}"

    def _place_in(self, words: str) -> int:
        if words.endswith(self.after):
            return len(words) - len(self.after)
        return sum(len(line) + 1 for line in words.split("\n")[: self.before.count("\n")])
