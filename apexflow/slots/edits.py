"""Edits: exact replacements in the owner's own texts. Unlike a rule, one can correct a sentence."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from apexflow.core.edit import Edit
from apexflow.core.errors import InputError
from apexflow.core.evidence import Evidence, ProposeRequest
from apexflow.core.examples import Learned
from apexflow.core.render import Setup
from apexflow.core.slot import Slot, merge_items
from apexflow.core.texts import PROMPT, TOOL, Texts
from apexflow.core.values import digest

Edits = tuple[Edit, ...]
ALIKE = {sign: f"[{signs}]" for signs in ("'\u2018\u2019", '"\u201c\u201d') for sign in signs}


def _applying(edits: Edits, texts: Texts) -> tuple[Edits, Texts]:
    """Those that still fit, each on its text as the earlier ones left it, and the texts after them all."""
    kept = []
    for edit in edits:
        if not edit.flaw_in(texts):
            texts = edit.applied(texts)
            kept.append(edit)
    return tuple(kept), texts


def _placed(name: str, old: str, texts: Texts) -> str:
    """The text that is named. Where no known one is, the only one that has the passage."""
    if known := [each for each in (name, TOOL + name) if each in texts.by_name]:
        return known[0]
    having = [each for each, text in texts.by_name.items() if old in text]
    return having[0] if len(having) == 1 else PROMPT


def _as_written(old: str, text: str) -> str:
    """A writer tends to quote a passage without the line breaks that wrap it, and with plain quotes."""
    words = ("".join(ALIKE.get(sign, re.escape(sign)) for sign in word) for word in old.split())
    found = old not in text and re.search(r"\s+".join(words), text)
    return found[0] if found else old


def _without_undone(edits: Edits) -> Edits:
    """An edit has no other way to go than by its reverse."""
    kept: list[Edit] = []
    for edit in edits:
        undone = [e for e in kept if (e.where, e.old, e.text) == (edit.where, edit.text, edit.old)]
        kept = [each for each in kept if each not in undone] if undone else [*kept, edit]
    return tuple(kept)


class EditsSlot(Slot[Edits]):
    name, noun, place, kind, default = "edits", "edit", 0, Edits, ()
    uses_writer, since_format = True, 3

    def apply(self, value: Edits, setup: Setup) -> Setup:
        return replace(setup, texts=_applying(value, setup.texts)[1])

    def refit(self, value: Edits, texts: Texts) -> Edits:
        return _applying(value, texts)[0]

    def propose(self, evidence: Evidence) -> Iterator[Edits]:
        """The new edits together, and then without each, so that one that does harm can be left out."""
        current: Edits = evidence.parent.value(self.name)
        staged = evidence.staged.value(self.name) if evidence.staged else ()
        for new in (tuple(each for each in staged if each not in current), self._write(evidence)):
            for left_out in (None, *(new if new[1:] else ())):
                edits = _without_undone((*current, *(each for each in new if each != left_out)))
                yield self.refit(edits, evidence.parent.own)

    def draft(self, evidence: Evidence) -> Edits:
        return _without_undone((*evidence.parent.value(self.name), *self._write(evidence)))

    def _write(self, evidence: Evidence) -> Edits:
        from apexflow.slots.writing.lines import ask_by_lines_or_freely

        texts = evidence.parent.setup.texts
        edits = []
        if evidence.propose:
            fitting = _applying(offered := _ask_caller(evidence, texts), texts)[0]
            for edit in (each for each in offered if each not in fitting):
                flaw = edit.flaw_in(texts) or "an earlier edit changed its passage"
                evidence.drop(edit.shown, flaw)
            return fitting
        for name, old, new, kept in ask_by_lines_or_freely(evidence):
            where = _placed(name, old, texts)
            edit = Edit(old=_as_written(old, texts.by_name[where]), where=where, **dict(new))
            if kept.allows(edit, edit.flaw_in(texts) or evidence.why_not_again(edit)):
                texts = edit.applied(texts)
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


def _ask_caller(evidence: Evidence, texts: Texts) -> Edits:
    assert evidence.propose
    request = ProposeRequest(
        evidence.slot,
        evidence.domain,
        texts.prompt,
        evidence.seed,
        evidence.runs,
        evidence.rejected,
        texts=texts.by_name,
    )
    given = evidence.propose(request) or ()
    if not all(
        isinstance(each, Mapping) and all(isinstance(each.get(k), str) for k in ("old", "new"))
        for each in given
    ):
        raise InputError(
            f'For "edits", `propose` must return [{{"old": ..., "new": ...}}], not {given!r:.80}.'
        )
    return tuple(
        Edit(old=each["old"], text=each["new"], where=_placed(str(each.get("text")), each["old"], texts))
        for each in given
        if isinstance(each, Mapping)
    )


SLOT = EditsSlot()
