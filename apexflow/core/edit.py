"""An exact replacement in one of the owner's texts."""

import difflib
import re
from collections import Counter

from apexflow.core.examples import Entry
from apexflow.core.texts import PROMPT, TOOL, Texts, text_title
from apexflow.core.values import digest

KEPT = re.compile(r"<!--\s*keep\s*-->.*?(?:<!--\s*/keep\s*-->|\Z)", re.S | re.I)
VARIABLE = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\$\{\w+\}|\{\w+\}", re.S)


class Edit(Entry):
    """`text` replaces `old`."""

    old: str
    where: str = PROMPT
    """The name of the text."""

    @property
    def id(self) -> str:
        return digest(self.old, self.text, *([self.where] if self.where != PROMPT else []))[:8]

    @property
    def shown(self) -> str:
        place = "" if self.where == PROMPT else f" in {text_title(self.where)}"
        return f'"{self.old}" → "{self.text}"{place}'

    @property
    def added(self) -> str:
        """The rest is the owner's own, and may well hold their address."""
        old, new = self.old.split(), self.text.split()
        changes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        return "\n".join(" ".join(new[start:end]) for kind, _, _, start, end in changes if kind != "equal")

    def flaw_in(self, texts: Texts) -> str | None:
        text = texts.by_name.get(self.where, "")
        if not self.old.strip() or (first := text.find(self.old)) < 0:
            return f"{text_title(self.where)} has no such passage"
        if text.find(self.old, first + 1) >= 0:
            return "that passage occurs more than once"
        if self.old in self.text and self.text in text:
            return f"{text_title(self.where)} already says so"
        edited = text.replace(self.old, self.text, 1)
        if self.where.startswith(TOOL) and not edited.strip():
            return "it leaves the tool without a description"
        if KEPT.findall(edited) != KEPT.findall(text):
            return "it changes a passage that is marked to be kept"
        if Counter(VARIABLE.findall(edited)) != Counter(VARIABLE.findall(text)):
            return "it changes a template variable"
        return None

    def is_made_in(self, texts: Texts, base: Texts) -> bool:
        """`base` is what it was written for, which may have the same words in other places."""
        now, then = (each.by_name.get(self.where, "") for each in (texts, base))
        if self.text in self.old:
            return self.text in now and now.count(self.old) < then.count(self.old)
        return now.count(self.text) > then.count(self.text)

    def applied(self, texts: Texts) -> Texts:
        return texts.changed({self.where: texts.by_name[self.where].replace(self.old, self.text, 1)})
