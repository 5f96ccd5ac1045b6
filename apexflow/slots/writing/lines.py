"""For a small writer where answers repeat: lines of the owner's texts that give the wrong answer.

Asked freely, a 3B writer copies such lines unchanged. It can say which line one request falls under.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from statistics import mode
from typing import Literal, NamedTuple

from pydantic import create_model

from apexflow.core.evidence import Evidence
from apexflow.core.examples import Entry
from apexflow.core.model import count_tokens
from apexflow.core.similarity import Index, highest
from apexflow.slots.writing.changes import MOST_CHANGES
from apexflow.slots.writing.filter import EntryFilter, sources_of
from apexflow.slots.writing.question import SMALL_CONTEXT, TEMPLATES, requests_by_answer, send
from apexflow.slots.writing.runs import has_failed

LONGEST_LINE, NEAREST = 300, 3


class Line(NamedTuple):
    """One that names a single answer."""

    where: str
    before: str
    answer: str
    after: str

    @property
    def subject(self) -> str:
        return " ".join(f"{self.before} … {self.after}".split()).strip(" -*•|:=>→….")

    def giving(self, answer: str) -> str:
        return f"{self.before}{answer}{self.after}"


def ask_about_lines(evidence: Evidence) -> Iterator[tuple[str, str, Entry, EntryFilter]]:
    """A line is in doubt if the training requests that are most like it have another answer. It gets that
    answer if most of those fall under it, and none does that has its own."""
    assert evidence.writer
    requests = requests_by_answer(evidence) if evidence.writer.context < SMALL_CONTEXT else {}
    lines = {line.subject: line for line in _lines(evidence, [*requests]) if line.subject} if requests else {}
    if len(lines) < 2 or count_tokens("\n".join(lines)) > evidence.writer.context // 2:
        return
    line_of, kept = cache(partial(_line_of, evidence, lines)), EntryFilter(evidence, evidence.runs)
    for line, right, own, others in islice(_in_doubt(lines.values(), requests), MOST_CHANGES):
        if line not in map(line_of, own) and 2 * sum(line_of(each) == line for each in others) > len(others):
            failed = [run for run in evidence.runs if has_failed(run) and run.expected == right]
            cause = f"follows a line that gives {line.answer} where {right} is right"
            new = Entry(text=line.giving(right), cause=cause, sources=sources_of(failed))
            yield line.where, line.giving(line.answer), new, kept


def _in_doubt(
    lines: Iterable[Line], requests: Mapping[str, Sequence[str]]
) -> Iterator[tuple[Line, str, list[str], list[str]]]:
    """Each with the other answer, and the nearest requests that have its own answer and the other."""
    known = [(text, answer) for answer, texts in requests.items() for text in texts]
    index = Index([text for text, _ in known])
    for line in lines:
        ranked = [known[at] for at in highest(index.similarities(line.subject), len(known))]
        right = mode(answer for _, answer in ranked[:NEAREST])
        if right != line.answer:
            own, others = ([text for text, its in ranked if its == each] for each in (line.answer, right))
            yield line, right, own[:NEAREST], others[:NEAREST]


def _lines(evidence: Evidence, answers: Sequence[str]) -> Iterator[Line]:
    named = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, sorted(answers, key=len, reverse=True)))})(?!\w)")
    for name, text in evidence.parent.setup.texts.by_name.items():
        for line in text.splitlines():
            if len(line) <= LONGEST_LINE and len(parts := named.split(line)) == 3:
                yield Line(name, *parts)


def _line_of(evidence: Evidence, lines: Mapping[str, Line], request: str) -> Line | None:
    """The lines are shown without their answers, so that only their subject can decide."""
    kind = create_model("Subject", subject=(Literal[tuple(lines)], ...))
    question = TEMPLATES.get_template("lines.jinja").render(subjects=lines, request=" ".join(request.split()))
    answer = send(evidence, question, kind, evidence.seed)
    return answer and lines[dict(answer)["subject"]]
