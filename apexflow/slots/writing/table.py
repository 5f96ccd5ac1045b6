"""For a small writer where answers repeat: one rule that gives the answer for each kind of request.

Asked freely, a 3B writer gives only general advice on such tasks. It can name what a few requests are about.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import BaseModel, Field

from apexflow.core.evidence import Evidence
from apexflow.core.examples import Entry
from apexflow.core.redaction import redact
from apexflow.core.values import clip, derive_seed
from apexflow.slots.entries import Change
from apexflow.slots.writing.filter import EntryFilter
from apexflow.slots.writing.question import (
    SMALL_CONTEXT,
    TEMPLATES,
    latest_within,
    reply_tokens,
    requests_by_answer,
    send,
)

HEADING = "Find what the request is about in this list, and give the answer beside it."
MOST_ANSWERS, MOST_REQUESTS, MOST_TOPICS = 6, 24, 5


class Topics(BaseModel):
    topics: Annotated[list[str], Field(json_schema_extra={"minItems": 1, "maxItems": MOST_TOPICS})]


def ask_for_table(evidence: Evidence) -> Iterator[Change]:
    """One question for each of the answers that were missed most. The lines of other answers stay.

    It takes turns with the free question, since an answer need not depend on the topic at all.
    """
    assert evidence.writer
    if evidence.writer.context >= SMALL_CONTEXT or any(HEADING in line for line in evidence.history[-1:]):
        return
    requests = requests_by_answer(evidence)
    failed = [run for run in evidence.runs if run.has_failed and run.expected in requests]
    missed = [str(answer) for answer, _ in Counter(run.expected for run in failed).most_common(MOST_ANSWERS)]
    old = [entry for entry in evidence.parent.entries().values() if entry.text.startswith(HEADING)]
    lines = [line for each in old for line in each.text.splitlines()[1:]]
    kept = EntryFilter(evidence, failed)
    for answer in missed:
        own = [clip(run.task, 400) for run in failed if run.expected == answer]
        if not (topics := _topics(evidence, [*own, *requests[answer]])):
            return
        found = [f"- {topic}: {answer}" for topic in topics]
        if found := [line for line in found if kept.allows(Entry(text=line))]:
            lines = [*(line for line in lines if not line.endswith(f": {answer}")), *found]
    if missed and lines and (entry := kept.entry("\n".join([HEADING, *sorted(set(lines))]), failed)):
        yield Change(entry, tuple(each.id for each in old))


def _topics(evidence: Evidence, requests: Sequence[str]) -> list[str]:
    writer = evidence.writer
    assert writer
    first = list(dict.fromkeys(" ".join(redact(text).split()) for text in requests))[:MOST_REQUESTS]
    shown = latest_within(first[::-1], writer.context - reply_tokens(writer) - 250)
    question = TEMPLATES.get_template("topics.jinja").render(requests=shown)
    answer = send(evidence, question, Topics, derive_seed(evidence.seed, bool(evidence.before)))
    topics = answer.topics[:MOST_TOPICS] if answer else []
    return [" ".join(topic.split()) for topic in topics if topic.strip()]
