"""Edits: exact replacements in the owner's own prompt. Unlike a rule, one can correct a sentence."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from apexflow.core.errors import InputError
from apexflow.core.evidence import Evidence, ProposeRequest
from apexflow.core.examples import Entry, Learned
from apexflow.core.redaction import redact
from apexflow.core.render import Setup
from apexflow.core.slot import Slot, merge_items
from apexflow.core.values import clip, digest, normalise

KEPT = re.compile(r"<!--\s*keep\s*-->.*?(?:<!--\s*/keep\s*-->|\Z)", re.S | re.I)
VARIABLE = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\$\{\w+\}|\{\w+\}", re.S)


class Edit(Entry):
    """`text` replaces `old`."""

    old: str

    @property
    def id(self) -> str:
        return digest(self.old, self.text)[:8]

    @property
    def shown(self) -> str:
        return f'"{self.old}" → "{self.text}"'

    @property
    def added(self) -> str:
        """The rest is the owner's own, and may well hold their address."""
        old, new = self.old.split(), self.text.split()
        changes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        return "\n".join(" ".join(new[start:end]) for kind, _, _, start, end in changes if kind != "equal")

    def flaw_in(self, text: str) -> str | None:
        if not self.old.strip() or (first := text.find(self.old)) < 0:
            return "the prompt has no such passage"
        if text.find(self.old, first + 1) >= 0:
            return "that passage occurs more than once"
        if self.old in self.text and self.text in text:
            return "the prompt already says so"
        edited = self.applied(text)
        if KEPT.findall(edited) != KEPT.findall(text):
            return "it changes a passage that is marked to be kept"
        if Counter(VARIABLE.findall(edited)) != Counter(VARIABLE.findall(text)):
            return "it changes a template variable"
        return None

    def applied(self, text: str) -> str:
        return text.replace(self.old, self.text, 1)


Edits = tuple[Edit, ...]


def _applying(edits: Edits, text: str) -> tuple[Edits, str]:
    """Those that still fit, each on the text as the earlier ones left it, and the text after them all."""
    kept = []
    for edit in edits:
        if not edit.flaw_in(text):
            text = edit.applied(text)
            kept.append(edit)
    return tuple(kept), text


class EditsSlot(Slot[Edits]):
    name, noun, place, kind, default = "edits", "edit", 0, Edits, ()
    uses_writer, since_format = True, 3

    def apply(self, value: Edits, setup: Setup) -> Setup:
        return replace(setup, prompt=_applying(value, setup.prompt)[1])

    def refit(self, value: Edits, prompt: str) -> Edits:
        return _applying(value, prompt)[0]

    def propose(self, evidence: Evidence) -> Iterator[Edits]:
        """The new edits together, and then without each, so that one that does harm can be left out."""
        current: Edits = evidence.parent.value(self.name)
        staged = evidence.staged.value(self.name) if evidence.staged else ()
        for new in (tuple(each for each in staged if each not in current), self._write(evidence)):
            for left_out in (None, *(new if new[1:] else ())):
                yield self.refit(
                    (*current, *(each for each in new if each != left_out)), evidence.parent.prompt
                )

    def draft(self, evidence: Evidence) -> Edits:
        return (*evidence.parent.value(self.name), *self._write(evidence))

    def _write(self, evidence: Evidence) -> Edits:
        from apexflow.slots.writing.changes import ask_for_edits

        text, edits, rejected = evidence.parent.setup.prompt, [], set(map(normalise, evidence.rejected))
        if evidence.propose:
            fitting = _applying(offered := _ask_caller(evidence, text), text)[0]
            for edit in (each for each in offered if each not in fitting):
                flaw = edit.flaw_in(text) or "an earlier edit changed its passage"
                evidence.dropped.append(f'Dropped "{clip(redact(edit.shown), 100)}": {flaw}.')
            return fitting
        for old, new, kept in ask_for_edits(evidence):
            edit = Edit(old=old, **dict(new))
            tried = "those very words were tried before" * (normalise(edit.shown) in rejected)
            if kept.allows(edit, edit.flaw_in(text) or tried):
                text = edit.applied(text)
                edits.append(edit)
        return tuple(edits)

    def learned(self, value: Edits) -> Edits:
        return value

    def keeping(self, value: Edits, wanted: Callable[[Learned], bool]) -> Edits:
        return tuple(filter(wanted, value))

    def describe(self, old: Edits, new: Edits) -> list[str]:
        sides = (("-", old, new), ("+", new, old))
        return [
            f"{sign} edit: {each.shown}" for sign, own, other in sides for each in own if each not in other
        ]

    def merge(self, old: Edits, new: Edits, current: Edits) -> Edits:
        return merge_items(old, new, current, lambda edit: edit.id)

    def identity(self, value: Edits) -> str:
        return digest(self.key, [edit.id for edit in value])

    def marks(self, old: Edits, new: Edits) -> tuple[str, ...]:
        return tuple(edit.id for edit in new if edit not in old)


def _ask_caller(evidence: Evidence, text: str) -> Edits:
    assert evidence.propose
    request = ProposeRequest(
        evidence.slot, evidence.domain, text, evidence.seed, evidence.runs, evidence.rejected
    )
    given = evidence.propose(request) or ()
    if not all(
        isinstance(each, Mapping) and all(isinstance(each.get(k), str) for k in ("old", "new"))
        for each in given
    ):
        raise InputError(
            f'For "edits", `propose` must return [{{"old": ..., "new": ...}}], not {given!r:.80}.'
        )
    return tuple(Edit(old=each["old"], text=each["new"]) for each in given if isinstance(each, Mapping))


SLOT = EditsSlot()
