"""For a small writer where answers repeat: lines of the owner's texts that give the wrong answer.

Asked freely, a 3B writer copies such lines unchanged. It can say which line one request falls under.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Literal, NamedTuple

from pydantic import create_model

from apexflow.core.evidence import Evidence
from apexflow.core.examples import Entry
from apexflow.core.model import count_tokens
from apexflow.core.redaction import redact
from apexflow.core.similarity import Index, highest
from apexflow.core.values import clip
from apexflow.slots.writing.changes import MOST_CHANGES
from apexflow.slots.writing.filter import EntryFilter, sources_of
from apexflow.slots.writing.question import SMALL_CONTEXT, TEMPLATES, requests_by_answer, send
from apexflow.slots.writing.runs import has_failed

LONGEST_LINE, MOST_FAILURES, NEAREST = 300, 16, 2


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
    """A line gets another answer if requests with that answer fall under it, and none with its own does."""
    assert evidence.writer
    requests = requests_by_answer(evidence) if evidence.writer.context < SMALL_CONTEXT else {}
    lines = {line.subject: line for line in _lines(evidence, [*requests]) if line.subject} if requests else {}
    if len(lines) < 2 or count_tokens("\n".join(lines)) > evidence.writer.context // 2:
        return
    line_of = cache(partial(_line_of, evidence, lines))
    failed = [run for run in evidence.runs if has_failed(run) and run.expected in requests][:MOST_FAILURES]
    found = [(line_of(clip(redact(run.task), 400)), str(run.expected)) for run in failed]
    doubts = Counter((line, right) for line, right in found if line and line.answer != right)
    kept = EntryFilter(evidence, failed)
    for (line, right), _ in doubts.most_common(MOST_CHANGES):
        new = Entry(
            text=line.giving(right),
            cause=f"follows a line that gives {line.answer} where {right} is right",
            sources=sources_of(run for run, its in zip(failed, found, strict=True) if its == (line, right)),
        )
        if not any(_covers(line, requests[line.answer], line_of)) and all(
            _covers(line, requests[right], line_of)
        ):
            yield line.where, line.giving(line.answer), new, kept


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


def _covers(line: Line, requests: Sequence[str], line_of: Callable[[str], Line | None]) -> Iterator[bool]:
    """For each of the requests that are most like the line, whether it falls under it."""
    nearest = highest(Index(requests).similarities(line.subject), NEAREST)
    return (line_of(requests[at]) == line for at in nearest)
