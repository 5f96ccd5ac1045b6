"""For a small writer where answers repeat: lines of the owner's texts that give the wrong answer.

Asked freely, a 3B writer copies such lines unchanged. It can say which line one request falls under.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from pydantic import Field, create_model

from apexflow.core.evidence import Evidence
from apexflow.core.examples import Entry
from apexflow.core.model import count_tokens
from apexflow.core.similarity import Index, highest
from apexflow.slots.writing.changes import Proposed, ask_for_edits
from apexflow.slots.writing.filter import EntryFilter, sources_of
from apexflow.slots.writing.question import SMALL_CONTEXT, TEMPLATES, requests_by_answer, send

LONGEST_LINE, MOST_DOUBTS, NEAREST = 300, 10, 3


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


def ask_by_lines_or_freely(evidence: Evidence) -> Iterable[Proposed]:
    """Lines that were corrected get no free second try, in which a small writer only garbles them."""
    newest = evidence.parent.value(evidence.slot)[-1:]
    is_done = evidence.before and any(edit.text in evidence.corrected for edit in newest)
    return () if is_done else list(_ask_about_lines(evidence)) or ask_for_edits(evidence)


def _ask_about_lines(evidence: Evidence) -> Iterator[Proposed]:
    """A line is in doubt if a training request that is much like it has another answer. It gets that
    answer if most of the nearest requests with it fall under the line, and none of those with its own."""
    assert evidence.writer
    requests = requests_by_answer(evidence) if evidence.writer.context < SMALL_CONTEXT else {}
    lines = {line.subject: line for line in _lines(evidence, [*requests]) if line.subject} if requests else {}
    if len(lines) < 2 or count_tokens("\n".join(lines)) > evidence.writer.context // 2:
        return
    line_of = cache(partial(_line_of, evidence, lines))
    kept = EntryFilter(evidence, evidence.runs)
    for line, right, own, others in islice(_in_doubt(lines.values(), requests), MOST_DOUBTS):
        if line not in map(line_of, own) and 2 * sum(line_of(each) == line for each in others) > len(others):
            failed = [run for run in evidence.runs if run.has_failed and run.expected == right]
            cause = f"follows a line that gives {line.answer} where {right} is right"
            new = Entry(text=line.giving(right), cause=cause, sources=sources_of(failed))
            evidence.corrected.add(new.text)
            yield line.where, line.giving(line.answer), new, kept


def _in_doubt(
    lines: Iterable[Line], requests: Mapping[str, Sequence[str]]
) -> Iterator[tuple[Line, str, list[str], list[str]]]:
    """The most doubtful first, each with the other answer, and the nearest requests with either answer."""
    known = [(text, answer) for answer, texts in requests.items() for text in texts]
    index = Index([text for text, _ in known])
    ranked = {
        line: [known[at] for at in highest(index.similarities(line.subject), len(known))] for line in lines
    }
    nearest = ((line, ranked[line][at][1]) for at in range(NEAREST) for line in ranked)
    for line, right in dict.fromkeys(nearest):
        if right != line.answer:
            own, others = ([t for t, its in ranked[line] if its == each] for each in (line.answer, right))
            yield line, right, own[:NEAREST], others[:NEAREST]


def _lines(evidence: Evidence, answers: Sequence[str]) -> Iterator[Line]:
    named = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, sorted(answers, key=len, reverse=True)))})(?!\w)")
    for name, text in evidence.parent.setup.texts.by_name.items():
        for line in text.splitlines():
            if len(line) <= LONGEST_LINE and len(parts := named.split(line)) == 3:
                yield Line(name, *parts)


def _line_of(evidence: Evidence, lines: Mapping[str, Line], request: str) -> Line | None:
    """The lines are shown without their answers, so that only their subject can decide."""
    kind = create_model("Subject", subject=(str, Field(json_schema_extra={"enum": [*lines]})))
    question = TEMPLATES.get_template("lines.jinja").render(subjects=lines, request=" ".join(request.split()))
    answer = send(evidence, question, kind, evidence.seed)
    return lines.get(dict(answer)["subject"]) if answer else None
