"""For a small writer where answers repeat: lines of the owner's texts that give the wrong answer.

Asked freely, a 3B writer copies such lines unchanged. It can tell which of a few requests a line is about.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from apexflow.core.evidence import Evidence
from apexflow.core.examples import Entry
from apexflow.core.similarity import Index, highest
from apexflow.slots.writing.filter import EntryFilter, sources_of
from apexflow.slots.writing.question import SMALL_CONTEXT, TEMPLATES, requests_by_answer, send
from apexflow.slots.writing.runs import has_failed

MOST_LINES, LONGEST_LINE = 6, 400
NEAREST = 6


class Covered(BaseModel):
    requests: list[int]


def ask_about_lines(evidence: Evidence) -> Iterator[tuple[str, str, Entry, EntryFilter]]:
    """A line is in doubt if it names one answer, and the requests that are most like it have another."""
    assert evidence.writer
    by_answer = requests_by_answer(evidence) if evidence.writer.context < SMALL_CONTEXT else {}
    if not (known := [(text, answer) for answer, texts in by_answer.items() for text in texts]):
        return
    index, kept, asked = Index([text for text, _ in known]), EntryFilter(evidence, evidence.runs), 0
    for name, line, before, given, after in _naming_one(evidence, [*by_answer]):
        near = [known[at] for at in highest(index.similarities(f"{before} {after}"), NEAREST)]
        was_last = any(line in each for each in evidence.history[-1:])
        if was_last or _agreed(near) in (None, given) or (asked := asked + 1) > MOST_LINES:
            continue
        question = TEMPLATES.get_template("line.jinja").render(
            line=f"{before}…{after}", requests=[" ".join(text.split()) for text, _ in near]
        )
        answer = send(evidence, question, Covered, evidence.seed)
        right = _agreed([each for at, each in enumerate(near, 1) if answer and at in answer.requests])
        if right == _agreed(near):
            failed = [run for run in evidence.runs if has_failed(run) and run.expected == right]
            cause = f"follows a line that gives {given} where {right} is right"
            entry = Entry(text=f"{before}{right}{after}", cause=cause, sources=sources_of(failed))
            yield name, line, entry, kept


def _naming_one(evidence: Evidence, answers: Sequence[str]) -> Iterator[tuple[str, str, str, str, str]]:
    """Each such line with its text's name, and in three parts: the answer, and what stands around it."""
    named = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, sorted(answers, key=len, reverse=True)))})(?!\w)")
    for name, text in evidence.parent.setup.texts.by_name.items():
        for line in text.splitlines():
            if len(line) <= LONGEST_LINE and len(parts := named.split(line)) == 3:
                yield name, line, parts[0], parts[1], parts[2]


def _agreed(requests: Sequence[tuple[str, str]]) -> str | None:
    """The answer that more than half of them have."""
    answers = Counter(answer for _, answer in requests)
    return next((each for each, n in answers.items() if 2 * n > len(requests)), None)
